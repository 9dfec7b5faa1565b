"""One member's or reader's connections to a server: one for commands, and one for wake-ups.

The server also takes the second as a sign of life, which needs no Python to run. So it is kept
through failures until there is a new one, and a forked child must not keep it open.
"""

import math
import os
import re
import weakref
from collections.abc import Callable
from time import monotonic
from typing import Any

from .._util.descriptors import wait_until_any_readable
from .routes import Address, Route

# A member can do without wake-ups, since it also polls. So a server that refuses the subscription
# is asked again only this often.
_SUBSCRIBE_AGAIN_AFTER = 5.0
# A newer client leaves out the first word.
_MOVED = re.compile(r"(?:MOVED )?\d+ (\S*):(\d+)")


class _Forks:
    def __init__(self) -> None:
        self.connections: weakref.WeakSet[Any] = weakref.WeakSet()
        self.changes = 0
        """Grows as each fork begins, and as it ends."""

    def note(self) -> None:
        self.changes += 1

    def close_in_child(self) -> None:
        self.note()
        for connection in list(self.connections):
            connection.disconnect()  # in another process, this closes only the descriptor


_forks = _Forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_forks.note, after_in_parent=_forks.note, after_in_child=_forks.close_in_child
    )


def kinds_of(error: Exception) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


class Link:
    """For one thread. It connects at its first call, and again after each failure."""

    def __init__(self, new_route: Callable[[], Route], channel: str = "") -> None:
        self._new_route = new_route
        self._route: Route | None = None
        self._channel = channel
        self._address: Address | None = None
        self._commands: Any = None
        self._wake_ups: Any = None
        self._subscribe_at = 0.0
        """Infinite while the subscription is known to be on the server that takes the commands."""
        self._pid = os.getpid()

    def call(self, words: list[bytes]) -> Any:
        route = self._route = self._route or self._new_route()
        if self._commands and route.has_moved(self._address):
            self._drop_commands()
        if not self._commands:
            self._address = route.locate()
        try:
            return self._call_once(route, words)
        except Exception as error:
            if not ("ResponseError" in kinds_of(error) and (moved := _MOVED.fullmatch(str(error)))):
                raise
            # A node that does not know its own name leaves the host out.
            host = moved[1] or route.new_connection(self._address).host
            if not (address := route.follow(host, int(moved[2]))):
                raise
        self._address = address
        return self._call_once(route, words)

    def _call_once(self, route: Route, words: list[bytes]) -> Any:
        try:
            if not self._commands:
                self._commands, self._subscribe_at = self._connect(route), 0.0
            # First, so that the member never holds a permit without it.
            if self._channel and monotonic() >= self._subscribe_at:
                self._subscribe(route)
            return self._ask(self._commands, words)
        except BaseException:
            # Also after a refusal: this may be an old primary, whose name now leads to the new one.
            self._drop_commands()
            raise

    def _ask(self, connection: Any, words: list[bytes], **options: bool) -> Any:
        if os.getpid() != self._pid:  # a greenlet outlives a fork
            raise ConnectionError("the process has forked")
        connection.send_command(*words)
        return connection.read_response(**options)

    def _connect(self, route: Route) -> Any:
        connection = route.new_connection(self._address)
        _forks.connections.add(connection)
        connection.connect()
        return connection

    def _subscribe(self, route: Route) -> None:
        forks, connection = _forks.changes, None
        try:
            connection = self._connect(route)
            self._ask(connection, [b"SUBSCRIBE", self._channel.encode()], push_request=True)
            connection, self._wake_ups = self._wake_ups, connection
            # A child that was forked meanwhile may have a socket that it knows nothing of.
            self._subscribe_at = math.inf if forks == _forks.changes else 0.0
        except Exception as error:
            if "TimeoutError" in kinds_of(error):  # the command would only wait as long again
                raise
            self._subscribe_at = monotonic() + _SUBSCRIBE_AGAIN_AFTER
        finally:
            if connection:
                connection.disconnect()

    def _drop_commands(self) -> None:
        connection, self._commands = self._commands, None
        if connection:
            connection.disconnect()

    def _drop_wake_ups(self) -> None:
        connection, self._wake_ups, self._subscribe_at = self._wake_ups, None, 0.0
        if connection:
            connection.disconnect()

    def wait(self, descriptor: int, limit: float) -> bool:
        """Sleeps until the descriptor is readable or a wake-up comes. Returns whether one has."""
        socket = self._wake_ups and self._wake_ups._sock
        watched = [descriptor, socket.fileno()] if socket else [descriptor]
        if not wait_until_any_readable(watched, limit) - {descriptor}:
            return False
        try:
            while self._wake_ups.can_read():
                self._wake_ups.read_response(push_request=True)
        except Exception:  # the next exchange reports any trouble with the server
            self._drop_wake_ups()
        return True

    def close(self) -> None:
        self._drop_commands()
        self._drop_wake_ups()
        if self._route:
            self._route.close()
