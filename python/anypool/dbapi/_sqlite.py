"""The standard library's sqlite3. Its `autocommit` is new in Python 3.12, and overrides
`isolation_level`.
"""

import gc
import sys
import weakref
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

from .. import ThreadBound
from .._databases.in_memory import holds_database_in_memory
from ._driver import Driver, execute


def _refuse_single_threaded(connection: Any) -> None:
    connection.cursor().close()  # so that an error on the other thread can have only one cause
    try:
        ThreadBound(connection.cursor).close()
    except connection.ProgrammingError:
        raise ValueError(
            "a pooled connection moves between threads: "
            "pass check_same_thread=False to sqlite3.connect"
        ) from None


def _has_unfinished_statement(connection: Any) -> bool:
    """An interrupt makes the next statement fail only if an earlier one is still running. The probe
    is an EXPLAIN, because a trace callback does not see those.
    """
    connection.interrupt()
    try:
        connection.execute("EXPLAIN SELECT 1").close()
    except connection.OperationalError:
        return True
    return False


def _close_cursors_among(objects: Iterable[object]) -> None:
    sqlite3 = sys.modules["sqlite3"]
    for thing in objects:
        if isinstance(thing, sqlite3.Cursor | sqlite3.Blob):
            thing.close()


def _end_statements(connection: Any) -> None:
    """A cursor that is half read keeps its snapshot and its lock, even through a rollback.

    sqlite3 does not list a connection's cursors. Before Python 3.15 it keeps weak references to
    them, which are far quicker to find than by a search of all objects.
    """
    real = connection.cursor().connection  # not a proxy
    lists = [held for held in gc.get_referents(real) if type(held) is list]
    _close_cursors_among(each() for held in lists for each in held if type(each) is weakref.ref)
    if _has_unfinished_statement(connection):
        _close_cursors_among(gc.get_referrers(real))


class _Answer(Exception):
    pass


def _is_writing(connection: Any) -> bool:
    """The first step of a backup finds its source busy if that is in a write transaction."""
    sqlite3 = sys.modules["sqlite3"]
    statuses = []

    def stop(status: int, *_: int) -> None:
        statuses.append(status)
        raise _Answer

    with closing(sqlite3.connect(":memory:")) as target, suppress(_Answer, sqlite3.Error):
        connection.backup(target, pages=1, progress=stop)
    return statuses == [sqlite3.SQLITE_BUSY]


class Sqlite(Driver):
    attributes = "row_factory", "text_factory"

    def open(self, connection: Any, connect_sql: str | None) -> None:
        _refuse_single_threaded(connection)
        self.holds_its_data = holds_database_in_memory(connection)
        super().open(connection, connect_sql)
        self._changes = connection.total_changes

    def release(self, connection: Any, *, asks: bool) -> bool:
        if _has_unfinished_statement(connection):
            _end_statements(connection)
        has_written = asks and self._may_have_written(connection) and _is_writing(connection)
        self._changes = connection.total_changes
        self.roll_back(connection)
        self.restore_attributes(connection)
        return has_written

    def _may_have_written(self, connection: Any) -> bool:
        """With `autocommit=False` a transaction is always open, so that alone says nothing."""
        return bool(connection.in_transaction) and (
            getattr(connection, "autocommit", None) is not False
            or connection.total_changes != self._changes
        )

    def end_transaction(self, connection: Any) -> None:
        if not connection.in_transaction:  # raises if the connection is closed
            return
        if getattr(connection, "autocommit", None) is True:
            execute(connection, "ROLLBACK")  # rollback() does nothing in this mode
        else:
            connection.rollback()

    def mode(self, connection: Any) -> object:
        return connection.isolation_level, getattr(connection, "autocommit", None)

    def restore_mode(self, connection: Any, mode: Any) -> None:
        isolation_level, autocommit = mode
        if connection.isolation_level != isolation_level:
            connection.isolation_level = isolation_level
        if autocommit is not None:
            # Even if it is unchanged: False needs a transaction to be open at all times, and this
            # begins one if the borrower ended the last with an SQL statement.
            connection.autocommit = autocommit
