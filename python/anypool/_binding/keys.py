"""Lets any hashable object be a key, although the core knows keys only as bytes."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from . import address_of, ffi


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
        "item",
        "key",
        "number",
        "per_key",
        "text",
        "weight",
    )

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.item: object = key
        """What `create` is given. Only in a pool of items may it differ from the key."""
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


Choice: TypeAlias = tuple[int, object]
"""The address of an `anp_choice`, and all that keeps that valid."""


def choice_in_core(
    among: Sequence[Token] | None, prefer: Token | None, avoid: Sequence[Token], count: int
) -> Choice:
    tokens = [*avoid, *(among or ()), prefer]
    tags, size = ffi.new("uintptr_t[]", list(map(id, tokens))), ffi.sizeof("void *")
    names = ffi.new("anp_key_name[]", [(tags + index, size) for index in range(len(tokens))])
    choice = ffi.new("anp_choice *")
    if avoid:
        choice.avoid, choice.avoid_count = names, len(avoid)
    if among is not None:
        choice.among, choice.among_count = names + len(avoid), len(among)
    if prefer:
        choice.prefer = names + len(tokens) - 1
    leases = ffi.new("anypool_lease[]", count) if count else ffi.NULL
    choice.count, choice.leases = count, leases
    return address_of(choice), (choice, leases, names, tags, tokens)
