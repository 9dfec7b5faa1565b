"""What every kind of pool has: its host, and the methods that never wait."""

import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

from .._binding import PoolBase, ffi, lib
from .._observing.lease_info import LeaseInfo, list_leases
from .._stats import Stats, snapshot
from .._util.arguments import Duration, Timeout, finite_count, head_start_ms, timeout_seconds
from .._util.managers import check_open
from .._util.registry import Registry
from .config import Config
from .entries import Opener
from .host import Host
from .statuses import call_core

all_pools: Registry["CommonPool"] = Registry()
new_pool_callbacks: list[Callable[["CommonPool"], None]] = []
"""Each callback is called with every new pool. See `hooks.for_each_pool`."""


class CommonPool(PoolBase):
    _host_type: ClassVar[type[Host]]

    def _open(
        self,
        config: Config,
        identity: bytes | None = None,
        items: Sequence[tuple[Hashable, object]] = (),
    ) -> None:
        self._identity = identity or os.urandom(16)
        """Identifies the pool in its pickles. It is chosen now, and not at the first pickling, so
        that a forked child recognises a pickle of the pool that it inherited.
        """
        host = self._host_type(config)
        if items:
            host.items.replace(items)
        self._replace_host(None, host, host.core)
        all_pools.add(self)
        for callback in new_pool_callbacks.copy():
            callback(self)

    @classmethod
    def _from_context(
        cls: Any, open: Any, validate: object, reset: object, options: Any, *before: object
    ) -> Any:
        """`before` are any arguments that the constructor takes before `create`."""
        check_open(open, has_loop=bool(cls._host_type.capabilities & lib.ANP_HAS_TASKS))
        return cls(*before, Opener(open), validate=validate, reset=reset, **options)

    def _own_host(self) -> Any:
        """This process's host. A forked child makes a new host, since the lock of the inherited
        core may be held for ever. So does a pool whose event loop has ended.
        """
        host = self._host
        if host.core.inherited or host.core.outlived_loop:
            fresh = host.renewed()
            self._replace_host(host, fresh, fresh.core)
            host = self._host
        return host

    def _prepare(self, timeout: Timeout, head_start: Duration = 0) -> None:
        timeout_seconds(timeout, self._own_host().default_timeout)
        head_start_ms(head_start)

    @property
    def name(self) -> str:
        """As it appears in thread names, logs and errors."""
        host: Host = self._host
        return host.workers.name

    @property
    def closed(self) -> bool:
        """Whether `close` has been called. Some resources may not have been destroyed yet."""
        host: Host = self._own_host()
        return host.is_closed()

    def stats(self) -> Stats:
        """One consistent snapshot. It works on a closed pool too."""
        host = self._own_host()
        return snapshot(host.pointer)

    def leases(self, limit: int | None = None) -> list[LeaseInfo]:
        """The leases that are out, longest held first: all, or the first `limit`."""
        host: Host = self._own_host()
        return list_leases(host.pointer, host.core.origins, host.workers.name_of, limit)

    def resize(self, *, min_idle: int | None = None, max_size: int | None = None) -> None:
        """Change either limit. Surplus resources are destroyed: now if idle, or else on return."""
        self._resize(min_idle=min_idle, max_size=max_size, max_weight=None)

    def _resize(self, **sizes: int | None) -> None:
        host = self._own_host()
        fields = {
            name: lib.ANYPOOL_DEFAULT if size is None else finite_count(name, size)
            for name, size in sizes.items()
        }
        call_core(lib.anp_core_resize, host.pointer, ffi.new("anp_sizes *", fields))

    def invalidate(self) -> None:
        """Retire all resources, even those being created: now if idle, or else on return."""
        host = self._own_host()
        call_core(lib.anp_core_invalidate, host.pointer, ffi.NULL)

    def refresh(self) -> None:
        """Replace all resources in the background. Each serves until its successor is ready."""
        host = self._own_host()
        call_core(lib.anp_core_refresh, host.pointer, ffi.NULL)

    def __repr__(self) -> str:
        now = self.stats()
        return (
            f"<{type(self).__name__} {self.name!r}{' closed' * self.closed}: {now.in_use} of "
            f"{now.max_size} in use, {now.idle} idle, {now.waiting} waiting>"
        )


class Keyed(CommonPool):
    """The methods of a keyed pool that take a key. None is a key like any other."""

    def stats(self, key: Hashable = ...) -> Stats:
        """One consistent snapshot, of one key or of all. A forgotten key's totals are lost."""
        host: Host = self._own_host()
        return snapshot(host.pointer, None if key is ... else host.keys.peek(key))

    def keys(self) -> list[Any]:
        """The keys that have a resource, a waiter, a back-off, a rest or limits of their own."""
        host: Host = self._own_host()
        return host.keys.known()

    def resize(
        self,
        *,
        min_idle: int | None = None,
        max_size: int | None = None,
        max_weight: int | None = None,
    ) -> None:
        """Change the limits. Surplus resources are destroyed: now if idle, or else on return."""
        self._resize(min_idle=min_idle, max_size=max_size, max_weight=max_weight)

    def set_key_limits(
        self, key: Hashable, *, min_idle: int = 0, max_size: int | None = None
    ) -> None:
        """Replace one key's own floor and cap. A `max_size` of None stands for `max_per_key`.

        The floor is filled once the pool has started, and its resources never give way to another
        key. Raises ValueError if the floors cannot all fit.
        """
        host: Host = self._own_host()
        host.keys.set_limits(key, min_idle, max_size)

    def rest(self, key: Hashable, seconds: Duration) -> None:
        """Give the key no new borrower for that long, or with `math.inf` for good.

        It never shortens a longer rest. `invalidate` and `refresh` end one. With a `global_cap`,
        the rest and its end reach all the cap's members.
        """
        host: Host = self._own_host()
        host.keys.rest(key, seconds)
        host.join_cap()

    def invalidate(self, key: Hashable = ...) -> None:
        """Retire all resources, even those being created, for one key or for all keys."""
        self._call_for_key(lib.anp_core_invalidate, key)

    def refresh(self, key: Hashable = ...) -> None:
        """Replace all resources in the background, for one key or for all keys."""
        self._call_for_key(lib.anp_core_refresh, key)

    def _call_for_key(self, function: Callable[..., int], key: Hashable) -> None:
        host: Host = self._own_host()
        if key is ...:
            call_core(function, host.pointer, ffi.NULL)
        else:
            host.keys.call_for(function, key)
            host.join_cap()


def pools() -> list[CommonPool]:
    """This process's pools of every kind, oldest first. Being listed keeps no pool alive.

    A closed pool is listed until its last resource has gone.
    """
    return [pool for pool in all_pools.members() if not pool.closed or pool.stats().size]
