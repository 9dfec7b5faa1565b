"""The figures that are exported to Prometheus and OpenTelemetry, for each pool name."""

import math
import threading
import weakref
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from ._binding import call_locked
from ._host.pool import CommonPool, all_pools
from ._observing.lease_info import longest_held
from ._stats import Stats
from ._util.per_process import PerProcess

Figures: TypeAlias = dict[str, float]
"""By a metric's name, with a colon and the value of its label if it has one. Files hold these."""

Snapshots: TypeAlias = list[tuple[CommonPool, Stats]]


class Metric(NamedTuple):
    name: str
    description: str
    unit: str
    """As OpenTelemetry writes it."""
    label: str | None = None


_OF_STATS = (
    Metric("resources", "Resources, by what they are doing.", "{resource}", "state"),
    Metric("waiting", "Callers in the queue.", "{caller}"),
    Metric("min_idle", "Resources that are kept however long they are idle.", "{resource}"),
    Metric("max_size", "The cap on resources, or 0 once the pool is closed.", "{resource}"),
    Metric("spares_target", "Spares that the pool wants to have ready.", "{resource}"),
    Metric("peak_size", "The most resources that there have been at once.", "{resource}"),
    Metric("weight", "What the resources of a pool with a budget weigh.", "{weight}"),
    Metric("max_weight", "The budget for weight, or 0 once the pool is closed.", "{weight}"),
    Metric("resting", "Keys or items that take no new borrower for now.", "{key}"),
    Metric("failing", "Items that get only probes, since their last use failed.", "{key}"),
    Metric("slow", "Items whose leases last several times as long as the others'.", "{key}"),
)
LEVELS = (
    *_OF_STATS,
    Metric("permits_held", "Permits of its global cap that the pool holds.", "{permit}"),
    Metric("permits_waiting", "Permits of its global cap that its callers wait for.", "{permit}"),
)
LONGEST_LEASE = Metric("longest_lease", "How long the oldest lease has been held.", "s")
DESTROYED = Metric("destroyed", "Resources destroyed, by the reason.", "{resource}", "reason")
TOTALS = (
    Metric("acquired", "Acquires that got a resource.", "{acquire}"),
    Metric("timeouts", "Acquires that timed out.", "{acquire}"),
    Metric("rejected", "Acquires refused by max_waiters.", "{acquire}"),
    Metric("created", "Resources created.", "{resource}"),
    Metric("create_failures", "Creations that failed.", "{failure}"),
    Metric("validation_failures", "Checks that failed.", "{failure}"),
    Metric("leaks", "Leases that were dropped, or held past leak_timeout.", "{lease}"),
    DESTROYED,
)
WAITED = Metric("waited", "Acquires that queued, however they ended.", "{acquire}")
WAIT_TIME = Metric("wait_time", "Time that acquires spent in the queue.", "s")
WAIT_HISTOGRAM = Metric(
    "wait_histogram", "Acquires that queued for at most le seconds.", "{acquire}", "le"
)

_NOT_ADDED = {LONGEST_LEASE.name}
"""Of these, the greatest stands for all the pools of a name."""

_STATES = ("idle", "in_use", "creating", "validating", "destroying")
_PLAIN_TOTALS = [metric.name for metric in (*TOTALS, WAITED, WAIT_TIME) if not metric.label]


@cache
def _keys(metric: Metric, *labels: object) -> list[str]:
    return [f"{metric.name}:{'+Inf' if label == math.inf else label}" for label in labels]


def _levels_of(pool: CommonPool, stats: Stats) -> Figures:
    host = pool._own_host()
    levels = {m.name: getattr(stats, m.name) for m in _OF_STATS if not m.label}
    levels |= {f"resources:{state}": getattr(stats, state) for state in _STATES}
    if pool.closed:  # otherwise these would be added to those of its replacement
        levels |= dict.fromkeys(
            ("min_idle", "max_size", "max_weight", "resting", "failing", "slow"), 0
        )
    if stats.max_weight is None:
        del levels["weight"], levels["max_weight"]
    if view := host.cap_view():
        levels["permits_held"], levels["permits_waiting"] = view.own_held, view.own_waiting
    levels[LONGEST_LEASE.name] = longest_held(host.pointer)
    return levels


def totals_of(stats: Stats) -> Figures:
    totals = {name: getattr(stats, name) for name in _PLAIN_TOTALS}
    reasons, waits = stats.destroyed_by, stats.wait_histogram
    totals.update(zip(_keys(DESTROYED, *reasons), reasons.values(), strict=True))
    totals.update(zip(_keys(WAIT_HISTOGRAM, *waits), accumulate(waits.values()), strict=True))
    return totals


def add_up(parts: Iterable[dict[str, Figures]]) -> dict[str, Figures]:
    """Combines the pools that share a name, since two series may not have the same labels."""
    sums: dict[str, Figures] = {}
    for part in parts:
        for pool, figures in part.items():
            if (own := sums.get(pool)) is None:
                sums[pool] = figures.copy()
                continue
            for key, value in figures.items():
                if key not in own:
                    own[key] = value
                elif value:  # most are 0
                    own[key] = max(own[key], value) if key in _NOT_ADDED else own[key] + value
    return sums


def snapshot_all() -> Snapshots:
    return [(pool, pool.stats()) for pool in all_pools.members()]


def levels_by_name(snapshots: Snapshots) -> dict[str, Figures]:
    return add_up({pool.name: _levels_of(pool, stats)} for pool, stats in snapshots)


class _Sample(NamedTuple):
    name: str
    levels: Figures
    totals: Figures


def _sample(pool: CommonPool, stats: Stats) -> _Sample:
    return _Sample(pool.name, _levels_of(pool, stats), totals_of(stats))


class _Aggregator:
    """When one of the pools that share a name is collected, its totals stay in the sum.

    A monitoring system would read a fall as a restart, and count the others' totals a second time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: dict[weakref.ref[CommonPool], _Sample] = {}
        self._carried_over: dict[str, Figures] = {}

    def read(self) -> dict[str, Figures]:
        return call_locked(self._lock, self._update)

    def _update(self) -> dict[str, Figures]:
        now = {weakref.ref(pool): _sample(pool, stats) for pool, stats in snapshot_all()}
        names = {sample.name for sample in now.values()}
        gone = [{last.name: last.totals} for pool, last in self._last.items() if pool not in now]
        carried_over = add_up([self._carried_over, *gone])
        self._last = now
        self._carried_over = {name: each for name, each in carried_over.items() if name in names}
        present = [{sample.name: sample.levels | sample.totals} for sample in now.values()]
        return add_up([self._carried_over, *present])


_aggregator = PerProcess(_Aggregator)


def read() -> dict[str, Figures]:
    """One snapshot of each pool, by name."""
    return _aggregator.get().read()


def by_label(metric: Metric, figures: Figures) -> dict[str, float]:
    prefix = f"{metric.name}:"
    return {key.removeprefix(prefix): n for key, n in figures.items() if key.startswith(prefix)}


def series(metric: Metric, pools: dict[str, Figures]) -> list[tuple[dict[str, str], float]]:
    """The labels and the value of each of one metric's series."""
    name, label = metric.name, metric.label
    if not label:
        return [({"pool": pool}, own[name]) for pool, own in pools.items() if name in own]
    return [
        ({"pool": pool, label: value_of_label}, value)
        for pool, figures in pools.items()
        for value_of_label, value in by_label(metric, figures).items()
    ]
