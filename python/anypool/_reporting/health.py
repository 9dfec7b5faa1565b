"""Sums up a pool's health in one sentence, which names the problem nearest the root cause."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from .._lowlevel import CapView, KeyCensus, KeySample
from .._observing.journal import RECENT
from .._observing.lease_info import LeaseInfo
from .._stats import Stats
from .items import Items, name_of_item
from .keys import busiest_first, name_of
from .turnover import Turnover

_SLOW = 1.0
"""Seconds. A shorter wait for a creation or a check is normal."""

_KEYS_NAMED = 3

Level: TypeAlias = Literal["ok", "warning", "critical"]


class Health(NamedTuple):
    level: Level
    message: str


class Problem(NamedTuple):
    """An entry of the journal, with its age in seconds."""

    kind: str
    message: str
    times: int
    ago: float


@dataclass(frozen=True, kw_only=True)
class Symptoms:
    stats: Stats
    longest: LeaseInfo | None
    longest_wait: float
    problems: list[Problem]
    """Newest first."""
    failures_in_a_row: int
    census: KeyCensus | None
    """None but for a keyed pool."""
    items: Items | None
    """None but for an item pool."""
    cap: CapView | None
    """None for a pool without a global cap."""
    turnover: Turnover | None
    closed: bool

    def recent(self, kind: str) -> Problem | None:
        return next(
            (each for each in self.problems if each.kind == kind and each.ago < RECENT), None
        )

    @property
    def keys(self) -> list[KeySample]:
        return busiest_first(self.census) if self.census else []


_RECENT_PROBLEMS = {
    "callback_stuck": "A callback was found stuck",
    "leak": "A lease was found to have leaked",
    "create_failed": "A creation failed",
    "timeout": "An acquire timed out",
    "validation_failed": "A check failed",
    "warning": "It gave a warning",
}


def _span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def _use(now: Stats) -> str:
    places = f"{now.in_use:,} of {now.max_size:,} in use"
    return places if now.max_weight is None else f"{places}, {_weight(now)}"


def _weight(now: Stats) -> str:
    return f"weight {now.weight:,} of {now.max_weight:,}"


def _permits(cap: CapView) -> str:
    of_limit = "" if cap.limit is None else f" of {cap.limit:,}"
    return f"{cap.held:,}{of_limit} permits held, {cap.own_held:,} by this pool"


def _limits(pool: Symptoms) -> str:
    """The options that would give a keyed pool more room."""
    now = pool.stats
    if pool.cap and pool.cap.is_full and now.size < now.max_size:
        return "its global cap's limit"
    if now.max_weight is None:
        return "max_size"
    return "max_weight" if now.peak_size < now.max_size else "max_weight and max_size"


def _is_full(now: Stats) -> bool:
    """A pool that is replacing a few resources is full too, if those are too few for the queue."""
    pending = now.size - now.in_use - now.idle
    renewing = now.size >= now.max_size and not now.idle and pending < min(now.in_use, now.waiting)
    return now.in_use >= now.max_size or renewing


def _outweighs_room(key: KeySample, now: Stats) -> bool:
    """Whether another of the key's resources would pass the budget."""
    return now.max_weight is not None and now.weight + key.weight > now.max_weight


def _is_budget_in_use(pool: Symptoms) -> bool:
    return not pool.stats.idle and any(_outweighs_room(key, pool.stats) for key in pool.keys)


def _lacks_room(key: KeySample, now: Stats) -> bool:
    """Whether the key's callers wait for room that other resources take."""
    own = key.stats
    if not own.waiting or own.creating or own.validating or own.backing_off:
        return False
    return own.size < own.max_size and (now.size >= now.max_size or _outweighs_room(key, now))


