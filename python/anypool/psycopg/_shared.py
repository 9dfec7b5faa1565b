"""All that the pool for threads and the pool for tasks do alike.

psycopg_pool's classes still take and check the arguments, and warn about how a pool was opened.
Their queue, workers and scheduler are never started.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from logging import INFO
from time import monotonic
from typing import Any, ClassVar, Self, Unpack

import psycopg_pool
from psycopg.pq import TransactionStatus
from psycopg_pool.base import AttemptWithBackoff, BasePool

from .. import CreateError, PoolClosed, PoolError, PoolTimeout, Stats, TooManyWaiters, _lowlevel
from .._databases.deadlines import Deadline
from .._util.log import hide_passwords
from ._factory import ConnectionFactory, Outage, close, logger, run_callback
from ._holders import CHECKOUT, AnyConnection, AnyLease, Checkout, is_inherited
from ._options import check_extra, options_for
from ._steps import done

IDLE = int(TransactionStatus.IDLE)
REFUSALS = (CreateError, PoolTimeout, PoolClosed, TooManyWaiters)
_STOCK_CHECKS = (
    psycopg_pool.ConnectionPool.check_connection,
    psycopg_pool.AsyncConnectionPool.check_connection,
)


def _wait_limit(timeout: float | None) -> float:
    """psycopg_pool accepts a negative timeout, such as the time left to a past deadline."""
    return math.inf if timeout is None else max(timeout, 0)


def _view(read: Callable[[Any], Any]) -> Any:
    """A property that ignores writes: psycopg_pool's `__init__` assigns state that the core has."""
    return property(read, lambda self, value: None)


class NumberedPool(BasePool):
    """Names an unnamed pool from anypool's count, since psycopg_pool's also begins at `pool-1`.

    It must follow psycopg_pool's class in a list of bases, so that it gets that class's call.
    """

    def __init__(self, *, name: str | None, **arguments: Any) -> None:
        super().__init__(name=name or _lowlevel.default_name(), **arguments)


