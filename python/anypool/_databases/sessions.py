"""How a PostgreSQL session is restored: see c/adapters/pq/restore_sql.h."""

from .._binding import lib, text


def describing_query(backend_pid: int, connect_sql: str) -> str:
    """For a new session."""
    hexadecimal = connect_sql.encode(errors="replace").hex()
    start = text(lib.ANP_DESCRIBE_SESSION_START) % (backend_pid, hexadecimal)
    return start + text(lib.anp_describe_session)


def restore_script_in(answer: object) -> str | None:
    """From the answer to that query. None if the server did not understand it."""
    if answer == text(lib.ANP_UNKNOWN_SETTING):
        raise ValueError(text(lib.anp_unknown_setting_advice))
    is_script = isinstance(answer, str) and answer.startswith(text(lib.ANP_RESTORE_SCRIPT_START))
    return str(answer) if is_script else None
