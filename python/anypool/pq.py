"""A pool of libpq connections, for scripts and tests. Applications want a driver: psycopg."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack, final

from ._adapter import Adapter, AdapterPool, not_built
from ._adapter.pq_text import Param, encode, encode_params
from ._binding import address_of, lib
from ._errors import PoolError
from ._host.config import Options
from ._host.option_help import lists_options
from ._threads.pool import Pool
from ._util.arguments import NEVER, Duration, flag, is_auto, milliseconds
from ._util.descriptors import wait_for_events

try:
    from ._pq import Session, fill_factory, revoke
except ModuleNotFoundError:
    raise not_built(__name__, "libpq 14 or later", "libpq-dev") from None

__all__ = ["Connection", "Error", "pool"]

# A query wakes this often, to notice a signal that came to another thread, a lease that has ended,
# or input that is waiting inside OpenSSL.
_POLL_INTERVAL = 0.05

_MISUSES = {
    "ended": "the connection's lease has ended: acquire another",
    "inherited": "the connection belongs to the parent process: acquire another",
    "busy": "the connection is in the middle of another thread's query, or of one that was cut "
    "short: acquire another",
}
_UNSUPPORTED = {
    "copy": "COPY from or to the client is not supported, and leaves the connection unusable",
    "binary": "a binary cursor is not supported",
    "encoding": "only ASCII is supported unless client_encoding is UTF8",
}


class Error(Exception):
    """A query failed. The message is the server's, or libpq's."""

    def __init__(self, message: str, sqlstate: str = "XX000") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        """Such as "23505", or "08006" if the connection was lost and the server sent no error."""


def _unsupported(what: str) -> Error:
    return Error(_UNSUPPORTED[what], "0A000")


def _error_for(outcome: str, details: Any) -> Exception:
    if outcome in _MISUSES:
        return PoolError(_MISUSES[outcome])
    if outcome in _UNSUPPORTED:
        return _unsupported(outcome)
    sqlstate, *parts = details
    labelled = zip((b"", b"DETAIL: ", b"HINT: "), parts, strict=True)
    message = b"\n".join(label + part.strip() for label, part in labelled if part)
    return Error(
        message.decode(errors="replace"), sqlstate or ("08006" if outcome == "lost" else "XX000")
    )


@final
class Connection(Session):
    """One lease's use of a connection. It is for one thread at a time, until the lease ends."""

    __slots__ = ()

    def execute(self, sql: str, params: Sequence[Param] = ()) -> list[tuple[str | None, ...]]:
        """Run `sql`, with `params` for its $1, $2..., and return its rows as text.

        Without params it may hold several statements, and the rows are the last one's. Other
        threads run while this waits for the server. Raises `Error` if the query fails.
        """
        query, values = encode("sql", sql), encode_params(params)
        if self._is_ascii_only() and not all(map(bytes.isascii, filter(None, (query, *values)))):
            raise _unsupported("encoding")
        try:
            outcome, details = self._begin(query, values)
            while outcome == "wait":
                socket, events = details
                wait_for_events(socket, events, _POLL_INTERVAL)
                outcome, details = self._resume()
        except UnicodeDecodeError:
            raise _unsupported("encoding") from None
        if outcome != "rows":
            raise _error_for(outcome, details)
        return details  # type: ignore[no-any-return]


@dataclass(repr=False)
class _Libpq(Adapter):
    conninfo: bytes
    connect_sql: str | None
    command_timeout_ms: int
    reset_session: int

    capabilities = lib.ANP_HAS_VALIDATE | lib.ANP_HAS_RESET
    wrap = Connection._around
    revoke = revoke

    def __call__(self, factory: Any, options: Options) -> None:
        if options.get("max_shares", 1) != 1:
            raise ValueError("max_shares must be 1: a connection runs one query at a time")
        fill_factory(
            address_of(factory),
            self.conninfo,
            self.connect_sql,
            self.command_timeout_ms,
            self.reset_session,
        )


@lists_options(
    Options.__optional_keys__, max_shares=(1, "It must be 1: a connection has one borrower.")
)
def pool(
    conninfo: str = "",
    *,
    connect_sql: str | None = None,
    command_timeout: Duration | None = 5,
    reset_session: bool | Literal["auto"] = "auto",
    **options: Unpack[Options],
) -> Pool[Connection]:
    """A pool of connections to `conninfo`, a libpq connection string or URI.

    `connect_sql` is run on each new connection. `command_timeout` limits that, a check and a reset,
    but not your own queries. A release rolls back an open transaction, and puts the session back as
    connecting left it. With `reset_session=False` it only rolls back, and with True it runs DISCARD
    ALL and `connect_sql`. The other options are those of `Pool`.
    """
    if connect_sql is not None:
        encode("connect_sql", connect_sql)
    resets: int = lib.ANYPOOL_AUTO
    if not is_auto(reset_session):
        resets = flag("reset_session", reset_session, "True, False or 'auto'")
    limit = NEVER if command_timeout is None else milliseconds("command_timeout", command_timeout)
    if limit <= 0:
        raise ValueError("command_timeout must be more than zero, or None for no limit")
    # Bytes from the environment or the command line go to libpq as they came.
    address = encode("conninfo", conninfo, errors="surrogateescape")
    return AdapterPool(_Libpq(address, connect_sql, limit, resets), options)
