"""psycopg_pool's pools, with anypool in place of their insides."""

from importlib.util import find_spec as _find_spec

for _name in ("psycopg", "psycopg_pool"):
    if _find_spec(_name) is None:
        raise ModuleNotFoundError(
            f"anypool.psycopg needs {_name}: pip install 'anypool[psycopg]'", name=_name
        )

from psycopg_pool import PoolClosed, PoolTimeout, TooManyRequests  # noqa: E402

from ._for_tasks import AsyncConnectionPool  # noqa: E402
from ._for_threads import ConnectionPool  # noqa: E402

__all__ = ["AsyncConnectionPool", "ConnectionPool", "PoolClosed", "PoolTimeout", "TooManyRequests"]
