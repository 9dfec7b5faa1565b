"""Tells when connecting has failed for `reconnect_timeout`."""

import math
from time import monotonic

from .._util.arguments import Duration, seconds

_SLACK = 1.0


class Outage:
    def __init__(self, max_backoff: Duration | None) -> None:
        self._longest_gap = _SLACK + (
            math.inf if max_backoff is None else seconds("max_backoff", max_backoff)
        )
        self._began: float | None = None
        self._last_failure = 0.0

    @property
    def is_on(self) -> bool:
        return self._began is not None

    def end(self) -> None:
        self._began = None

    def note_failure(self, tried_at: float, limit: float) -> bool:
        """True once for each `limit` seconds of failures."""
        now = monotonic()
        # A long gap between attempts starts a new outage. No attempt is made while nobody wants a
        # connection, and the server may have been up during the gap.
        if self._began is None or tried_at - self._last_failure > self._longest_gap:
            self._began = tried_at
        self._last_failure = now
        if overdue := now - self._began >= limit:
            self._began = now
        return overdue
