"""A pool's latest problems, kept so that a monitor that is opened later can show them."""

from time import monotonic
from typing import NamedTuple

RECENT = 60.0
"""For this many seconds a problem counts as current, and a repeat is added to the same entry."""

_KEPT_OF_EACH_KIND = 4
_SEVERAL_CREATIONS = 3
_EVICTED_KEYS_KEPT = 256


class Entry(NamedTuple):
    """Holds no exception, since its frames would keep the pool alive."""

    kind: str
    message: str
    """Without the pool's name."""
    times: int
    at: float
    """The monotonic time of the latest occurrence."""


class Journal:
    """Needs no lock: events come one at a time, and `entries` is replaced, never changed."""

    def __init__(self) -> None:
        self.entries: tuple[Entry, ...] = ()
        """Newest first. Each kind has its own limit, so a flood of one kind hides no other."""
        self.failures_in_a_row = 0
        """How many calls of `create` have failed since the last success."""
        self.reloads = 0
        """How many resources were created for a key that had lately given way to another."""
        self._created_at: tuple[float, ...] = ()
        self._evicted: dict[int | None, bool] = {}
        """The hashes of those keys, oldest first. The pool itself may have forgotten them."""

    def keeps_creating(self, now: float) -> bool:
        """Whether several resources have been created recently."""
        return sum(now - at < RECENT for at in self._created_at) == _SEVERAL_CREATIONS

    def count(self, kind: str, reason: str | None, key_hash: int | None) -> None:
        """For every event."""
        self.failures_in_a_row += kind == "create_failed"
        if kind == "created":
            self.failures_in_a_row = 0
            self._created_at = (*self._created_at, monotonic())[-_SEVERAL_CREATIONS:]
            self.reloads += self._evicted.pop(key_hash, False)
        elif reason == "surplus" and key_hash is not None:
            self._evicted[key_hash] = True
            if len(self._evicted) > _EVICTED_KEYS_KEPT:
                del self._evicted[next(iter(self._evicted))]

    def add(self, kind: str, message: str) -> None:
        """For an event that tells of a problem."""
        now, times, room = monotonic(), 1, _KEPT_OF_EACH_KIND - 1
        kept = []
        for old in self.entries:
            if old.kind != kind:
                kept.append(old)
            # Timeouts are merged whatever their messages say, since each message gives the counts
            # of its own moment.
            elif now - old.at < RECENT and (kind == "timeout" or old.message == message):
                times += old.times
            elif room:
                kept.append(old)
                room -= 1
        self.entries = (Entry(kind, message, times, now), *kept)
