"""The pool of items for asyncio."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from inspect import isawaitable
from types import CoroutineType
from typing import Any, Generic, TypeVar, Unpack, overload

from .._host.config import AnyOptions, Config
from .._host.error_filters import ErrorFilter
from .._host.item_pool import OfItems, Tries, wish_for_many, wish_for_one
from .._host.items import Wish, pairs_in
from .._host.option_help import FOR_ITEMS, lists_options
from .._util.arguments import Duration, Timeout
from .lease import Acquisition
from .pool import _ForTasks, _Manager

J = TypeVar("J", bound=Hashable)
K = TypeVar("K", bound=Hashable)
R = TypeVar("R")
T = TypeVar("T")
V = TypeVar("V")


@lists_options(AnyOptions.__optional_keys__, **FOR_ITEMS)
class AsyncItemPool(_ForTasks, OfItems, Generic[K, T]):
    """An `ItemPool` for the tasks of one event loop. Its callbacks run as an `AsyncPool`'s do."""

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
        self: "AsyncItemPool[J, J]",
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
        create: Callable[[V], Awaitable[T]],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        items: Iterable[K],
        create: Callable[[K], Awaitable[T]],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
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
        open: Callable[[V], _Manager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> "AsyncItemPool[J, R]": ...

    @overload
    @classmethod
    def from_context(
        cls,
        items: Iterable[J],
        open: Callable[[J], _Manager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[AnyOptions],
    ) -> "AsyncItemPool[J, R]": ...

    @classmethod
    def from_context(
        cls, items: Any, open: Any, validate: Any = None, reset: Any = None, **options: Any
    ) -> Any:
        """As `AsyncPool.from_context`, but `open` is given the item."""
        return cls._from_context(open, validate, reset, options, items)

    def acquire(
        self,
        timeout: Timeout = ...,
        *,
        among: Iterable[K] | None = None,
        prefer: K | None = None,
        head_start: Duration = 0,
    ) -> Acquisition[T]:
        """As `ItemPool.acquire`, for `async with` or `await`."""
        return self._acquisition(wish_for_one(among, prefer), timeout, head_start)

    def acquire_many(
        self,
        count: int,
        timeout: Timeout = ...,
        *,
        among: Iterable[K] | None = None,
        head_start: Duration = 0,
    ) -> Acquisition[list[T]]:
        """As `ItemPool.acquire_many`, for `async with` or `await`."""
        return self._acquisition(wish_for_many(count, among), timeout, head_start)

    def _acquisition(self, wish: Wish, timeout: Timeout, head_start: Duration) -> Acquisition[Any]:
        acquisition: Acquisition[Any] = Acquisition()
        acquisition._pool, acquisition._key, acquisition._timeout = self, wish, timeout
        acquisition._head_start = head_start
        return acquisition

    async def run(
        self,
        fn: Callable[[T], Awaitable[R]],
        *,
        timeout: Timeout = ...,
        retry_on: ErrorFilter = None,
        among: Iterable[K] | None = None,
        prefer: K | None = None,
    ) -> R:
        """As `ItemPool.run`, but what `fn` returns is awaited."""
        tries = Tries(fn, timeout, retry_on, wish_for_one(among, prefer))
        try:
            while not tries.is_over:
                lease: Any = None
                key = None
                acquisition = self._acquisition(tries.wish, tries.timeout, tries.head_start)
                try:
                    async with acquisition as resource:
                        lease = acquisition._lease
                        key = lease.key
                        result = fn(resource)
                        if type(result) is CoroutineType or isawaitable(result):
                            return await result
                        return result
                except Exception as error:
                    if not tries.handles(self._host, error, lease, key):
                        raise
            raise tries.error
        finally:
            del tries
