"""Workers on an event loop. The loop watches the wake-up descriptor, and starts each job."""

import asyncio
import math
import sys
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from .._binding import Core, Ticket, call_locked, lib
from .._errors import PoolError
from .._host import at_exit
from .._host.callbacks import Callbacks
from .._host.jobs import NO_JOB, JobRunner
from .._host.workers import Workers, find_caller
from .._util.arguments import is_async
from .._util.managers import makes_async_manager
from .._util.threads import SerialThread
from .callback_call import CallbackCall, OnDone, enclosing_caller
from .entries import Entries
from .proactor import ProactorWatch

_MAX_IDLE_THREADS = 8
_RESET: int = lib.ANP_JOB_RESET


class NoEventLoop(PoolError, RuntimeError):
    """It is a RuntimeError too, since that is what asyncio itself raises."""


class _Reader:
    """The wake-up descriptor's callback. It also detects that the loop has closed.

    asyncio has no hook for a close. But only the loop holds this object, so the close frees it.
    """

    def __init__(self, workers: "LoopWorkers") -> None:
        self._workers = workers

    def __call__(self) -> None:
        self._workers.on_wakeup()

    def __del__(self) -> None:
        if self._workers.loop and self._workers.loop.is_closed():
            self._workers.abandon()


class LoopWorkers(Workers):
    _close_methods = ("aclose", "close")

    def __init__(self, core: Core, pointer: Any, callbacks: Callbacks) -> None:
        super().__init__(core, pointer, callbacks)
        core.use_tasks()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.outlives_loop = False
        """Whether the core was closed by the end of its loop, and not by the user."""
        self.members: set[_Worker] = set()
        self.creates_on_loop = False
        self._bind_lock = threading.Lock()
        self._wakeup_fd = -1
        self._proactor_watch: ProactorWatch | None = None
        self.calls: dict[int, CallbackCall] = {}
        """The calls that have not ended, by their caller numbers."""
        given = callbacks.config.given_callbacks()
        self.resets_inline = "reset" in callbacks.config.inline
        self.resets_on_loop = self.resets_inline or is_async(given.get("reset"))
        if self.resets_inline:
            given.pop("reset", None)
        opener = callbacks.config.opener
        self._entries = Entries(self, opener) if opener else None
        if opener and makes_async_manager(opener.open):
            del given["create"]
        self._needs_threads = not all(map(is_async, given.values()))
        self._standby: SerialThread | None = None
        """Runs plain callbacks, one at a time, while no other thread can be started."""
        self._idle_threads: list[SerialThread] = []

    def require_loop(self) -> asyncio.AbstractEventLoop:
        """The running loop, which need not be the pool's."""
        if (loop := asyncio._get_running_loop()) is None:
            raise NoEventLoop(
                f"{self.label}: no asyncio event loop is running, and an async pool works on no "
                "other: under Trio, or in a plain thread, use a Pool from a thread"
            )
        return loop

    def bind(self) -> None:
        """Starts the core on the running loop. Raises if the pool belongs to another loop."""
        loop = self.require_loop()
        call_locked(self._bind_lock, partial(self._start_on, loop))
        if self.loop is not loop:
            raise self.foreign_loop_error()

    def _start_on(self, loop: asyncio.AbstractEventLoop) -> None:
        self._start_core()
        if self.loop is None:
            self._watch(loop)

    def resume_start(self) -> None:
        """After a start that failed halfway, the core still needs a loop in order to finish."""
        if self.loop is None and lib.anp_wakeups_descriptor(self.pointer) >= 0:
            self._watch(self.require_loop())

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        self._wakeup_fd = lib.anp_wakeups_descriptor(self.pointer)
        at_exit.running.add(self)
        if sys.platform == "win32" and isinstance(loop, asyncio.ProactorEventLoop):
            self._proactor_watch = ProactorWatch(loop, self._wakeup_fd, _Reader(self))
        else:
            # The reader gets an empty context, or it would keep the first caller's context alive.
            Context().run(loop.add_reader, self._wakeup_fd, _Reader(self))
        self.loop = loop
        if self._needs_threads:
            with suppress(RuntimeError):  # a call will then have to wait for a thread
                self._standby = Context().run(SerialThread, f"{self.name}-standby")

    def foreign_loop_error(self) -> PoolError:
        if self.loop and self.loop.is_closed():
            return PoolError(f"{self.label}: the event loop that it was used on has closed")
        return PoolError(
            f"{self.label}: the event loop that is using it is another one: "
            "make a pool for each loop"
        )

    def _is_active(self) -> bool:
        return self._wakeup_fd >= 0 and not self.core.inherited

    def on_wakeup(self) -> None:
        if not (self.loop and self._is_active()):
            return
        while caller := lib.anp_next_call_to_cancel(self.pointer):
            if call := self.calls.get(caller):  # an inline callback is not among them
                call.cancel()
        if self._handle_wakeup():
            self._shut_down()

    def _shut_down(self) -> None:
        descriptor, self._wakeup_fd = self._wakeup_fd, -1
        if self._proactor_watch:
            self._proactor_watch.close()
        elif self.loop and descriptor >= 0:
            self.loop.remove_reader(descriptor)
        for worker in self.members.copy():
            worker.leave()
        for thread in filter(None, [self._standby, *self._idle_threads]):
            thread.stop()
        self._standby, self._idle_threads = None, []
        super()._shut_down()

    @abstractmethod
    def abandon(self) -> None:
        """The loop has ended, so no async callback can run."""

    def caller(self) -> int:
        return enclosing_caller() or id(asyncio.current_task())

    def name_of(self, holder: int) -> str:
        if holder in self.calls:
            return "its reset"
        task = find_caller(holder)
        return f"task {task.get_name()!r}" if task and not task.done() else "a task that has ended"

    def _spawn_worker(self, ticket: Ticket) -> None:
        assert self.loop
        _Worker(self, self.loop, ticket).join()

    def entering(self, open: Callable[[], object]) -> partial[Any]:
        assert self._entries
        return self._entries.create_call(open)

    def cancel_entering(self) -> None:
        """For a core that has been closed. It works from any thread."""

        def cancel() -> None:
            for call in self.calls.values():
                if call.is_create:
                    call.cancel()

        if self._entries and self.loop:
            with suppress(RuntimeError):  # the loop has closed
                self.loop.call_soon_threadsafe(cancel, context=Context())

    def new_thread(self) -> SerialThread:
        return SerialThread(f"{self.name}-worker")

    def thread_or_standby(self, get_thread: Callable[[], SerialThread]) -> SerialThread:
        try:
            return get_thread()
        except RuntimeError:
            if self._standby is None:
                raise
            return self._standby

    def start_reset(
        self, reset: Callable[[Any], object], resource: object, caller: int, on_done: OnDone
    ) -> None:
        """A reset is not a job and has no worker, so a plain `reset` borrows a thread."""
        function = partial(reset, resource)
        if self.resets_on_loop:
            CallbackCall(self, _RESET, function, copy_context(), caller, on_done).start()
        else:
            self._reset_on_thread(function, caller, on_done)

    def _reset_on_thread(self, function: partial[object], caller: int, on_done: OnDone) -> None:
        borrowed: SerialThread | None = None

        def borrow_thread() -> SerialThread:
            nonlocal borrowed
            borrowed = self._idle_threads.pop() if self._idle_threads else self.new_thread()
            return borrowed

        def finish(result: object, error: BaseException | None) -> None:
            if borrowed and len(self._idle_threads) < _MAX_IDLE_THREADS:
                self._idle_threads.append(borrowed)
            elif borrowed:
                borrowed.stop()
            on_done(result, error)

        call = CallbackCall(self, _RESET, function, copy_context(), caller, finish)
        call.thread = partial(self.thread_or_standby, borrow_thread)
        call.start()


