"""An `AsyncPool` with the plain calls of a `Pool`, for an async engine.

SQLAlchemy runs its ordinary code in a greenlet, which can hand an awaitable to the task around it.
"""

from asyncio import _get_running_loop, get_running_loop
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Generic, TypeVar

from sqlalchemy.exc import MissingGreenlet
from sqlalchemy.util import await_only, greenlet_spawn

from .. import AsyncLease, AsyncPool
from .._lowlevel import (
    Options,
    compatible_pool,
    end_lease_nowait,
    is_lease_inherited,
    release_unless_surplus,
)
from .._util.arguments import Timeout

T = TypeVar("T")


class GreenletLease(Generic[T]):
    """Ends without awaiting and on any thread, since the collector returns connections too."""

    def __init__(self, lease: AsyncLease[T]) -> None:
        self.resource = lease.resource
        self._lease = lease
        self._loop = get_running_loop()

    def release(self) -> None:
        self._end(discard=False)

    def _release_unless_surplus(self) -> bool:
        if _get_running_loop() is self._loop:
            return release_unless_surplus(self._lease)
        self.release()  # only the loop can close a surplus connection, so leave that to a worker
        return True

    def discard(self) -> None:
        self._end(discard=True)

    def _end(self, *, discard: bool) -> None:
        if _get_running_loop() is self._loop:
            end_lease_nowait(self._lease, discard)
        elif not is_lease_inherited(self._lease):  # the loop is the parent's
            with suppress(RuntimeError):  # the loop has closed, and the pool has warned of that
                self._loop.call_soon_threadsafe(end_lease_nowait, self._lease, discard)


class GreenletPool(Generic[T]):
    def __init__(
        self,
        create: Callable[[], T],
        destroy: Callable[[T], object],
        validate: Callable[[T], object] | None,
        options: Options,
        *,
        max_idle: int,
    ) -> None:
        self.pool: AsyncPool[T] = compatible_pool(
            AsyncPool,
            partial(greenlet_spawn, create),
            partial(greenlet_spawn, destroy),
            None if validate is None else partial(greenlet_spawn, validate),
            options,
            max_idle=max_idle,
        )
        self.name = self.pool.name
        self.stats = self.pool.stats
        self.resize = self.pool.resize
        self.invalidate = self.pool.invalidate

    def acquire(self, timeout: Timeout = ...) -> GreenletLease[T]:
        return GreenletLease(await_only(self.pool.acquire(timeout)))

    def evict(self, timeout: Timeout = ...) -> None:
        """Plain code, such as `sync_engine.dispose()`, cannot wait, so the work ends later."""
        with closing(self.pool.evict(timeout)) as evicting, suppress(MissingGreenlet):
            await_only(evicting)
