"""PostgreSQL's drivers. A release sends its rollback and the script that restores the session as
one query, where the driver can be told of that.
"""

import re
from abc import ABC, abstractmethod
from collections import deque
from contextlib import closing
from importlib import import_module
from typing import Any, ClassVar

from .._databases.deadlines import Deadline
from .._databases.sessions import describing_query, restore_script_in
from .._util.descriptors import wait_until_readable
from ._driver import Driver, execute

_IDLE, _IN_TRANSACTION, _UNKNOWN = 0, 2, 4  # libpq's PQTRANS_ values
_QUERY_CANCELED = "57014"
_REFUSED = object()

# A transaction is given an id at its first write.
_HAS_WRITTEN = "pg_catalog.txid_current_if_assigned() IS NOT NULL"
_ASK = (
    f"SELECT CASE WHEN {_HAS_WRITTEN} THEN 'written' "
    "WHEN pg_catalog.pg_my_temp_schema() <> 0 THEN 'temporary' ELSE 'plain' END"
)
_LISTEN = re.compile(r'; LISTEN (?:"((?:[^"]|"")*)"|([^;]*))')


def _refill(collection: Any, items: list[Any]) -> None:
    collection.clear()
    collection.extend(items)


def _channel_of(notification: Any) -> object:
    return getattr(notification, "channel", None) or notification[1]  # pg8000's is a tuple


class _Postgres(Driver, ABC):
    lists: ClassVar[tuple[str, ...]] = ()
    """The attributes in which the driver collects a borrower's handlers or the server's notices."""

    _script: str | None = None
    """Empty if the session is to be left as it is. None if the server only speaks the protocol."""

    @abstractmethod
    def _status(self, connection: Any) -> int:
        """As libpq's PQtransactionStatus."""

    @abstractmethod
    def _backend_pid(self, connection: Any) -> int: ...

    @abstractmethod
    def _run(self, connection: Any, sql: str) -> object:
        """Sends the statements as one query, with no BEGIN. Returns the first value, if any."""

    @abstractmethod
    def _notifications(self, connection: Any) -> Any:
        """Those that the driver has read, and nobody has taken."""

    def reports_transaction(self, connection: Any) -> bool:
        return self._status(connection) not in (_IDLE, _UNKNOWN)

    def open(self, connection: Any, connect_sql: str | None) -> None:
        super().open(connection, connect_sql)
        self._script = self._find_script(connection, connect_sql)
        listens = _LISTEN.findall(self._script or "")
        self._channels = {quoted.replace('""', '"') or bare for quoted, bare in listens}
        # psycopg2's `notices` may be any object that has an `append`.
        names = [name for name in self.lists if isinstance(getattr(connection, name), list | deque)]
        self._lists = [(name, list(getattr(connection, name))) for name in names]

    def _find_script(self, connection: Any, connect_sql: str | None) -> str | None:
        # A short query comes first, since a long one makes some servers hang up.
        if self._try(connection, _ASK) not in ("temporary", "plain"):
            return None
        if connect_sql is None:
            return ""
        query = describing_query(self._backend_pid(connection), connect_sql)
        script = restore_script_in(self._try(connection, query))
        # It is tried now, so that a failure in a release can only mean a spoiled session.
        return script if script and self._try(connection, script) is not _REFUSED else None

    def _try(self, connection: Any, sql: str) -> object:
        try:
            return self._run(connection, sql)
        except Exception as error:
            if self._is_transient(connection, error):
                raise
            return _REFUSED

    def _is_transient(self, connection: Any, error: Exception) -> bool:
        """Whether the query was cancelled or the connection lost, rather than the SQL refused."""
        code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        return code == _QUERY_CANCELED or bool(connection.closed)

    def release(self, connection: Any, *, asks: bool) -> bool:
        status = self._status(connection)
        asks = asks and status == _IN_TRANSACTION and self._script is not None
        if not (self._script or asks):
            return super().release(connection, asks=False)
        with Deadline(connection):
            answer = self._clean(connection, status, asks=asks)
            self.restore_mode(connection, self._mode)
            self.restore_attributes(connection)
        if self._script:
            self._drop_borrowers_messages(connection)
        return asks and answer == "written"

    def _clean(self, connection: Any, status: int, *, asks: bool) -> object:
        """Rolls back, and runs the script. With `asks`, it first gets the answer to `_ASK`."""
        ask = f"{_ASK}; " if asks else ""
        rollback = "" if status == _IDLE else "ROLLBACK; "
        return self._run(connection, f"{ask}{rollback}{self._script}")

    def _drop_borrowers_messages(self, connection: Any) -> None:
        for name, items in self._lists:
            if (present := getattr(connection, name)) or items:
                _refill(present, items)
        if unread := self._notifications(connection):
            _refill(unread, [each for each in unread if _channel_of(each) in self._channels])


class _Libpq(_Postgres):
    def _status(self, connection: Any) -> int:
        return int(connection.info.transaction_status)

    def _backend_pid(self, connection: Any) -> int:
        return int(connection.info.backend_pid)


