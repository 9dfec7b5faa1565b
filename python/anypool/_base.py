"""What every kind of pool has: the calls that never wait, and the finding of its host."""

import os
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Self

from . import _pickling
from ._core import Gate, ffi, lib
from ._crew import call_core
from ._host import Host
from ._keys import name_in_core
from ._lease_info import LeaseInfo, list_leases
from ._recipe import Recipe
from ._registry import Registry
from ._stats import Stats, snapshot
from ._units import count


class BasePool(Gate):
    _every: ClassVar[Registry["BasePool"]] = Registry()
    _watchers: ClassVar[list[Callable[["BasePool"], None]]] = []
    """Told of each new pool, for the sake of anypool.testing.override."""

    _host_type: ClassVar[type[Host]]

    def _open(self, recipe: Recipe, identity: bytes | None = None) -> None:
        self._identity = identity or os.urandom(16)
        """Shared with its pickles. Drawn now, so that a forked child knows its own pool in one."""
        host = self._host_type(recipe)
        self._replace_host(None, host, host.core)
        self._every.add(self)
        for watcher in self._watchers.copy():
            watcher(self)

    def _own_host(self) -> Any:
        """This process's host. The parent's lock may be held for ever, so a child makes its own."""
        host = self._host
        if host.core.inherited:
            fresh = host.renewed()
            self._replace_host(host, fresh, fresh.core)
            host = self._host
        return host

    @property
    def name(self) -> str:
        """As it appears in thread names, logs and errors."""
        host: Host = self._host
        return host.crew.name

    @property
    def closed(self) -> bool:
        """Whether `close` has been called. Resources may still be on their way out."""
        host: Host = self._own_host()
        return host.is_closed()

    def stats(self) -> Stats:
        """One consistent snapshot. It works on a closed pool too."""
        host = self._own_host()
        return snapshot(host.pointer)

    def leases(self, limit: int | None = None) -> list[LeaseInfo]:
        """The leases that are out, longest held first: all, or the first `limit`."""
        host: Host = self._own_host()
        return list_leases(host.crew, limit)

    def resize(self, *, min_idle: int | None = None, max_size: int | None = None) -> None:
        """Change either limit. Surplus idle resources go at once, and lent ones on their return."""
        host = self._own_host()
        call_core(
            lib.anp_core_resize,
            host.pointer,
            lib.ANYPOOL_DEFAULT if min_idle is None else count("min_idle", min_idle),
            lib.ANYPOOL_DEFAULT if max_size is None else count("max_size", max_size),
        )

    def invalidate(self) -> None:
        """Retire all that exists or is being created: the idle now, and the lent on return."""
        host = self._own_host()
        call_core(lib.anp_core_invalidate, host.pointer, ffi.NULL)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        now = self.stats()
        return (
            f"<{type(self).__name__} {self.name!r}{' closed' * self.closed}: {now.in_use} of "
            f"{now.max_size} in use, {now.idle} idle, {now.waiting} waiting>"
        )


class Keyed(BasePool):
    """The calls that a keyed pool can aim at one key. None is a key like any other."""

    def stats(self, key: Hashable = ...) -> Stats:
        """One consistent snapshot, of one key or of all. A key's totals go when it is forgotten."""
        host: Host = self._own_host()
        return snapshot(host.pointer, None if key is ... else host.tokens.peek(key))

    def invalidate(self, key: Hashable = ...) -> None:
        """Retire all that exists or is being created, for one key or for all."""
        host: Host = self._own_host()
        token = None if key is ... else host.tokens.peek(key)
        call_core(lib.anp_core_invalidate, host.pointer, name_in_core(token))


def pools() -> list[BasePool]:
    """This process's pools of every kind, oldest first. Being listed keeps none of them alive.

    A closed pool is listed until its last resource has gone.
    """
    return [pool for pool in BasePool._every.members() if not pool.closed or pool.stats().size]
