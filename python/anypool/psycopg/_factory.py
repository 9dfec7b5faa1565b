"""The callbacks that the core runs: how a connection is made, checked and closed."""

import logging
import math
import weakref
from functools import partial
from time import monotonic
from typing import Any

from psycopg import ProgrammingError
from psycopg.pq import TransactionStatus

from .. import Event
from .._databases.deadlines import Deadline
from .._databases.sockets import keep_from_children
from .._util.arguments import Duration, seconds
from .._util.log import hide_passwords
from .._util.per_process import PerProcess
from .._util.registry import Registry
from ._conninfo import connect_safely
from ._counters import Counters
from ._forks import run_between_forks
from ._holders import AnyConnection, ConnectionHolder
from ._steps import done

logger = logging.getLogger("psycopg.pool")

_LONGEST_RETRY_DELAY = 1.0
"""Seconds by which a retry may come later than the end of its back-off."""

_DESTROY_MESSAGES = {
    "idle": "shrinking pool %r: a connection was idle for max_idle",
    "surplus": "shrinking pool %r: it was larger than max_size",
    "gave_way": "shrinking pool %r: another pool of its global cap needed a connection",
    "hard_idle": "discarding expired connection in %r",
    "lifetime": "discarding expired connection in %r",
    "invalidated": "discarding drained connection in %r",
}


async def close(connection: AnyConnection) -> None:
    connection._pool = None  # otherwise, with close_returns, closing would return it to the pool
    with Deadline(connection):
        await done(connection.close())


async def run_callback(name: str, callback: Any, connection: AnyConnection) -> None:
    """For `configure` and `reset`, which must leave no transaction open."""
    await done(callback(connection))
    status = TransactionStatus(connection.pgconn.transaction_status)
    if status != TransactionStatus.IDLE:
        raise ProgrammingError(
            f"connection left in status {status.name} by {name} function {callback}: discarded"
        )


async def _resolve(parameter: Any) -> Any:
    return await done(parameter()) if callable(parameter) else parameter


class Outage:
    """Tells when connecting has failed for `reconnect_timeout`."""

    def __init__(self, max_backoff: Duration | None) -> None:
        self._longest_gap = _LONGEST_RETRY_DELAY + (
            math.inf if max_backoff is None else seconds("max_backoff", max_backoff)
        )
        self._began: float | None = None
        self._last_failure = 0.0

    @property
    def is_on(self) -> bool:
        return self._began is not None

    def end(self) -> None:
        self._began = None

    def note_failure(self, tried_at: float, limit: float) -> bool:
        """True once for each `limit` seconds of failures."""
        now = monotonic()
        # A long gap between attempts starts a new outage. No attempt is made while nobody wants a
        # connection, and the server may have been up during the gap.
        if self._began is None or tried_at - self._last_failure > self._longest_gap:
            self._began = tried_at
        self._last_failure = now
        if overdue := now - self._began >= limit:
            self._began = now
        return overdue


class ConnectionFactory:
    """Holds the pool weakly, so that a dropped pool closes its connections at once."""

    def __init__(self, pool: Any, outage: Outage) -> None:
        self.counters = PerProcess(Counters)
        self.connections: Registry[AnyConnection] = Registry()
        self.outage = outage
        self.checks_under_way: list[None] = []
        """One entry for each call of the pool's `check`."""
        self.interruption: BaseException | None = None
        """The exception that interrupted the test of a connection, for `check` to raise."""
        self._pool = weakref.ref(pool)

    async def create(self) -> ConnectionHolder:
        began = monotonic()
        if (pool := self._pool()) is None:
            return ConnectionHolder(None, began)
        try:
            connection = await self._connect(pool)
        except Exception as error:
            logger.warning("error connecting in %r: %s", pool.name, hide_passwords(str(error)))
            if self.outage.note_failure(began, pool.reconnect_timeout) and not pool.closed:
                await self._report_outage(pool)
            raise
        self.outage.end()
        logger.info("adding new connection to the pool")
        holder = ConnectionHolder(connection, monotonic())
        self.connections.add(connection)
        keep_from_children(connection)
        return holder

    async def _connect(self, pool: Any) -> AnyConnection:
        self.counters.get().add("connections_num")
        conninfo = await _resolve(pool.conninfo) or ""
        kwargs = await _resolve(pool.kwargs) or {}
        began = monotonic()
        try:
            connect = partial(connect_safely, pool.connection_class.connect, conninfo, kwargs)
            connection: AnyConnection = await run_between_forks(connect, pool._sleep)
        except Exception:
            self.counters.get().add("connections_errors")
            raise
        self.counters.get().add("connections_ms", (monotonic() - began) * 1000)

        connection._pool = pool  # so that `with connection` in configure does not close it
        try:
            if pool._configure:
                await run_callback("configure", pool._configure, connection)
        except BaseException:
            await close(connection)
            raise
        connection._pool = None
        return connection

    async def _report_outage(self, pool: Any) -> None:
        logger.warning(
            "reconnection attempt in pool %r failed after %s sec", pool.name, pool.reconnect_timeout
        )
        try:
            await done(pool.reconnect_failed())
        except Exception as error:
            logger.warning(
                "reconnect_failed of pool %r failed: %s", pool.name, hide_passwords(repr(error))
            )

    async def validate(self, holder: ConnectionHolder) -> bool:
        if (pool := self._pool()) is None:
            return True
        try:
            check = partial(pool.check_connection, holder.connection)
            with Deadline(holder.connection):
                await run_between_forks(check, pool._sleep)
        except Exception:
            self.counters.get().add("connections_lost")
            level = logging.WARNING if self.checks_under_way else logging.INFO
            logger.log(level, "discarding broken connection: %s", repr(holder.connection))
            raise
        except BaseException as error:
            if not self.checks_under_way:
                raise
            self.interruption = error
            return False
        return True

    async def destroy(self, holder: ConnectionHolder) -> None:
        connection, holder.connection = holder.connection, None
        if connection is not None:
            await close(connection)

    async def on_event(self, event: Event) -> None:
        if event.reason in _DESTROY_MESSAGES:
            logger.info(_DESTROY_MESSAGES[event.reason], event.pool)
