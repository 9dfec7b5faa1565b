"""The host of a pool on an event loop: how a task waits, and how its lease ends."""

import asyncio
import math
import sys
from asyncio import Future, current_task
from collections.abc import Callable, Iterable
from functools import partial
from time import perf_counter
from types import MethodType
from typing import Any

from .._binding import PENDING, RUN_JOB, Lease, Ticket, lib
from .._binding.keys import Choice, Token
from .._errors import PoolError, PoolTimeout
from .._host.callbacks import Failure
from .._host.config import Config
from .._host.host import Host
from .alarms import Alarms, wake
from .inline import InlineCalls
from .loop_end import ClosingWorkers

LEASE: int = lib.ANP_WAIT_LEASE

running_loop = asyncio._get_running_loop
"""Like `asyncio.get_running_loop`, but returns None if there is no loop."""

_DISCARDED: int = lib.ANP_DISCARDED
_UNFINISHED = PENDING, RUN_JOB
_LONGEST_ALARM = 24 * 3600.0

_task_of: Callable[[Any], asyncio.Task[Any] | None] = current_task
if sys.version_info < (3, 12):  # current_task is then a Python function that does just this
    _task_of = asyncio.tasks._current_tasks.get  # type: ignore[attr-defined]


class LoopHost(Host):
    caller_kind = "task"
    capabilities = lib.ANP_HAS_TASKS
    workers: ClosingWorkers
    running_loop = staticmethod(running_loop)
    loop_mark: object = None

    def __init__(self, config: Config, pointer: Any = None) -> None:
        self._alarms = Alarms()
        super().__init__(config, pointer)
        self.caller: Callable[[], asyncio.Task[Any] | None] = lambda: None
        """The task that the pool's loop is running, whichever thread asks."""
        self.destroy_without_loop = self.workers.destroy_without_loop
        self._inline = InlineCalls(self.workers, self.callbacks)
        self._resets_inline = config.reset is not None and self.workers.resets_inline
        self._destroys_inline = "destroy" in config.inline
        self.ends_inline = self._resets_inline or self._destroys_inline
        self.releases_at_once = config.reset is None and not self._destroys_inline

    def start(self) -> None:
        self.workers.bind()
        self.caller = partial(_task_of, self.workers.loop)

    def start_if_possible(self) -> None:
        if self.workers.loop is None and running_loop():
            self.start()

    def enter_loop(self) -> asyncio.Task[Any] | None:
        if (loop := self.workers.loop) is None or loop is not running_loop():
            self.start()
        return self.caller()

    def check_loop(self) -> None:
        """Raises unless a lease may end here."""
        core = self.core
        on_loop = core.is_on_loop(self) or running_loop() is self.workers.loop
        if not (on_loop or core.inherited):
            raise self.workers.foreign_loop_error()

    def _new_workers(self) -> ClosingWorkers:
        return ClosingWorkers(self.core, self.pointer, self.callbacks)

    def own_name(self) -> str | None:
        task = self.caller()
        return task.get_name() if task else None

    async def wait_for(
        self, what: int, limit: float, token: Token | Choice | None = None, head_start_ms: int = 0
    ) -> Any:
        """Returns the lease if `what` is LEASE, and otherwise None."""
        loop = self.workers.loop or self.workers.require_loop()
        now = perf_counter()
        deadline = now + limit
        caller = id(self.caller()) if what == LEASE else self.workers.caller()
        ticket = Ticket(self.core, token)
        waiters = self.join_waiters(ticket.token)
        try:
            ticket.head_start_ms = head_start_ms
            status = ticket.queue(what, caller, limit)
            while status in _UNFINISHED:
                if status == RUN_JOB:
                    await self._inline.run_job(ticket)
                # A partial would do, but is three objects for the collector to visit.
                elif ticket.arm(MethodType(wake, sleeper := loop.create_future())):
                    alarm = self._alarms.set(sleeper, min(deadline, now + _LONGEST_ALARM))
                    try:
                        await sleeper
                    finally:
                        self._alarms.clear(sleeper, alarm)
                now = perf_counter()
                status = ticket.poll(now >= deadline)
            if status:
                raise self.failure(ticket, status)
            return ticket.collect(self) if what == LEASE else None
        except BaseException:
            ticket.cancel()  # now, since a traceback may keep the ticket alive
            raise
        finally:
            del waiters

    async def check(self, lease: Lease[Any]) -> bool:
        """Validates a lease from the cache, and ends the lease unless it passes."""
        try:
            failure = await self._inline.validate(lease)
            if failure is None and not self.core.inherited:  # the callback may have forked
                return True
            await self._end_and_destroy(lease, lib.ANP_CHECK_FAILED, failure)
        except BaseException:
            lease._end(_DISCARDED, None)  # now, since a traceback may keep the lease alive
            raise
        return False

    def _needs_reset(self, ending: int) -> bool:
        return not (self.config.reset is None or ending == _DISCARDED or self.core.inherited)

    def end(
        self, lease: Lease[Any], ending: int, ticket: Ticket | None = None
    ) -> Future[None] | None:
        """Ends a lease, and runs nothing inline. Returns a future if a reset must run; cancelling
        it stops nothing. With a ticket, the caller will run any destroy afterwards.
        """
        if not self._needs_reset(ending):
            lease._end(ending, None)
            return None
        try:
            return self._start_reset(lease, ending, ticket)
        except BaseException:
            lease._end(_DISCARDED, None)  # now, since a traceback may keep the lease alive
            raise

    async def end_inline(self, lease: Lease[Any], ending: int) -> None:
        """Ends a lease, and runs the reset or the destroy if it is inline."""
        resets, failure = self._needs_reset(ending), None
        if resets and not self._resets_inline:
            await self._destroy_after_reset(lease, ending)
            return
        try:
            if resets and lease._begin_reset(id(self.caller()), ending):
                failure = await self._inline.reset(lease)
                ending = lib.ANP_RESET_FAILED if failure else ending
            if self._destroys_inline:
                await self._end_and_destroy(lease, ending, failure)
            else:
                lease._end(ending, failure)
        except BaseException:
            lease._end(_DISCARDED, None)  # now, since a traceback may keep the lease alive
            raise

    def end_parts(self, parts: Iterable[Lease[Any]], ending: int) -> Future[Any] | None:
        """As `end`, for the parts of a lease of several items."""
        left = iter(parts)
        try:
            resets = [reset for part in left if (reset := self.end(part, ending))]
        finally:
            for part in left:
                part._end(_DISCARDED, None)
        return asyncio.gather(*resets) if resets else None

    async def end_parts_inline(self, parts: Iterable[Lease[Any]], ending: int) -> None:
        left = iter(parts)
        try:
            for part in left:
                await self.end_inline(part, ending)
        finally:
            self.end_parts(left, ending)

    async def _end_and_destroy(
        self, lease: Lease[Any], ending: int, failure: Failure | None
    ) -> None:
        ticket = Ticket(self.core)
        if lease._end(ending, failure, ticket, id(self.caller())):
            try:
                await self._inline.run_job(ticket)
            finally:
                ticket.cancel()

    async def _destroy_after_reset(self, lease: Lease[Any], ending: int) -> None:
        ticket = Ticket(self.core)
        try:
            if resetting := self.end(lease, ending, ticket):
                await resetting
            if not self.core.inherited:
                await self._inline.run_job(ticket)
        finally:
            ticket.cancel()

    def _start_reset(
        self, lease: Lease[Any], ending: int, ticket: Ticket | None
    ) -> Future[None] | None:
        loop: Any = self.workers.loop
        done: Future[None] = loop.create_future()
        releaser = id(self.caller())

        def finish(_: object, error: BaseException | None) -> None:
            destroyer = None if done.done() else ticket
            if error is None:
                lease._end(ending, None, destroyer, releaser)
            else:
                lease._end(lib.ANP_RESET_FAILED, self.callbacks.failure(error), destroyer, releaser)
            wake(done)

        if not lease._begin_reset(id(done), ending):
            lease._end(ending, None, ticket, releaser)
            return None
        reset: Any = self.config.reset
        self.workers.start_reset(reset, lease.resource, id(done), finish)
        return done

    async def close(self, limit: float) -> bool:
        workers = self.workers
        if workers.loop not in (None, workers.require_loop()):
            if lib.anp_core_is_finished(self.pointer) and not workers.outlives_loop:
                return not workers.dropped_resources
            raise workers.foreign_loop_error()
        self.begin_close()
        workers.resume_start()
        try:
            await self.wait_for(lib.ANP_WAIT_CLOSED, limit)
        except PoolTimeout:
            return False
        workers.on_wakeup()  # now, since the loop may not run again
        return True

    def begin_close(self) -> None:
        super().begin_close()
        self.workers.outlives_loop = False
        self.workers.cancel_entering()

    def is_closed(self) -> bool:
        return super().is_closed() and not self.workers.outlives_loop

    def close_and_drain(self) -> None:
        self.begin_close()

    def _loop_for_passes(self) -> asyncio.AbstractEventLoop | None:
        return None if lib.anp_core_is_closed(self.pointer) else self.workers.loop

    def check_can_block(self) -> None:
        loop = self._loop_for_passes()
        if loop and (loop is running_loop() or not loop.is_running()):
            raise PoolError(
                f"{self.workers.label}: its passes need its event loop: "
                "await advance_async() instead"
            )

    def run_due_pass(self) -> None:
        if loop := self._loop_for_passes():
            waiting = asyncio.run_coroutine_threadsafe(self.run_due_pass_async(), loop)
            # The wait has a limit, since the loop may stop before it runs the pass.
            waiting.result(None if self.default_timeout == math.inf else self.default_timeout + 1)

    async def run_due_pass_async(self) -> None:
        loop = self._loop_for_passes()
        if loop is self.workers.require_loop():
            await self.wait_for(lib.ANP_WAIT_DUE_PASS, self.default_timeout)
        elif loop and loop.is_running():
            await super().run_due_pass_async()
        elif loop:
            raise self.workers.foreign_loop_error()
