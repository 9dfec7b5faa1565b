"""The host of a pool on an event loop: how a task waits, and how its lease ends."""

import asyncio
import math
from asyncio import Future, current_task, get_running_loop
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from ._alarms import Alarms, wake
from ._core import Lease, Ticket, lib
from ._errors import PoolError, PoolTimeout
from ._host import Host
from ._keys import Token
from ._loop import LoopCrew
from ._recipe import Recipe
from ._waiting import PENDING

LEASE: int = lib.ANP_WAIT_LEASE

running_loop = asyncio._get_running_loop
"""Gives None where `get_running_loop` raises."""

_LONGEST_ALARM = 24 * 3600.0


class LoopHost(Host):
    traits = lib.ANP_HAS_TASKS
    crew: LoopCrew

    def __init__(self, recipe: Recipe, pointer: Any = None) -> None:
        self._alarms = Alarms()
        super().__init__(recipe, pointer)
        self.caller: Callable[[], object] = current_task

    def bind(self) -> None:
        self.crew.bind()
        # Python 3.11 makes a system call to find the running loop.
        self.caller = partial(current_task, self.crew.loop)

    def _resets_in_release(self) -> bool:
        return False

    def _new_crew(self) -> LoopCrew:
        return LoopCrew(self.core, self.pointer, self.factory)

    def _own_name(self) -> str:
        task = current_task()
        return f"task {task.get_name()!r}" if task else "the loop"

    async def wait_for(self, what: int, limit: float, token: Token | None = None) -> Any:
        """Returns the lease, if that is what it waits for."""
        loop = self.crew.loop or get_running_loop()
        now = monotonic()
        deadline = now + limit
        caller = id(self.caller()) if what == LEASE else self.crew.caller()
        ticket = Ticket(self.core, token)
        del token  # an error keeps this frame: see Token
        try:
            status = ticket.queue(what, caller, limit <= 0)
            while status == PENDING:
                sleeper = loop.create_future()
                if ticket.arm(partial(wake, sleeper)):
                    alarm = self._alarms.set(sleeper, min(deadline, now + _LONGEST_ALARM))
                    try:
                        await sleeper
                    finally:
                        self._alarms.clear(sleeper, alarm)
                now = monotonic()
                status = ticket.poll(now >= deadline)
            if status:
                raise self.failure(ticket, status)
            return ticket.collect(self) if what == LEASE else None
        except BaseException:
            ticket.cancel()  # now, since a traceback keeps it alive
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
            wake(done)

        if not lease._begin_reset(id(done), ending):
            lease._end(ending, None)
            return None
        self.crew.run_reset(reset, lease.resource, id(done), finish)
        return done

    async def close(self, limit: float) -> bool:
        crew = self.crew
        if crew.loop not in (None, get_running_loop()):
            if lib.anp_core_is_finished(self.pointer) and not crew.stranded:
                return not crew.dropped_resources
            raise crew.foreign_loop_error()
        self.begin_close()
        try:
            await self.wait_for(lib.ANP_WAIT_CLOSED, limit)
        except PoolTimeout:
            return False
        crew.answer_bell()  # now, since this may be the loop's last turn
        return True

    def is_closed(self) -> bool:
        """A stranded core is closed too, but not by its user."""
        return super().is_closed() and not self.crew.stranded

    def retire(self) -> None:
        self.begin_close()

    def _loop_for_passes(self) -> asyncio.AbstractEventLoop | None:
        return None if self.is_closed() or self.crew.stranded else self.crew.loop

    def check_can_block(self) -> None:
        loop = self._loop_for_passes()
        if loop and (loop is running_loop() or not loop.is_running()):
            raise PoolError(
                f"{self.crew.label}: its passes need its event loop: await advance_async() instead"
            )

    def run_due_pass(self) -> None:
        if loop := self._loop_for_passes():
            waiting = asyncio.run_coroutine_threadsafe(self.run_due_pass_async(), loop)
            # The loop may stop before it gets to this.
            waiting.result(None if self.default_timeout == math.inf else self.default_timeout + 1)

    async def run_due_pass_async(self) -> None:
        loop = self._loop_for_passes()
        if loop is get_running_loop():
            await self.wait_for(lib.ANP_WAIT_DUE_PASS, self.default_timeout)
        elif loop and loop.is_running():
            await super().run_due_pass_async()
        elif loop:
            raise self.crew.foreign_loop_error()
