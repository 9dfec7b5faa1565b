"""A pool's latest troubles, kept for a monitor that may be opened only after them."""

from time import monotonic
from typing import NamedTuple

RECENT = 60.0
"""For this many seconds a trouble counts as present, and a repeat of it adds to its entry."""

_KEPT_OF_EACH_KIND = 4


class Entry(NamedTuple):
    """Only text: an exception would keep its frames alive, and through them the pool."""

    kind: str
    message: str
    times: int
    at: float
    """The monotonic time of the last of them."""


class Journal:
    """Events come one at a time, and `entries` is only ever replaced, so it needs no lock."""

    def __init__(self) -> None:
        self.entries: tuple[Entry, ...] = ()
        """Newest first. Each kind has its own room, so that a flood of one hides no other."""
        self.failures_in_a_row = 0
        """Of `create`."""

    def note(self, kind: str, message: str) -> None:
        if kind == "created":
            self.failures_in_a_row = 0
        elif kind != "destroyed":
            self._add(kind, message)
            self.failures_in_a_row += kind == "create_failed"

    def _add(self, kind: str, message: str) -> None:
        now, times, room = monotonic(), 1, _KEPT_OF_EACH_KIND - 1
        kept = []
        for old in self.entries:
            if old.kind != kind:
                kept.append(old)
            # No two timeouts read alike, since each gives the counts of its moment.
            elif now - old.at < RECENT and (kind == "timeout" or old.message == message):
                times += old.times
            elif room:
                kept.append(old)
                room -= 1
        self.entries = (Entry(kind, message, times, now), *kept)
