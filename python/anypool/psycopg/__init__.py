"""Replacements for psycopg_pool's pools, built on anypool."""

from .._util.extras import require_extra

require_extra("psycopg", "psycopg", "psycopg_pool")

from psycopg_pool import PoolClosed, PoolTimeout, TooManyRequests  # noqa: E402

from ._for_tasks import AsyncConnectionPool  # noqa: E402
from ._for_threads import ConnectionPool  # noqa: E402

__all__ = ["AsyncConnectionPool", "ConnectionPool", "PoolClosed", "PoolTimeout", "TooManyRequests"]
