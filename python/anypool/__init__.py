"""A pool for anything that is dear to make: connections, browsers, subprocesses, models."""

from ._async_lease import AsyncLease
from ._async_pool import AsyncKeyedPool, AsyncPool
from ._base import pools
from ._core import Lease
from ._core import version as _version
from ._errors import CreateError, PoolClosed, PoolError, PoolTimeout, TooManyWaiters
from ._events import Event
from ._lease_info import LeaseInfo
from ._pool import KeyedPool, Pool
from ._stats import Stats
from ._thread_bound import ThreadBound

__version__: str = _version
__all__ = [
    "AsyncKeyedPool",
    "AsyncLease",
    "AsyncPool",
    "CreateError",
    "Event",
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
