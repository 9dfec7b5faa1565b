"""The totals in `get_stats`."""

import threading
from collections import defaultdict

from .. import Stats
from .._lowlevel import call_locked


class Counters:
    """Of one process: a forked child counts from zero, as its core does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._own: defaultdict[str, float] = defaultdict(float)
        self._popped: dict[str, float] = {}

    def add(self, key: str, amount: float = 1.0) -> None:
        def add() -> None:
            self._own[key] += amount

        call_locked(self._lock, add)

    def read(self, now: Stats, *, pop: bool) -> dict[str, int]:
        """The totals since the last pop. As in psycopg_pool, a total of zero has no key."""

        def read() -> dict[str, int]:
            totals = dict(self._own)
            # The core counts the requests that succeed, so those need not take this lock.
            totals["requests_num"] = totals.get("requests_num", 0) + now.acquired + now.waiting
            totals["requests_queued"] = now.waited + now.waiting
            totals["requests_wait_ms"] = now.wait_time * 1000
            fresh = {key: total - self._popped.get(key, 0) for key, total in totals.items()}
            if pop:
                self._popped |= {key: totals[key] for key in totals if fresh[key] > 0}
            return {key: round(amount) for key, amount in fresh.items() if amount > 0}

        return call_locked(self._lock, read)
