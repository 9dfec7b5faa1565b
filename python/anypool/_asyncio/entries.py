"""Enters the context managers of an async pool: an async one in a task, a plain one on a thread."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from .._binding import ffi, lib
from .._host.entries import Entry, Opener, ThreadEntry
from .._host.host import CLOSE_TIMEOUT
from .._host.workers import Workers
from .._stats import snapshot
from .._util.managers import is_async_manager, makes_async_manager
from .task_entry import TaskEntry

_POLL_INTERVAL = 0.01


class Entries:
    def __init__(self, workers: Workers, opener: Opener) -> None:
        self.core = workers.core
        self.task_name = f"{workers.name}-context"
        self._workers = workers
        self._opens_on_loop = makes_async_manager(opener.open)
        self._loop_ending_until = 0.0

    def create_call(self, open: Callable[[], object]) -> partial[Any]:
        return partial(self._open_on_loop if self._opens_on_loop else self._open_on_thread, open)

    def _open_on_thread(self, open: Callable[[], object]) -> Entry | Awaitable[Entry]:
        """Only its result tells what kind of manager a lambda makes. It may block, as a database's
        `connect` does, so it is called on a thread, unless it turns out to need the loop.
        """
        entry = ThreadEntry()
        try:
            opened = entry.call(open)
        except RuntimeError as error:
            if "event loop" not in str(error):  # asyncio and anyio both use these words
                raise
            self._opens_on_loop = True
            return self._open_on_loop(open)
        if not is_async_manager(opened):
            return entry.enter(lambda: opened)
        entry.leave()
        return self._open_on_loop(lambda: opened)

    async def _open_on_loop(self, open: Callable[[], object]) -> Entry:
        # What the loop's end retires needs no refill.
        while self._is_loop_ending() and not snapshot(self._workers.pointer).waiting:
            await asyncio.sleep(_POLL_INTERVAL)
        return await TaskEntry(self, open).entered()

    def note_loop_end(self) -> None:
        """The note expires, since a program may cancel all its tasks and then go on."""
        self._loop_ending_until = time.monotonic() + CLOSE_TIMEOUT

    def _is_loop_ending(self) -> bool:
        return time.monotonic() < self._loop_ending_until

    def retire(self, entry: Entry) -> None:
        if not self.core.inherited:
            failed = not self._is_loop_ending()
            lib.anp_core_retire(self._workers.pointer, ffi.cast("void *", id(entry)), failed)

    def report(self, entry: Entry, error: BaseException) -> None:
        if not self.core.inherited and (callbacks := self._workers.callbacks()):
            self.core.report_loss(entry, callbacks.failure(error))
