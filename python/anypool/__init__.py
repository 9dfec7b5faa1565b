"""A pool for anything that is dear to make: connections, browsers, subprocesses, models."""

from ._core import Lease
from ._core import version as _version
from ._errors import CreateError, PoolClosed, PoolError, PoolTimeout, TooManyWaiters
from ._events import Event
from ._pool import Pool
from ._stats import Stats

__version__: str = _version
__all__ = [
    "CreateError",
    "Event",
    "Lease",
    "Pool",
    "PoolClosed",
    "PoolError",
    "PoolTimeout",
    "Stats",
    "TooManyWaiters",
]
