"""How the core, which knows keys as bytes, comes to know any hashable object as one."""

import threading
import weakref
from collections.abc import Hashable
from functools import partial
from typing import Any

from ._core import call_locked, ffi


class Token:
    """Stands for a key and all that equal it. Its address is the key's name in the core.

    The core holds it until it forgets the key, and each ticket until its wait is over. No frame
    that an error may keep holds it: a key's last error lives as long as its token, and once raised
    again, that error has every frame of the wait.
    """

    __slots__ = ("__weakref__", "key")

    def __init__(self, key: Hashable) -> None:
        self.key = key


class Tokens:
    def __init__(self) -> None:
        self._live: weakref.WeakValueDictionary[Hashable, Token] = weakref.WeakValueDictionary()
        # Re-entrant, since a key's own __hash__ or __eq__ runs under it.
        self._adding = threading.RLock()

    def of(self, key: Hashable) -> Token:
        token = self._live.get(key)
        if token is None:
            token = call_locked(self._adding, partial(self._live.setdefault, key, Token(key)))
        return token

    def peek(self, key: Hashable) -> Token:
        """Lists no new key, whose removal would be a callback that swallows a Ctrl-C."""
        return self._live.get(key) or Token(key)


def name_in_core(token: Token | None) -> Any:
    """An `anp_key_name *`, which means that key for as long as the caller keeps the token."""
    if token is None:
        return ffi.NULL
    name = ffi.new("anp_key_name *", {"tag": ffi.cast("void *", id(token))})
    name.bytes, name.size = ffi.addressof(name, "tag"), ffi.sizeof("void *")
    return name
