"""What more than one integration needs to know of a kind of database."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

from .._binding import lib, text


def describing_query(backend_pid: int, connect_sql: str) -> str:
    """For a new PostgreSQL session: see c/adapters/pq/restore_sql.h."""
    hexadecimal = connect_sql.encode(errors="replace").hex()
    start = text(lib.ANP_DESCRIBE_SESSION_START) % (backend_pid, hexadecimal)
    return start + text(lib.anp_describe_session)


def restore_script_in(answer: object) -> str | None:
    """From the answer to that query. None if the server did not understand it."""
    if answer == text(lib.ANP_UNKNOWN_SETTING):
        raise ValueError(text(lib.anp_unknown_setting_advice))
    is_script = isinstance(answer, str) and answer.startswith(text(lib.ANP_RESTORE_SCRIPT_START))
    return str(answer) if is_script else None


def holds_database_in_memory(connection: Any) -> bool:
    """For a connection to SQLite or DuckDB. SQLite's memdb gives a path, but makes no file."""
    with closing(connection.cursor()) as cursor:
        if hasattr(cursor, "row_factory"):
            cursor.row_factory = None
        try:
            cursor.execute("PRAGMA database_list")
        except Exception:  # an authorizer forbids it
            return False
        files = [file for _, name, file in cursor.fetchall() if name not in ("temp", b"temp")]
    return not all(file and Path(os.fsdecode(file)).exists() for file in files)
