"""A pool's threads: workers that run jobs, and a notifier that watches the wake-up descriptor.

None of these threads ever blocks in C or is called from C. That makes them safe to abandon at exit,
and lets gevent turn them into greenlets.
"""

import math
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CoroutineType
from typing import Any

from .._binding import Core, Ticket, lib
from .._errors import PoolError
from .._host import at_exit
from .._host.callbacks import Callbacks, coroutine_error
from .._host.jobs import NO_JOB, JobRunner
from .._host.workers import Workers, find_caller
from .._util.descriptors import wait_until_readable
from .._util.greenlets import find_getcurrent
from .._util.threads import Ready, find_thread, start_thread, start_thread_for_caller
from .waiting import sleep, wait


def make_call(runner: JobRunner) -> None:
    runner.make_call()
    if type(result := runner.result) is CoroutineType:
        runner.result, runner.error = None, coroutine_error(result)


class ThreadWorkers(Workers):
    def __init__(self, core: Core, pointer: Any, callbacks: Callbacks) -> None:
        super().__init__(core, pointer, callbacks)
        self.started = False
        self.getcurrent: Callable[[], object] | None = None
        self._threads: list[threading.Thread] = []
        self._notifier_role = threading.Lock()
        """Held by the thread that serves as the notifier."""

    def start(self) -> None:
        """Safe to race, or to interrupt and repeat: a second notifier thread ends at once."""
        # Under gevent many callers share one thread, so the core must know them by their greenlets.
        self.getcurrent = find_getcurrent()
        if self.getcurrent:
            self.core.use_tasks()
        if sys.is_finalizing():  # a new thread would never run
            lib.anp_core_close(self.pointer)
        self._start_core()
        self._start_notifier()

    def resume_start(self) -> None:
        """After a start that failed halfway, a closed core may still need a notifier thread."""
        if not (self.started or sys.is_finalizing() or lib.anp_core_is_finished(self.pointer)):
            with suppress(PoolError):
                self._start_notifier()

    def _start_notifier(self) -> None:
        # Users' thread dumps and filters know it by this name.
        start_thread_for_caller(self.name, "pump", self._run_notifier)

    def join(self, deadline: float) -> None:
        """Waits for the threads of a finished core to leave, which they do at once."""
        if sys.is_finalizing() or not lib.anp_core_is_finished(self.pointer):
            return
        if self._notifier_role.acquire(blocking=False):  # a failed start may have left a descriptor
            self._shut_down()
        # The list is read again each time, since the notifier thread may not have added its last
        # worker yet.
        while (left := deadline - time.monotonic()) > 0 and (others := self._other_threads()):
            others[0].join(min(left, threading.TIMEOUT_MAX))
        if self._exchanges:
            self._exchanges.join(min(max(left, 0), 0.1))  # it may be waiting for a lost server

    def _other_threads(self) -> list[threading.Thread]:
        own = threading.current_thread()
        return [thread for thread in self._threads if thread is not own and thread.is_alive()]

    def caller(self) -> int:
        return id(self.getcurrent()) if self.getcurrent else 0

    def name_of(self, holder: int) -> str | None:
        # Under gevent, a thread's ident is the address of its greenlet.
        thread = find_thread(holder) if self.getcurrent else find_caller(holder)
        live = thread and find_thread(thread.ident)
        return f"thread {live.name!r}" if live and live is thread else None

    def close_at_exit(self) -> Callable[[float], object]:
        lib.anp_core_close(self.pointer)
        return self._drain_and_join

    def _drain_and_join(self, limit: float) -> None:
        """Free-threaded Python can hang at exit if it stops a thread that is just ending: the
        thread may own one of the interpreter's locks.
        """
        deadline = time.monotonic() + limit
        # A core does not finish while a worker is being started.
        for what in lib.ANP_WAIT_DRAINED, lib.ANP_WAIT_SPAWNED:
            wait(Ticket(self.core), what, self.caller(), deadline - time.monotonic())
        self.join(deadline)

    def _run_notifier(self, ready: Ready) -> None:
        at_exit.running.add(self)
        if not self._notifier_role.acquire(blocking=False):
            if lib.anp_core_is_finished(self.pointer):  # the first notifier may have left already
                at_exit.running.discard(self)
            ready()
            return
        self._threads, self.started = [threading.current_thread()], True
        ready()
        descriptor = lib.anp_wakeups_descriptor(self.pointer)
        while not self.core.inherited and not self._handle_wakeup():  # a greenlet outlives a fork
            wait_until_readable(descriptor)
        if not self.core.inherited:
            self._shut_down()

    def _spawn_worker(self, ticket: Ticket) -> None:
        work = partial(self._work, JobRunner(self, ticket))
        self._threads = [*filter(threading.Thread.is_alive, self._threads)]
        try:
            self._threads.append(start_thread(f"{self.name}-worker", work))
        except RuntimeError:
            if not at_exit.is_under_way():
                raise
            # Some Python versions start no thread at exit, and the existing workers may all be
            # stuck. So this thread runs the jobs itself.
            work(stay=False)

    def _work(self, runner: JobRunner, *, stay: bool = True) -> None:
        try:
            runner.ticket.queue(lib.ANP_WAIT_WORK, self.caller(), math.inf)
            while not self.core.inherited and self._take_job(runner, stay):
                pass
        finally:
            runner.leave()

    def _take_job(self, runner: JobRunner, stay: bool) -> bool:
        """Runs a job, or sleeps if there is none. Returns whether the worker should go on."""
        if not runner.take():
            return False
        if runner.kind == NO_JOB:
            if stay:
                sleep(runner.ticket, math.inf)
            return stay
        runner.prepare(self._await_callbacks())
        make_call(runner)
        if not self.core.inherited:  # the callback may have forked
            runner.finish()
        return True

    def _await_callbacks(self) -> Callbacks:
        while (callbacks := self.callbacks()) is None:
            time.sleep(0.001)  # the host's finaliser is about to call hold_callbacks
        return callbacks
