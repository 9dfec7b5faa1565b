"""What a pool knows of its global cap, for the monitor and the metrics."""

from typing import Any, NamedTuple

from .._binding import ffi, lib, text
from .global_cap import GlobalCap, Holder, read_holder


class CapView(NamedTuple):
    """A cap as one pool saw it at its last exchange. Before the first, it has no members."""

    name: str
    limit: int
    """The lowest that any member has."""
    members: int
    held: int
    waiting: int
    own_held: int
    own_waiting: int
    trouble: str
    """What is wrong with the store, or nothing."""
    fail_open: bool
    has_per_key: bool
    holders: list[Holder]
    """The sixteen that hold most."""

    @property
    def is_full(self) -> bool:
        return self.held >= self.limit


def read_cap_view(cap: GlobalCap, core: Any) -> CapView:
    raw = ffi.new("anp_cap_view *")
    lib.anp_core_cap_view(core, raw)
    counts = "members", "held", "waiting", "own_held", "own_waiting"
    return CapView(
        name=cap.name,
        limit=raw.limit or cap.limit,
        trouble=text(raw.trouble.message),
        fail_open=cap._arguments["fail_open"],
        has_per_key=cap._arguments["per_key"] is not None,
        holders=[read_holder(holder) for holder in raw.holders[0 : raw.listed]],
        **{name: getattr(raw, name) for name in counts},
    )
