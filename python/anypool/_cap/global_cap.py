"""One limit for the pools of many processes. The core has its rules.

The code for stores is imported where it is used, so that a program without a cap starts no slower.
"""

import os
from collections.abc import Callable, Hashable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, cast

from .._binding import ffi, lib, text
from .._errors import PoolError
from .._util.arguments import (
    NEVER,
    Duration,
    check_one_argument,
    count,
    finite_count,
    flag,
    is_async,
    milliseconds,
    wrong_type,
)


class Client(Protocol):
    """A synchronous client of redis-py or valkey-py."""

    def execute_command(self, *args: Any, **options: Any) -> Any: ...
    def pubsub(self) -> Any: ...


Store: TypeAlias = str | os.PathLike[str] | Client | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    """One pool that is a member of a cap. Pickles name this module: see `_pickling`."""

    host: str
    pid: int
    pool: str
    held: int
    """The permits that it holds."""
    waiting: int
    """The permits that its callers wait for."""
    limit: int | None
    """The cap's limit, as this member was given it."""


def _limit_of(raw: Any) -> int | None:
    return None if raw.limit == lib.ANP_NO_LIMIT else int(raw.limit)


def _read_holder(raw: Any) -> Holder:
    """From an anp_holder_info."""
    counts = {name: getattr(raw, name) for name in ("pid", "held", "waiting")}
    return Holder(host=text(raw.host), pool=text(raw.pool), limit=_limit_of(raw), **counts)


def encode_key(key: object) -> bytes:
    """The bytes by which all processes know the key. Raises TypeError if it has no encoding."""
    if isinstance(key, bytes):
        return key
    if isinstance(key, str):
        return key.encode(errors="surrogatepass")
    if isinstance(key, int):
        return b"%d" % key
    if isinstance(key, tuple):
        return b"".join(b"%d:%s," % (len(part), part) for part in map(encode_key, key))
    raise TypeError(
        "with per_key, or in a pool of items with a global_cap, a key must be made of bytes, "
        f"strings, integers and tuples, so that every process knows it, not of {type(key).__name__}"
    )


def hash_in_store(key: object) -> int:
    """As a signed number. It is 0 for a key that has no encoding."""
    try:
        encoded = encode_key(key)
    except TypeError:
        return 0
    return int(ffi.cast("int64_t", lib.anp_key_hash(encoded, len(encoded))))


