"""A keyed pool's keys in one core: their tokens, and the limits that single keys have."""

import itertools
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self, cast

from .._binding import Core, address_of, call_locked, ffi, lib
from .._binding.keys import Token, name_in_core
from .._cap.global_cap import hash_in_store
from .._errors import PoolClosed
from .._stats import Stats, snapshot
from .._util.arguments import count, milliseconds, rest_ms
from .._util.log import logger
from .config import Config, KeyedOptions
from .statuses import call_core

_LONGEST_TEXT = 100


class KeySample(NamedTuple):
    number: int
    text: str | None
    """None without `describe_key`."""
    weight: int
    """Of each of its resources."""
    stats: Stats


class KeyCensus(NamedTuple):
    known: int
    failing: int
    samples: list[KeySample]
    """Some of the keys: the failing ones, the busy ones and the latest used, up to 32 of each."""


class Keys:
    def __init__(self, config: Config, core: Core, pointer: Any) -> None:
        options = cast(KeyedOptions, config.options)
        self._cap = options.get("global_cap")
        self._are_items = config.has_items
        self._weight = options.get("weight")
        self._describe_key = options.get("describe_key")
        self._numbers = itertools.count(1)
        self._live: weakref.WeakValueDictionary[Hashable, Token] = weakref.WeakValueDictionary()
        self.references: dict[Hashable, weakref.ref[Token]] = self._live.data  # type: ignore[attr-defined]
        """The plain dict behind `_live`, in which the binding finds a token without Python code."""
        # Re-entrant, since a key's own __hash__ or __eq__ runs under it.
        self._adding = threading.RLock()
        self._core = core
        self._pointer = pointer
        self._limits: dict[Token, tuple[int, int | None]] = {}
        """Each key's own `min_idle` and `max_size`. A forked child cannot ask the core for them."""
        self._usual_limits = config.options.get("min_idle", 0), None
        self._setting = threading.RLock()
        self._clock = options.get("clock")
        self._rests: dict[Token, float] = {}
        """When each rest is to end, as of `note_rests`."""

    def of(self, key: Hashable) -> Token:
        token = self._live.get(key)
        if token is None:
            token = Token(key)
            if self._cap:
                token.cap_hash, token.per_key = self._cap._describe(key, is_item=self._are_items)
            if self._weight is not None:
                token.weight = count("a key's weight", self._weight(key))
            token.text = self._text_of(key)
            token = self._add(token)
        return token

    def _add(self, token: Token) -> Token:
        """Returns the token that stands for its key, which another thread may have added first."""
        token.number = next(self._numbers)
        return call_locked(self._adding, partial(self._live.setdefault, token.key, token))

    def _text_of(self, key: Hashable) -> str | None:
        try:
            text = None if self._describe_key is None else str(self._describe_key(key))
        except Exception:
            logger.exception("describe_key failed, so a key goes unnamed")
            return None
        return text if text is None or len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"

    def _tokens(self) -> list[Token]:
        return [token for reference in self._live.valuerefs() if (token := reference())]

    def peek(self, key: Hashable) -> Token:
        """Like `of`, but stores no new token: removing it would run code that swallows a Ctrl-C."""
        return self._live.get(key) or Token(key)

    def call_for(self, function: Callable[..., int], key: Hashable) -> None:
        """Other members of a cap may know the key, even if this pool does not."""
        token = self.peek(key)
        name = name_in_core(token)
        if self._cap:
            name.hash = ffi.cast("uint64_t", hash_in_store(key))
        call_core(function, self._pointer, name)

    def known(self) -> list[Hashable]:
        knows = lib.anp_core_knows_key
        return [token.key for token in self._tokens() if knows(self._pointer, name_in_core(token))]

    def rest(self, key: Hashable, seconds: object) -> None:
        self._rest(rest_ms("seconds", seconds), self.of(key))

    def _rest(self, span_ms: int, token: Token) -> None:
        call_core(lambda error: self._core.rest(token, span_ms, address_of(error)))

    def note_rests(self) -> None:
        """For the next event loop's core, since this one forgets them as it closes."""
        for token in self._tokens():
            if left := lib.anp_core_rest_left(self._pointer, name_in_core(token)):
                self._rests[token] = self._now() + left

    def _now(self) -> float:
        return self._clock.now if self._clock else time.monotonic()

    def limits(self) -> list[tuple[Hashable, int, int | None]]:
        return [(token.key, *limits) for token, limits in self._limits.copy().items()]

    def set_limits(self, key: Hashable, min_idle: int, max_size: int | None) -> None:
        max_size = None if max_size is None else count("max_size", max_size)
        min_idle = count("min_idle", min_idle)
        call_locked(self._setting, partial(self._set_limits, self.of(key), min_idle, max_size))

    def _set_limits(self, token: Token, min_idle: int, max_size: int | None) -> None:
        cap = lib.ANYPOOL_DEFAULT if max_size is None else max_size
        call_core(lambda error: self._core.set_key_limits(token, min_idle, cap, address_of(error)))
        if (min_idle, max_size) == self._usual_limits:
            self._limits.pop(token, None)
        else:
            self._limits[token] = min_idle, max_size

    def inherit(self, parents: Self) -> None:
        """Runs none of the user's callbacks. The fork may have come in the middle of a change, and
        limits that then do not fit are left out.
        """
        for token, limits in parents._limits.copy().items():
            with suppress(PoolClosed, ValueError):
                self._set_limits(self._add(token), *limits)
        for token, end in parents._rests.items():
            with suppress(PoolClosed, ValueError):
                self._rest(milliseconds("a rest", max(0, end - self._now())), self._add(token))

    def census(self) -> KeyCensus:
        raw = ffi.new("anp_key_census *")
        lib.anp_core_census(self._pointer, raw)
        tags = {address_of(tag) for tag in raw.tags[0 : raw.sampled]}
        samples = [
            KeySample(token.number, token.text, token.weight, snapshot(self._pointer, token))
            for token in self._tokens()
            if id(token) in tags
        ]
        return KeyCensus(raw.known, raw.failing, samples)
