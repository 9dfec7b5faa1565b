"""What `ItemPool` and `AsyncItemPool` have in common."""

from collections.abc import Hashable, Iterable, Mapping
from time import perf_counter
from typing import Any

from .._binding import Lease
from .._errors import PoolClosed, PoolError
from .._util.arguments import Timeout, count, timeout_seconds, wrong_type
from .config import LARGEST_SIZE
from .error_filters import ErrorFilter, check_error_filter, matches_any
from .host import Host
from .items import Wish, keys_in, pairs_in
from .pool import Keyed


class OfItems(Keyed):
    def set_items(self, items: Mapping[Any, object] | Iterable[Hashable]) -> None:
        """Replace the list. Keys that stay keep their state, and the others get no new borrower."""
        host: Host = self._own_host()
        host.items.replace(pairs_in(items))

    def keys(self) -> list[Any]:
        """The keys of the items, in the order of the list."""
        return super().keys()

    def _resize(self, **sizes: int | None) -> None:
        if sizes["min_idle"] is not None:
            raise ValueError("min_idle is for each item, so change it with set_key_limits")
        super()._resize(**sizes)

    def __repr__(self) -> str:
        now = self.stats()
        return (
            f"<{type(self).__name__} {self.name!r}{' closed' * self.closed} of {len(self.keys())}: "
            f"{now.in_use} in use, {now.resting} resting, {now.waiting} waiting>"
        )


def wish_for_one(among: object, prefer: Hashable) -> Wish:
    return None if among is None and prefer is None else (keys_in(among), prefer)


def wish_for_many(number: object, among: object) -> Wish:
    if not 1 <= (wanted := count("count", number)) <= LARGEST_SIZE:
        raise ValueError(f"count must be from 1 to the number of items, not {number!r}")
    return keys_in(among), None, (), wanted


class Tries:
    """One call of `run`: what its next try asks for, and when it gives up.

    `run` must drop this as it ends, since the frames of `error` would keep it in a cycle.
    """

    head_start: float = 0
    error: Any = None
    """The last one from `fn`."""
    is_over = False
    """No item is to be had for another try, so `run` raises `error`."""
    _avoid: tuple[Hashable, ...] = ()

    def __init__(self, fn: object, timeout: Timeout, retry_on: ErrorFilter, wish: Wish) -> None:
        if not callable(fn):
            raise wrong_type("fn", "a function that takes the resource", fn)
        if retry_on is not None:
            check_error_filter("retry_on", retry_on)
        self.wish = wish
        self.timeout = self._whole_timeout = timeout
        self._retry_on = retry_on
        self._began = perf_counter()

    def handles(self, host: Host, error: Exception, lease: Lease[Any] | None, key: Any) -> bool:
        """For an error from `fn` or, without a lease, from the wait. If False, `run` raises it."""
        if lease is None:
            refused = isinstance(error, PoolError | ValueError) and not isinstance(
                error, PoolClosed
            )
            self.is_over = refused and self.error is not None
            return self.is_over
        self.error = error
        self.head_start = perf_counter() - self._began
        limit = timeout_seconds(self._whole_timeout, host.default_timeout)
        self.timeout = max(0.0, limit - self.head_start)
        if lease._rested:
            return self.timeout > 0
        self._avoid += (key,)
        self.wish = *(self.wish or (None, None))[:2], self._avoid
        return matches_any(error, self._retry_on)
