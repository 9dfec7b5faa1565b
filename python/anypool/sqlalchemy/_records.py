"""The callbacks that the core runs: how a connection record is made, checked and closed."""

import weakref
from collections.abc import Container
from typing import Any

import sqlalchemy.pool
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.pool.base import _ConnectionRecord


class RecordFactory:
    """QueuePool reconnects a record, where the core replaces it with a new record.

    So the factory passes the `record_info` of each retired record on to a new record. It does not
    wait for the old record's destroy, since the core may start the create first.
    """

    def __init__(
        self, pool: sqlalchemy.pool.Pool, lent: Container[ConnectionPoolEntry], *, connects: bool
    ) -> None:
        self.hands_off = False
        """While this is set, workers send nothing on a connection, and only drop it."""
        self._pool = pool
        self._lent = lent
        self._connects = connects
        self._in_service: dict[weakref.ref[ConnectionPoolEntry], Any] = {}
        self._retired: dict[weakref.ref[ConnectionPoolEntry], Any] = {}
        """Both map a record to its `record_info`. Only single operations change them, so they need
        no lock.
        """

    def create(self) -> _ConnectionRecord:
        # The collector cannot see into the core, so a strong reference would keep a dropped
        # engine's connections open.
        record = _ConnectionRecord(weakref.proxy(self._pool), connect=False)
        info = vars(record)["record_info"] = self._take_retired_info()
        if self._connects:
            try:
                record.get_connection()
            except BaseException:
                self._retired[weakref.ref(record)] = info
                raise
        record.fresh = False  # otherwise pre-ping would skip it, however long it was idle
        self._in_service[weakref.ref(record)] = info
        return record

    def validate(self, record: _ConnectionRecord) -> bool:
        is_alive = False
        try:
            is_alive = self.hands_off or self._ping(record.dbapi_connection)
        finally:
            if not is_alive:
                self.retire(record)
        return is_alive

    def destroy(self, record: _ConnectionRecord) -> None:
        """Avoids `record.close()`, which needs a weak reference that may have been cleared."""
        self.retire(record)
        if (connection := record.dbapi_connection) is not None and not self.hands_off:
            try:
                self._pool.dispatch.close(connection, record)
            finally:
                record.dbapi_connection = None
                self._pool._close_connection(connection)

    def retire(self, record: ConnectionPoolEntry) -> None:
        """Notes that the core is about to replace the record."""
        self._retire(weakref.ref(record))

    def retire_all(self) -> None:
        for reference in self._in_service.copy():
            self._retire(reference)

    def forget(self, record: ConnectionPoolEntry) -> None:
        """Ends the record's `record_info` too, as QueuePool does for an overflow connection."""
        self._in_service.pop(weakref.ref(record), None)

    def _retire(self, reference: weakref.ref[ConnectionPoolEntry]) -> None:
        if (info := self._in_service.pop(reference, None)) is not None:
            self._retired[reference] = info

    def _take_retired_info(self) -> Any:
        for reference in reversed(self._retired.copy()):
            is_lent = reference() in self._lent
            if not is_lent and (info := self._retired.pop(reference, None)) is not None:
                return info
        return {}

    def _ping(self, connection: Any) -> bool:
        if connection is None:
            return True
        dialect = self._pool._dialect
        if not dialect._do_ping_w_event(connection):
            return False
        dialect.do_rollback(connection)  # the ping may have begun a transaction
        return True
