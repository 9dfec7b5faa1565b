"""The host of a pool on an event loop: how a task waits, and how its lease ends."""

import asyncio
import math
from asyncio import Future, get_running_loop
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any

from ._core import Lease, Ticket, lib
from ._errors import PoolError
from ._host import Host
from ._loop import LoopCrew, inside
from ._waiting import PENDING


def _wake(future: Future[None]) -> None:
    if not future.done() and not future.get_loop().is_closed():
        future.set_result(None)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return get_running_loop()
    except RuntimeError:
        return None


class LoopHost(Host):
    crew: LoopCrew
    caller = staticmethod(asyncio.current_task)

    def _resets_in_release(self) -> bool:
        return False

    def _new_crew(self) -> LoopCrew:
        return LoopCrew(self.core, self.pointer, self.factory)

    def _own_name(self) -> str:
        task = asyncio.current_task()
        return f"task {task.get_name()!r}" if task else "the loop"

    async def wait_for(self, what: int, limit: float) -> Any:
        """Returns the lease, if that is what it waits for."""
        loop = get_running_loop()
        deadline = monotonic() + limit
        for_lease = what == lib.ANP_WAIT_LEASE
        caller = id(asyncio.current_task()) if for_lease else self.crew.caller()
        ticket = Ticket(self.core)
        timer = None
        try:
            status = ticket.queue(what, caller, limit <= 0)
            while status == PENDING:
                woken = loop.create_future()
                if ticket.arm(partial(_wake, woken)):
                    if limit != math.inf:
                        timer = loop.call_later(deadline - monotonic(), _wake, woken)
                    await woken
                    if timer:
                        timer.cancel()
                status = ticket.poll(monotonic() >= deadline)
            if status:
                raise self.failure(ticket, status)
            return ticket.collect(self) if for_lease else None
        except BaseException:
            ticket.cancel()
            if timer:
                timer.cancel()
            raise

    def end(self, lease: Lease[Any], ending: int) -> Future[None] | None:
        """If there is a reset to run, returns a future for it. Cancelling that stops nothing."""
        reset = self.recipe.reset
        if reset is None or ending == lib.ANP_DISCARDED or self.core.inherited:
            lease._end(ending, None)
            return None
        done = get_running_loop().create_future()

        def finish(_: object, error: BaseException | None) -> None:
            if error is None:
                lease._end(ending, None)
            else:
                lease._end(lib.ANP_RESET_FAILED, self.factory.failure(error))
            _wake(done)

        context = copy_context()
        context.run(inside.set, done)
        lease._begin_reset(id(done))
        self.crew.run_reset(reset, lease.resource, context, finish)
        return done

    async def close(self, limit: float) -> bool:
        crew = self.crew
        if crew.loop not in (None, get_running_loop()):
            if lib.anp_core_is_finished(self.pointer):
                return True
            raise crew.foreign_loop_error()
        self.begin_close()
        try:
            await self.wait_for(lib.ANP_WAIT_CLOSED, limit)
        except TimeoutError:
            return False
        crew.answer_bell()  # now, since this may be the loop's last turn
        return True

    def retire(self) -> None:
        self.begin_close()

    def _has_passes(self) -> bool:
        return (
            self.crew.loop is not None and not self.crew.loop.is_closed() and not self.is_closed()
        )

    def check_can_block(self) -> None:
        loop = self.crew.loop
        if loop and self._has_passes() and (loop is running_loop() or not loop.is_running()):
            raise PoolError(
                f"{self.crew.label}: its passes need its event loop: await advance_async() instead"
            )

    def run_due_pass(self) -> None:
        if self.crew.loop and self._has_passes():
            waiting = asyncio.run_coroutine_threadsafe(self.run_due_pass_async(), self.crew.loop)
            # The loop may stop before it gets to this.
            waiting.result(None if self.default_timeout == math.inf else self.default_timeout + 1)

    async def run_due_pass_async(self) -> None:
        if self.crew.loop is get_running_loop():
            await self.wait_for(lib.ANP_WAIT_DUE_PASS, self.default_timeout)
        elif self._has_passes():
            if self.crew.loop and not self.crew.loop.is_running():
                raise self.crew.foreign_loop_error()
            await super().run_due_pass_async()
