"""The pools for asyncio."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Generic, Self, TypeAlias, TypeVar, Unpack, overload

from .. import _pickling
from .._binding import lib
from .._host.config import Config, KeyedOptions, Options
from .._host.host import CLOSE_TIMEOUT
from .._host.option_help import lists_options
from .._host.pool import Keyed
from .._util.arguments import Duration, Timeout, timeout_seconds
from .host import LoopHost
from .lease import Acquisition

J = TypeVar("J", bound=Hashable)
K = TypeVar("K", bound=Hashable)
R = TypeVar("R")
T = TypeVar("T")
_Manager: TypeAlias = AbstractAsyncContextManager[R] | AbstractContextManager[R]


class _ForTasks(_pickling.PicklablePool):
    _host_type = LoopHost

    async def start(self) -> None:
        """Begin filling to `min_idle` in the background. `acquire` and `wait_ready` imply it."""
        host: LoopHost = self._own_host()
        host.start()

    async def wait_ready(self, timeout: Timeout = ...) -> None:
        """Wait until `min_idle` resources exist. Fails as `acquire` would."""
        await self._wait_for(lib.ANP_WAIT_READY, timeout)

    async def evict(self, timeout: Timeout = ...) -> None:
        """Run one eviction pass now, and wait until all pending work has been tried once."""
        await self._wait_for(lib.ANP_WAIT_PASS, timeout)

    async def _wait_for(self, what: int, timeout: Timeout) -> None:
        host: LoopHost = self._own_host()
        limit = timeout_seconds(timeout, host.default_timeout)
        host.start()
        await host.wait_for(what, limit)

    async def close(self, timeout: Timeout = CLOSE_TIMEOUT) -> bool:
        """Fail the waiters, destroy the idle resources, and wait for the rest.

        Returns whether no resource is left. Closing goes on if the caller is cancelled.
        """
        host: LoopHost = self._own_host()
        limit = timeout_seconds(timeout, CLOSE_TIMEOUT)
        _pickling.forget(self)
        return await host.close(limit)

    async def __aenter__(self) -> Self:
        await self.start()  # outside the try, so that a pool of another loop is not closed
        try:
            await self.wait_ready()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()


@lists_options(Options.__optional_keys__)
class AsyncPool(_ForTasks, Generic[T]):
    """A pool of whatever `create` gives, for the tasks of one event loop at a time.

    It takes the same arguments as `Pool`. An `async def` callback runs on the loop. Any other runs
    on a thread, and an awaitable that it returns is awaited on the loop. A callback that `inline`
    names runs in the caller's task. Without a `destroy`, a resource's `aclose()` or `close()` is
    called. When `asyncio.run` ends, the resources are destroyed, and another loop may use it.
    """

    __module__ = "anypool"

    @overload
    def __init__(
        self,
        create: Callable[[], Awaitable[T]],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[Options],
    ) -> None: ...

    @overload
    def __init__(
        self,
        create: Callable[[], T],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[Options],
    ) -> None: ...

    def __init__(
        self,
        create: Callable[[], Any],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._open(Config(create, destroy, validate, reset, options))

    @classmethod
    def from_context(
        cls,
        open: Callable[[], _Manager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[Options],
    ) -> "AsyncPool[R]":
        """As `Pool.from_context`, for async managers too. One task enters and leaves each, so it
        may hold a task group open. If that task ends early, its resource is retired.
        """
        pool: AsyncPool[R] = cls._from_context(open, validate, reset, options)
        return pool

    def acquire(self, timeout: Timeout = ..., *, head_start: Duration = 0) -> Acquisition[T]:
        """Borrow a resource: `async with` gives the resource, and `await` gives an AsyncLease.

        The arguments and the errors are as in `Pool.acquire`. A cancellation loses nothing.
        """
        acquisition: Acquisition[T] = Acquisition()
        acquisition._pool, acquisition._timeout, acquisition._head_start = self, timeout, head_start
        return acquisition


@lists_options(KeyedOptions.__optional_keys__)
class AsyncKeyedPool(_ForTasks, Keyed, Generic[K, T]):
    """A `KeyedPool` for the tasks of one event loop. Its callbacks run as an `AsyncPool`'s do."""

    __module__ = "anypool"

    @overload
    def __init__(
        self,
        create: Callable[[K], Awaitable[T]],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[KeyedOptions],
    ) -> None: ...

    @overload
    def __init__(
        self,
        create: Callable[[K], T],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[KeyedOptions],
    ) -> None: ...

    def __init__(
        self,
        create: Callable[[K], Any],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[KeyedOptions],
    ) -> None:
        self._open(Config(create, destroy, validate, reset, options, keyed=True))

    @classmethod
    def from_context(
        cls,
        open: Callable[[J], _Manager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[KeyedOptions],
    ) -> "AsyncKeyedPool[J, R]":
        """As `AsyncPool.from_context`, but `open` is given the key."""
        pool: AsyncKeyedPool[J, R] = cls._from_context(open, validate, reset, options)
        return pool

    def acquire(
        self, key: K, timeout: Timeout = ..., *, head_start: Duration = 0
    ) -> Acquisition[T]:
        """Borrow a resource that was made for `key`. The rest is as in `AsyncPool.acquire`."""
        acquisition: Acquisition[T] = Acquisition()
        acquisition._pool, acquisition._key, acquisition._timeout = self, key, timeout
        acquisition._head_start = head_start
        return acquisition
