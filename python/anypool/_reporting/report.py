"""All that the page shows of one process, as data for JSON."""

import math
import os
import socket
from collections.abc import Mapping
from dataclasses import asdict, fields
from time import monotonic, time
from typing import Any

from .._lowlevel import (
    CapView,
    CommonPool,
    cap_view,
    journal_of,
    key_census,
    longest_wait,
    unique_id,
)
from .._metrics import Snapshots, snapshot_all
from .._stats import Stats
from .health import Problem, Symptoms, diagnose
from .items import describe_items, sample_items
from .keys import describe_keys
from .turnover import high_turnover

_LEASES_SHOWN = 5
_STATS_FIELDS = [field.name for field in fields(Stats)]
_CAP_FIELDS = "name", "limit", "members", "held", "waiting", "own_held", "own_waiting"


def _kind_of(pool: CommonPool) -> str:
    """Its nearest public class, since its own may be private."""
    return next(kind.__name__ for kind in type(pool).__mro__ if kind.__module__ == "anypool")


def _describe_cap(cap: CapView, pool_name: str) -> dict[str, Any]:
    own = socket.gethostname(), os.getpid(), pool_name
    holders = [
        asdict(holder) | {"own": (holder.host, holder.pid, holder.pool) == own}
        for holder in cap.holders
    ]
    plain = {name: getattr(cap, name) for name in _CAP_FIELDS}
    return plain | {"trouble": cap.trouble or None, "holders": holders}


def describe_waits(histogram: Mapping[float, float]) -> list[dict[str, float | None]]:
    return [
        {"up_to": bound if bound < math.inf else None, "count": count}
        for bound, count in histogram.items()
    ]


def _describe(pool: CommonPool, stats: Stats) -> dict[str, Any]:
    leases, journal = pool.leases(_LEASES_SHOWN), journal_of(pool)
    items, cap = sample_items(pool), cap_view(pool)
    census = None if items else key_census(pool)
    problems = [
        Problem(each.kind, each.message, each.times, monotonic() - each.at)
        for each in journal.entries
    ]
    symptoms = Symptoms(
        stats=stats,
        longest=leases[0] if leases else None,
        longest_wait=longest_wait(pool),
        problems=problems,
        failures_in_a_row=journal.failures_in_a_row,
        census=census,
        items=items,
        cap=cap,
        turnover=high_turnover(pool, stats, keyed=census is not None) if census or cap else None,
        closed=pool.closed,
    )
    counts = {name: getattr(stats, name) for name in _STATS_FIELDS}
    return {
        "id": f"{unique_id(pool):x}",
        "name": pool.name,
        "kind": _kind_of(pool),
        "closed": symptoms.closed,
        "health": diagnose(symptoms)._asdict(),
        "stats": counts | {"wait_histogram": describe_waits(stats.wait_histogram)},
        "leases": [asdict(lease) for lease in leases],
        "errors": [problem._asdict() for problem in problems],
        "keys": describe_keys(census) if census else None,
        "items": describe_items(items) if items else None,
        "global_cap": _describe_cap(cap, pool.name) if cap else None,
    }


def report(snapshots: Snapshots | None = None) -> dict[str, Any]:
    pools = snapshot_all() if snapshots is None else snapshots
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "time": time(),
        "pools": [_describe(pool, stats) for pool, stats in pools if stats.size or not pool.closed],
    }