class _Worker:
    """Takes one job after another. It is not a task, so an idle pool leaves no task pending.

    It starts a thread for its first plain callback, and keeps that thread until it leaves. The core
    keeps a worker until the last resource that the worker created has been destroyed.
    """

    def __init__(
        self, workers: LoopWorkers, loop: asyncio.AbstractEventLoop, ticket: Ticket
    ) -> None:
        self._workers = workers
        self._loop = loop
        self._runner = JobRunner(workers, ticket)
        self._thread: SerialThread | None = None
        self._call: CallbackCall | None = None

    def join(self) -> None:
        self._workers.members.add(self)
        self._runner.ticket.queue(lib.ANP_WAIT_WORK, id(self), math.inf)
        self._step_soon()

    def leave(self) -> None:
        self._runner.leave()
        if self._thread:
            self._thread.stop()
            self._thread = None
        self._workers.members.discard(self)

    def _own_thread(self) -> SerialThread:
        self._thread = self._thread or self._workers.new_thread()
        return self._thread

    def _step_soon(self) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon(self._try, self._step, context=Context())

    def _try(self, step: Callable[[], None]) -> None:
        """A worker that cannot go on must leave, or its job would keep a place for ever."""
        try:
            step()
        except Exception:
            self.leave()
            raise

    def _step(self) -> None:
        if self._workers.core.inherited:
            return
        runner, callbacks = self._runner, self._workers.callbacks()
        if callbacks is None:  # the host's finaliser is about to call hold_callbacks
            self._step_soon()
        elif not runner.take():
            self.leave()
        elif runner.kind != NO_JOB:
            runner.prepare(callbacks)
            self._begin()
            # Now, since a quick call ends before the loop looks at the descriptor. The core then no
            # longer asks, and with a stream of such calls the less urgent jobs would never run.
            self._workers.spawn_wanted_workers()
        elif not runner.ticket.arm(self._step_soon):
            self._step_soon()

    def _begin(self) -> None:
        function, self._runner.call = self._runner.call, None
        if function is None:
            self._finish()
            return
        workers = self._workers
        kind = self._runner.kind
        call = CallbackCall(workers, kind, function, Context(), id(self), self._call_ended)
        # A resource that was created on the loop, such as a StreamWriter, may be closed only there.
        closes_on_loop = function.func == workers.close_resource and workers.creates_on_loop
        if not (closes_on_loop or is_async(function.func)):
            own = self._own_thread
            call.thread = (
                own if kind == lib.ANP_JOB_CREATE else partial(workers.thread_or_standby, own)
            )
        self._call = call
        call.start()

    def _call_ended(self, result: object, error: BaseException | None) -> None:
        if self._workers.core.inherited:
            return
        runner = self._runner
        if runner.kind == lib.ANP_JOB_CREATE and self._call and self._call.ran_on_loop:
            self._workers.creates_on_loop = True
        runner.result, runner.error, self._call = result, error, None
        self._try(self._finish)

    def _finish(self) -> None:
        self._runner.finish()
        self._step_soon()
