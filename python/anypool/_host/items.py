"""The list of an item pool in one core, and which of its items will do for a request."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

from .._binding import Core, address_of, call_locked, ffi, lib
from .._binding.keys import Choice, Token, choice_in_core
from .._errors import PoolClosed
from .._util.arguments import rest_ms, wrong_type
from .config import Config
from .keys import Keys
from .statuses import call_core

Pairs: TypeAlias = Sequence[tuple[Hashable, object]]
"""Each key, with its item."""

Wish: TypeAlias = tuple[Any, ...] | None
"""The arguments of `Items._choose`, or None for any one item."""


class ItemView(NamedTuple):
    name: str | None
    """None without `describe_key`."""
    position: int
    """In the list, from 1."""
    borrowers: int
    acquired: int
    recent_fraction: float
    """Of the pool's last few hundred leases, from 0 to 1."""
    rests_for: float
    """Seconds: 0 if it is not resting, and infinite if it rests for good."""
    failing: bool
    slow: bool


def _listed(name: str, wanted: str, given: Any) -> tuple[Any, ...]:
    if isinstance(given, str | bytes | bytearray):
        raise TypeError(f"{name} must be {wanted}, not one string: put it in a list, or split it")
    try:
        iterator = iter(given)
    except TypeError:
        raise wrong_type(name, wanted, given) from None
    return tuple(iterator)


def _hashable(name: str, key: Any, advice: str = "") -> Any:
    try:
        hash(key)
    except TypeError as error:
        raise TypeError(f"{name} must be hashable ({error}){advice}") from None
    return key


def pairs_in(items: object) -> Pairs:
    """Its errors name an item by its position, since it may be a secret."""
    if isinstance(items, Mapping):
        return list(items.items())
    positions: dict[Hashable, int] = {}
    for position, item in enumerate(_listed("items", "a list or a mapping", items), 1):
        _hashable(f"item {position}", item, " to be its own key: pass a dict from names to items")
        if (first := positions.setdefault(item, position)) != position:
            raise ValueError(
                f"items {first} and {position} are equal: give each once, and use max_shares to "
                "lend one to several borrowers"
            )
    return [(item, item) for item in positions]


def keys_in(among: object) -> tuple[Any, ...] | None:
    """A copy, which can be read more than once."""
    return None if among is None else _listed("among", "a list of keys", among)


class Items(Keys):
    def __init__(self, config: Config, core: Core, pointer: Any) -> None:
        super().__init__(config, core, pointer)
        self._creates = not config.lends_items
        core.use_items(config.lends_items)

    def known(self) -> list[Hashable]:
        return [token.key for token in self._core.items()]

    def pairs(self) -> Pairs:
        return [(token.key, token.item) for token in self._core.items()]

    def replace(self, pairs: Pairs) -> None:
        call_locked(self._setting, partial(self._replace, {self.of(k): item for k, item in pairs}))

    def _replace(self, items: dict[Token, object]) -> None:
        before = {token: token.item for token in items}
        with_resources = items.keys() & self._core.items() if self._creates else ()
        changed = [token for token in with_resources if _differ(token.item, items[token])]
        tokens = tuple(items)
        try:
            _assign(items)  # first, since the core may lend a new item at once
            self._set(tokens)
        finally:
            if self._core.items() is not tokens:
                _assign(before)
        for token in changed:  # its resources were made from the old item
            self.call_for(lib.anp_core_invalidate, token.key)
        for token in self._limits.keys() - items.keys():
            del self._limits[token]

    def _set(self, tokens: tuple[Token, ...]) -> None:
        call_core(lambda error: self._core.set_items(tokens, address_of(error)))

    def inherit(self, parents: Self) -> None:
        with suppress(PoolClosed):
            self._set(tuple(map(self._add, parents._core.items())))
        super().inherit(parents)

    def rest(self, key: Hashable, seconds: object) -> None:
        self._rest(rest_ms("seconds", seconds), self.peek(key))

    def choose(self, wish: Wish) -> Choice | None:
        return None if wish is None else self._choose(*wish)

    def _choose(
        self, among: object, prefer: Hashable, avoid: Iterable[Hashable] = (), count: int = 0
    ) -> Choice:
        keys = keys_in(among)
        return choice_in_core(
            None if keys is None else [self.peek(_hashable("each key in among", k)) for k in keys],
            None if prefer is None else self.peek(_hashable("prefer", prefer)),
            list(map(self.peek, avoid)),
            count,
        )

    def views(self, most: int) -> tuple[int, list[ItemView]]:
        return call_locked(self._setting, partial(self._views, most))

    def _views(self, most: int) -> tuple[int, list[ItemView]]:
        tokens = self._core.items()
        raw = ffi.new("anp_item_info[]", min(most, len(tokens)))
        total = lib.anp_core_items(self._pointer, raw, len(raw))
        indexes = {id(token): index for index, token in enumerate(tokens)}
        views = []
        for info in raw[0 : min(total, len(raw))]:
            index = indexes[address_of(info.tag)]
            figures = [getattr(info, name) for name in ItemView._fields[2:]]
            views.append(ItemView(tokens[index].text, index + 1, *figures))
        return total, views


def _assign(items: dict[Token, object]) -> None:
    for token, item in items.items():
        token.item = item


def _differ(old: object, new: object) -> bool:
    """The `==` of an array, say, gives no bool."""
    return old is not new and (old == new) is not True
