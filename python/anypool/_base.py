"""What every kind of pool has: the calls that never wait, and the finding of its host."""

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from ._core import Gate, lib
from ._crew import call_core
from ._host import Host
from ._registry import Registry
from ._stats import Stats, snapshot
from ._units import count

CLOSE_TIMEOUT = 5.0


class BasePool(Gate):
    _every: ClassVar[Registry["BasePool"]] = Registry()
    _watchers: ClassVar[list[Callable[["BasePool"], None]]] = []
    """Told of each new pool, for the sake of anypool.testing.override."""

    def _open(self, host: Host) -> None:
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
        call_core(lib.anp_core_invalidate, host.pointer)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(f"pool {self.name!r} cannot be pickled or copied: make one in each process")

    def __repr__(self) -> str:
        now = self.stats()
        return (
            f"<{type(self).__name__} {self.name!r}{' closed' * self.closed}: {now.in_use} of "
            f"{now.max_size} in use, {now.idle} idle, {now.waiting} waiting>"
        )
