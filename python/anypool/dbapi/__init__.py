"""A pool of connections from any PEP 249 driver."""

import inspect
import sys
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar, Unpack

from . import Pool, ThreadBound
from ._lowlevel import Options, is_async, wait_until_readable, wrong_type

__all__ = ["pool"]

C = TypeVar("C")

_LIBPQ_NOT_IDLE = 1, 2, 3  # PQTRANS_ACTIVE, PQTRANS_INTRANS and PQTRANS_INERROR

_opened: "dict[int, tuple[_Driver, object]]" = {}
"""The driver and initial autocommit mode of each connection, by the connection's `id`.

Some connections, such as sqlite3's, accept neither a new attribute nor a weak reference. The entry
for such a connection stays until a later connection gets the same `id` and overwrites it.
"""


def pool(
    connect: Callable[[], C],
    *,
    validation_query: str | None = None,
    destroy: Callable[[C], object] | None = None,
    validate: Callable[[C], object] | None = None,
    reset: Callable[[C], object] | None = None,
    **options: Unpack[Options],
) -> Pool[C]:
    """A `Pool` of the connections that `connect` returns. It pickles if `connect` does.

    A connection that is returned is rolled back, and put back in the autocommit mode that `connect`
    gave it. If that fails, the connection is discarded. A connection is checked with
    `validation_query` if that is given, or else with the driver's `ping()`, or else with
    `SELECT 1`. `reset` replaces the rollback, `validate` the check, and `destroy` the `close()`.
    """
    _check_connect(connect)
    if validation_query is not None:
        if not isinstance(validation_query, str):
            raise wrong_type("validation_query", "a string", validation_query)
        if not validation_query.strip():
            raise ValueError("validation_query must not be empty")
        if validate is not None:
            raise TypeError("give validation_query or validate, not both")
    if reset is None:
        reset = _roll_back
    if validate is None:
        validate = partial(_validate, validation_query, reset)
    elif _is_valid_callback(validate):  # an invalid callback is left for Pool to refuse by name
        validate = partial(_validate_with, validate)
    return Pool(partial(_open, connect), destroy, validate, reset, **options)


def _check_connect(connect: object) -> None:
    # An sqlite3.Connection is callable, so it would pass for a function.
    if hasattr(type(connect), "cursor") or not callable(connect):
        raise wrong_type("connect", "a function that opens a connection", connect)
    if is_async(connect):
        raise TypeError("connect is an async function, but PEP 249 is synchronous: use AsyncPool")


