"""A snapshot of a pool's counts. Pickles name this module, so it must not move."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NoReturn, TypeVar

from ._binding import ffi, lib, text
from ._binding.keys import Token, name_in_core

K = TypeVar("K")


class _Counts(dict[K, int]):
    """Read-only, yet a real dict, so that `json`, `pickle` and `dataclasses.asdict` take it."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("stats are read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """One consistent snapshot. The fields from `acquired` to `destroyed_by` never fall."""

    __module__ = "anypool"

    size: int
    """idle + in_use + creating + validating + destroying."""
    idle: int
    """Resources that are ready to lend."""
    in_use: int
    """Resources that are lent. A shared one counts once."""
    creating: int
    """Creates that are under way."""
    validating: int
    """Resources that are being checked."""
    destroying: int
    """Resources that are being destroyed."""
    waiting: int
    """Callers in the queue."""
    min_idle: int
    """The option, as `resize` last left it. In an item pool, the sum over its items."""
    max_size: int
    """The option, as `resize` last left it. In an item pool, at most what its items can use."""
    peak_size: int
    """The greatest `size` so far."""

    acquired: int
    """Leases that were given."""
    waited: int
    """Acquires that queued, however they ended."""
    wait_time: float
    """Their time in the queue, in seconds."""
    wait_histogram: Mapping[float, int]
    """The same acquires, each counted once, under the least bound in seconds that covers it."""
    timeouts: int
    """Acquires that ended in `PoolTimeout`."""
    rejected: int
    """Acquires refused by `max_waiters`."""
    created: int
    """Creates that succeeded."""
    create_failures: int
    """Creates that failed."""
    validation_failures: int
    """Checks that failed."""
    leaks: int
    """Leases that were dropped, or held past `leak_timeout`."""
    destroyed: int
    """Resources that are gone, for any reason."""
    destroyed_by: Mapping[str, int]
    """By reason: idle, hard_idle, lifetime, uses, invalid, discarded, surplus, invalidated, leaked,
    closed, replaced and gave_way."""

    spares_target: int = 0
    """How many spares the pool wants now. In a keyed pool, the sum over its keys."""
    weight: int = 0
    """What the resources weigh now, with those that are being created or destroyed."""
    max_weight: int | None = None
    """The option, as `resize` last left it. None in a pool without weights."""
    backing_off: bool = False
    """Whether creates are being paused, because they or their first checks fail. In a keyed pool,
    for any key."""
    resting: int = 0
    """How many keys or items are resting now."""
    failing: int = 0
    """How many items are failing now. It is 0 in any other kind of pool, as is `slow`."""
    slow: int = 0
    """How many items are slow now, beside the others."""


def _load_pickled(stats: Stats, values: list[object]) -> None:
    """A pickle lists the fields in order, and an earlier release's lacks the newest ones."""
    defaults = [field.default for field in fields(stats)]
    for field, value in zip(fields(stats), values + defaults[len(values) :], strict=True):
        object.__setattr__(stats, field.name, value)


# Outside the class, since the first releases of Python 3.11 would replace it there.
Stats.__setstate__ = _load_pickled  # type: ignore[attr-defined]


def _bounds() -> list[float]:
    bounds: list[float] = []
    while (bound := lib.anypool_wait_bucket_ms(len(bounds))) != lib.ANYPOOL_NEVER:
        bounds.append(bound / 1000)
    return [*bounds, math.inf]


_BOUNDS = _bounds()
_COUNTS = [field.name for field in fields(Stats) if field.type is int]
REASONS: dict[int, str] = {
    reason: text(lib.anypool_reason_name(reason))
    for reason in sorted(ffi.typeof("anypool_reason").elements)
    if reason != lib.ANYPOOL_REASON_NONE
}


def snapshot(core: Any, token: Token | None = None) -> Stats:
    raw = ffi.new("anypool_stats *")
    return Stats(
        wait_time=lib.anp_core_stats(core, name_in_core(token), raw),
        wait_histogram=_Counts(zip(_BOUNDS, raw.wait_histogram, strict=False)),
        destroyed_by=_Counts((name, raw.destroyed_by[reason]) for reason, name in REASONS.items()),
        max_weight=raw.max_weight or None,
        backing_off=bool(raw.backing_off),
        **{name: getattr(raw, name) for name in _COUNTS},
    )
