"""Lets any hashable object be a key, although the core knows keys only as bytes."""

import itertools
import logging
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from . import call_locked, ffi
from .units import count

_LONGEST_TEXT = 100


class Token:
    """Stands for a key and for all keys equal to it. Its address is the key's name in the core.

    The core holds the token until it forgets the key, and a ticket holds it until its wait is over.
    """

    __slots__ = (
        "__weakref__",
        "create_errors",
        "hash",
        "key",
        "number",
        "per_key",
        "shared_hash",
        "text",
        "weight",
    )

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.hash = hash(key)
        self.number = 0
        """Tells keys apart in the monitor."""
        self.weight = 0
        self.create_errors: Any = None
        """For `CreateErrors`."""
        self.text: str | None = None
        """From `describe_key`."""
        self.shared_hash = self.per_key = 0
        """For a global cap: what other processes know the key by, and its own limit."""


class Tokens:
    def __init__(
        self,
        weight: Callable[[Any], int] | None,
        describe_key: Callable[[Any], str] | None,
        describe_to_cap: Callable[[Any], tuple[int, int]] | None,
    ) -> None:
        self._describe_to_cap = describe_to_cap
        self._weight = weight
        self._describe_key = describe_key
        self._numbers = itertools.count(1)
        self._live: weakref.WeakValueDictionary[Hashable, Token] = weakref.WeakValueDictionary()
        self.references: dict[Hashable, weakref.ref[Token]] = self._live.data  # type: ignore[attr-defined]
        """The plain dict behind `_live`, in which the binding finds a token without Python code."""
        # Re-entrant, since a key's own __hash__ or __eq__ runs under it.
        self._adding = threading.RLock()

    def of(self, key: Hashable) -> Token:
        token = self._live.get(key)
        if token is None:
            token = Token(key)
            if self._describe_to_cap:
                token.shared_hash, token.per_key = self._describe_to_cap(key)
            if self._weight is not None:
                token.weight = count("a key's weight", self._weight(key))
            token.text = self._text_of(key)
            token = self.add(token)
        return token

    def add(self, token: Token) -> Token:
        """Returns the token that stands for its key, which another thread may have added first."""
        token.number = next(self._numbers)
        return call_locked(self._adding, partial(self._live.setdefault, token.key, token))

    def _text_of(self, key: Hashable) -> str | None:
        try:
            text = None if self._describe_key is None else str(self._describe_key(key))
        except Exception:
            logging.getLogger("anypool").exception("describe_key failed, so a key goes unnamed")
            return None
        return text if text is None or len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"

    def live(self) -> list[Token]:
        return [token for reference in self._live.valuerefs() if (token := reference())]

    def peek(self, key: Hashable) -> Token:
        """Like `of`, but stores no new token: removing it would run code that swallows a Ctrl-C."""
        return self._live.get(key) or Token(key)


def name_in_core(token: Token | None) -> Any:
    """An `anp_key_name *` for the key. It is valid for as long as the caller keeps the token."""
    if token is None:
        return ffi.NULL
    name = ffi.new("anp_key_name *", {"tag": ffi.cast("void *", id(token))})
    name.bytes, name.size = ffi.addressof(name, "tag"), ffi.sizeof("void *")
    return name
