"""What more than one integration needs to know of a kind of database."""

from contextlib import closing
from typing import Any

from .._binding import lib, text

RESTORE_SCRIPT_START = text(lib.ANP_RESTORE_SCRIPT_START)


def describing_query(backend_pid: int, connect_sql: str) -> str:
    """For a new PostgreSQL session: see c/adapters/pq/restore_sql.h."""
    hexadecimal = connect_sql.encode(errors="replace").hex()
    start = text(lib.ANP_DESCRIBE_SESSION_START) % (backend_pid, hexadecimal)
    return start + text(lib.anp_describe_session)


def holds_database_in_memory(connection: Any) -> bool:
    """For a connection to SQLite or DuckDB."""
    with closing(connection.cursor()) as cursor:
        if hasattr(cursor, "row_factory"):
            cursor.row_factory = None
        cursor.execute("PRAGMA database_list")
        return any(
            not file and name not in ("temp", b"temp") for _, name, file in cursor.fetchall()
        )
