"""A crew of Python threads: one pump that answers the bell, and workers that run the jobs.

No thread ever blocks in C or is called from it. That is what makes them safe to abandon at exit,
and lets gevent turn them into greenlets.
"""

import math
import select
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _exit
from ._core import Core, Ticket, lib
from ._crew import Crew, call_core
from ._errors import PoolError
from ._factory import Factory, Failure, check_verdict, refuse_coroutine
from ._waiting import sleep, wait


def _find_getcurrent() -> Callable[[], object] | None:
    """Under gevent many callers share one thread, so the core must know them by their greenlets."""
    monkey = sys.modules.get("gevent.monkey")
    patched = monkey and monkey.is_module_patched("threading")
    return sys.modules["gevent"].getcurrent if patched else None


class ThreadCrew(Crew):
    def __init__(self, core: Core, pointer: Any, factory: Factory) -> None:
        super().__init__(core, pointer, factory)
        self.started = False
        self.getcurrent: Callable[[], object] | None = None
        self._threads: list[threading.Thread] = []
        self._post = ["pump"]

    def start(self) -> None:
        """Safe to race, or to interrupt and repeat: a second pump finds the post taken."""
        self.getcurrent = _find_getcurrent()
        if self.getcurrent:
            self.core.use_tasks()
        call_core(lib.anp_core_start, self.pointer)
        try:
            pump = threading.Thread(target=self._pump, name=f"{self.name}-pump", daemon=True)
            pump.start()
        except RuntimeError as error:
            raise PoolError(f"{self.label}: cannot start a thread: {error}") from error
        _exit.crews.add(self)
        self.started = True

    def join(self, deadline: float) -> None:
        """Waits for the threads of a finished core to leave, which they do at once."""
        if lib.anp_core_is_finished(self.pointer):
            for thread in self._threads:
                if thread is not threading.current_thread():
                    thread.join(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))

    def caller(self) -> int:
        return id(self.getcurrent()) if self.getcurrent else 0

    def name_of(self, holder: int) -> str | None:
        for thread in threading.enumerate():
            if holder == (thread.ident if self.getcurrent else thread.native_id):
                return f"thread {thread.name!r}"
        return None

    def close_at_exit(self) -> Callable[[float], object]:
        lib.anp_core_close(self.pointer)
        return lambda limit: wait(Ticket(self.core), lib.ANP_WAIT_DRAINED, self.caller(), limit)

    def _pump(self) -> None:
        try:
            self._post.pop()
        except IndexError:
            return
        self._threads = [threading.current_thread()]
        _exit.crews.add(self)
        bell = select.poll()
        bell.register(lib.anp_bell_descriptor(self.pointer), select.POLLIN)
        finished = False
        while not finished:
            bell.poll()
            if self.core.inherited:  # a greenlet outlives a fork
                return
            finished = self._answer_bell()
        self._disband()

    def _start_worker(self, ticket: Ticket) -> None:
        name = f"{self.name}-worker"
        worker = threading.Thread(target=self._work, args=(ticket,), name=name, daemon=True)
        try:
            worker.start()
        except RuntimeError:
            if not _exit.is_under_way():
                raise
            # Some Pythons start no thread at exit, and the workers that exist may all be stuck.
            self._work(ticket, stay=False)
        else:
            self._threads = [*filter(threading.Thread.is_alive, self._threads), worker]

    def _work(self, ticket: Ticket, *, stay: bool = True) -> None:
        ticket.queue(lib.ANP_WAIT_WORK, self.caller(), False)
        try:
            while not self.core.inherited and self._take_job(ticket, stay):
                pass
        finally:
            ticket.cancel()

    def _take_job(self, ticket: Ticket, stay: bool) -> bool:
        """Returns whether to come back for another."""
        job = ticket.next_job()
        if job is None:
            return False
        if job[0] == lib.ANP_JOB_NONE:
            if stay:
                sleep(ticket, math.inf)
            return stay
        made, failure = self._run(*job)
        del job  # a resource that closes when it is freed must be gone before its place is
        if not self.core.inherited:  # the callback may have forked
            ticket.finish(made, failure)
        return True

    def _run(self, kind: int, subject: Any) -> tuple[object, Failure | None]:
        while (factory := self._factory()) is None:
            time.sleep(0.001)  # the collector is about to run the finaliser that calls keep()
        recipe = factory.recipe
        try:
            if kind == lib.ANP_JOB_CREATE:
                return refuse_coroutine(recipe.create()), None
            if kind == lib.ANP_JOB_VALIDATE and recipe.validate is not None:
                return None, check_verdict(refuse_coroutine(recipe.validate(subject)))
            if kind == lib.ANP_JOB_EVENT:
                self._deliver(factory, subject)
            elif recipe.destroy is not None:
                refuse_coroutine(recipe.destroy(subject))
            elif close := self._find_close(subject, "close"):
                refuse_coroutine(close())
        except BaseException as error:
            return None, factory.failure(error, creating=kind == lib.ANP_JOB_CREATE)
        return None, None

    def _deliver(self, factory: Factory, data: bytes) -> None:
        event = self._read_event(factory, data)
        for handler in factory.handlers():
            try:
                refuse_coroutine(handler(event))
            except Exception:
                self._handler_failed()