class SharedPool(BasePool):
    _extra_options: ClassVar[_lowlevel.TuningOptions] = {}

    _inner: Any = None
    """The inner Pool or AsyncPool of ConnectionHolders. None until this pool is opened."""
    _factory: ConnectionFactory
    _check: Any
    _reset: Any

    @classmethod
    @_lowlevel.lists_options(
        _lowlevel.TuningOptions.__optional_keys__,
        hard_idle_timeout=(..., "Close what has been idle longer: max_lifetime + max_idle."),
        max_backoff=(..., "The longest pause between connects: reconnect_timeout / 20,\nup to 5."),
    )
    def with_options(cls, **options: Unpack[_lowlevel.TuningOptions]) -> type[Self]:
        """A subclass whose pools also have these of anypool's own options."""
        check_extra(options)
        merged = {**cls._extra_options, **options}
        return type(cls.__name__, (cls,), {"_extra_options": merged, "__module__": cls.__module__})

    def _new_inner(self, factory: ConnectionFactory, options: Any) -> Any:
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
        factory = ConnectionFactory(self, Outage(options["max_backoff"]))
        # An inner pool costs nothing until it is started, so a thread that loses the race simply
        # drops its own.
        inner = self._new_inner(factory, options)
        self._factory, self._inner = self.__dict__.setdefault("_parts", (factory, inner))
        self._closed = False
        self._opened = True
        _lowlevel.start_nowait(self._inner)

    async def _wait(self, timeout: float) -> None:
        self._check_open_getconn()
        logger.info("waiting for pool %r initialization", self.name)
        try:
            await done(self._inner.wait_ready(_wait_limit(timeout)))
        except PoolTimeout as error:
            await done(self.close())  # type: ignore[attr-defined]
            raise psycopg_pool.PoolTimeout(
                f"pool initialization incomplete after {timeout} sec: {error}"
            ) from error.__cause__
        except PoolClosed as error:
            raise self._translate(error, timeout) from None
        except PoolError as error:
            if not self._is_refusal(error):
                raise
            await done(self.close())  # type: ignore[attr-defined]
            raise self._translate(error, timeout) from error.__cause__
        logger.info("pool %r is ready to use", self.name)

    async def _close(self, timeout: float) -> None:
        if not self._closed:
            self._closed = True
            logger.debug("pool %r closed", self.name)
            _lowlevel.begin_close(self._inner)
            if not _lowlevel.cap_view(self._inner):  # a permit must last as long as its connection
                await self._disown_lent()
            await self._wind_down(_wait_limit(timeout))

    async def _disown_lent(self) -> None:
        """Leaves the lent connections to their borrowers, so that no worker waits for them."""
        for connection in self._own_connections():
            if (checkout := connection.__dict__.get(CHECKOUT)) and (lease := checkout.take_lease()):
                await done(lease.discard())

    async def _wind_down(self, timeout: float = _lowlevel.CLOSE_TIMEOUT) -> None:
        """Unlike anypool's `close`, does not wait for a checkout that raced with the close."""
        if not self._inner.stats().in_use:
            await done(self._inner.close(timeout))
            return
        with suppress(PoolTimeout):
            await done(_lowlevel.wait_until_drained(self._inner, timeout))

    # Lending

    def _plain_timeout(self, timeout: float | None) -> float | None:
        """The time to wait if the fast path applies, or None if the request needs `_get`."""
        if self._check or self._closed or self._open_implicit or logger.isEnabledFor(INFO):
            return None
        if timeout is None:
            timeout = self.timeout
        return timeout if timeout >= 0 else None

    def _lend(self, lease: AnyLease) -> Any:
        holder = lease.resource
        connection, holder.connection = holder.connection, None
        checkout = Checkout()
        checkout.lease = lease
        connection.__dict__[CHECKOUT] = checkout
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
                lease = await done(self._inner.acquire(_wait_limit(deadline - monotonic())))
            except BaseException as error:
                self._fail_request(error, timeout)
                raise
            made_at = lease.resource.made_at
            if not self._check or (failure := await self._run_check(lease)) is None:
                logger.info("connection given by %r", self.name)
                return self._lend(lease)
            # Back off only when a new connection fails the check. Old connections run out, but new
            # connections could be created and refused without end.
            if made_at >= began:
                pauses.update_delay(now := monotonic())
                await done(self._sleep(_wait_limit(min(pauses.delay, deadline - now))))
            if monotonic() >= deadline:
                timed_out = PoolTimeout(f"the last one failed its check: {failure!r}")
                timed_out.__cause__ = failure
                self._fail_request(timed_out, timeout)

    async def _run_check(self, lease: AnyLease) -> Exception | None:
        """Ends the lease unless the connection passes."""
        connection = lease.resource.connection
        try:
            connection._pool = self
            with Deadline(connection) if self._check in _STOCK_CHECKS else nullcontext():
                await done(self._check(connection))
        except Exception as error:
            logger.info("connection failed check: %s", hide_passwords(str(error)))
            self._factory.counters.get().add("connections_lost")
            # The core will count this request again at its next try.
            self._factory.counters.get().add("requests_num", -1)
            await self._close_and_end(lease)
            return error
        except BaseException:
            await self._close_and_end(lease)
            raise
        return None

    def _fail_request(self, error: BaseException, timeout: float) -> None:
        """Counts a failed request, and raises psycopg_pool's error in place of anypool's.

        The caller must raise any other error. Raised from here, the error and this frame would form
        a cycle, which might keep a lease alive.
        """
        self._factory.counters.get().add("requests_num")
        self._factory.counters.get().add("requests_errors")
        if self._is_refusal(error):
            raise self._translate(error, timeout) from error.__cause__

    def _is_refusal(self, error: BaseException) -> bool:
        """Whether psycopg_pool has an error for it. A failing store is like a failing server."""
        if type(error) is PoolError and (cap := _lowlevel.cap_view(self._inner)):
            return bool(cap.trouble)
        return isinstance(error, REFUSALS)

    def _translate(self, error: BaseException, timeout: float) -> BaseException:
        if isinstance(error, PoolTimeout):
            message = f"couldn't get a connection after {timeout:.2f} sec: {error}"
            return psycopg_pool.PoolTimeout(message)
        if isinstance(error, TooManyWaiters):
            message = f"the pool {self.name!r} has already {self.max_waiting} requests waiting"
            return psycopg_pool.TooManyRequests(message)
        if isinstance(error, _lowlevel.ClosedByExit):
            return error
        if isinstance(error, PoolClosed):
            return psycopg_pool.PoolClosed(f"the pool {self.name!r} is closed")
        # From fail_fast_on, or from the store of a global cap.
        return psycopg_pool.PoolTimeout(f"couldn't get a connection: {error}")

    # Taking back

    def _take_back(self, connection: Any) -> tuple[Any, bool]:
        """Returns the lease, if any, and whether a release is enough, with no need for `_put`."""
        if getattr(connection, "_pool", None) is not self:
            self._check_pool_putconn(connection)
        try:
            # If two returns race, one fails here. This avoids `pop`, since Ctrl-C can arrive at any
            # call.
            checkout = connection.__dict__[CHECKOUT]
            del connection.__dict__[CHECKOUT]
        except KeyError:
            raise ValueError(
                f"can't return connection to pool {self.name!r}, it is not lent: {connection}"
            ) from None
        if (lease := checkout.take_lease()) is None:
            return None, False
        lease.resource.connection = connection
        if (
            connection.pgconn.transaction_status != IDLE
            or self._reset
            or self._closed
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
            keep = is_inherited(connection) or (not self._closed and await self._clean(connection))
        except BaseException:
            await self._close_and_end(lease)
            raise
        if keep:
            connection._pool = None
            if not _lowlevel.release_unless_surplus(lease):
                await self._close_and_end(lease, surplus=True)
        else:
            await self._close_and_end(lease)
        if self._closed:
            await self._wind_down()

    async def _close_and_end(self, lease: AnyLease, *, surplus: bool = False) -> None:
        """Closes the connection here, since a worker would do so only after the caller went on."""
        try:
            await self._factory.destroy(lease.resource)
        finally:
            await done(lease.release() if surplus else lease.discard())

    async def _clean(self, connection: AnyConnection) -> bool:
        """Rolls back and resets the connection. Returns whether it can be used again."""
        status = connection.pgconn.transaction_status
        if status == TransactionStatus.ACTIVE:
            logger.warning("closing returned connection: %s", repr(connection))
            await close(connection)
        elif status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            logger.warning("rolling back returned connection: %s", repr(connection))
            try:
                with Deadline(connection):
                    await done(connection.rollback())
            except Exception as error:
                kind = type(error).__name__
                logger.warning("rollback failed: %s: %s: %s", kind, error, repr(connection))
                await close(connection)

        if self._reset and not connection.closed:
            try:
                await run_callback("reset", self._reset, connection)
            except Exception as error:
                logger.warning("error resetting connection: %s", hide_passwords(str(error)))
                await close(connection)

        if connection.closed:
            self._factory.counters.get().add("returns_bad")
            logger.warning("discarding closed connection: %s", repr(connection))
        return not connection.closed

    # Upkeep

    def _resize(self, min_size: int, max_size: int | None) -> None:
        min_size, max_size = self._check_size(min_size, max_size)
        logger.info("resizing %r to min_size=%s max_size=%s", self.name, min_size, max_size)
        if self._inner:
            with suppress(PoolClosed):
                self._inner.resize(min_idle=min_size, max_size=max_size)
        self._min_size, self._max_size = min_size, max_size

    def _drain(self) -> None:
        if self._inner:
            with suppress(PoolClosed):
                self._inner.invalidate()

    async def _check_idle(self) -> None:
        if self._closed:
            return
        factory = self._factory
        factory.checks_under_way.append(None)
        try:
            _lowlevel.begin_idle_checks(self._inner)
            with suppress(PoolClosed, PoolTimeout):
                await done(self._inner.evict(_wait_limit(self.timeout)))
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
        now: Stats | None = self._inner and self._inner.stats()
        totals = self._factory.counters.get().read(now, pop=pop) if now else {}
        return totals | {
            "pool_min": self.min_size,
            "pool_max": self.max_size,
            "pool_size": self._size(now) if now else 0,
            "pool_available": now.idle if now else 0,
            "requests_waiting": now.waiting if now else 0,
        }

    def _size(self, now: Stats) -> int:
        """Leaves out attempts to connect during an outage, so that the size does not flicker."""
        return now.size - now.destroying - (now.creating if self._factory.outage.is_on else 0)

    def _own_connections(self) -> list[AnyConnection]:
        every = self._factory.connections.members() if self._inner else []
        return [connection for connection in every if not is_inherited(connection)]

    def _unlent_connections(self) -> list[AnyConnection]:
        own = self._own_connections()
        return [each for each in own if not each.closed and CHECKOUT not in each.__dict__]

    # These are private in psycopg_pool, but health checks read them, and would otherwise always
    # find an empty pool.
    _pool = _view(_unlent_connections)
    _waiting = _view(lambda self: range(self.get_stats()["requests_waiting"]))
    _nconns = _view(lambda self: self.get_stats()["pool_size"])
