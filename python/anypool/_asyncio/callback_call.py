"""Runs callbacks for an event loop without blocking the loop."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import partial
from typing import Any, Protocol, TypeAlias

from .._binding import lib
from .._host.callbacks import CutShort
from .._host.host import CLOSE_TIMEOUT
from .._util.arguments import is_awaitable
from .._util.log import logger
from .._util.threads import SerialThread

OnDone: TypeAlias = Callable[[Any, BaseException | None], object]
"""Takes a result and an error."""

CANCEL_AGAIN_AFTER = 1.0
_START_AGAIN_AFTER = 0.02
_CREATE: int = lib.ANP_JOB_CREATE
_DESTROY: int = lib.ANP_JOB_DESTROY
_RESET: int = lib.ANP_JOB_RESET

# The caller number of the running callback. A task that the callback starts inherits this variable,
# and may outlive the callback. So the number is in a list, which is emptied when the callback ends.
_enclosing: ContextVar[list[int]] = ContextVar("anypool.enclosing")


def enclosing_caller() -> int:
    """The caller number of the callback that the running code is part of, or 0."""
    return next(iter(_enclosing.get(())), 0)


class _Workers(Protocol):
    """What a call needs of a `LoopWorkers`."""

    label: str
    loop: Any
    calls: "dict[int, CallbackCall]"


class CallbackCall:
    """One call of a callback. It is made at most once, and ends in `on_done`.

    Nothing awaits the call, so no caller's cancellation can reach it. From its start to its end, it
    stays in its workers' `calls`, since a loop holds its tasks only weakly.
    """

    # Most calls never change these.
    _is_cancelled = _has_waited = False
    _destroy_late: Callable[[object], object] | None = None
    _on_thread: set[None] | None = None
    """Holds one item while a thread has the call. The thread pops it when the callback returns, and
    `abandon` when the loop ends. If `abandon` is first, the thread has to clean up.
    """

    def __init__(
        self,
        workers: _Workers,
        kind: int,
        function: partial[object],
        context: Context,
        caller: int,
        on_done: OnDone,
    ) -> None:
        self.thread: Callable[[], SerialThread] | None = None
        """Gives a thread for the call. Without one, the call is made on the loop."""
        self.ran_on_loop = False
        self._fails_if_not_started = kind in (_CREATE, _RESET)
        """Whether the call fails if no thread or task can be started. A create then has no resource
        to lose, and a reset's resource is destroyed. Any other call waits and tries again.
        """
        self._kind = kind
        self._workers = workers
        self._function: Any = function
        self._context = context
        self._caller = caller
        self._on_done: OnDone | None = on_done
        self._mark = [caller]
        self._task: asyncio.Task[None] | None = None
        self._result: Any = None
        self._error: BaseException | None = None
        context.run(_enclosing.set, self._mark)

    @property
    def is_on_thread(self) -> bool:
        return bool(self._on_thread)

    @property
    def is_create(self) -> bool:
        return self._kind == _CREATE

    @property
    def must_finish(self) -> bool:
        """Whether the call is still needed when the pool is closing."""
        return self._kind in (_DESTROY, lib.ANP_JOB_EVENT)

    def start(self) -> None:
        if self._on_done is None:  # it was abandoned while it waited to start
            return
        self._workers.calls[self._caller] = self
        try:
            if self.thread:
                self._on_thread = {None}
                self.thread().submit(self._run_on_thread)
            else:
                self._start_task()
        except Exception as error:
            self._on_thread = None
            self._not_started(error)

    def cancel(self) -> None:
        """Cancels what the call awaits, once it has begun to. A thread cannot be stopped."""
        if not self._is_cancelled and self._task:
            self._workers.loop.call_soon(self._task.cancel)
        self._is_cancelled = True

    def abandon(self, destroy: Callable[[object], object]) -> bool:
        """Ends the call, since its loop has ended. The pool warns of that, so asyncio need not.

        If the call is still running on a thread, that thread will `destroy` its resource. Returns
        whether the call was a destroy, and was cut short.
        """
        self._destroy_late = None if self.must_finish else destroy
        if self._pop_on_thread():
            self._report(None, CutShort())
            return self._kind == _DESTROY
        if self._task and not self._task.done():
            self._task._log_destroy_pending = False  # type: ignore[attr-defined]
            with suppress(Exception):
                self._task.get_coro().close()
        elif self._task and not self._task.cancelled():
            self._error = self._task.exception()
        has_returned = self._task.done() if self._task else self._function is None
        if not has_returned or inspect.isawaitable(self._result):
            self._drop_result()
            self._error = CutShort()
        is_lost = self._kind == _DESTROY and type(self._error) is CutShort
        self._end()
        return is_lost

    def _not_started(self, error: BaseException) -> None:
        if self._fails_if_not_started:
            self._error = error
            self._workers.loop.call_soon(self._end)
            return
        self._workers.loop.call_later(_START_AGAIN_AFTER, self.start)
        if not self._has_waited:
            self._has_waited = True
            logger.warning(
                "%s: a callback has to wait for its start: %r", self._workers.label, error
            )

    def _run_on_thread(self) -> None:
        function, self._function = self._function, None
        try:
            self._result = self._context.run(function)
        except BaseException as error:
            self._error = error
        if not self._pop_on_thread():
            self._clean_up_late(function)
        del function  # a resource that closes when it is freed must be freed before its place is
        with suppress(RuntimeError):  # the loop has closed, and `abandon` sees to the rest
            self._workers.loop.call_soon_threadsafe(self._left_thread)

    def _pop_on_thread(self) -> bool:
        try:
            return self._on_thread is not None and self._on_thread.pop() is None
        except KeyError:
            return False

    def _clean_up_late(self, function: partial[object]) -> None:
        if destroy := self._destroy_late:
            if self._kind != _CREATE:
                destroy(function.args[-1])
            elif self._error is None and not inspect.isawaitable(self._result):
                destroy(self._result)
        self._drop_result()

    def _left_thread(self) -> None:
        """An awaitable that the call has returned is awaited on the loop."""
        if is_awaitable(self._result):
            self.thread, self._fails_if_not_started = None, False
            self.start()
        else:
            self._end()

    def _start_task(self) -> None:
        coroutine = self._run_on_loop()
        try:
            self._task = self._workers.loop.create_task(coroutine, context=self._context)
        except BaseException:
            coroutine.close()
            raise
        if self._kind != _RESET:
            self._task.cancel = partial(self._on_cancel, self._task)
        if self._is_cancelled:
            self._workers.loop.call_soon(self._task.cancel)
        self._task.add_done_callback(self._task_ended)

    def _on_cancel(self, task: "asyncio.Task[None]", msg: object = None) -> bool:
        """Replaces the task's `cancel`. `asyncio.run` ends by cancelling every task while its loop
        is stopped. That must not count as a failure of the backend, and must not cut a destroy
        short, so the pool cancels the task itself, later.
        """
        loop = self._workers.loop
        if loop.is_running():
            return type(task).cancel(task, msg)
        loop.call_later(CLOSE_TIMEOUT if self.must_finish else 0, self._cancel_until_done, task)
        return True

    def _cancel_until_done(self, task: "asyncio.Task[None]") -> None:
        """A callback may hang again as it cleans up, and `asyncio.run` would wait for ever."""
        if not task.done():
            self._is_cancelled = True
            task.cancel()
            self._workers.loop.call_later(CANCEL_AGAIN_AFTER, self._cancel_until_done, task)

    async def _run_on_loop(self) -> None:
        self.ran_on_loop = True
        try:
            if self._result is None:
                self._result = self._function()
                self._function = None
            if is_awaitable(self._result):
                self._result = await self._result
        except asyncio.CancelledError as error:
            self._error = error
            raise
        # This saves a turn of the loop. A task that was started eagerly is not known yet.
        if self._task and self._task.remove_done_callback(self._task_ended):
            self._end()

    def _task_ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            self._error = task.exception()
        elif self._is_cancelled:
            self._error = CutShort()
        if self.ran_on_loop:
            self._end()
        else:  # as when a program cancels all tasks before it closes the pool
            self._forget_task()
            self._not_started(asyncio.CancelledError())

    def _forget_task(self) -> None:
        if self._kind != _RESET and self._task and type(self._task.cancel) is partial:
            del self._task.cancel  # it makes a reference cycle
        self._task = None

    def _drop_result(self) -> None:
        result, self._result = self._result, None
        if inspect.iscoroutine(result):
            with suppress(Exception):
                result.close()

    def _end(self) -> None:
        self._function = None
        self._forget_task()
        if self._error is not None:
            self._result = None
        self._report(self._result, self._error)
        self._result = self._error = None

    def _report(self, result: object, error: BaseException | None) -> None:
        self._mark.clear()
        if self._on_done:
            self._on_done(result, error)
        self._on_done = None
        if self._workers.calls.get(self._caller) is self:
            del self._workers.calls[self._caller]