class GlobalCap:
    """At most `limit` resources, in all the pools that give this name and store.

    Those pools also share their keys' rests. Without a `limit`, only `per_key` limits them.

    Give it to a pool as `global_cap`. `store` is None for this user's processes on this machine, a
    directory for whoever shares that, or the URL or the client of a Valkey or Redis server for any
    machine. It connects to nothing until it is used. docs/reference/global-cap.md has the rest.
    """

    __module__ = "anypool"

    def __init__(
        self,
        name: str,
        limit: int | None = None,
        *,
        store: Store = None,
        per_key: int | Callable[[Any], int] | None = None,
        ttl: Duration = 20,
        fail_open: bool = False,
    ) -> None:
        from .server import Server
        from .stores import find_store

        if not isinstance(name, str):
            raise wrong_type("name", "a string", name)
        if is_async(per_key):
            raise TypeError("per_key must be a plain function: it must not wait")
        check_one_argument("per_key", per_key, "key")
        found = find_store(store)
        self._server = found if isinstance(found, Server) else None
        self._arguments: dict[str, Any] = {
            "name": name,
            "limit": None if limit is None else finite_count("limit", limit, "an integer or None"),
            "store": store if self._server else found,
            "per_key": per_key,
            "ttl": ttl,
            "fail_open": flag("fail_open", fail_open),
        }
        """Pickles hold these by name."""
        self._pointer = self._open(**self._arguments)

    def _open(
        self, name: str, limit: int | None, store: Any, per_key: Any, ttl: Duration, fail_open: bool
    ) -> Any:
        options = ffi.new("anypool_global_cap_options *")
        options.struct_size = ffi.sizeof(options[0])
        options.ttl_ms, options.fail_open = milliseconds("ttl", ttl), fail_open
        if per_key is None or callable(per_key):
            options.per_key = NEVER if per_key is None else lib.ANYPOOL_AUTO
        else:
            options.per_key = finite_count("per_key", per_key, "an integer or a function")
        if store is not None and not self._server:
            options.directory = _kept_alive = ffi.new("char[]", os.fsencode(store))
        address = self._server.address.encode(errors="replace") if self._server else ffi.NULL
        # A C string cannot hold a NUL, so a NUL becomes two bytes that UTF-8 never uses.
        c_name = name.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
        made, error = ffi.new("anypool_global_cap **"), ffi.new("anypool_error *")
        c_limit = NEVER if limit is None else limit
        status = lib.anp_global_cap_open_hosted(c_name, c_limit, options, address, made, error)
        if status != lib.ANYPOOL_OK:
            kind = MemoryError if status == lib.ANYPOOL_NO_MEMORY else ValueError
            raise kind(text(error.message))
        return ffi.gc(made[0], lib.anypool_global_cap_free)

    @property
    def name(self) -> str:
        """Pools that give the same name and store share the cap."""
        return str(self._arguments["name"])

    @property
    def limit(self) -> int | None:
        """As given here. If another member has a lower limit, the lower one applies."""
        return cast("int | None", self._arguments["limit"])

    def holders(self) -> list[Holder]:
        """One record for each member pool, with those that hold most first.

        It reads the store, and blocks for that. Raises PoolError if it cannot.
        """
        from .link import Link

        if not (session := lib.anp_session_open(self._pointer)):
            raise MemoryError
        session = ffi.gc(session, lib.anp_session_free)
        reason, raw = ffi.new("anypool_error *"), ffi.new("anp_holder_info *")
        if self._server:
            with closing(Link(self._server.new_route)) as link:
                status = self._server.exchange(link, session, reason)
        else:
            status = lib.anp_session_exchange(session, reason)
        if lib.anp_session_check(session, status, reason, reason) != lib.ANYPOOL_OK:
            raise PoolError(text(reason.message))
        holders: list[Holder] = []
        position = ffi.new("uint32_t *")
        while lib.anp_session_holder(session, position, raw):
            holders.append(_read_holder(raw))
        return sorted(holders, key=lambda each: (-each.held, each.host, each.pid, each.pool))

    def _describe(self, key: Hashable, *, is_item: bool) -> tuple[int, int]:
        """What the core needs of a new key: its hash, and its own limit."""
        per_key = self._arguments["per_key"]
        if is_item or per_key is not None:
            encode_key(key)
        limit = count("a key's per_key", per_key(key)) if callable(per_key) else 0
        if callable(per_key) and not 1 <= limit <= lib.ANP_MAX_PERMITS:
            raise ValueError(
                f"a key's per_key must be from 1 to {lib.ANP_MAX_PERMITS}, not {limit}"
            )
        return hash_in_store(key), limit

    def __getstate__(self) -> dict[str, Any]:
        from .server import ServerOfClient

        if isinstance(self._server, ServerOfClient):
            raise TypeError("a GlobalCap that was given a client cannot be pickled: give it a URL")
        return self._arguments

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        from pathlib import Path

        from .stores import KnownDirectory

        store = arguments["store"]
        if store and Path(store).is_absolute():
            arguments = arguments | {"store": KnownDirectory(store)}
        GlobalCap.__init__(self, **arguments)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        store = self._server.address if self._server else self._arguments["store"]
        limit = self.limit or "no limit"
        return f"<GlobalCap {self.name!r}: {limit}{f' in {store}' if store else ''}>"


class CapView(NamedTuple):
    """A cap as one pool saw it at its last exchange. Before the first, it has no members."""

    name: str
    limit: int | None
    """The lowest of the members' limits, if any has one."""
    members: int
    held: int
    waiting: int
    own_held: int
    own_waiting: int
    trouble: str
    """What is wrong with the store. It is empty if all is well."""
    fail_open: bool
    has_per_key: bool
    holders: list[Holder]
    """The sixteen members that hold the most permits."""

    @property
    def is_full(self) -> bool:
        return self.limit is not None and self.held >= self.limit


def read_cap_view(cap: GlobalCap, core: Any) -> CapView:
    raw = ffi.new("anp_cap_view *")
    lib.anp_core_cap_view(core, raw)
    counts = "members", "held", "waiting", "own_held", "own_waiting"
    return CapView(
        name=cap.name,
        limit=_limit_of(raw) if raw.limit else cap.limit,
        trouble=text(raw.trouble.message),
        fail_open=cap._arguments["fail_open"],
        has_per_key=cap._arguments["per_key"] is not None,
        holders=[_read_holder(holder) for holder in raw.holders[0 : raw.listed]],
        **{name: getattr(raw, name) for name in counts},
    )
