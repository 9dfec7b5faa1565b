from typing import Any, Literal, Self, TypeAlias

_Outcome: TypeAlias = Literal[
    "wait",  # with a socket, and the events to poll it for
    "rows",  # with the rows
    "failed",  # with the SQLSTATE or None, and as bytes or None the message, detail and hint
    "lost",  # the same, and the connection is broken
    "copy",
    "binary",
    "busy",
    "ended",
    "inherited",
]

revoke: object

def fill_factory(
    factory: int, conninfo: bytes, connect_sql: str | None, timeout_ms: int, reset_session: int, /
) -> None: ...

class Session:
    @classmethod
    def _around(cls, connection: int, /) -> Self: ...
    def _begin(self, sql: bytes, params: tuple[bytes | None, ...], /) -> tuple[_Outcome, Any]: ...
    def _resume(self) -> tuple[_Outcome, Any]:
        """Due after each "wait"."""
    def _is_ascii_only(self) -> bool:
        """Whether the session has left UTF-8 for another client_encoding."""
