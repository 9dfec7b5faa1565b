"""Who holds a pool's leases, and for how long."""

import re
from dataclasses import dataclass
from typing import Any

from ._core import ffi, lib
from ._crew import Crew
from ._units import NEVER, count

_FIRST_ROOM = 64

_SITE = re.compile(r"""(.*['"]|the loop) at (.*)""", re.DOTALL)
"""The two halves of what `Host.site` writes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LeaseInfo:
    """A lease that was out when `leases` was called."""

    __module__ = "anypool"

    holder: str
    """Who took it, such as "thread 'crawl-2'" or "task 'fetch'"."""
    held: float
    """Seconds so far."""
    site: str | None
    """The line that took it, such as "fetch.py:41". Known only with `leak_timeout`."""
    overdue: bool
    """Whether it has been held for `leak_timeout`."""


def _copy_out(core: Any, limit: int) -> tuple[Any, int]:
    """An array of anp_lease_info, and how much of it is filled, all in one hold of the lock."""
    room = min(limit, _FIRST_ROOM)
    while True:
        array = ffi.new("anp_lease_info[]", room)
        wanted = min(limit, lib.anp_core_leases(core, array, room))
        if wanted <= room:
            return array, wanted
        room = min(limit, 2 * wanted)


def longest_held(core: Any) -> float:
    """In seconds, and 0 if no lease is out. It spares the search for a name."""
    array, _ = _copy_out(core, 1)
    return float(array[0].held)


def list_leases(crew: Crew, limit: int | None) -> list[LeaseInfo]:
    most = NEVER if limit is None else count("limit", limit)
    if most < 0:
        raise ValueError(f"limit must be zero or more, or None for all, not {limit!r}")
    array, filled = _copy_out(crew.pointer, most)
    found = [
        (raw, _SITE.match(crew.core.sites.get(raw.id, "")))
        for raw in array[0:filled]
        if raw.holder  # or else it is only just beginning or ending
    ]
    untraced = {raw.holder for raw, traced in found if not traced}
    names = crew.names_of(untraced) if untraced else {}
    leases = [
        LeaseInfo(
            holder=traced[1] if traced else names.get(raw.holder, f"thread {raw.holder}"),
            held=raw.held,
            site=traced[2] if traced else None,
            overdue=raw.overdue,
        )
        for raw, traced in found
    ]
    return sorted(leases, key=lambda lease: -lease.held)
