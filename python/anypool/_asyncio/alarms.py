"""Wakes sleeping tasks at their deadlines."""

import math
from asyncio import Future, InvalidStateError, TimerHandle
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
    """Alarms due in the same millisecond share a timer, which is the main cost of a wait."""

    def __init__(self) -> None:
        self._due: dict[int, tuple[TimerHandle, dict[Future[None], None]]] = {}

    def set(self, sleeper: Future[None], deadline: float) -> int:
        """Returns the tick, which `clear` needs."""
        tick = math.ceil(deadline * _TICKS_A_SECOND)
        if tick not in self._due:
            delay = tick / _TICKS_A_SECOND - perf_counter()
            timer = sleeper.get_loop().call_later(delay, self._fire, tick)
            self._due[tick] = timer, {}
        self._due[tick][1][sleeper] = None  # a set that keeps its order
        return tick

    def clear(self, sleeper: Future[None], tick: int) -> None:
        if alarm := self._due.get(tick):
            timer, sleepers = alarm
            sleepers.pop(sleeper, None)
            if not sleepers:
                del self._due[tick]
                timer.cancel()

    def _fire(self, tick: int) -> None:
        _, sleepers = self._due.pop(tick)
        for sleeper in sleepers:
            wake(sleeper)
