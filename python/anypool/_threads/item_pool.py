"""The pool of items for threads."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack, overload

from .._binding import Lease, add_acquire, lib
from .._host.config import AnyOptions, Config
from .._host.error_filters import ErrorFilter
from .._host.item_pool import OfItems, Tries, wish_for_many, wish_for_one
from .._host.items import pairs_in
from .._host.option_help import FOR_ITEMS, lists_options
from .._util.arguments import Duration, Timeout
from .pool import _ForThreads

J = TypeVar("J", bound=Hashable)
K = TypeVar("K", bound=Hashable)
R = TypeVar("R")
T = TypeVar("T")
V = TypeVar("V")


@lists_options(AnyOptions.__optional_keys__, **FOR_ITEMS)
class ItemPool(_ForThreads, OfItems, Generic[K, T]):
    """A pool of things that you already have, such as API keys, devices or replicas.

    `items` is a mapping from keys to items, or an iterable of items that are their own keys.
    Without `create`, the item itself is lent, and is never closed. With `create(item)`, each item
    has up to `max_per_key` resources. The pool picks the item: the one with fewest borrowers that
    is not resting, failing or slow. The rest is as in `KeyedPool`.
    """

    __module__ = "anypool"

    @overload
    def __init__(
        self,
        items: Mapping[K, T],
        create: None = None,
        destroy: None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> None: ...

    @overload
    def __init__(
        self: "ItemPool[J, J]",
        items: Iterable[J],
        create: None = None,
        destroy: None = None,
        validate: Callable[[J], object] | None = None,
        reset: Callable[[J], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        items: Mapping[K, V],
        create: Callable[[V], T],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        items: Iterable[K],
        create: Callable[[K], T],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> None: ...

    def __init__(
        self,
        items: Any,
        create: Any = None,
        destroy: Any = None,
        validate: Any = None,
        reset: Any = None,
        **options: Unpack[AnyOptions],
    ) -> None:
        pairs = pairs_in(items)
        config = Config(create, destroy, validate, reset, options, keyed=True, has_items=True)
        self._open(config, items=pairs)

    @overload
    @classmethod
    def from_context(
        cls,
        items: Mapping[J, V],
        open: Callable[[V], AbstractContextManager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> "ItemPool[J, R]": ...

    @overload
    @classmethod
    def from_context(
        cls,
        items: Iterable[J],
        open: Callable[[J], AbstractContextManager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> "ItemPool[J, R]": ...

    @classmethod
    def from_context(
        cls, items: Any, open: Any, validate: Any = None, reset: Any = None, **options: Any
    ) -> Any:
        """As `Pool.from_context`, but `open` is given the item."""
        return cls._from_context(open, validate, reset, options, items)

    if TYPE_CHECKING:

        def acquire(
            self,
            timeout: Timeout = ...,
            *,
            among: Iterable[K] | None = None,
            prefer: K | None = None,
            head_start: Duration = 0,
        ) -> Lease[T]:
            """Borrow an item, or a resource that was made from one.

            `among` is the keys that will do. `prefer` is a key to use if it is healthy and has room
            now. The rest is as in `Pool.acquire`.
            """

    def acquire_many(
        self,
        count: int,
        timeout: Timeout = ...,
        *,
        among: Iterable[K] | None = None,
        head_start: Duration = 0,
    ) -> Lease[list[T]]:
        """Borrow from `count` different items, all or none, as one lease of a list."""
        return self._lease_for(wish_for_many(count, among), timeout, head_start=head_start)

    def run(
        self,
        fn: Callable[[T], R],
        *,
        timeout: Timeout = ...,
        retry_on: ErrorFilter = None,
        among: Iterable[K] | None = None,
        prefer: K | None = None,
    ) -> R:
        """Call `fn` with a borrowed resource, and return its result.

        After an error that `rest_on` matches, it tries again until `timeout`. After one that
        `retry_on` matches, it tries each other item once. If it gives up, it raises the last error.
        """
        tries = Tries(fn, timeout, retry_on, wish_for_one(among, prefer))
        try:
            while not tries.is_over:
                lease = key = None
                try:
                    with (
                        lease := self._lease_for(
                            tries.wish, tries.timeout, head_start=tries.head_start
                        )
                    ) as resource:
                        key = lease.key
                        result = fn(resource)
                except Exception as error:
                    if not tries.handles(self._host, error, lease, key):
                        raise
                else:
                    if not isinstance(result, CoroutineType):
                        return result
                    result.close()
                    raise TypeError("fn returned a coroutine: use an AsyncItemPool to await it")
            raise tries.error
        finally:
            del tries


add_acquire(ItemPool, lib.ANP_HAS_ITEMS)
