"""A crew on an event loop. The loop answers the bell, and each job is an errand."""

import asyncio
import threading
import warnings
from collections.abc import Callable, Set
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from . import _exit
from ._core import Core, Ticket, call_locked, lib
from ._crew import Crew, call_core
from ._errands import Errand, Report, enclosing_caller
from ._errors import PoolError
from ._events import log, logger
from ._factory import Factory, check_verdict
from ._keys import Token
from ._recipe import is_async
from ._solo import SoloThread
from ._stats import snapshot
from ._waiting import PENDING

_SPARE_THREADS = 8


class _Reader:
    """Only the loop holds it, so its end tells of the loop's, for which asyncio has no hook."""

    def __init__(self, crew: "LoopCrew") -> None:
        self._crew = crew

    def __call__(self) -> None:
        self._crew.answer_bell()

    def __del__(self) -> None:
        if self._crew.loop and self._crew.loop.is_closed():
            self._crew.abandon()


class LoopCrew(Crew):
    def __init__(self, core: Core, pointer: Any, factory: Factory) -> None:
        super().__init__(core, pointer, factory)
        core.use_tasks()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.stranded = False
        """The loop ended while the pool was open."""
        self.dropped_resources = False
        self.workers: set[_Worker] = set()
        self.creates_on_loop = False
        self._binding = threading.Lock()
        self._bell = -1
        self._errands: dict[Errand, Report] = {}
        self._spare_threads: list[SoloThread] = []

    def bind(self) -> None:
        """Starts the core on the running loop, unless it has another."""
        loop = asyncio.get_running_loop()
        call_locked(self._binding, partial(self._start_on, loop))
        if self.loop is not loop:
            raise self.foreign_loop_error()

    def _start_on(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self.stranded:
            call_core(lib.anp_core_start, self.pointer)  # raises if the pool is closed
        if self.loop is None:
            self._bell = lib.anp_bell_descriptor(self.pointer)
            # In a context of its own, or it would keep the first caller's alive.
            Context().run(loop.add_reader, self._bell, _Reader(self))
            self.loop = loop
            _exit.crews.add(self)

    def foreign_loop_error(self) -> PoolError:
        which = "has closed" if self.loop and self.loop.is_closed() else "is another one"
        return PoolError(
            f"{self.label}: the event loop that first used it {which}: make a pool for each loop"
        )

    def _is_on_duty(self) -> bool:
        return self._bell >= 0 and not self.core.inherited

    def answer_bell(self) -> None:
        if self.loop and self._is_on_duty() and self._answer_bell():
            self.loop.remove_reader(self._bell)
            self._disband()

    def _disband(self) -> None:
        self._bell = -1
        for worker in self.workers.copy():
            worker.leave()
        while self._spare_threads:
            self._spare_threads.pop().stop()
        super()._disband()

    def close_at_exit(self) -> Callable[[float], object] | None:
        if not (self.loop and self.loop.is_running()):
            with suppress(ResourceWarning):  # as an error, it would leave the other pools open
                self.abandon()
            return None
        lib.anp_core_close(self.pointer)
        ticket, drained = Ticket(self.core), threading.Event()

        def watch() -> None:
            status = ticket.queue(lib.ANP_WAIT_DRAINED, 0, False)
            if status != PENDING or not ticket.arm(drained.set):
                drained.set()

        def wait(limit: float) -> None:
            drained.wait(limit)
            ticket.cancel()

        # Any step of a ticket may wake the loop's sleepers, which only its own thread may do.
        self.loop.call_soon_threadsafe(watch)
        return wait

    def abandon(self) -> None:
        """No callback can run any more. Dropping the resources is all that can be done."""
        if not self._is_on_duty():
            return
        self.dropped_resources = snapshot(self.pointer).size > 0
        self.stranded = not lib.anp_core_is_closed(self.pointer)
        lib.anp_core_close(self.pointer)
        for errand in list(self._errands):
            errand.abandon()
        self._drop_jobs()
        self._disband()
        if self.dropped_resources:
            message = (
                f"{self.label}: its event loop ended before it was closed, so its resources were "
                "not destroyed: await close() first"
            )
            logger.warning("%s", message)
            warnings.warn(message, ResourceWarning, stacklevel=1)

    def _drop_jobs(self) -> None:
        ticket = Ticket(self.core)
        ticket.queue(lib.ANP_WAIT_WORK, 0, False)
        while (job := ticket.next_job()) and job[0] != lib.ANP_JOB_NONE:
            ticket.finish(None, None)
        ticket.cancel()

    def caller(self) -> int:
        return enclosing_caller() or id(asyncio.current_task())

    def names_of(self, holders: Set[int]) -> dict[int, str]:
        names = dict.fromkeys(holders, "a task that has ended")
        for task in asyncio.all_tasks(self.loop):
            if id(task) in holders:
                names[id(task)] = f"task {task.get_name()!r}"
        for errand in self._errands.copy():
            if errand.caller in holders:
                names[errand.caller] = "its reset"
        return names

    def _start_worker(self, ticket: Ticket) -> None:
        assert self.loop
        _Worker(self, self.loop, ticket).join()

    def new_thread(self) -> SoloThread:
        return SoloThread(f"{self.name}-worker")

    def new_errand(self, context: Context, caller: int, report: Report) -> Errand:
        assert self.loop
        return Errand(self.loop, self._errands, context, caller, report)

    def run_reset(
        self, reset: Callable[[Any], object], resource: object, caller: int, report: Report
    ) -> None:
        """A reset is no job, so it has no worker whose thread it could use."""
        borrowed: list[SoloThread] = []

        def borrow_thread() -> SoloThread:
            borrowed.append(self._spare_threads.pop() if self._spare_threads else self.new_thread())
            return borrowed[0]

        def finish(result: object, error: BaseException | None) -> None:
            self._spare_threads += borrowed
            if len(self._spare_threads) > _SPARE_THREADS:
                self._spare_threads.pop().stop()
            report(result, error)

        errand = self.new_errand(copy_context(), caller, finish)
        if is_async(reset):
            errand.run_on_loop(partial(reset, resource))
        else:
            errand.run_on_thread(partial(reset, resource), borrow_thread)


class _Worker:
    """Takes one job after another. It is no task, so an idle pool leaves none pending.

    It gets a thread for its first plain callback, and keeps that for as long as the core keeps it:
    until the last resource that it made has gone.
    """

    def __init__(self, crew: LoopCrew, loop: asyncio.AbstractEventLoop, ticket: Ticket) -> None:
        self._crew = crew
        self._loop = loop
        self._ticket = ticket
        self._thread: SoloThread | None = None
        self._errand: Errand | None = None
        self._token: Token | None = None

    def join(self) -> None:
        self._crew.workers.add(self)
        self._ticket.queue(lib.ANP_WAIT_WORK, id(self), False)
        self._step_soon()

    def leave(self) -> None:
        self._crew.workers.discard(self)
        self._ticket.cancel()
        if self._thread:
            self._thread.stop()
            self._thread = None

    def _own_thread(self) -> SoloThread:
        self._thread = self._thread or self._crew.new_thread()
        return self._thread

    def _step_soon(self) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon(self._step, context=Context())

    def _step(self) -> None:
        if self._crew.core.inherited:
            return
        factory = self._crew.factory()
        if factory is None:  # the collector is about to run the finaliser that calls keep()
            self._step_soon()
        elif (job := self._ticket.next_job()) is None:
            self.leave()
        elif job[0] != lib.ANP_JOB_NONE:
            self._begin(factory, *job)
        elif not self._ticket.arm(self._step_soon):
            self._step_soon()

    def _begin(self, factory: Factory, kind: int, subject: Any) -> None:
        call = self._call_for(factory, kind, subject)
        self._token = subject if kind == lib.ANP_JOB_CREATE else None
        if call is None:
            self._end(factory, kind, None, None)
            return
        errand = self._crew.new_errand(Context(), id(self), partial(self._end, factory, kind))
        self._errand = errand
        # What was made on the loop, such as a StreamWriter, may be closed only there.
        if is_async(call.func) or (call.func == self._close and self._crew.creates_on_loop):
            errand.run_on_loop(call)
        else:
            errand.run_on_thread(call, self._own_thread)

    def _call_for(self, factory: Factory, kind: int, subject: Any) -> partial[object] | None:
        recipe = factory.recipe
        if kind == lib.ANP_JOB_CREATE:
            return recipe.creation(subject)
        if kind == lib.ANP_JOB_DESTROY:
            callback = self._close if recipe.destroy is None else recipe.destroy
            return partial(callback, subject)
        if kind == lib.ANP_JOB_EVENT:
            subject = self._crew.read_event(factory, subject)
            self._crew.tell(log, subject)
        optional = recipe.options.get("on_event") if kind == lib.ANP_JOB_EVENT else recipe.validate
        return None if optional is None else partial(optional, subject)

    def _close(self, resource: object) -> object:
        close = self._crew.find_close(resource, "aclose", "close")
        return close and close()

    def _end(self, factory: Factory, kind: int, result: Any, error: BaseException | None) -> None:
        errand, token, self._errand, self._token = self._errand, self._token, None, None
        if self._crew.core.inherited:
            return
        failure = None
        if kind == lib.ANP_JOB_CREATE and errand and errand.ran_on_loop:
            self._crew.creates_on_loop = True
        if error is None and kind == lib.ANP_JOB_VALIDATE:
            try:
                failure = check_verdict(result)
            except Exception as unreadable:
                error = unreadable
        if error is not None and kind == lib.ANP_JOB_EVENT:
            self._crew.handler_failed(error)
        elif error is not None and kind == lib.ANP_JOB_CREATE:
            failure = factory.create_failure(error, token)
        elif error is not None:
            failure = factory.failure(error)
        self._ticket.finish(result, failure)
        self._step_soon()
