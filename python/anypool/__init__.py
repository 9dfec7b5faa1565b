"""A thread-safe pool for resources that are costly or scarce.

A resource may be anything: a connection, a browser, a subprocess, a model or an API key. Start
with `Pool`, or `AsyncPool` for asyncio. `KeyedPool` has a pool for each key, and `ItemPool` lends
things that you already have.
"""

import os as _os
import typing as _typing

from ._binding import Lease
from ._binding import version as _version
from ._cap.global_cap import GlobalCap
from ._errors import CreateError, PoolClosed, PoolError, PoolTimeout, TooManyWaiters
from ._host.pool import pools
from ._host.thread_bound import ThreadBound
from ._host.workers import start_callbacks as _start_callbacks
from ._observing.events import Event
from ._observing.lease_info import LeaseInfo
from ._stats import Stats
from ._threads.pool import KeyedPool, Pool

if _typing.TYPE_CHECKING:
    from ._asyncio import AsyncItemPool, AsyncKeyedPool, AsyncLease, AsyncPool
    from ._threads.item_pool import ItemPool
else:

    def __getattr__(name: str) -> object:
        """Imports these names at their first use, so that other programs start no slower."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "ItemPool":
            from ._threads import item_pool as module
        else:
            from . import _asyncio as module
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def _publish_if_asked() -> None:
    """Here, so that a process that does not publish imports nothing for it."""
    if _os.environ.get("ANYPOOL_STATS_DIR"):
        try:
            from ._reporting import switch
        except (ImportError, OSError):  # with no descriptor left, say; the next pool tries again
            return
        switch.publish_if_asked()


_start_callbacks.append(_publish_if_asked)

__version__: str = _version
__all__ = [
    "AsyncItemPool",
    "AsyncKeyedPool",
    "AsyncLease",
    "AsyncPool",
    "CreateError",
    "Event",
    "GlobalCap",
    "ItemPool",
    "KeyedPool",
    "Lease",
    "LeaseInfo",
    "Pool",
    "PoolClosed",
    "PoolError",
    "PoolTimeout",
    "Stats",
    "ThreadBound",
    "TooManyWaiters",
    "pools",
]
