"""All that the pool for threads and the pool for tasks do alike.

psycopg_pool's classes still take and check the arguments, and warn about how a pool was opened.
Their queue, workers and scheduler are never started.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from logging import INFO
from time import monotonic
from typing import Any, ClassVar, Self, Unpack

import psycopg_pool
from psycopg.pq import TransactionStatus
from psycopg_pool.base import AttemptWithBackoff, BasePool

from .._core import lib
from .._errors import ClosedByExit, PoolClosed, PoolTimeout, TooManyWaiters
from .._host import CLOSE_TIMEOUT
from .._stats import Stats
from ._berths import LOAN, AnyConnection, AnyLease, Loan, is_inherited
from ._factory import Factory, close, logger, run_callback
from ._options import HABITS, ExtraOptions, check_extra, options_for
from ._outage import Outage
from ._steps import done

IDLE = int(TransactionStatus.IDLE)
REFUSALS = (PoolTimeout, PoolClosed, TooManyWaiters)


def _patience(timeout: float | None) -> float:
    """psycopg_pool takes a negative timeout, such as what is left of a deadline that has passed."""
    return math.inf if timeout is None else max(timeout, 0)


def _view(read: Callable[[Any], Any]) -> Any:
    """For state that psycopg_pool's `__init__` assigns, but that here is the core's."""
    return property(read, lambda self, value: None)


class SharedPool(BasePool):
    _extra_options: ClassVar[ExtraOptions] = {}

    _engine: Any = None
    """A Pool or an AsyncPool of berths, from when it is opened."""
    _factory: Factory
    _check: Any
    _reset: Any
    _is_shrinking = False
    """From when `resize` lowers `max_size` until the pool has come down to it."""

    @classmethod
    def with_options(cls, **options: Unpack[ExtraOptions]) -> type[Self]:
        """A subclass whose pools also have these of anypool's own options."""
        check_extra(options)
        merged = {**cls._extra_options, **options}
        return type(cls.__name__, (cls,), {"_extra_options": merged, "__module__": cls.__module__})

    def _new_engine(self, factory: Factory, options: Any) -> Any:
        raise NotImplementedError

    def _start_engine(self) -> None:
        raise NotImplementedError

    def _sleep(self, seconds: float) -> Any:
        raise NotImplementedError

    # Opening and closing

    def _open(self) -> None:
        """Safe to race, and takes no lock that a fork could leave held."""
        if self._opened:
            self._check_open()
            return
        options = options_for(self, self._extra_options)
        factory = Factory(self, Outage(options["max_backoff"]))
        # An engine costs nothing until it is started, so the losers of a race are simply dropped.
        engine = self._new_engine(factory, options)
        lib.anp_core_set_habits(engine._host.pointer, HABITS)
        self._factory, self._engine = self.__dict__.setdefault("_parts", (factory, engine))
        self._closed = False
        self._opened = True
        self._start_engine()

    async def _wait(self, timeout: float) -> None:
        self._check_open_getconn()
        logger.info("waiting for pool %r initialization", self.name)
        try:
            await done(self._engine.wait_ready(_patience(timeout)))
        except PoolTimeout as error:
            await done(self.close())  # type: ignore[attr-defined]
            raise psycopg_pool.PoolTimeout(
                f"pool initialization incomplete after {timeout} sec: {error}"
            ) from error.__cause__
        except PoolClosed as error:
            raise self._translate(error, timeout) from None
        logger.info("pool %r is ready to use", self.name)

    async def _close(self, timeout: float) -> None:
        if not self._closed:
            self._closed = True
            logger.debug("pool %r closed", self.name)
            self._engine._own_host().begin_close()
            await self._disown_lent()
            await self._wind_down(_patience(timeout))

    async def _disown_lent(self) -> None:
        """They are their borrowers' now, to put back or to drop, and keep no worker waiting."""
        for connection in self._own_connections():
            if (loan := connection.__dict__.get(LOAN)) and (lease := loan.take_lease()):
                await done(lease.discard())

    async def _wind_down(self, timeout: float = CLOSE_TIMEOUT) -> None:
        """Unlike anypool's `close`, it does not wait for a loan that raced with the closing."""
        if not self._engine.stats().in_use:
            await done(self._engine.close(timeout))
            return
        with suppress(PoolTimeout):
            await done(self._engine._own_host().wait_for(lib.ANP_WAIT_DRAINED, timeout))

    # Lending

    def _plain_timeout(self, timeout: float | None) -> float | None:
        """The time to wait, if all that `_get` would do is acquire and `_lend`. Otherwise None."""
        if self._check or self._closed or self._open_implicit or logger.isEnabledFor(INFO):
            return None
        if timeout is None:
            timeout = self.timeout
        return timeout if timeout >= 0 else None

    def _lend(self, lease: AnyLease) -> Any:
        berth = lease.resource
        connection, berth.connection = berth.connection, None
        loan = Loan()
        loan.lease = lease
        connection.__dict__[LOAN] = loan
        connection._pool = self
        return connection

    async def _get(self, timeout: float | None) -> Any:
        logger.info("connection requested from %r", self.name)
        self._check_open_getconn()
        timeout = self.timeout if timeout is None else timeout
        began = monotonic()
        deadline = began + timeout
        pauses = AttemptWithBackoff(timeout=timeout)
        while True:
            try:
                lease = await done(self._engine.acquire(_patience(deadline - monotonic())))
            except BaseException as error:
                self._fail_request(error, timeout)
                raise
            made_at = lease.resource.made_at
            if not self._check or (failure := await self._run_check(lease)) is None:
                logger.info("connection given by %r", self.name)
                return self._lend(lease)
            # Old connections run out, but new ones could be made and refused without end.
            if made_at >= began:
                pauses.update_delay(now := monotonic())
                await done(self._sleep(_patience(min(pauses.delay, deadline - now))))
            if monotonic() >= deadline:
                timed_out = PoolTimeout(f"the last one failed its check: {failure!r}")
                timed_out.__cause__ = failure
                self._fail_request(timed_out, timeout)

    async def _run_check(self, lease: AnyLease) -> Exception | None:
        """Ends the lease unless the connection passes."""
        connection = lease.resource.connection
        try:
            connection._pool = self
            await done(self._check(connection))
        except Exception as error:
            logger.info("connection failed check: %s", error)
            self._factory.counters.add("connections_lost")
            self._factory.counters.add("requests_num", -1)  # the core will count its next try too
            await self._discard(lease)
            return error
        except BaseException:
            await self._discard(lease)
            raise
        return None

    def _fail_request(self, error: BaseException, timeout: float) -> None:
        """Raises psycopg_pool's error in place of anypool's. Any other is for the caller to raise:
        from here, it and this frame would keep each other, and perhaps a lease, alive."""
        self._factory.counters.add("requests_num")
        self._factory.counters.add("requests_errors")
        if isinstance(error, REFUSALS):
            raise self._translate(error, timeout) from error.__cause__

    def _translate(self, error: Exception, timeout: float) -> Exception:
        if isinstance(error, PoolTimeout):
            message = f"couldn't get a connection after {timeout:.2f} sec: {error}"
            return psycopg_pool.PoolTimeout(message)
        if isinstance(error, TooManyWaiters):
            message = f"the pool {self.name!r} has already {self.max_waiting} requests waiting"
            return psycopg_pool.TooManyRequests(message)
        if isinstance(error, ClosedByExit):
            return error
        return psycopg_pool.PoolClosed(f"the pool {self.name!r} is closed")

    # Taking back

    def _take_back(self, connection: Any) -> tuple[Any, bool]:
        """Returns its lease, if any, and whether all that `_put` would do is release that."""
        if getattr(connection, "_pool", None) is not self:
            self._check_pool_putconn(connection)
        try:
            # Of two racing returns, one fails here. A pop is a call, where Ctrl-C could come.
            loan = connection.__dict__[LOAN]
            del connection.__dict__[LOAN]
        except KeyError:
            raise ValueError(
                f"can't return connection to pool {self.name!r}, it is not lent: {connection}"
            ) from None
        if (lease := loan.take_lease()) is None:
            return None, False
        lease.resource.connection = connection
        if (
            connection.pgconn.transaction_status != IDLE
            or self._reset
            or self._closed
            or self._is_shrinking
            or logger.isEnabledFor(INFO)
        ):
            return lease, False
        connection._pool = None
        return lease, True

    async def _put(self, connection: AnyConnection, lease: "AnyLease | None") -> None:
        if lease is None:
            if not is_inherited(connection):
                await close(connection)
            return
        try:
            logger.info("returning connection to %r", self.name)
            keep = is_inherited(connection) or (self._has_room() and await self._clean(connection))
        except BaseException:
            await self._discard(lease)
            raise
        if keep:
            connection._pool = None
            await done(lease.release())
        else:
            await self._discard(lease)
        if self._closed:
            await self._wind_down()

    def _has_room(self) -> bool:
        """The core would turn it away too, but `putconn` is to return with it closed."""
        if self._is_shrinking:
            self._is_shrinking = self._nconns > self.max_size
        return not (self._closed or self._is_shrinking)

    async def _clean(self, connection: AnyConnection) -> bool:
        """Returns whether it is still of use."""
        status = connection.pgconn.transaction_status
        if status == TransactionStatus.ACTIVE:
            logger.warning("closing returned connection: %s", repr(connection))
            await close(connection)
        elif status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            logger.warning("rolling back returned connection: %s", repr(connection))
            try:
                await done(connection.rollback())
            except Exception as error:
                kind = type(error).__name__
                logger.warning("rollback failed: %s: %s: %s", kind, error, repr(connection))
                await close(connection)

        if self._reset and not connection.closed:
            try:
                await run_callback("reset", self._reset, connection)
            except Exception as error:
                logger.warning("error resetting connection: %s", error)
                await close(connection)

        if connection.closed:
            self._factory.counters.add("returns_bad")
            logger.warning("discarding closed connection: %s", repr(connection))
        return not connection.closed

    async def _discard(self, lease: AnyLease) -> None:
        """Closes it here, where it costs nothing, so that the caller sees it closed."""
        try:
            await self._factory.destroy(lease.resource)
        finally:
            await done(lease.discard())

    # Upkeep

    def _resize(self, min_size: int, max_size: int | None) -> None:
        min_size, max_size = self._check_size(min_size, max_size)
        logger.info("resizing %r to min_size=%s max_size=%s", self.name, min_size, max_size)
        if self._engine:
            with suppress(PoolClosed):
                self._engine.resize(min_idle=min_size, max_size=max_size)
        self._is_shrinking |= max_size < self._max_size
        self._min_size, self._max_size = min_size, max_size

    def _drain(self) -> None:
        if self._engine:
            with suppress(PoolClosed):
                self._engine.invalidate()

    async def _check_idle(self) -> None:
        if self._closed:
            return
        factory = self._factory
        factory.checks_under_way.append(None)
        try:
            lib.anp_core_check_idle(self._engine._own_host().pointer)
            with suppress(PoolClosed, PoolTimeout):
                await done(self._engine.evict(_patience(self.timeout)))
        finally:
            factory.checks_under_way.pop()
            interruption, factory.interruption = factory.interruption, None
        if interruption:
            raise interruption

    # Stats

    def get_stats(self) -> dict[str, int]:
        """The pool's present state, and its totals since the last `pop_stats`."""
        return self._read_stats(pop=False)

    def pop_stats(self) -> dict[str, int]:
        """As `get_stats`, and the totals begin again from zero."""
        return self._read_stats(pop=True)

    def _read_stats(self, *, pop: bool) -> dict[str, int]:
        now: Stats | None = self._engine and self._engine.stats()
        totals = self._factory.counters.read(now, pop=pop) if now else {}
        return totals | {
            "pool_min": self.min_size,
            "pool_max": self.max_size,
            "pool_size": self._size(now) if now else 0,
            "pool_available": now.idle if now else 0,
            "requests_waiting": now.waiting if now else 0,
        }

    def _size(self, now: Stats) -> int:
        """While the server is down it does not flicker with each attempt to connect."""
        return now.size - now.destroying - (now.creating if self._factory.outage.is_on else 0)

    def _own_connections(self) -> list[AnyConnection]:
        every = self._factory.connections.members() if self._engine else []
        return [connection for connection in every if not is_inherited(connection)]

    def _unlent_connections(self) -> list[AnyConnection]:
        own = self._own_connections()
        return [each for each in own if not each.closed and LOAN not in each.__dict__]

    # Private in psycopg_pool, but health checks read them, and would find an empty pool for ever.
    _pool = _view(_unlent_connections)
    _waiting = _view(lambda self: range(self.get_stats()["requests_waiting"]))
    _nconns = _view(lambda self: self.get_stats()["pool_size"])
