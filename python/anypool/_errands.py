"""Runs one callback for an event loop without blocking the loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any, TypeAlias

from ._recipe import is_async
from ._solo import SoloThread

Report: TypeAlias = Callable[[Any, BaseException | None], object]

# A loop holds its tasks only weakly, and nobody awaits these.
_tasks: set[asyncio.Task[object]] = set()


async def _await(awaitable: Awaitable[object]) -> object:
    return await awaitable


class Errand:
    """Calls `report(result, error)` on the loop, exactly once.

    Nothing awaits an errand, so no caller's cancellation can reach it.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, context: Context, report: Report) -> None:
        self._loop = loop
        self._context = context
        self._report = report
        self.was_awaited = False

    def run(
        self,
        callback: Callable[..., object],
        *args: object,
        thread: Callable[[], SoloThread] | None,
    ) -> None:
        """A plain callback runs on the thread that `thread` gives, or without that, right here."""
        call = partial(self._context.run, callback, *args)
        try:
            if thread is None or is_async(callback):
                self._returned(call(), None)
            else:
                thread().post(partial(self._run_on_thread, call))
        except Exception as error:
            self._loop.call_soon(self._report, None, error)

    def _run_on_thread(self, call: Callable[[], object]) -> None:
        outcome: tuple[object, BaseException | None]
        try:
            outcome = call(), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._returned, *outcome)

    def _returned(self, result: object, error: BaseException | None) -> None:
        if not inspect.isawaitable(result):
            self._loop.call_soon(self._report, result, error)
            return
        self.was_awaited = True
        coroutine = result if inspect.iscoroutine(result) else _await(result)
        task = self._loop.create_task(coroutine, context=self._context.copy())
        _tasks.add(task)
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[object]) -> None:
        _tasks.discard(task)
        try:
            result = task.result()
        except BaseException as error:
            self._report(None, error)
        else:
            self._report(result, None)