class Psycopg(_Libpq):
    attributes = "isolation_level", "read_only", "deferrable", "row_factory", "cursor_factory"
    lists = "_notice_handlers", "_notify_handlers"

    def __init__(self) -> None:
        self._execute = import_module("psycopg.generators").execute
        self._error_from_result = import_module("psycopg.errors").error_from_result

    def _status(self, connection: Any) -> int:
        return int(connection.pgconn.transaction_status)

    def _run(self, connection: Any, sql: str) -> object:
        """Not through a cursor, which would drop every prepared statement after a ROLLBACK."""
        encoding = "ascii" if sql.isascii() else connection.info.encoding
        connection.pgconn.send_query(sql.encode(encoding))
        results = connection.wait(self._execute(connection.pgconn))
        if results[-1].error_message:
            raise self._error_from_result(results[-1])
        value = results[0].get_value(0, 0) if results[0].ntuples else None
        return value and value.decode(connection.info.encoding)

    def _clean(self, connection: Any, status: int, *, asks: bool) -> object:
        has_failed = status not in (_IDLE, _IN_TRANSACTION)
        has_prepared = bool(connection._prepared._names)
        answer = super()._clean(connection, status, asks=asks or (has_prepared and not has_failed))
        if has_prepared and answer != "plain":
            # As psycopg's own rollback does, since they may refer to objects that have now gone.
            connection._prepared.clear()
        connection.rollback()  # sends nothing, but raises if a transaction() block is still open
        return answer

    def _notifications(self, connection: Any) -> Any:
        return getattr(connection, "_notifies_backlog", None)


class Psycopg2(_Libpq):
    attributes = "isolation_level", "readonly", "deferrable", "cursor_factory"
    lists = ("notices",)

    _READY = 1  # the `status` while psycopg2 has begun no transaction
    _NOTICE = "anypool is rolling back a write"

    def __init__(self) -> None:
        self._plain_cursor = import_module("psycopg2.extensions").cursor

    def open(self, connection: Any, connect_sql: str | None) -> None:
        super().open(connection, connect_sql)
        self._encoding = connection.encoding

    def end_transaction(self, connection: Any) -> None:
        connection.rollback()  # ends only a transaction that psycopg2 itself began
        if self.reports_transaction(connection):
            self._run(connection, "ROLLBACK")

    def _run(self, connection: Any, sql: str) -> object:
        """Gives the first value of the last statement, since psycopg2 drops the other results."""
        switches = not connection.autocommit and connection.status == self._READY
        if switches:
            connection.autocommit = True
        try:
            with closing(self._plain_cursor(connection)) as cursor:
                cursor.execute(sql)
                return cursor.fetchone()[0] if cursor.description else None
        finally:
            if switches and not connection.closed:
                connection.autocommit = False

    def _clean(self, connection: Any, status: int, *, asks: bool) -> object:
        """psycopg2 learns that a transaction has ended only from its own `rollback`. So the query
        ends by beginning an empty transaction, which `rollback` ends in a second round trip.
        """
        if not asks:
            self.end_transaction(connection)
            self._run(connection, str(self._script))
            return None
        ask = f"DO $$ BEGIN IF {_HAS_WRITTEN} THEN RAISE INFO '{self._NOTICE}'; END IF; END $$"
        empty_transaction = "" if connection.status == self._READY else "; BEGIN"
        earlier, connection.notices = connection.notices, []
        try:
            self._run(
                connection, f"{ask}; ROLLBACK; BEGIN; {self._script}; COMMIT{empty_transaction}"
            )
            connection.rollback()
            return "written" if any(self._NOTICE in each for each in connection.notices) else None
        finally:
            connection.notices = earlier

    def restore_attributes(self, connection: Any) -> None:
        super().restore_attributes(connection)
        if self._script and connection.encoding != self._encoding:
            connection.set_client_encoding(self._encoding)

    def _notifications(self, connection: Any) -> Any:
        return connection.notifies if isinstance(connection.notifies, list) else None


class Pg8000(_Postgres):
    """pg8000 has no public way to tell that a transaction is open or that a connection is lost."""

    lists = ("notices",)

    def _status(self, connection: Any) -> int:
        return {b"T": _IN_TRANSACTION, b"E": 3}.get(connection._transaction_status, _IDLE)

    def _backend_pid(self, connection: Any) -> int:
        return int.from_bytes((connection._backend_key_data or b"")[:4], signed=True)

    def _run(self, connection: Any, sql: str) -> object:
        rows = connection.execute_simple(sql).rows
        return rows[0][0] if rows else None

    def _is_transient(self, connection: Any, error: Exception) -> bool:
        fields = error.args[0] if error.args else None  # a dict, if the server sent the error
        return not isinstance(fields, dict) or fields.get("C") == _QUERY_CANCELED

    def end_transaction(self, connection: Any) -> None:
        # Outside a transaction, rollback() sends nothing and succeeds even on a lost connection.
        connection.rollback()
        if connection._usock is None or wait_until_readable(connection._usock, 0):
            execute(connection, "SELECT 1")  # fails unless the input was a notice or the like
            connection.rollback()

    def _notifications(self, connection: Any) -> Any:
        return connection.notifications