def _why_a_key_waits(pool: Symptoms, queue: str) -> str | None:
    now, is_long = pool.stats, pool.longest_wait >= _SLOW
    # While a resource is being destroyed, room is on its way.
    if not now.destroying and any(_lacks_room(key, now) for key in pool.keys):
        if now.max_weight is not None and now.size < now.max_size:
            return (
                f"Its budget is full: {_weight(now)} and {queue}. "
                "Raise max_weight, or hold leases for less time."
            )
        return f"It has no room for a key: {_use(now)}, {now.idle:,} idle and {queue}."
    for key in pool.keys:
        if is_long and key.stats.waiting and key.stats.in_use >= key.stats.max_size:
            return f"A key is at its cap: {name_of(key)} has {key.stats.in_use:,} in use; {queue}."
    return None


def _why_no_permit(pool: Symptoms, cap: CapView, queue: str) -> str | None:
    if cap.is_full:
        return (
            f"Its global cap is full: {_permits(cap)}; {queue}. "
            "Raise its limit, or hold leases for less time."
        )
    if pool.longest_wait < _SLOW:
        return None
    cause = "A key is at its global cap's per_key" if cap.has_per_key else "It waits for a permit"
    return f"{cause}: {_permits(cap)}; {queue}."


def _why_they_wait(pool: Symptoms) -> str | None:
    now, longest = pool.stats, pool.longest
    queue = f"{now.waiting:,} waiting, for up to {_span(pool.longest_wait)}"
    if pool.items and now.resting:
        return f"{_items_that_are('resting', now.resting, pool.items)}; {queue}."
    if _is_full(now) and longest and longest.held >= RECENT:
        return (
            f"It is full, and {longest.holder} has held a lease for {_span(longest.held)}: {queue}."
        )
    if _is_full(now):
        return f"It is too small for this load: {_use(now)} and {queue}."
    if pool.cap and pool.cap.own_waiting and (reason := _why_no_permit(pool, pool.cap, queue)):
        return reason
    if reason := _why_a_key_waits(pool, queue):
        return reason
    if pool.longest_wait < _SLOW:
        return None
    jobs = {"created": now.creating, "checked": now.validating, "destroyed": now.destroying}
    if busy := ", ".join(f"{count:,} being {job}" for job, count in jobs.items() if count):
        return f"The backend is slow: {busy} and {queue}."
    if pool.items:
        return f"The items that its callers need are in use or failing: {queue}."
    if pool.census:
        return f"A key is at its cap, lacks room or is failing: {queue}."
    return f"It has room, but is making nothing: {queue}."


def _some_of(names: list[str], count: int) -> str:
    return ", ".join(names) + (f" and {count - len(names):,} more" if count > len(names) else "")


def _what_is_failing(pool: Symptoms) -> str | None:
    census, count = pool.census, pool.failures_in_a_row
    which = "creation" if count == 1 else f"{count:,} creations"
    if census is None:
        return f"The backend is failing: the last {which} failed." if count else None
    names = [name_of(key) for key in pool.keys if key.stats.backing_off][:_KEYS_NAMED]
    if not names:  # the pool soon forgets a failed key that nobody waits for
        nothing_works = count and not census.known
        return f"It has no working key: the last {which} failed." if nothing_works else None
    if census.failing <= 1:
        return f"A key is failing: the last creation for {names[0]} failed."
    if census.failing == census.known:
        return f"The backend is failing: the last creation failed for all {census.known:,} keys."
    listed = _some_of(names, census.failing)
    return f"{census.failing:,} of {census.known:,} keys are failing: {listed}."


def _items_that_are(state: str, count: int, items: Items) -> str:
    if count >= items.total:
        return f"All {count:,} items are {state}" if count > 1 else f"Its only item is {state}"
    return f"{count:,} of {items.total:,} items {'is' if count == 1 else 'are'} {state}"


def _name_items(state: Literal["failing", "slow"], count: int, items: Items) -> str:
    names = [name_of_item(item) for item in items.listed if getattr(item, state)][:_KEYS_NAMED]
    which = f": {_some_of(names, count)}" if names and count < items.total else ""
    return f"{_items_that_are(state, count, items)}{which}."


