"""An `AsyncPool` with the plain calls of a `Pool`, for an async engine.

SQLAlchemy runs its ordinary code in a greenlet, which can hand an awaitable to the task around it.
"""

from asyncio import get_running_loop
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar, Unpack

from sqlalchemy.util import await_only, greenlet_spawn

from .._async_host import running_loop
from .._async_lease import AsyncLease
from .._async_pool import AsyncPool
from .._core import lib
from .._recipe import Options
from .._units import Timeout

T = TypeVar("T")


class GreenletLease(Generic[T]):
    """It ends without awaiting, and on any thread, since the collector returns connections too."""

    def __init__(self, lease: AsyncLease[T]) -> None:
        self.resource = lease.resource
        self._lease = lease
        self._loop = get_running_loop()

    def release(self) -> None:
        self._end(lib.ANP_RETURNED)

    def discard(self) -> None:
        self._end(lib.ANP_DISCARDED)

    def _end(self, ending: int) -> None:
        if running_loop() is self._loop:
            self._lease._end(ending)
        else:
            with suppress(RuntimeError):  # the loop has closed, and the pool has warned of that
                self._loop.call_soon_threadsafe(self._lease._end, ending)


class GreenletPool(Generic[T]):
    def __init__(
        self,
        create: Callable[[], T],
        destroy: Callable[[T], object],
        validate: Callable[[T], object] | None,
        **options: Unpack[Options],
    ) -> None:
        self._pool: AsyncPool[T] = AsyncPool(
            partial(greenlet_spawn, create),
            partial(greenlet_spawn, destroy),
            None if validate is None else partial(greenlet_spawn, validate),
            **options,
        )
        self.name = self._pool.name
        self.stats = self._pool.stats
        self.resize = self._pool.resize
        self.invalidate = self._pool.invalidate

    def has_outlived_its_loop(self) -> bool:
        return bool(self._pool._own_host().crew.stranded)

    def acquire(self, timeout: Timeout = ...) -> GreenletLease[T]:
        return GreenletLease(await_only(self._pool.acquire(timeout)))

    def evict(self, timeout: Timeout = ...) -> None:
        await_only(self._pool.evict(timeout))
