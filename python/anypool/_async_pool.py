"""The pool for asyncio."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, Self, TypeVar, Unpack, overload

from ._async_host import LoopHost
from ._async_lease import Acquisition
from ._base import CLOSE_TIMEOUT, BasePool
from ._core import lib
from ._recipe import Options, Recipe
from ._units import Timeout, patience

T = TypeVar("T")


class AsyncPool(BasePool, Generic[T]):
    """A pool of whatever `create` gives, for the tasks of one event loop: the first that uses it.

    It takes the same arguments as `Pool`. An `async def` callback runs on the loop. Any other runs
    on a thread, and an awaitable that it returns is awaited on the loop. Without a `destroy`, a
    resource's `aclose()` or `close()` is called.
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
        self._open(LoopHost(Recipe(create, destroy, validate, reset, options)))

    def acquire(self, timeout: Timeout = ...) -> Acquisition[T]:
        """Borrow a resource: `async with` gives the resource, and `await` gives an AsyncLease.

        `timeout` and the errors are as in `Pool.acquire`. A cancellation loses nothing.
        """
        acquisition: Acquisition[T] = Acquisition()
        acquisition._pool, acquisition._timeout = self, timeout
        return acquisition

    async def start(self) -> None:
        """Begin filling to `min_idle` in the background. `acquire` and `wait_ready` imply it."""
        host: LoopHost = self._own_host()
        host.bind()

    async def wait_ready(self, timeout: Timeout = ...) -> None:
        """Wait until `min_idle` resources exist. Fails as `acquire` would."""
        await self._wait_for(lib.ANP_WAIT_READY, timeout)

    async def evict(self, timeout: Timeout = ...) -> None:
        """Run one eviction pass now, and wait until all pending work has been tried once."""
        await self._wait_for(lib.ANP_WAIT_PASS, timeout)

    async def _wait_for(self, what: int, timeout: Timeout) -> None:
        host: LoopHost = self._own_host()
        limit = patience(timeout, host.default_timeout)
        host.bind()
        await host.wait_for(what, limit)

    async def close(self, timeout: Timeout = CLOSE_TIMEOUT) -> bool:
        """Fail the waiters, destroy the idle resources, and wait for the rest.

        Returns whether nothing is left. It goes on in the background if its caller is cancelled.
        """
        host: LoopHost = self._own_host()
        return await host.close(patience(timeout, CLOSE_TIMEOUT))

    async def __aenter__(self) -> Self:
        await self.start()  # outside the try: another loop's pool is not this one's to close
        try:
            await self.wait_ready()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()
