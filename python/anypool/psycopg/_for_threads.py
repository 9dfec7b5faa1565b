"""psycopg_pool's ConnectionPool."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg_pool
from psycopg_pool.abc import CT

from .. import Pool
from .._lowlevel import release_unless_surplus
from ._block import Block
from ._factory import ConnectionFactory
from ._holders import CHECKOUT, is_lent
from ._options import new_inner
from ._shared import NumberedPool, SharedPool
from ._steps import blocking, run


class ConnectionPool(SharedPool, psycopg_pool.ConnectionPool[CT], NumberedPool):
    """A psycopg_pool.ConnectionPool on an anypool.Pool. See docs/reference/psycopg.md."""

    __module__ = "anypool.psycopg"

    def _new_inner(self, factory: ConnectionFactory, options: Any) -> Any:
        callbacks = blocking(factory.create), blocking(factory.destroy), blocking(factory.validate)
        return new_inner(Pool, *callbacks, options | {"on_event": blocking(factory.on_event)})

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def __del__(self) -> None:
        """There are no workers to stop, and the inner pool closes itself when it is collected."""

    def open(self, wait: bool = False, timeout: float = 30.0) -> None:
        """Begin to connect, and with `wait`, call `wait`. Safe to repeat until it is closed."""
        self._open()
        if wait:
            self.wait(timeout)

    def wait(self, timeout: float = 30.0) -> None:
        """Wait until `min_size` connections exist, or else close the pool and raise PoolTimeout."""
        run(self._wait(timeout))

    def close(self, timeout: float = 5.0) -> None:
        """Fail the waiters and close the idle connections. Lent ones are closed on their return."""
        run(self._close(timeout))

    @contextmanager
    def connection(self, timeout: float | None = None) -> Iterator[CT]:
        """Lend a connection for a block. Its transaction is committed, or on an error undone."""
        connection = self.getconn(timeout=timeout)
        checkout = connection.__dict__[CHECKOUT]  # not a call, since Ctrl-C arrives at calls
        try:
            with Block(self, connection, checkout):
                yield connection
        finally:
            if is_lent(connection, checkout):  # Ctrl-C came while entering or leaving the block
                self.putconn(connection)

    def getconn(self, timeout: float | None = None) -> CT:
        """Borrow a connection until `putconn`.

        Raises PoolTimeout, PoolClosed or TooManyRequests.
        """
        if (limit := self._plain_timeout(timeout)) is None:
            return run(self._get(timeout))  # type: ignore[no-any-return]
        try:
            lease = self._inner.acquire(limit)
        except BaseException as error:
            self._fail_request(error, limit)
            raise
        return self._lend(lease)  # type: ignore[no-any-return]

    def putconn(self, conn: CT) -> None:
        """Give back a connection from `getconn`. An open transaction is rolled back."""
        lease, is_ready = self._take_back(conn)
        if not is_ready:
            run(self._put(conn, lease))
        elif not release_unless_surplus(lease):
            run(self._close_and_end(lease, surplus=True))

    def resize(self, min_size: int, max_size: int | None = None) -> None:
        """Change the limits. Surplus connections are closed: now if idle, or else on return."""
        self._resize(min_size, max_size)

    def drain(self) -> None:
        """Replace every connection: now if it is idle, or else on its return."""
        self._drain()

    def check(self) -> None:
        """Test every idle connection, and replace those that are broken or expired."""
        run(self._check_idle())
