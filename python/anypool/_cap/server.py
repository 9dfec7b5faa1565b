"""The Valkey or Redis server of a global cap, as a URL or the user's own client describes it.

This only carries commands. The script, and the meaning of its replies, are the core's.
"""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from .._binding import ffi, lib
from .._util.extras import require_extra
from .link import Link, kinds_of
from .routes import TIMEOUTS, Route, route_of

# redis-py knows Valkey's schemes only by their older names.
SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss"}
SCHEMES["unix"] = "unix"

# Errors that a retry will not cure. c/adapters/valkey/store.c sorts the raw replies in the same
# way, and a test checks that the two agree. A client turns some replies into exception classes,
# which are matched by name, since redis-py and valkey-py each have their own.
_MISCONFIGURED = {"AuthenticationError", "MovedError", "NoPermissionError", "TypeError"}
_MISCONFIGURED_REPLY = re.compile(
    r"NOPERM|DENIED|MOVED|ACL|user executing|DB index|unknown command|AUTH|SELECT|unauthenticated"
)
# The client writes these messages itself. Any other may quote the server, and so the password.
_LOCAL_ERRORS = {"ConnectionError", "TimeoutError"}
_HOST = re.compile(r"[\w.-]+|[\da-f:.]+(%\w+)?")
_PASSWORD_IN_PATH = re.compile(r":.*@|password=", re.IGNORECASE | re.DOTALL)


class Server:
    address: str
    """For messages, so without the password."""
    _secrets: list[str]

    def new_route(self) -> Route:
        raise NotImplementedError

    def exchange(self, link: Link, session: Any, reason: Any) -> int:
        """Makes one exchange. Returns its anp_store_status, and fills in `reason`."""
        command = lib.anp_session_command(session)
        if not command:
            return int(lib.ANP_STORE_NO_MEMORY)
        try:
            words = [ffi.string(word) for word in command.words[0 : command.count]]
            data = bytes(memoryview(link.call(words)))
        except MemoryError:
            return int(lib.ANP_STORE_NO_MEMORY)
        except Exception as error:
            return self._explain(error, reason)
        return int(lib.anp_session_answer(session, data, len(data), reason))

    def _explain(self, error: Exception, reason: Any) -> int:
        name, kinds, words = type(error).__name__, kinds_of(error), str(error)
        unusable = kinds & _MISCONFIGURED or (
            "ResponseError" in kinds and _MISCONFIGURED_REPLY.search(words)
        )
        # A server may quote a command that it refuses, in whole or in part.
        words = words.partition(", with args")[0]
        # A server that wants a login refuses a long command as "unauthenticated".
        if "AuthenticationError" in kinds or "unauthenticated" in words:
            words = "it refuses the user or the password"
        elif name not in _LOCAL_ERRORS and any(s and s[:8] in words for s in self._secrets):
            words = "its reply is not shown, since it may quote the password"
        reason.message = f"{name}: {words}"[:120].encode(errors="replace").replace(b"\0", b" ")
        return int(lib.ANP_STORE_UNUSABLE if unusable else lib.ANP_STORE_UNREACHABLE)


class ServerOfClient(Server):
    def __init__(self, client: Any) -> None:
        self._client = client
        pool = getattr(client, "connection_pool", None)
        settings = getattr(pool, "connection_kwargs", {})
        where = getattr(pool, "service_name", None) or settings.get("path") or settings.get("host")
        self.address = f"<{type(client).__name__}{f' for {where}' if where else ''}>"
        password = settings.get("password") or ""
        self._secrets = [password.decode(errors="replace") if type(password) is bytes else password]

    def new_route(self) -> Route:
        return route_of(self._client)


class ServerAtUrl(Server):
    def __init__(self, scheme: str, rest: str) -> None:
        require_extra("redis", "redis", feature="a GlobalCap whose store is a URL")
        self._url = f"{SCHEMES[scheme]}://{rest}"
        problem = "its host, port or options are not valid"
        # No error of a parser's is passed on or chained, since it may quote the password.
        with suppress(ValueError, TypeError):
            problem = self._read_url(scheme)
        if problem:
            raise ValueError(f"store is not a valid URL: {problem}")

    def _read_url(self, scheme: str) -> str:
        """Returns what is wrong with the URL, if anything is."""
        from redis import ConnectionPool

        parts = urlsplit(self._url)
        options = parse_qs(parts.query)
        is_socket = scheme == "unix"
        after_host = f"{parts.path}{parts.query}" if parts.netloc else ""
        if "@" in after_host or "#" in self._url:
            return "write any '/', '?', '#' or '@' in its password as %2F, %3F, %23 or %40"
        if is_socket and (parts.hostname or not parts.path):
            return "it must give the socket's whole path, as in unix:///run/valkey.sock"
        if is_socket and _PASSWORD_IN_PATH.search(unquote(parts.path)):
            return "its password must come before the path, as in unix://:password@/run/valkey.sock"
        has_host = _HOST.fullmatch(parts.hostname or "")
        if not is_socket and not (has_host and re.fullmatch(r"/?\d*/?", parts.path)):
            return "it must give a host and at most a database's number, as in redis://cache:6379/0"
        port = "" if parts.port is None else f":{parts.port}"
        host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname or ""
        self.address = f"{scheme}://{host}{port}{parts.path}"
        self._secrets = [unquote(parts.password or ""), *options.get("password", [])]
        self._pool = ConnectionPool.from_url(self._url, **TIMEOUTS)
        self.new_route().new_connection(None)  # this checks the options, and connects to nothing
        return ""

    def new_route(self) -> Route:
        return Route(self._pool, timeouts={})  # the URL may give its own
