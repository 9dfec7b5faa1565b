"""A crew of Python threads: one pump that answers the bell, and workers that run the jobs.

No thread ever blocks in C or is called from it. That is what makes them safe to abandon at exit,
and lets gevent turn them into greenlets.
"""

import _thread
import math
import queue
import select
import sys
import threading
import time
from collections.abc import Callable, Set
from contextlib import suppress
from typing import Any, ClassVar, TypeAlias

from . import _exit
from ._core import Core, Ticket, lib
from ._crew import Crew, call_core
from ._errors import PoolError
from ._events import log
from ._factory import Factory, Failure, check_verdict, refuse_coroutine
from ._waiting import sleep, wait

_Outcome: TypeAlias = "queue.SimpleQueue[Exception | None]"


def _insist(step: Callable[..., object], *arguments: object) -> None:
    """Waits out a want of memory, for a step without which the pool would stand still for good."""
    while True:
        try:
            step(*arguments)
        except MemoryError:
            time.sleep(0.01)
        else:
            return


def _find_getcurrent() -> Callable[[], object] | None:
    """Under gevent many callers share one thread, so the core must know them by their greenlets."""
    monkey = sys.modules.get("gevent.monkey")
    patched = monkey and monkey.is_module_patched("threading")
    return sys.modules["gevent"].getcurrent if patched else None


class ThreadCrew(Crew):
    _workers_wait_for: ClassVar[int] = lib.ANP_WAIT_WORK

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
        if sys.is_finalizing():  # a new thread would never run
            lib.anp_core_close(self.pointer)
        call_core(lib.anp_core_start, self.pointer)
        self._start_pump()

    def resume_start(self) -> None:
        """After a start that failed halfway, a closed core may have work that needs the pump."""
        if not (self.started or sys.is_finalizing() or lib.anp_core_is_finished(self.pointer)):
            with suppress(PoolError):
                self._start_pump()

    def _start_pump(self) -> None:
        # Ctrl-C inside Thread.start can strand the thread, or come out as a RuntimeError. So that
        # is called on a bare thread, where no signal handler runs and no context is inherited.
        outcome: _Outcome = queue.SimpleQueue()
        try:
            _thread.start_new_thread(self._launch, (outcome,))
        except RuntimeError as error:
            outcome.put(error)
        if (failure := outcome.get()) is not None:
            raise PoolError(f"{self.label}: cannot start a thread: {failure!r}") from failure
        self.started = True

    def join(self, deadline: float) -> None:
        """Waits for the threads of a finished core to leave, which they do at once."""
        if sys.is_finalizing() or not lib.anp_core_is_finished(self.pointer):
            return
        if self._take_post():  # a start that failed may have left a descriptor
            self._disband()
        # Read anew each time, since the pump may have yet to list its last worker.
        while (left := deadline - time.monotonic()) > 0 and (others := self._other_threads()):
            others[0].join(min(left, threading.TIMEOUT_MAX))

    def _other_threads(self) -> list[threading.Thread]:
        own = threading.current_thread()
        return [thread for thread in self._threads if thread is not own and thread.is_alive()]

    def caller(self) -> int:
        return id(self.getcurrent()) if self.getcurrent else 0

    def names_of(self, holders: Set[int]) -> dict[int, str]:
        threads = {t.ident if self.getcurrent else t.native_id: t for t in threading.enumerate()}
        return {each: f"thread {threads[each].name!r}" for each in holders if each in threads}

    def close_at_exit(self) -> Callable[[float], object]:
        lib.anp_core_close(self.pointer)
        return lambda limit: wait(Ticket(self.core), lib.ANP_WAIT_DRAINED, self.caller(), limit)

    def _launch(self, outcome: _Outcome) -> None:
        try:
            name = f"{self.name}-pump"
            threading.Thread(target=self._pump, args=(outcome,), name=name, daemon=True).start()
        except (RuntimeError, MemoryError) as error:
            outcome.put(error)

    def _take_post(self) -> bool:
        """True for one caller only."""
        try:
            return bool(self._post.pop())
        except IndexError:
            return False

    def _pump(self, outcome: _Outcome) -> None:
        if self._take_post():
            _insist(self._serve, outcome)
        else:
            outcome.put(None)

    def _serve(self, outcome: _Outcome) -> None:
        """Safe to begin again from any point."""
        self._threads = [threading.current_thread(), *self._other_threads()]
        _exit.crews.add(self)
        outcome.put(None)
        bell = select.poll()
        bell.register(lib.anp_bell_descriptor(self.pointer), select.POLLIN)
        while not self._answer_bell():
            bell.poll(self._longest_sleep_ms())
            if self.core.inherited:  # a greenlet outlives a fork
                return
        _insist(self._disband)

    def _longest_sleep_ms(self) -> int | None:
        """How long the pump may wait for the bell."""
        return None

    def _hire_failed(self, error: Exception) -> None:
        _insist(super()._hire_failed, error)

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
        # The core hires no other worker until this one has joined.
        _insist(lambda: ticket.queue(self._workers_wait_for, self.caller(), False))
        try:
            while not self.core.inherited and self._take_job(ticket, stay):
                pass
        except MemoryError:
            pass  # the core fails the job of a worker that leaves, and hires another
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
        while (factory := self.factory()) is None:
            time.sleep(0.001)  # the collector is about to run the finaliser that calls keep()
        recipe = factory.recipe
        try:
            if kind == lib.ANP_JOB_CREATE:
                return refuse_coroutine(recipe.creation(subject)()), None
            if kind == lib.ANP_JOB_VALIDATE and recipe.validate is not None:
                return None, check_verdict(refuse_coroutine(recipe.validate(subject)))
            if kind == lib.ANP_JOB_EVENT:
                self._deliver(factory, subject)
            elif recipe.destroy is not None:
                refuse_coroutine(recipe.destroy(subject))
            elif close := self.find_close(subject, "close"):
                refuse_coroutine(close())
        except BaseException as error:
            if kind == lib.ANP_JOB_CREATE:
                return None, factory.create_failure(error, subject)
            return None, factory.failure(error)
        finally:
            del subject  # an error keeps this frame, and must not keep a key's token with it
        return None, None

    def _deliver(self, factory: Factory, data: bytes) -> None:
        event = self.read_event(factory, data)
        self.tell(log, event)
        if (on_event := factory.recipe.options.get("on_event")) is not None:
            self.tell(on_event, event)
