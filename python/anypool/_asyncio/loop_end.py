"""Destroys the resources of a pool that is still open when its event loop ends.

`asyncio.run` closes every async generator before it closes the loop, so the pool starts one, and
does its work as that generator is closed. If a loop is closed with no such chance, only a plain
`destroy` can be called. Either way the core is closed, and the next loop gets a new one.
"""

import asyncio
import math
import threading
import time
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from inspect import isawaitable, iscoroutine

from .._binding import PENDING, Ticket, lib
from .._host.entries import Entry
from .._host.host import CLOSE_TIMEOUT
from .._stats import snapshot
from .._util.arguments import is_async
from .._util.log import logger
from .._util.threads import start_thread
from .workers import LoopWorkers

_POLL_INTERVAL = 0.001
_MOST_THREADS = 16
_TASK_NAME = "anypool-loop-end"


def _step(awaitable: Awaitable[None]) -> None:
    """Runs an awaitable that does not wait."""
    next(awaitable.__await__(), None)


async def _await_other_generators(limit: float) -> None:
    """The loop closes them all at once, and the others may have leases to take or to return."""
    own = asyncio.current_task()
    assert own
    own.set_name(_TASK_NAME)
    await asyncio.sleep(0)  # so that other pools' tasks have that name too
    others = [
        task
        for task in asyncio.all_tasks()
        if type(task.get_coro()) is type(own.get_coro()) and task.get_name() != _TASK_NAME
    ]
    if others:
        await asyncio.wait(others, timeout=limit)


class ClosingWorkers(LoopWorkers):
    dropped_resources = False
    _generator: AsyncGenerator[None, None] | None = None

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        super()._watch(loop)
        self._generator = self._close_with_loop()
        _step(self._generator.asend(None))

    def _shut_down(self) -> None:
        super()._shut_down()
        if self._generator:
            _step(self._generator.aclose())
            self._generator = None

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        try:
            yield
        except GeneratorExit:
            self._generator = None
            if self._is_active():
                deadline = time.monotonic() + CLOSE_TIMEOUT
                await self._drain(deadline)
                self._give_up(deadline)

    def _close_core(self) -> None:
        self.outlives_loop |= not lib.anp_core_is_closed(self.pointer)
        if (callbacks := self.callbacks()) and callbacks.keys:
            callbacks.keys.note_rests()
        lib.anp_core_close(self.pointer)

    def _is_drained(self) -> bool:
        return not self.calls and not Ticket(self.core).queue(lib.ANP_WAIT_DRAINED, 0, 0)

    async def _drain(self, deadline: float) -> None:
        await _await_other_generators(CLOSE_TIMEOUT / 2)
        self._close_core()
        while not self._is_drained() and time.monotonic() < deadline:
            for call in self.calls.values():
                if not call.must_finish:
                    call.cancel()
            await asyncio.sleep(_POLL_INTERVAL)

    def abandon(self) -> None:
        if self._is_active():
            self._close_core()
            self._give_up(time.monotonic() + CLOSE_TIMEOUT)

    def _give_up(self, deadline: float) -> None:
        """Blocks until `deadline` at most. The calls that are on threads get half of that time, and
        the destroys get the rest.
        """
        calls, halfway = list(self.calls.values()), (time.monotonic() + deadline) / 2
        while any(call.is_on_thread for call in calls) and time.monotonic() < halfway:
            time.sleep(_POLL_INTERVAL)
        busy = [call for call in calls if call.is_on_thread]
        left = sum(call.abandon(self.destroy_without_loop) for call in calls if call not in busy)
        left += snapshot(self.pointer).size
        left -= self._destroy_on_threads(deadline)
        for call in busy:
            call.abandon(self.destroy_without_loop)
        self.dropped_resources = left > 0
        self.core.abandon(self.outlives_loop)
        self._shut_down()
        if left:
            message = (
                f"{self.label}: its event loop ended, and {left} of its resources could not be "
                "destroyed: end every lease, and await close(), before then"
            )
            logger.warning("%s", message)
            warnings.warn(message, ResourceWarning, stacklevel=1)

    def _destroy_on_threads(self, deadline: float) -> int:
        """Returns how many resources were destroyed in time."""
        verdicts: list[bool] = []

        def destroy(resource: object) -> None:
            if not is_over:  # a later job may be for a resource that a callback is still using
                verdicts.append(self.destroy_without_loop(resource))

        work = partial(self.core.run_destroys, destroy)
        threads, is_over = [], False
        wanted = snapshot(self.pointer).destroying if time.monotonic() < deadline else 0
        try:
            for _ in range(min(wanted, _MOST_THREADS)):
                threads.append(start_thread(f"{self.name}-worker", work))  # noqa: PERF401
        except RuntimeError:  # some Python versions start no thread at exit
            work()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        is_over = True
        return sum(verdicts)

    def destroy_without_loop(self, resource: object) -> bool:
        """Returns whether that could be done."""
        callbacks = self.callbacks()
        if callbacks and callbacks.config.lends_items:
            return True
        if callbacks is None or is_async(
            destroy := callbacks.config.destroy or self.close_resource
        ):
            return False
        try:
            if callbacks.config.opener:  # a late check or reset has only the entry's resource
                return isinstance(resource, Entry) and resource.leave_without_loop()
            result = destroy(resource)
        except Exception:
            logger.debug("%s: destroy failed without its event loop", self.label, exc_info=True)
            return False
        if iscoroutine(result):
            result.close()
        return not isawaitable(result)

    def close_at_exit(self) -> Callable[[float], object] | None:
        if not (self.loop and self.loop.is_running()):
            with suppress(ResourceWarning):  # as an exception, it would leave other pools open
                self.abandon()
            return None
        lib.anp_core_close(self.pointer)
        self.cancel_entering()
        ticket, drained = Ticket(self.core), threading.Event()

        def queue_ticket() -> None:
            status = ticket.queue(lib.ANP_WAIT_DRAINED, 0, math.inf)
            if status != PENDING or not ticket.arm(drained.set):
                drained.set()

        def wait(limit: float) -> None:
            drained.wait(limit)
            ticket.cancel()

        # Any step of a ticket may wake the loop's sleeping tasks, and only the loop's thread may do
        # that.
        self.loop.call_soon_threadsafe(queue_ticket)
        return wait