def _why_no_item_works(now: Stats, items: Items, delay_level: Level) -> Iterator[Health]:
    if not items.total:
        yield Health(delay_level, "It has no items.")
    elif now.resting >= items.total:
        resting = _items_that_are("resting", now.resting, items)
        soonest = min(item.rests_for for item in items.listed)
        if len(items.listed) < items.total:
            yield Health(delay_level, f"{resting}.")
        elif soonest < math.inf:
            yield Health(delay_level, f"{resting}, for another {_span(soonest)} at least.")
        else:
            yield Health("critical", f"{resting} for good.")
    elif now.failing >= items.total:
        yield Health("critical", _name_items("failing", now.failing, items))


def _evictions(turnover: Turnover) -> str:
    return f"{turnover.evictions:,} of the last {turnover.leases:,} leases evicted a resource"


def _faults_of_cap(cap: CapView) -> Iterator[Health]:
    if cap.trouble and cap.fail_open and not cap.own_waiting:
        yield Health("warning", f"Its global cap is not being enforced: {cap.trouble}")
    elif cap.trouble:
        yield Health("critical", f"Its global cap grants no permits: {cap.trouble}")
    elif cap.limit is not None and cap.held > cap.limit:
        yield Health("warning", f"Its global cap is exceeded: {_permits(cap)}.")


def _findings(pool: Symptoms) -> Iterator[Health]:
    now, longest, turnover = pool.stats, pool.longest, pool.turnover
    # What delays callers is critical once it has made one of them time out.
    delay_level: Level = "critical" if pool.recent("timeout") else "warning"
    if pool.closed:
        yield Health("warning", f"It is closed, with {now.size:,} yet to be returned or destroyed.")
    if pool.items:
        yield from _why_no_item_works(now, pool.items, delay_level)
    elif pool.recent("create_failed") and (failure := _what_is_failing(pool)):
        yield Health("critical", failure)
    if pool.cap:
        yield from _faults_of_cap(pool.cap)
    if longest and longest.overdue:
        where = f" at {longest.site}" if longest.site else ""
        yield Health(
            "critical" if now.waiting and _is_full(now) else "warning",
            f"A lease may have leaked: {longest.holder} took it{where}, {_span(longest.held)} ago.",
        )
    if turnover and turnover.keys_return:
        yield Health(
            delay_level,
            f"It is thrashing: {_evictions(turnover)}, and the same keys are created again. "
            f"Set a longer tenure, or raise {_limits(pool)}.",
        )
    if turnover and turnover.for_other_pools:
        yield Health(
            delay_level,
            f"Its global cap is thrashing: {turnover.evictions:,} of the last {turnover.leases:,} "
            "leases needed a permit back from another pool. Raise its limit, or use a proxy.",
        )
    if now.waiting and (reason := _why_they_wait(pool)):
        yield Health(delay_level, reason)
    lacks_permits = pool.cap and pool.cap.is_full and not now.idle
    if now.rejected and (_is_full(now) or _is_budget_in_use(pool) or lacks_permits):
        yield Health("warning", f"It is full, and max_waiters has turned {now.rejected:,} away.")
    if pool.items and now.failing:
        yield Health("warning", _name_items("failing", now.failing, pool.items))
    if pool.items and now.slow:
        yield Health("warning", _name_items("slow", now.slow, pool.items))
    for kind, words in _RECENT_PROBLEMS.items():
        if problem := pool.recent(kind):
            yield Health("warning", f"{words} {_span(problem.ago)} ago.")
    if turnover:
        advice = f"If the same keys keep coming back, raise {_limits(pool)}."
        yield Health("ok", f"{_evictions(turnover)}. {advice}")
    if not now.peak_size:
        yield Health("ok", "It has not been used yet.")
    yield Health("ok", f"All is well: {_use(now)}.")


def diagnose(pool: Symptoms) -> Health:
    return next(_findings(pool))
