"""psycopg_pool's pools, with anypool in place of their insides."""

from .. import _extras

_extras.require("psycopg", "psycopg", "psycopg_pool")

from psycopg_pool import PoolClosed, PoolTimeout, TooManyRequests  # noqa: E402

from ._for_tasks import AsyncConnectionPool  # noqa: E402
from ._for_threads import ConnectionPool  # noqa: E402

__all__ = ["AsyncConnectionPool", "ConnectionPool", "PoolClosed", "PoolTimeout", "TooManyRequests"]