def _is_valid_callback(callback: Callable[..., object]) -> bool:
    try:
        with suppress(ValueError):  # a function written in C may have no signature
            inspect.signature(callback, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    return not is_async(callback)


# Pickled pools refer to the next four functions, so their names and arguments must not change.


def _open(connect: Callable[[], C]) -> C:
    connection = connect()
    _refuse_single_threaded_sqlite(connection)
    driver = _recognize_driver(connection)
    _opened[id(connection)] = driver, driver.mode(connection)
    with suppress(TypeError):  # it does not support weak references
        weakref.finalize(connection, _opened.pop, id(connection), None)
    return connection


def _roll_back(connection: Any) -> None:
    driver, initial_mode = _opened[id(connection)]
    driver.roll_back(connection)  # first, because turning autocommit on may commit
    driver.restore_mode(connection, initial_mode)


def _validate(query: str | None, reset: Callable[[Any], object], connection: Any) -> object:
    if query is None and callable(ping := getattr(connection, "ping", None)):
        # A driver that reconnects here would lose whatever `connect` had set up.
        return ping(reconnect=False) if _can_reconnect(ping) else ping()
    _execute(connection, query or "SELECT 1")
    reset(connection)  # the query may have begun a transaction
    if reset is not _roll_back:
        _roll_back_if_in_transaction(connection)
    return True


def _validate_with(validate: Callable[[Any], object], connection: Any) -> object:
    verdict = validate(connection)
    _roll_back_if_in_transaction(connection)
    return verdict


def _roll_back_if_in_transaction(connection: Any) -> None:
    """Not unconditional: the user may have given a callback because `rollback()` does not work."""
    driver, _ = _opened[id(connection)]
    if driver.reports_transaction(connection):
        _roll_back(connection)


def _refuse_single_threaded_sqlite(connection: object) -> None:
    sqlite3 = sys.modules.get("sqlite3")
    if sqlite3 and isinstance(connection, sqlite3.Connection):
        connection.cursor().close()  # so that an error on the other thread can have only one cause
        try:
            ThreadBound(connection.cursor).close()
        except sqlite3.ProgrammingError:
            connection.close()
            raise ValueError(
                "a pooled connection moves between threads: "
                "pass check_same_thread=False to sqlite3.connect"
            ) from None


def _can_reconnect(ping: Callable[..., object]) -> bool:
    try:
        return "reconnect" in inspect.signature(ping).parameters
    except ValueError:  # a method written in C may have no signature
        return False


def _execute(connection: Any, statement: str) -> None:
    with closing(connection.cursor()) as cursor:
        cursor.execute(statement)
        if cursor.description is not None:
            cursor.fetchall()


class _Driver:
    """How to end a transaction and restore the autocommit mode. Subclasses cover known drivers."""

    def reports_transaction(self, connection: Any) -> bool:
        """Whether a transaction is known to be open. It never asks the server."""
        return getattr(connection, "in_transaction", None) is True

    def roll_back(self, connection: Any) -> None:
        try:
            # PEP 249 lets a database without transactions leave `rollback` out, or refuse it.
            if hasattr(connection, "rollback"):
                connection.rollback()
        except Exception as error:
            # Each driver has a class of its own by this name.
            if all(kind.__name__ != "NotSupportedError" for kind in type(error).__mro__):
                raise

    def mode(self, connection: Any) -> object:
        """The autocommit mode, or None if the driver does not show it. It never asks the server."""
        autocommit = getattr(connection, "autocommit", None)
        return autocommit if isinstance(autocommit, int) else None

    def restore_mode(self, connection: Any, mode: Any) -> None:
        if self.mode(connection) != mode:
            connection.autocommit = mode


class _Psycopg(_Driver):
    def reports_transaction(self, connection: Any) -> bool:
        return connection.info.transaction_status in _LIBPQ_NOT_IDLE


class _Psycopg2(_Psycopg):
    def roll_back(self, connection: Any) -> None:
        connection.rollback()  # ends only a transaction that psycopg2 itself began
        if self.reports_transaction(connection):
            _execute(connection, "ROLLBACK")
            # Without autocommit, psycopg2 now believes that it has a transaction open, and would
            # not begin the next one.
            connection.rollback()


class _Pg8000(_Driver):
    """pg8000 has no public way to tell that a transaction is open or that a connection is lost."""

    def reports_transaction(self, connection: Any) -> bool:
        return connection._in_transaction is True

    def roll_back(self, connection: Any) -> None:
        # Outside a transaction, rollback() sends nothing and succeeds even on a lost connection.
        connection.rollback()
        if connection._usock is None or wait_until_readable(connection._usock, 0):
            _execute(connection, "SELECT 1")  # fails unless the input was a notice or the like
            connection.rollback()


class _Sqlite(_Driver):
    """The `autocommit` attribute is new in Python 3.12, and overrides `isolation_level`."""

    def roll_back(self, connection: Any) -> None:
        if not connection.in_transaction:  # raises if the connection is closed
            return
        if getattr(connection, "autocommit", None) is True:
            _execute(connection, "ROLLBACK")  # rollback() does nothing in this mode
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


class _DuckDB(_Driver):
    def roll_back(self, connection: Any) -> None:
        try:
            connection.rollback()
        except Exception as error:
            if "no transaction is active" not in str(error):  # DuckDB has no other way to tell
                raise


class _MySQLdb(_Driver):
    """mysqlclient and PyMySQL, whose `autocommit` is a method."""

    def mode(self, connection: Any) -> object:
        return connection.get_autocommit()

    def restore_mode(self, connection: Any, mode: Any) -> None:
        if self.mode(connection) != mode:
            connection.autocommit(mode)


class _MySQLConnector(_Driver):
    def mode(self, connection: Any) -> object:
        return connection._autocommit  # reading `autocommit` runs a query


_KNOWN_DRIVERS: dict[type[_Driver], tuple[str, ...]] = {
    _Psycopg: ("pgconn", "info"),
    _Psycopg2: ("get_transaction_status", "info"),
    _Pg8000: ("_usock", "_in_transaction"),
    _Sqlite: ("executescript", "in_transaction", "isolation_level"),
    _DuckDB: ("from_parquet", "rollback"),
    _MySQLdb: ("get_autocommit",),
    _MySQLConnector: ("cmd_query", "_autocommit"),
}


def _recognize_driver(connection: object) -> _Driver:
    """By the connection's attributes, not its class, so that it also works through a proxy."""
    for driver, attributes in _KNOWN_DRIVERS.items():
        if all(hasattr(connection, name) for name in attributes):
            return driver()
    return _Driver()
