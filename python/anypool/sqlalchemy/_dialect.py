"""The engine's dialect as the pool uses it: its ping, rollback and close each have a deadline."""

from typing import Any

from .._databases.deadlines import Deadline

_EMBEDDED = "sqlite", "duckdb"
"""The dialects that have no server."""


def _deadline(connection: Any) -> Deadline:
    """`connection` may be one of SQLAlchemy's wrappers of the driver's."""
    return Deadline(getattr(connection, "driver_connection", connection))


class _WithDeadlines:
    """Wraps a dialect. A commit has no deadline: cut short, it might or might not have happened."""

    def __init__(self, dialect: Any) -> None:
        self._dialect = dialect
        self.is_async = dialect.is_async

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dialect, name)

    def _do_ping_w_event(self, connection: Any) -> Any:
        try:
            with _deadline(connection):
                return self._dialect._do_ping_w_event(connection)
        except TimeoutError:
            return False

    def do_rollback(self, connection: Any) -> None:
        with _deadline(connection):
            self._dialect.do_rollback(connection)

    def do_close(self, connection: Any) -> None:
        with _deadline(connection):
            self._dialect.do_close(connection)

    def do_terminate(self, connection: Any) -> None:
        with _deadline(connection):
            self._dialect.do_terminate(connection)


def is_embedded(dialect: Any) -> bool:
    return getattr(dialect, "name", None) in _EMBEDDED


def with_deadlines(dialect: Any) -> Any:
    needs_none = is_embedded(dialect) or isinstance(dialect, _WithDeadlines)
    return dialect if needs_none else _WithDeadlines(dialect)
