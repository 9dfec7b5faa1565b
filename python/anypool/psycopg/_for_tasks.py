"""psycopg_pool's AsyncConnectionPool."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg_pool
from psycopg_pool.abc import ACT

from .. import AsyncPool
from .._lowlevel import release_unless_surplus
from ._block import Block
from ._factory import ConnectionFactory
from ._holders import CHECKOUT
from ._options import new_inner
from ._shared import NumberedPool, SharedPool


class AsyncConnectionPool(SharedPool, psycopg_pool.AsyncConnectionPool[ACT], NumberedPool):
    """A psycopg_pool.AsyncConnectionPool on an anypool.AsyncPool. See `ConnectionPool`."""

    __module__ = "anypool.psycopg"

    def _new_inner(self, factory: ConnectionFactory, options: Any) -> Any:
        if asyncio._get_running_loop() is None:
            raise RuntimeError(f"{type(self).__name__} open with no running loop")
        callbacks = factory.create, factory.destroy, factory.validate
        return new_inner(AsyncPool, *callbacks, options | {"on_event": factory.on_event})

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def open(self, wait: bool = False, timeout: float = 30.0) -> None:
        """As `ConnectionPool.open`. From now on the pool belongs to the running loop."""
        self._open()
        if wait:
            await self.wait(timeout)

    async def wait(self, timeout: float = 30.0) -> None:
        """As `ConnectionPool.wait`."""
        await self._wait(timeout)

    async def close(self, timeout: float = 5.0) -> None:
        """As `ConnectionPool.close`."""
        await self._close(timeout)

    @asynccontextmanager
    async def connection(self, timeout: float | None = None) -> AsyncIterator[ACT]:
        """As `ConnectionPool.connection`."""
        connection = await self.getconn(timeout=timeout)
        async with Block(self, connection, connection.__dict__[CHECKOUT]):
            yield connection

    async def getconn(self, timeout: float | None = None) -> ACT:
        """As `ConnectionPool.getconn`. A cancellation loses nothing."""
        if (limit := self._plain_timeout(timeout)) is None:
            return await self._get(timeout)  # type: ignore[no-any-return]
        try:
            lease = await self._inner.acquire(limit)
        except BaseException as error:
            self._fail_request(error, limit)
            raise
        return self._lend(lease)  # type: ignore[no-any-return]

    async def putconn(self, conn: ACT) -> None:
        """As `ConnectionPool.putconn`. If it is cancelled, the connection is replaced."""
        lease, is_ready = self._take_back(conn)
        if not is_ready:
            await self._put(conn, lease)
        elif not release_unless_surplus(lease):
            await self._close_and_end(lease, surplus=True)

    async def resize(self, min_size: int, max_size: int | None = None) -> None:
        """As `ConnectionPool.resize`."""
        self._resize(min_size, max_size)

    async def drain(self) -> None:
        """As `ConnectionPool.drain`."""
        self._drain()

    async def check(self) -> None:
        """As `ConnectionPool.check`."""
        await self._check_idle()
