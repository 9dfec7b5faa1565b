"""SQLAlchemy's `Pool`, with a pool of its connection records where QueuePool has a queue.

The base class works on the records, so events, pre-ping, recycling and reset are its own.
"""

from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self, Unpack, cast

import sqlalchemy.exc
import sqlalchemy.pool
from sqlalchemy.pool import ConnectionPoolEntry, PoolProxiedConnection
from sqlalchemy.pool.base import _ConnectionFairy, _ConnectionRecord

from .. import CreateError, Lease, Pool, PoolError, PoolTimeout, Stats, TooManyWaiters
from .._databases.in_memory import holds_database_in_memory
from .._lowlevel import (
    CLOSE_TIMEOUT,
    Options,
    compatible_pool,
    keep_resources,
    lists_options,
    release_unless_surplus,
)
from .._util.arguments import Duration
from . import _forks
from ._dialect import is_embedded, with_deadlines
from ._greenlets import GreenletLease, GreenletPool
from ._records import RecordFactory
from ._settings import OPTION_NAMES, check_options, settings_for

_Lease = Lease[_ConnectionRecord] | GreenletLease[_ConnectionRecord]

_RECORD_CREATE_TIMEOUT = 1.0
"""Seconds that a worker may take to create a record that has no connection yet."""


class AnyPool(sqlalchemy.pool.Pool):
    """Takes the place of QueuePool, or in an async engine of AsyncAdaptedQueuePool.

    It has their arguments and methods, but always lends in LIFO order, whatever `use_lifo` says.
    """

    __module__ = "anypool.sqlalchemy"
    _sqla_logger_namespace = "sqlalchemy.pool.AnyPool"
    _options: ClassVar[Options] = {}
    _records: Pool[_ConnectionRecord] | GreenletPool[_ConnectionRecord]

    @classmethod
    @lists_options(
        OPTION_NAMES,
        max_size=(..., "The most connections at once: pool_size + max_overflow."),
        acquire_timeout=(..., "How long a checkout waits: pool_timeout."),
        validate_after=(..., "Ping before lending what was unused this long, if given."),
        name=(..., "For threads, logs and metrics: pool_logging_name."),
    )
    def with_options(cls, **options: Unpack[Options]) -> type[Self]:
        """A subclass whose pools have these options of anypool's, such as `idle_timeout`.

        With `global_cap`, or any option about creating, workers open the connections.
        """
        check_options(options)
        namespace = {"__module__": cls.__module__, "_options": cls._options | options}
        return cast("type[Self]", type(cls.__name__, (cls,), namespace))

    def __init__(
        self,
        creator: Any,
        pool_size: int = 5,
        max_overflow: int = 10,
        timeout: Duration | None = 30.0,
        use_lifo: bool = True,
        **kw: Any,
    ) -> None:
        super().__init__(creator, **kw)
        self._max_overflow = max_overflow
        named: Options = {"name": self.logging_name}
        self._settings = settings_for(pool_size, max_overflow, timeout, named | self._options)
        self._leases: dict[ConnectionPoolEntry, _Lease] = {}
        self._begin_records()
        _forks.pools.add(self)

    def __setattr__(self, name: str, value: Any) -> None:
        """`create_engine(pool=...)` sets the dialect, and only that says if the engine is async."""
        is_new_dialect = name == "_dialect" and hasattr(self, "_records")
        changes_kind = is_new_dialect and value.is_async != self._is_asyncio
        if changes_kind and self.stats().peak_size:
            raise sqlalchemy.exc.ArgumentError(
                f"this AnyPool cannot be used with {'' if value.is_async else 'non-'}asyncio "
                "engines, since it has already lent to the other kind of caller: make a new pool"
            )
        super().__setattr__(name, with_deadlines(value) if name == "_dialect" else value)
        if is_new_dialect and not self.stats().peak_size:
            self._begin_records()
        elif is_new_dialect:
            self._may_be_in_memory = is_embedded(value)

    def recreate(self) -> Self:
        """An empty pool with the same arguments and listeners."""
        self.logger.info("Pool recreating")
        # This is all that the pool sees of `engine.dispose(close=False)`, after which the
        # connections must be left alone, unless the pool is used again. But under a global cap, a
        # connection that was only dropped would outlast its permit.
        if self._options.get("global_cap"):
            self._retire_records()
        else:
            self._factory.hands_off = True
        return type(self)(
            self._creator,
            pool_size=self.size(),
            max_overflow=self._max_overflow,
            timeout=self.timeout(),
            dialect=self._dialect,
            echo=self.echo,
            logging_name=self._orig_logging_name,
            pre_ping=self._pre_ping,
            recycle=self._recycle,
            reset_on_return=self._reset_on_return,
            _dispatch=self.dispatch,
        )

    def dispose(self) -> None:
        """Close the idle connections now, and the others when they are returned."""
        self._retire_records()
        self.logger.info("Pool disposed. %s", self.status())

    def stats(self) -> Stats:
        """anypool's own snapshot. Its totals begin again at each `dispose`."""
        return self._records.stats()

    def status(self) -> str:
        """One line for a log."""
        now = self.stats()
        return (
            f"AnyPool {self._records.name!r}: {now.in_use} of {now.max_size} checked out, "
            f"{now.idle} idle, {now.waiting} waiting"
        )

    def size(self) -> int:
        """`pool_size`."""
        return self._settings.pool_size

    def timeout(self) -> float | None:
        """`pool_timeout`."""
        return self._settings.timeout

    def checkedin(self) -> int:
        """How many connections are idle."""
        now = self.stats()
        return now.idle + now.validating

    def checkedout(self) -> int:
        """How many connections are in use."""
        return self.stats().in_use

    def overflow(self) -> int:
        """How many connections there are beyond `pool_size`. Negative while there are fewer."""
        now = self.stats()
        return self.size() and now.idle + now.validating + now.in_use - self.size()

    def _retire_records(self) -> None:
        # Closing the old pool would fail its waiters. It closes itself when its last waiter and
        # lease have gone.
        old = self._records
        self._factory.hands_off = False
        self._begin_records()
        if old.stats().size:
            with suppress(PoolError):  # it has closed at exit, or a connection is slow to close
                old.resize(min_idle=0)
                old.invalidate()
                old.evict(CLOSE_TIMEOUT)

    def _begin_records(self) -> None:
        """The pool starts at the first checkout, after the engine has attached its listeners."""
        settings = self._settings
        factory = RecordFactory(self, self._leases, connects=settings.workers_connect)
        # A pre-ping runs on the caller, which a silent server would hold until the ping's deadline.
        checks = settings.workers_check or (self._pre_ping and not is_embedded(self._dialect))
        validate = factory.validate if checks else None
        self._may_be_in_memory = is_embedded(self._dialect)
        arguments = factory.create, factory.destroy, validate, settings.options
        self._is_asyncio = self._dialect.is_async
        build = GreenletPool if self._is_asyncio else partial(compatible_pool, Pool)
        self._factory, self._records = factory, build(*arguments, max_idle=settings.max_idle)

    def _do_get(self) -> ConnectionPoolEntry:
        self._factory.hands_off = False
        try:
            lease = self._acquire()
        except (PoolTimeout, TooManyWaiters) as error:
            raise sqlalchemy.exc.TimeoutError(str(error), code="3o7r") from error.__cause__
        except CreateError as error:
            failure = error.__cause__ or error  # the driver's error, which the engine will wrap
        else:
            record = lease.resource
            if not record.starttime or self._may_be_in_memory:
                self._connect_or_discard(lease)
            self._leases[record] = lease
            return record
        raise failure

    def _acquire(self) -> _Lease:
        records = self._records
        try:
            return records.acquire()
        except PoolTimeout:
            # pool_timeout is meant for a full pool. It may be 0, or too short for a worker to
            # create a record, so a pool that has room gets more time.
            now = records.stats()
            is_full = now.in_use + now.waiting >= now.max_size
            grace = _RECORD_CREATE_TIMEOUT - (self.timeout() or 0)
            if self._settings.workers_connect or is_full or grace <= 0:
                raise
        return records.acquire(grace)

    def _connect_or_discard(self, lease: _Lease) -> None:
        """Discards on failure. The base class would return the unconnected record as idle."""
        try:
            connection = lease.resource.get_connection()
            if self._may_be_in_memory and holds_database_in_memory(connection):
                records = self._records
                keep_resources(records.pool if isinstance(records, GreenletPool) else records)
            self._may_be_in_memory = False
        except BaseException:
            self._factory.retire(lease.resource)
            lease.discard()
            raise

    def _do_return_conn(self, record: ConnectionPoolEntry) -> None:
        lease = self._leases.pop(record, None)
        if lease is None:  # it has been returned already
            return
        if self._settings.workers_connect and record.dbapi_connection is None:
            self._factory.retire(record)
            lease.discard()
        elif not release_unless_surplus(lease):
            self._factory.forget(record)
            try:
                record.close()  # here and now, as QueuePool closes an overflow connection
            finally:
                lease.release()

    def _invalidate(
        self,
        connection: PoolProxiedConnection,
        exception: BaseException | None = None,
        _checkin: bool = True,
    ) -> None:
        """After a disconnect, has the workers replace the connections, so that callers need not."""
        before = self._invalidate_time
        super()._invalidate(connection, exception, _checkin)
        # The dialect's first queries run inside a create, on a connection that was never lent. The
        # core ignores the failure of a create that was invalidated, so it would not back off.
        was_lent = isinstance(connection, _ConnectionFairy)
        if self._settings.workers_connect and was_lent and self._invalidate_time != before:
            self._factory.retire_all()
            self._records.invalidate()
