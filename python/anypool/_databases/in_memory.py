"""Tells whether a connection has the only copy of its database."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any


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
