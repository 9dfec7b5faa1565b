"""The figures of every process that publishes in a directory."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from .. import _metrics as metrics
from .._host.pool import all_pools
from .directory import ByPool, Contents, names_to_keep, read_slots, warn_once
from .publisher import own_publisher
from .report import describe_waits, report


class _Service(NamedTuple):
    totals: ByPool
    others: list[Contents]


def _read(directory: Path) -> _Service:
    """Even this process's totals come from its file. Any that it had not published would be missing
    when another process answered next, and Prometheus would take that fall for a restart.
    """
    publisher = own_publisher()
    if all_pools.members():
        publisher.start(directory)
    directory = publisher.directory or directory  # a relative one stays where it first was
    publisher.publish()
    try:
        slots = read_slots(directory)
    except OSError as error:
        message = "cannot read the figures in %r, so the service's totals are left out: %s"
        warn_once("reading", message, str(directory), error.strerror)
        slots = {}
    totals = metrics.add_up(slot.totals for slot in slots.values())
    return _Service(
        {name: totals[name] for name in sorted(names_to_keep(slots.values()) & totals.keys())},
        [slot for path, slot in slots.items() if slot.report and path != publisher.path],
    )


def figures(directory: Path) -> ByPool:
    service = _read(directory)
    own = metrics.levels_by_name(metrics.snapshot_all())
    levels = [other.levels for other in service.others]
    return metrics.add_up([service.totals, own, *levels])


def _as_stats(totals: metrics.Figures) -> dict[str, Any]:
    reasons = metrics.by_label(metrics.DESTROYED, totals)
    waits, shorter = {}, 0.0
    for bound, count in metrics.by_label(metrics.WAIT_HISTOGRAM, totals).items():
        waits[float(bound)], shorter = round(count - shorter), count
    return {name: count for name, count in totals.items() if ":" not in name} | {
        "wait_histogram": describe_waits(waits),
        "destroyed": sum(reasons.values()),
        "destroyed_by": reasons,
    }


def overview(directory: Path) -> dict[str, Any]:
    """The monitor's JSON."""
    service, own = _read(directory), report()
    processes = [json.loads(other.report) for other in service.others]
    if own_publisher().directory:
        processes.append(own)
    processes.sort(key=lambda process: (process["host"], process["pid"]))
    totals = {name: _as_stats(each) for name, each in service.totals.items()}
    return {"processes": processes, "totals": totals} | own
