"""All that the integrations may do with a pool beyond the public API. Any release may change it."""

from collections.abc import Callable
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from ._binding import call_locked, lib
from ._cap.global_cap import CapView
from ._errors import ClosedByExit
from ._host.callbacks import Irreplaceable, WarningReset
from ._host.clock import ManualClock
from ._host.config import AnyOptions, Config, Options, TuningOptions, check_names, default_name
from ._host.hooks import for_each_pool, no_leaks, replaced_options
from ._host.host import CLOSE_TIMEOUT, Host
from ._host.items import ItemView
from ._host.keys import KeyCensus, KeySample
from ._host.pool import CommonPool
from ._observing.journal import Journal

if TYPE_CHECKING:  # at run time, this would import asyncio
    from ._asyncio.lease import AsyncLease

# The names that are passed on from other modules. The functions below are for use too.
__all__ = [
    "CLOSE_TIMEOUT",
    "AnyOptions",
    "CapView",
    "ClosedByExit",
    "CommonPool",
    "Irreplaceable",
    "ItemView",
    "KeyCensus",
    "KeySample",
    "ManualClock",
    "Options",
    "TuningOptions",
    "WarningReset",
    "call_locked",
    "check_names",
    "default_name",
    "for_each_pool",
    "no_leaks",
    "replaced_options",
]


def compatible_pool(
    kind: type[CommonPool],
    create: Callable[[], Any],
    destroy: Callable[[Any], object],
    validate: Callable[[Any], object] | None,
    options: Options,
    *,
    grow_singly: bool = False,
    expire_on_return: bool = False,
    max_idle: int = 0,
) -> Any:
    """A Pool or an AsyncPool that also follows some rules of the pool that it replaces.

    With `grow_singly`, it grows beyond `min_idle` by one creation at a time. With
    `expire_on_return`, `max_lifetime` applies only after a lease or a check. With `max_idle`, a
    resource that returns to that many idle ones is surplus.
    """
    flags = lib.ANP_GROWS_SINGLY * grow_singly | lib.ANP_EXPIRES_ON_RETURN * expire_on_return
    rules = {"compatibility": flags, "max_idle": max_idle}
    pool = kind.__new__(kind)
    pool._open(Config(create, destroy, validate, None, options, host_options=rules))
    return pool


release_unless_surplus: Callable[[Any], bool] = methodcaller("_release_unless_surplus")
"""Releases a lease from a `compatible_pool`, unless the pool has no room for its resource.

In that case it returns False, and the caller may close the resource itself before it releases the
lease. It is never awaited.
"""


def start_nowait(pool: CommonPool) -> None:
    """The `start` of any pool, for code that cannot await. An async pool needs its running loop."""
    pool._own_host().start()


def end_lease_nowait(lease: "AsyncLease[Any]", discard: bool) -> None:
    """Releases or discards, for code that runs on the event loop but cannot await."""
    lease._end(lib.ANP_DISCARDED if discard else lib.ANP_RETURNED)


def is_lease_inherited(lease: "AsyncLease[Any]") -> bool:
    """Whether the parent process took the lease. If so, ending the lease does nothing."""
    return lease._host.core.inherited


def begin_idle_checks(pool: CommonPool) -> None:
    """Starts to validate every idle resource. `evict` waits for the checks to end."""
    host = pool._own_host()
    lib.anp_core_check_idle(host.pointer)


def begin_close(pool: CommonPool) -> None:
    """Closes the pool, and waits for nothing."""
    pool._own_host().begin_close()


def wait_until_drained(pool: CommonPool, timeout: float) -> Any:
    """Waits until a closed pool has only lent resources. For an AsyncPool, await the result."""
    return pool._own_host().wait_for(lib.ANP_WAIT_DRAINED, timeout)


def keep_resources(pool: CommonPool) -> None:
    """What a `create` that returns an `Irreplaceable` does."""
    host = pool._own_host()
    host.workers.keep_resources(host.callbacks)


def longest_wait(pool: CommonPool) -> float:
    """How many seconds the oldest waiter has waited so far, or 0."""
    host = pool._own_host()
    return float(lib.anp_core_longest_wait(host.pointer))


def key_census(pool: CommonPool) -> KeyCensus | None:
    """None for a pool without keys."""
    host = pool._own_host()
    return host.keys.census() if host.config.keyed else None


def items_of(pool: CommonPool, most: int) -> tuple[int, list[ItemView]] | None:
    """How many items there are, and up to `most` of them. None for another kind of pool.

    If not all fit, those that are resting, failing or slow come first.
    """
    host: Host = pool._own_host()
    return host.items.views(most) if host.config.has_items else None


def lends_items_exclusively(pool: CommonPool) -> bool:
    """Whether it is a pool of items, each of which has one borrower at a time."""
    config: Config = pool._own_host().config
    resources = config.options.get("max_per_key", 1 if config.lends_items else None)
    return config.has_items and resources == config.options.get("max_shares", 1) == 1


def cap_view(pool: CommonPool) -> CapView | None:
    """None for a pool without a global cap. It never touches the store."""
    host: Host = pool._own_host()
    return host.cap_view()


def journal_of(pool: CommonPool) -> Journal:
    journal: Journal = pool._own_host().workers.journal
    return journal


def unique_id(pool: CommonPool) -> int:
    """It needs both parts: pickles share an identity, and a later pool may reuse an address."""
    return abs(hash((pool._identity, id(pool))))
