"""The figures that are exported to Prometheus and OpenTelemetry, for each pool name."""

import threading
import weakref
from collections import Counter
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from ._binding import call_locked
from ._host.pool import CommonPool, all_pools
from ._observing.lease_info import longest_held
from ._util.per_process import PerProcess

Figures: TypeAlias = dict[tuple[str, str], float]
"""By a metric's name and the value of its label, which is "" if it has none."""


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
)
LEVELS = (
    *_OF_STATS,
    Metric("permits_held", "Permits of its global cap that the pool holds.", "{permit}"),
    Metric("permits_waiting", "Permits of its global cap that its callers wait for.", "{permit}"),
)
LONGEST_LEASE = Metric("longest_lease", "How long the oldest lease has been held.", "s")
TOTALS = (
    Metric("acquired", "Acquires that got a resource.", "{acquire}"),
    Metric("timeouts", "Acquires that timed out.", "{acquire}"),
    Metric("rejected", "Acquires refused by max_waiters.", "{acquire}"),
    Metric("created", "Resources created.", "{resource}"),
    Metric("create_failures", "Creations that failed.", "{failure}"),
    Metric("validation_failures", "Checks that failed.", "{failure}"),
    Metric("leaks", "Leases that were dropped, or held past leak_timeout.", "{lease}"),
    Metric("destroyed", "Resources destroyed, by the reason.", "{resource}", "reason"),
)
WAITED = Metric("waited", "Acquires that queued, however they ended.", "{acquire}")
WAIT_TIME = Metric("wait_time", "Time that acquires spent in the queue.", "s")
WAIT_HISTOGRAM = Metric(
    "wait_histogram", "Acquires that queued for at most le seconds.", "{acquire}", "le"
)

_STATES = ("idle", "in_use", "creating", "validating", "destroying")


class _Sample(NamedTuple):
    name: str
    levels: Figures
    longest_lease: float
    totals: Figures


def _sample(pool: CommonPool) -> _Sample:
    stats, host = pool.stats(), pool._own_host()
    levels = {(m.name, ""): getattr(stats, m.name) for m in _OF_STATS if not m.label}
    levels |= {("resources", state): getattr(stats, state) for state in _STATES}
    if pool.closed:  # otherwise its limits would be added to those of its replacement
        levels["min_idle", ""] = levels["max_size", ""] = levels["max_weight", ""] = 0
    if stats.max_weight is None:
        del levels["weight", ""], levels["max_weight", ""]
    if view := host.cap_view():
        levels["permits_held", ""], levels["permits_waiting", ""] = view.own_held, view.own_waiting

    plain = [metric.name for metric in (*TOTALS, WAITED, WAIT_TIME) if not metric.label]
    totals = {(name, ""): getattr(stats, name) for name in plain}
    totals |= {("destroyed", reason): count for reason, count in stats.destroyed_by.items()}
    waits = stats.wait_histogram
    for bound, count in zip(waits, accumulate(waits.values()), strict=True):
        totals[WAIT_HISTOGRAM.name, str(bound).replace("inf", "+Inf")] = count
    return _Sample(pool.name, levels, longest_held(host.pointer), totals)


def _add(*parts: Figures) -> Figures:
    total: Counter[tuple[str, str]] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


class _Aggregator:
    """Adds up the pools that share a name, since two series may not have the same labels.

    When such a pool is collected, its totals stay in the sum. A monitoring system would read a fall
    as a restart, and would count the other pools' totals a second time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: dict[weakref.ref[CommonPool], _Sample] = {}
        self._carried_over: dict[str, Figures] = {}

    def read(self) -> dict[str, Figures]:
        return call_locked(self._lock, self._update)

    def _update(self) -> dict[str, Figures]:
        now = {weakref.ref(pool): _sample(pool) for pool in all_pools.members()}
        by_name: dict[str, list[_Sample]] = {}
        for sample in now.values():
            by_name.setdefault(sample.name, []).append(sample)
        carried_over = {name: self._carried_over.get(name, {}) for name in by_name}
        for pool, last in self._last.items():
            if pool not in now and last.name in carried_over:
                carried_over[last.name] = _add(carried_over[last.name], last.totals)
        self._last, self._carried_over = now, carried_over
        return {
            name: _add(carried_over[name], *(sample.levels | sample.totals for sample in samples))
            | {(LONGEST_LEASE.name, ""): max(sample.longest_lease for sample in samples)}
            for name, samples in by_name.items()
        }


_aggregator = PerProcess(_Aggregator)


def read() -> dict[str, Figures]:
    """One snapshot of each pool, by name."""
    return _aggregator.get().read()


def series(metric: Metric, pools: dict[str, Figures]) -> list[tuple[dict[str, str], float]]:
    """The labels and the value of each of one metric's series."""
    return [
        ({"pool": pool} | ({metric.label: label} if metric.label else {}), value)
        for pool, figures in pools.items()
        for (name, label), value in figures.items()
        if name == metric.name
    ]
