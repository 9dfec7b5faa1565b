"""Who holds a pool's leases, and for how long."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._binding import Origin, ffi, lib
from .._util.arguments import NEVER, count

_FIRST_CAPACITY = 64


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
    """One consistent snapshot: an array of anp_lease_info, and how many items are filled."""
    capacity = min(limit, _FIRST_CAPACITY)
    while True:
        array = ffi.new("anp_lease_info[]", capacity)
        wanted = min(limit, lib.anp_core_leases(core, array, capacity))
        if wanted <= capacity:
            return array, wanted
        capacity = min(limit, 2 * wanted)


def longest_held(core: Any) -> float:
    """The age of the oldest lease in seconds, or 0."""
    array, _ = _copy_out(core, 1)
    return float(array[0].held)


def list_leases(
    core: Any,
    origins: Mapping[int, Origin],
    name_of: Callable[[int], str | None],
    limit: int | None,
) -> list[LeaseInfo]:
    most = NEVER if limit is None else count("limit", limit)
    if most < 0:
        raise ValueError(f"limit must be zero or more, or None for all, not {limit!r}")
    array, filled = _copy_out(core, most)
    found = [
        (raw, origins.get(raw.id))
        for raw in array[0:filled]
        if raw.holder  # a lease with no holder is just beginning or ending
    ]
    leases = [
        LeaseInfo(
            holder=origin.holder if origin else name_of(raw.holder) or f"thread {raw.holder}",
            held=raw.held,
            site=origin.site if origin else None,
            overdue=raw.overdue,
        )
        for raw, origin in found
    ]
    return sorted(leases, key=lambda lease: -lease.held)
