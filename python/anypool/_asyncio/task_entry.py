"""Holds an async context manager open in a task of its own, from its create to its destroy."""

import asyncio
import sys
import types
from collections.abc import Awaitable, Callable, Generator
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, Protocol

from .._binding import Core
from .._errors import PoolError
from .._host.callbacks import CutShort
from .._host.entries import Entry
from .._host.host import CLOSE_TIMEOUT
from .._util.managers import is_async_manager, plain_manager
from .callback_call import CANCEL_AGAIN_AFTER


class _Entries(Protocol):
    """What an entry needs of its `Entries`."""

    core: Core
    task_name: str

    def note_loop_end(self) -> None: ...
    def retire(self, entry: Entry) -> None: ...
    def report(self, entry: Entry, error: BaseException) -> None: ...


def _tell_of_own(tell_loop: Callable[[Any], object], generator: Any) -> None:
    """A pool that a manager starts has a generator too, by which it learns of the loop's end."""
    if generator.ag_frame.f_globals.get("__name__", "").startswith("anypool."):
        tell_loop(generator)


@types.coroutine
def _hiding_generators(awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
    """Awaits, and hides from the loop any async generator that starts meanwhile. A loop that ends
    closes those that it knows, each in a new task, and `@asynccontextmanager` is made of one.
    """
    steps = awaitable.__await__()
    resume: Callable[[Any], object] = steps.send
    value: object = None
    while True:
        tell_loop: Any = sys.get_asyncgen_hooks().firstiter
        sys.set_asyncgen_hooks(firstiter=partial(_tell_of_own, tell_loop))
        try:
            request = resume(value)
        except StopIteration as end:
            return end.value
        finally:
            value = None
            sys.set_asyncgen_hooks(firstiter=tell_loop)
        try:
            resume, value = steps.send, (yield request)
        except BaseException as error:
            resume, value = steps.throw, error


class TaskEntry(Entry):
    """The create and the destroy only wait for the task, so they can be cancelled like any call."""

    _is_created = _has_ended_early = False

    def __init__(self, entries: _Entries, open: Callable[[], object]) -> None:
        self._entries = entries
        self._loop = asyncio.get_running_loop()
        self._stack = AsyncExitStack()
        self._entered: asyncio.Future[None] = self._loop.create_future()
        self._may_leave = asyncio.Event()
        self._is_loop_ending = False
        self._task = self._loop.create_task(self._hold(open), name=entries.task_name)
        self._task.cancel = self._on_cancel  # type: ignore[method-assign]
        self._task._log_destroy_pending = False  # type: ignore[attr-defined]  # the pool warns
        self._task.add_done_callback(self._task_ended)

    async def entered(self) -> Entry:
        """The create. It ends only once the manager has been entered, or has cleaned up."""
        try:
            await asyncio.wait([self._entered, self._task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await self._end_task(cancel=not self._entered.done())
            raise
        if self._is_loop_ending or self._has_ended_early or self._task.done():
            await self._end_task(cancel=False)
            raise self._early_error() or CutShort()
        self._is_created = True
        return self

    async def leave(self) -> None:
        self.resource = None
        self._may_leave.set()
        try:
            await asyncio.wait([self._task])
        except asyncio.CancelledError:
            await self._end_task(cancel=True)
            raise
        if not self._has_ended_early:
            self._task.result()

    def leave_without_loop(self) -> bool:
        return self._task.done()

    async def _end_task(self, *, cancel: bool) -> None:
        """Raises what the manager raises, unless that is a cancellation or has been reported."""
        self._may_leave.set()  # even with `cancel`, which the manager may swallow
        if cancel:
            self._task.cancel()
        while not self._task.done():
            with suppress(asyncio.CancelledError):  # another one would cut the clean-up short
                await asyncio.wait([self._task])
        if not (self._task.cancelled() or (self._is_created and self._has_ended_early)):
            self._task.result()

    async def _hold(self, open: Callable[[], object]) -> None:
        """Not an `async with`, which would also leave when a closed loop's task is collected."""
        self.resource = await _hiding_generators(self._enter(open))
        del open
        self._entered.set_result(None)
        try:
            await self._may_leave.wait()
        except asyncio.CancelledError as error:  # as when a task of the manager's group has failed
            if self._entries.core.inherited:
                raise
            self._has_ended_early = True
            self._retire_soon()
            if not await self._stack.__aexit__(type(error), error, error.__traceback__):
                raise
        else:
            await self._stack.aclose()

    async def _enter(self, open: Callable[[], Any]) -> object:
        if is_async_manager(opened := open()):
            return await self._stack.enter_async_context(opened)
        return self._stack.enter_context(plain_manager(opened))  # such as a cancel scope

    def _retire_soon(self) -> None:
        """Not at once, since the core may be one turn of the loop away from having this entry."""
        self._loop.call_soon(self._entries.retire, self)

    def _on_cancel(self, msg: object = None) -> bool:
        """Replaces the task's `cancel`. `asyncio.run` ends by cancelling every task while its loop
        is stopped, and waits for them all. The manager is then left as usual, by its destroy, so
        a borrower that is being cancelled can first finish with the resource.
        """
        if self._loop.is_running() or self._entries.core.inherited:
            return type(self._task).cancel(self._task, msg)
        self._is_loop_ending = True
        self._entries.note_loop_end()
        self._retire_soon()
        self._loop.call_later(CLOSE_TIMEOUT / 2, self._may_leave.set)  # the lease may never end
        self._loop.call_later(CLOSE_TIMEOUT, self._cancel_until_done)
        return True

    def _cancel_until_done(self) -> None:
        if self._task.cancel():
            self._loop.call_later(CANCEL_AGAIN_AFTER, self._cancel_until_done)

    def _early_error(self) -> BaseException | None:
        """Why the task has ended without being asked to. None if that was for the loop's end."""
        error = None if self._task.cancelled() else self._task.exception()
        if error is None and not self._is_loop_ending:
            return PoolError("the context manager's task was cancelled")
        return error

    def _task_ended(self, task: "asyncio.Task[None]") -> None:
        del task.cancel  # it makes a reference cycle
        error = self._early_error()  # in any case, or asyncio would say that nobody had read it
        if error is not None and self._is_created and self._has_ended_early:
            self._entries.report(self, error)
