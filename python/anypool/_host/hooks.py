"""The ways in which `anypool.testing` reaches every pool in the process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .._binding import Core
from .config import AnyOptions
from .host import Host
from .pool import CommonPool, all_pools, new_pool_callbacks


@contextmanager
def for_each_pool(callback: Callable[[CommonPool], None]) -> Iterator[None]:
    """Calls `callback` with each existing pool, and with each pool that is made in the block."""
    for pool in all_pools.members():
        callback(pool)
    new_pool_callbacks.append(callback)
    try:
        yield
    finally:
        new_pool_callbacks.remove(callback)


def _host_like(original: Host, options: AnyOptions) -> Host:
    host = type(original)(original.adapt(original.config.with_options(options)))
    if host.config.has_items:
        host.items.replace(original.items.pairs())
    return host


@contextmanager
def replaced_options(pool: CommonPool, options: AnyOptions) -> Iterator[None]:
    """For the length of the block, gives the pool an empty host that has these options."""
    original: Host = pool._own_host()
    try:
        temporary = _host_like(original, options)
    except ValueError:  # the other options may leave no room for each item's floor
        if not original.config.has_items:
            raise
        temporary = _host_like(original, options | {"min_idle": 0})
    if original.config.keyed:
        for key, min_idle, max_size in original.keys.limits():
            with suppress(ValueError):  # the other options may leave no room for the floor
                temporary.keys.set_limits(key, 0, max_size)
                temporary.keys.set_limits(key, min_idle, max_size)
    try:
        pool._replace_host(None, temporary, temporary.core)
        yield
    finally:
        temporary = pool._own_host()  # a different host, after a fork or the end of a loop
        if temporary.is_closed() and not original.core.inherited:
            original.close_and_drain()
        pool._replace_host(None, original, original.core)
        temporary.close_and_drain()


def _set_lease_trackers(trackers: list[dict[Core, str]]) -> None:
    Host.lease_trackers = trackers
    for host in Host.instances.members():
        host.update_tracing()


@contextmanager
def no_leaks() -> Iterator[None]:
    """Raise AssertionError if a lease taken in the block is still out at its end, or was dropped.

    It covers every pool in the process, and names the line that took each lease.
    """
    earlier = {lease for host in Host.instances.members() for lease in host.core.origins.copy()}
    lenders: dict[Core, str] = {}
    _set_lease_trackers([*Host.lease_trackers, lenders])
    try:
        yield
    finally:
        _set_lease_trackers([each for each in Host.lease_trackers if each is not lenders])
    leaks = [
        f"{label}: a lease taken by {origin} "
        + ("was dropped" if lease in core.dropped else "is still out")
        for core, label in lenders.copy().items()
        for lease, origin in core.origins.copy().items()
        if lease not in earlier
    ]
    if leaks:
        raise AssertionError("\n".join(leaks))
