"""Finds out whether a pool has lately been destroying resources for other keys or other pools.

A pool keeps only totals, so the monitor compares them with its own earlier readings.
"""

from collections.abc import Hashable
from time import monotonic
from typing import NamedTuple
from weakref import WeakKeyDictionary

from .._lowlevel import CommonPool, journal_of
from .._observing.journal import RECENT
from .._stats import Stats

_LARGE_FRACTION = 0.2
_FEWEST_EVICTIONS = 10
_READING_EVERY = 10.0


class Turnover(NamedTuple):
    evictions: int
    """Resources that gave way and were replaced by others."""
    leases: int
    keys_return: bool
    """Whether most of the evicted keys were soon created again, unlike keys that are each new."""
    for_other_pools: bool = False
    """Whether they gave way to other members of a global cap, and not to other keys."""


class _Reading(NamedTuple):
    at: float
    surplus: int
    gave_way: int
    replacements: int
    """Creations that did not make the pool larger than it had ever been."""
    acquired: int
    reloads: int


_AT_THE_START = (_Reading(float("-inf"), 0, 0, 0, 0, 0),)

# By journal, since a pool's journal is replaced whenever its totals start again, as after a fork.
_readings: WeakKeyDictionary[Hashable, tuple[_Reading, ...]] = WeakKeyDictionary()


def _earlier_readings(journal: Hashable, now: _Reading) -> tuple[_Reading, ...]:
    """The readings of the last minute, and the latest one before that, oldest first. It also stores
    `now`, if a reading is due.
    """
    earlier = _readings.get(journal, _AT_THE_START)
    while len(earlier) > 1 and now.at - earlier[1].at >= RECENT:
        earlier = earlier[1:]
    is_due = now.at - earlier[-1].at >= _READING_EVERY
    _readings[journal] = (*earlier, now) if is_due else earlier
    return earlier


def high_turnover(pool: CommonPool, stats: Stats, *, keyed: bool) -> Turnover | None:
    """None unless a large fraction of the latest leases needed an eviction."""
    journal = journal_of(pool)
    replacements = stats.created - stats.peak_size
    now = _Reading(
        at=monotonic(),
        surplus=stats.destroyed_by["surplus"] if keyed else 0,
        gave_way=stats.destroyed_by["gave_way"],
        replacements=replacements,
        acquired=stats.acquired,
        reloads=journal.reloads,
    )
    readings = _earlier_readings(journal, now)
    # The oldest reading may be hours old, and the evictions since then may be over.
    if not journal.keeps_creating(now.at):
        return None
    for then in readings:
        leases = now.acquired - then.acquired
        replaced = min(now.replacements - then.replacements, leases)
        many = max(_FEWEST_EVICTIONS, _LARGE_FRACTION * leases)
        if (handed_over := min(now.gave_way - then.gave_way, replaced)) >= many:
            return Turnover(handed_over, leases, keys_return=False, for_other_pools=True)
        if (evictions := min(now.surplus - then.surplus, replaced)) >= many:
            return Turnover(evictions, leases, 2 * (now.reloads - then.reloads) >= evictions)
    return None
