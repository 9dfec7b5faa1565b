"""Lets any hashable object be a key, although the core knows keys only as bytes."""

from collections.abc import Hashable
from typing import Any

from . import ffi


class Token:
    """Stands for a key and for all keys equal to it. Its address is the key's name in the core.

    The core holds the token until it forgets the key, and a ticket holds it until its wait is over.
    The binding reads `weight`, `cap_hash` and `per_key`.
    """

    __slots__ = (
        "__weakref__",
        "cap_hash",
        "create_errors",
        "hash",
        "key",
        "number",
        "per_key",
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
        self.cap_hash = self.per_key = 0
        """For a global cap: what other processes know the key by, and its own limit."""


def name_in_core(token: Token | None) -> Any:
    """An `anp_key_name *` for the key. It is valid for as long as the caller keeps the token."""
    if token is None:
        return ffi.NULL
    name = ffi.new("anp_key_name *", {"tag": ffi.cast("void *", id(token))})
    name.bytes, name.size = ffi.addressof(name, "tag"), ffi.sizeof("void *")
    return name
