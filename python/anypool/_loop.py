"""A crew on an event loop. The loop answers the bell, and each job is an errand."""

import asyncio
import threading
import warnings
from collections.abc import Callable
from contextvars import Context, ContextVar
from functools import partial
from typing import Any

from . import _exit
from ._core import Core, Ticket, lib
from ._crew import Crew, call_core
from ._errands import Errand, Report
from ._errors import PoolError
from ._events import log, logger
from ._factory import Factory, check_verdict
from ._solo import SoloThread

inside: ContextVar[object] = ContextVar("anypool.inside")
"""Set in a callback, and so in the tasks that it starts, to what the core knows the callback as."""

_SPARE_THREADS = 8


class _Reader:
    """Only the loop holds it, so its end tells of the loop's, for which asyncio has no hook."""

    def __init__(self, crew: "LoopCrew") -> None:
        self._crew = crew

    def __call__(self) -> None:
        self._crew.answer_bell()

    def __del__(self) -> None:
        self._crew.abandon_if_stranded()


class LoopCrew(Crew):
    def __init__(self, core: Core, pointer: Any, factory: Factory) -> None:
        super().__init__(core, pointer, factory)
        core.use_tasks()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.workers: set[_Worker] = set()
        self.resources_are_async = False
        self._binding = threading.Lock()
        self._bell = -1
        self._orphaned = False
        self._spare_threads: list[SoloThread] = []

    def bind(self) -> None:
        """Starts the core on the running loop, unless it has another."""
        loop = asyncio.get_running_loop()
        with self._binding:
            if self.loop is None:
                call_core(lib.anp_core_start, self.pointer)
                self._bell = lib.anp_bell_descriptor(self.pointer)
                Context().run(loop.add_reader, self._bell, _Reader(self))
                self.loop = loop
                _exit.crews.add(self)
        if self.loop is not loop:
            call_core(lib.anp_core_start, self.pointer)  # raises if it is closed, which says more
            raise self.foreign_loop_error()

    def foreign_loop_error(self) -> PoolError:
        which = "has closed" if self.loop and self.loop.is_closed() else "is another one"
        return PoolError(
            f"{self.label}: the event loop that first used it {which}: make a pool for each loop"
        )

    def answer_bell(self) -> None:
        if self.loop and self._bell >= 0 and not self.core.inherited and self._answer_bell():
            self.loop.remove_reader(self._bell)
            self._disband()

    def _disband(self) -> None:
        self._bell = -1
        for worker in self.workers.copy():
            worker.leave()
        while self._spare_threads:
            self._spare_threads.pop().stop()
        super()._disband()

    def keep(self, factory: Factory) -> None:
        super().keep(factory)
        self._orphaned = True
        self.abandon_if_stranded()

    def abandon_if_stranded(self) -> None:
        if self._orphaned and self.loop and self.loop.is_closed() and not self.core.inherited:
            self._abandon()

    def close_at_exit(self) -> None:
        if self.loop and not self.loop.is_running():
            self._abandon()

    def _abandon(self) -> None:
        """No callback can run any more. Dropping the resources is all that can be done."""
        if self._bell < 0:
            return
        self._bell = -1
        cut_short = sum(worker.is_busy for worker in self.workers)
        for worker in self.workers.copy():
            worker.leave()
        lib.anp_core_close(self.pointer)
        left = cut_short + self._drop_jobs()
        self._disband()
        if left:
            message = (
                f"{self.label}: its event loop ended before it was closed, so its resources were "
                "not destroyed: await close() first"
            )
            logger.warning("%s", message)
            warnings.warn(message, ResourceWarning, stacklevel=1)

    def _drop_jobs(self) -> int:
        """Returns how many of them were destroys."""
        ticket = Ticket(self.core)
        ticket.queue(lib.ANP_WAIT_WORK, 0, False)
        destroys = 0
        while (job := ticket.next_job()) and job[0] != lib.ANP_JOB_NONE:
            destroys += job[0] == lib.ANP_JOB_DESTROY
            ticket.finish(None, None)
        ticket.cancel()
        return destroys

    def caller(self) -> int:
        return id(inside.get(None) or asyncio.current_task())

    def name_of(self, holder: int) -> str | None:
        for task in asyncio.all_tasks(self.loop):
            if id(task) == holder:
                return f"task {task.get_name()!r}"
        return "a task that has ended"

    def _start_worker(self, ticket: Ticket) -> None:
        assert self.loop
        _Worker(self, self.loop, ticket)

    def new_thread(self) -> SoloThread:
        return SoloThread(f"{self.name}-worker")

    def run_reset(
        self, reset: Callable[[Any], object], resource: object, context: Context, report: Report
    ) -> None:
        """A reset is no job, so it has no worker whose thread it could use."""
        assert self.loop
        borrowed: list[SoloThread] = []

        def borrow_thread() -> SoloThread:
            borrowed.append(self._spare_threads.pop() if self._spare_threads else self.new_thread())
            return borrowed[0]

        def finish(result: object, error: BaseException | None) -> None:
            self._spare_threads += borrowed
            if len(self._spare_threads) > _SPARE_THREADS:
                self._spare_threads.pop().stop()
            report(result, error)

        Errand(self.loop, context, finish).run(reset, resource, thread=borrow_thread)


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
        self._context = Context()
        self._context.run(inside.set, ticket)
        crew.workers.add(self)
        ticket.queue(lib.ANP_WAIT_WORK, id(ticket), False)
        self._step_soon()

    @property
    def is_busy(self) -> bool:
        return self._errand is not None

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
            self._loop.call_soon(self._step, context=self._context)

    def _step(self) -> None:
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
        recipe = factory.recipe
        thread: Callable[[], SoloThread] | None = self._own_thread
        callback: Callable[..., object] | None
        args = (subject,)
        if kind == lib.ANP_JOB_CREATE:
            callback, args = recipe.create, ()  # type: ignore[assignment]
        elif kind == lib.ANP_JOB_VALIDATE:
            callback = recipe.validate
        elif kind == lib.ANP_JOB_EVENT:
            event = self._crew.read_event(factory, subject)
            callback, args = recipe.options.get("on_event"), (event,)
            self._crew.tell(log, event)
        elif (callback := recipe.destroy) is None:
            callback, args = partial(self._close, subject), ()  # type: ignore[assignment]
            # What was made on the loop, such as a StreamWriter, may be closed only there.
            thread = None if self._crew.resources_are_async else thread
        self._errand = Errand(self._loop, self._context.copy(), partial(self._end, factory, kind))
        if callback is None:
            self._end(factory, kind, None, None)
        else:
            self._errand.run(callback, *args, thread=thread)

    def _close(self, resource: object) -> object:
        close = self._crew.find_close(resource, "aclose", "close")
        return close and close()

    def _end(self, factory: Factory, kind: int, result: Any, error: BaseException | None) -> None:
        errand, self._errand = self._errand, None
        if self not in self._crew.workers or self._crew.core.inherited:
            return
        failure = None
        if kind == lib.ANP_JOB_CREATE and errand and errand.was_awaited:
            self._crew.resources_are_async = True
        if error is None and kind == lib.ANP_JOB_VALIDATE:
            try:
                failure = check_verdict(result)
            except Exception as unreadable:
                error = unreadable
        if error is not None and kind == lib.ANP_JOB_EVENT:
            self._crew.handler_failed(error)
        elif error is not None:
            failure = factory.failure(error, creating=kind == lib.ANP_JOB_CREATE)
        self._ticket.finish(result, failure)
        self._step_soon()
