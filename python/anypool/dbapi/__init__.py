"""A pool of connections from any PEP 249 driver."""

import inspect
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar, Unpack

from .. import Pool
from .._databases.deadlines import Deadline
from .._databases.sockets import keep_from_children
from .._lowlevel import Irreplaceable, Options, WarningReset, lists_options
from .._util.arguments import flag, is_async, is_auto, wrong_type
from ._connect_sql import ConnectSql
from ._driver import Driver, execute
from ._known_drivers import recognize_driver

__all__ = ["pool"]

C = TypeVar("C")

_opened: dict[int, Driver] = {}
"""What is known of each connection, by the connection's `id`.

Some connections, such as sqlite3's, accept neither a new attribute nor a weak reference. The entry
for such a connection stays until a later connection gets the same `id` and overwrites it.
"""


@lists_options(Options.__optional_keys__)
def pool(
    connect: Callable[[], C],
    *,
    validation_query: str | None = None,
    reset_session: bool | Literal["auto"] = "auto",
    destroy: Callable[[C], object] | None = None,
    validate: Callable[[C], object] | None = None,
    reset: Callable[[C], object] | None = None,
    **options: Unpack[Options],
) -> Pool[C]:
    """A `Pool` of the connections that `connect` returns. It pickles if `connect` does.

    A connection that is returned is rolled back, and put back in the autocommit mode that `connect`
    gave it. On PostgreSQL the session is put back too, unless `reset_session` is False. If any of
    that fails, the connection is discarded. A connection is checked with `validation_query` if that
    is given, or else with the driver's `ping()`, or else with `SELECT 1`.

    `reset` runs before the rollback. `validate` replaces the check, and `destroy` the `close()`.
    """
    _check_connect(connect)
    if validation_query is not None:
        if not isinstance(validation_query, str):
            raise wrong_type("validation_query", "a string", validation_query)
        if not validation_query.strip():
            raise ValueError("validation_query must not be empty")
        if validate is not None:
            raise TypeError("give validation_query or validate, not both")
    restores = is_auto(reset_session) or flag("reset_session", reset_session)
    # An invalid callback is left for Pool to refuse by name.
    if validate is None:
        validate = partial(_validate, validation_query, reset)
    elif _is_valid_callback(validate):
        validate = partial(_validate_with, validate)
    if reset is None or _is_valid_callback(reset):
        reset = _Reset(reset)
    create = partial(_open, connect, ConnectSql(), restores)
    return Pool(create, _close if destroy is None else destroy, validate, reset, **options)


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


# Pickled pools refer to what follows, so names and arguments must not change.


def _open(connect: Callable[[], C], sql: ConnectSql | None = None, restores: bool = True) -> Any:
    sql = sql or ConnectSql()
    connection = sql.run(connect) if restores else connect()
    driver = recognize_driver(connection)
    try:
        with Deadline(connection):
            driver.open(connection, sql.text if restores else None)
    except BaseException:
        with suppress(Exception):
            _close(connection)
        raise
    _opened[id(connection)] = driver
    with suppress(TypeError):  # it does not support weak references
        weakref.finalize(connection, _opened.pop, id(connection), None)
    keep_from_children(connection)
    return Irreplaceable(connection) if driver.holds_its_data else connection


def _close(connection: Any) -> None:
    with Deadline(connection):
        connection.close()


def _roll_back(connection: Any) -> None:
    _opened[id(connection)].release(connection, asks=False)


class _Reset(WarningReset):
    def __init__(self, own: Callable[[Any], object] | None) -> None:
        self._own = own
        self._has_warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._own,)

    def __call__(self, connection: Any) -> None:
        self._run(connection, asks=False)

    def after_clean_exit(self, connection: Any) -> str | None:
        if not self._run(connection, asks=not self._has_warned) or self._has_warned:
            return None
        self._has_warned = True
        return (
            "a connection was returned with changes that were not committed, and they were rolled "
            "back: call commit() before the block ends"
        )

    def _run(self, connection: Any, *, asks: bool) -> bool:
        if self._own and inspect.iscoroutine(result := self._own(connection)):
            result.close()
            raise TypeError("reset returned a coroutine, but PEP 249 is synchronous")
        return _opened[id(connection)].release(connection, asks=asks)


def _validate(query: str | None, reset: Callable[[Any], object] | None, connection: Any) -> object:
    with Deadline(connection):
        if query is None and callable(ping := getattr(connection, "ping", None)):
            # A driver that reconnects here would lose whatever `connect` had set up.
            return ping(reconnect=False) if _can_reconnect(ping) else ping()
        execute(connection, query or "SELECT 1")
        # The query may have begun a transaction, which perhaps only the user's reset can end.
        if reset not in (None, _roll_back):
            reset(connection)
        _opened[id(connection)].roll_back(connection)
    return True


def _validate_with(validate: Callable[[Any], object], connection: Any) -> object:
    verdict = validate(connection)
    driver = _opened[id(connection)]
    if driver.reports_transaction(connection):
        with Deadline(connection):
            driver.roll_back(connection)
    return verdict


def _can_reconnect(ping: Callable[..., object]) -> bool:
    try:
        return "reconnect" in inspect.signature(ping).parameters
    except ValueError:  # a method written in C may have no signature
        return False
