"""All that the integrations may use beyond the public API. It may change in any release."""

from collections.abc import Callable
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from ._binding import call_locked, lib
from ._binding.units import Duration, Timeout, count, flag, seconds, wrong_type
from ._common import metrics
from ._common.cap_view import CapView, read_cap_view
from ._common.clock import ManualClock
from ._common.config import AnyOptions, Config, Inline, Options, check_names, default_name, is_auto
from ._common.databases import describing_query, holds_database_in_memory, restore_script_in
from ._common.descriptors import wait_until_readable
from ._common.error_filters import ErrorFilter
from ._common.events import hide_passwords
from ._common.extensions import Irreplaceable, WarningReset
from ._common.extras import missing_extra_message, require_extra
from ._common.hooks import for_each_pool, replaced_options, unended_leases
from ._common.host import CLOSE_TIMEOUT
from ._common.journal import RECENT, Journal
from ._common.keys import KeyCensus, KeySample
from ._common.per_process import PerProcess
from ._common.pool import CommonPool
from ._common.registry import Registry
from ._common.signatures import is_async
from ._common.sockets import Deadline, cut_off, keep_from_children
from ._errors import ClosedByExit

if TYPE_CHECKING:  # at run time, this would import asyncio
    from ._asyncio.lease import AsyncLease

# The names that are passed on from other modules. The functions below are for use too.
__all__ = [
    "CLOSE_TIMEOUT",
    "RECENT",
    "AnyOptions",
    "CapView",
    "ClosedByExit",
    "CommonPool",
    "Deadline",
    "Duration",
    "ErrorFilter",
    "Inline",
    "Irreplaceable",
    "KeyCensus",
    "KeySample",
    "ManualClock",
    "Options",
    "PerProcess",
    "Registry",
    "Timeout",
    "WarningReset",
    "call_locked",
    "check_names",
    "count",
    "cut_off",
    "default_name",
    "describing_query",
    "flag",
    "for_each_pool",
    "hide_passwords",
    "holds_database_in_memory",
    "is_async",
    "is_auto",
    "keep_from_children",
    "metrics",
    "missing_extra_message",
    "replaced_options",
    "require_extra",
    "restore_script_in",
    "seconds",
    "unended_leases",
    "wait_until_readable",
    "wrong_type",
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
    """`AsyncPool.start`, for code that runs on the event loop but cannot await."""
    pool._own_host().bind()


def end_lease_nowait(lease: "AsyncLease[Any]", discard: bool) -> None:
    """Releases or discards, for code that runs on the event loop but cannot await."""
    lease._end(lib.ANP_DISCARDED if discard else lib.ANP_RETURNED)


def is_lease_inherited(lease: "AsyncLease[Any]") -> bool:
    """Whether the parent process took the lease. If so, ending the lease does nothing."""
    return lease._host.core.inherited


def begin_idle_checks(pool: CommonPool) -> None:
    """Starts to validate every idle resource. `evict` waits for the checks to end."""
    lib.anp_core_check_idle(pool._own_host().pointer)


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
    return float(lib.anp_core_longest_wait(pool._own_host().pointer))


def key_census(pool: CommonPool) -> KeyCensus | None:
    """None for a pool without keys."""
    host = pool._own_host()
    return host.keys.census() if host.config.keyed else None


def cap_view(pool: CommonPool) -> CapView | None:
    """None for a pool without a global cap. It never touches the store."""
    return read_cap_view(pool._own_host())


def journal_of(pool: CommonPool) -> Journal:
    journal: Journal = pool._own_host().workers.journal
    return journal


def unique_id(pool: CommonPool) -> int:
    """Neither part is enough: pickles share an identity, and a later pool may reuse an address."""
    return abs(hash((pool._identity, id(pool))))
