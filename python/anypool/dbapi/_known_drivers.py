"""Tells the drivers apart, and covers those that differ only a little from PEP 249."""

from typing import Any

from .._databases.in_memory import holds_database_in_memory
from ._driver import Driver
from ._postgres import Pg8000, Psycopg, Psycopg2
from ._sqlite import Sqlite


class _DuckDB(Driver):
    def open(self, connection: Any, connect_sql: str | None) -> None:
        super().open(connection, connect_sql)
        self.holds_its_data = holds_database_in_memory(connection)

    def end_transaction(self, connection: Any) -> None:
        try:
            connection.rollback()
        except Exception as error:
            if "no transaction is active" not in str(error):  # DuckDB has no other way to tell
                raise


class _MySQLdb(Driver):
    """mysqlclient and PyMySQL, whose `autocommit` is a method."""

    def mode(self, connection: Any) -> object:
        return connection.get_autocommit()

    def restore_mode(self, connection: Any, mode: Any) -> None:
        if self.mode(connection) != mode:
            connection.autocommit(mode)


class _MySQLConnector(Driver):
    def mode(self, connection: Any) -> object:
        return connection._autocommit  # reading `autocommit` runs a query


_KNOWN_DRIVERS: dict[type[Driver], tuple[str, ...]] = {
    Psycopg: ("pgconn", "info"),
    Psycopg2: ("get_transaction_status", "info"),
    Pg8000: ("_usock", "_in_transaction"),
    Sqlite: ("executescript", "in_transaction", "isolation_level"),
    _DuckDB: ("from_parquet", "rollback"),
    _MySQLdb: ("get_autocommit",),
    _MySQLConnector: ("cmd_query", "_autocommit"),
}


def recognize_driver(connection: object) -> Driver:
    """By the connection's attributes, not its class, so that it also works through a proxy."""
    for driver, attributes in _KNOWN_DRIVERS.items():
        if all(hasattr(connection, name) for name in attributes):
            return driver()
    return Driver()
