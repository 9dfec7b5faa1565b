"""Wakes sleeping tasks at their deadlines."""

import math
from asyncio import Future, InvalidStateError, TimerHandle
from contextvars import Context
from time import perf_counter

_TICKS_A_SECOND = 1000  # no loop keeps finer time


def wake(sleeper: Future[None]) -> None:
    try:
        sleeper.set_result(None)
    except InvalidStateError:
        pass  # it was cancelled, or woken already
    except RuntimeError:
        if not sleeper.get_loop().is_closed():
            raise


class Alarms:
    """Alarms due in the same millisecond share a timer, which is the main cost of a wait.

    The newest timer stays when it has no sleepers, so that short waits in a row share it too.
    """

    def __init__(self) -> None:
        self._due: dict[int, tuple[TimerHandle, dict[Future[None], None]]] = {}
        self._newest = 0

    def set(self, sleeper: Future[None], deadline: float) -> int:
        """Returns the tick, which `clear` needs."""
        tick = math.ceil(deadline * _TICKS_A_SECOND)
        if (alarm := self._due.get(tick)) is None:
            previous, self._newest = self._newest, tick
            self._cancel_if_unused(previous)
            delay = tick / _TICKS_A_SECOND - perf_counter()
            # The context is empty, or the timer would keep its first sleeper's alive.
            timer = sleeper.get_loop().call_later(delay, self._fire, tick, context=Context())
            alarm = self._due[tick] = timer, {}
        alarm[1][sleeper] = None  # a set that keeps its order
        return tick

    def clear(self, sleeper: Future[None], tick: int) -> None:
        if alarm := self._due.get(tick):
            _, sleepers = alarm
            sleepers.pop(sleeper, None)
            if not sleepers and tick != self._newest:
                self._cancel_if_unused(tick)

    def _cancel_if_unused(self, tick: int) -> None:
        timer, sleepers = self._due.get(tick, (None, None))
        if timer and not sleepers:
            del self._due[tick]
            timer.cancel()

    def _fire(self, tick: int) -> None:
        _, sleepers = self._due.pop(tick)
        for sleeper in sleepers:
            wake(sleeper)
