"""A lease on an event loop, and what `AsyncPool.acquire` returns to get one."""

from asyncio import CancelledError, Future
from collections.abc import Awaitable, Coroutine, Generator
from types import TracebackType, coroutine
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._binding import AcquisitionBase, Lease, lib
from .._errors import PoolError
from .._util.arguments import head_start_ms, timeout_seconds
from .host import LEASE, LoopHost, running_loop

T_co = TypeVar("T_co", covariant=True)

_RETURNED: int = lib.ANP_RETURNED
_NO_HEAD_START = 0


@coroutine
def _after_one_turn(reset: Future[Any]) -> Generator[Any, None, None]:
    """The reset's task is ahead in the loop's queue. So a reset that does not wait has ended by the
    time that this resumes, whereas its future would wake the caller a turn later.
    """
    yield
    yield from reset


class _LeaseOwner(Generic[T_co]):
    """Holds a `Lease`, and ends it at the end of an `async with`."""

    if not TYPE_CHECKING:
        __slots__ = ()  # each subclass has them, since a C base allows no other base with slots
    _host: LoopHost
    _lease: Lease[T_co] | None

    def _end(self, ending: int, *, inline: bool = False) -> Awaitable[None] | None:
        """Returns what there is to wait for. With `inline`, that must be awaited."""
        if (lease := self._lease) is None:
            return None
        host = self._host
        host.check_loop()
        self._lease = None
        if inline and host.ends_inline:
            parts = lease._parts
            return host.end_parts_inline(parts, ending) if parts else host.end_inline(lease, ending)
        parts = lease._parts
        reset = host.end_parts(parts, ending) if parts else host.end(lease, ending)
        return _after_one_turn(reset) if reset and host.workers.resets_on_loop else reset

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        host = self._host
        if error is None:
            # A fast path that does what _end would.
            if host.releases_at_once and host.core.is_on_loop(host) and (lease := self._lease):
                self._lease = None
                lease.release()
                return
            ending = self._end(_RETURNED, inline=True)
        elif (lease := self._lease) is None:
            return
        elif not isinstance(error, GeneratorExit):
            # A task that is being cancelled may be cancelled again at each await, as with anyio.
            inline = not isinstance(error, CancelledError)
            ending = self._end(lease._ending_for(error), inline=inline)
        else:
            # A coroutine that is being closed must not await, and may not be running on its loop.
            if running_loop() is host.workers.loop:
                self._end(lease._ending_for(error))
            return
        if ending:
            await ending


class AsyncLease(_LeaseOwner[T_co]):
    """The right to use one resource, from `await pool.acquire()`. Any task may end it."""

    __module__ = "anypool"
    __slots__ = ("_host", "_lease")

    @property
    def resource(self) -> T_co:
        """The resource. Raises PoolError once the lease has ended."""
        return self._live().resource

    @property
    def key(self) -> Any:
        """Its key, or after `acquire_many` a list. Raises PoolError once the lease has ended."""
        return self._live().key

    def _live(self) -> Lease[T_co]:
        if self._lease is None:
            raise PoolError("the lease has ended: acquire another")
        return self._lease

    async def release(self) -> None:
        """Give the resource back, after running `reset` on it. Does nothing a second time.

        It finishes in the background if its caller is cancelled, unless a callback is inline.
        """
        await self.__aexit__(None, None, None)

    async def discard(self) -> None:
        """Have the resource destroyed. Does nothing if the lease has ended."""
        if self._lease and (ending := self._end(self._lease._ending_for(None), inline=True)):
            await ending

    def _release_unless_surplus(self) -> bool:
        if self._lease is None:
            return True
        self._host.check_loop()
        if released := self._lease._release_unless_surplus():
            self._lease = None
        return released

    async def __aenter__(self) -> T_co:
        return self.resource

    def __repr__(self) -> str:
        if self._lease is None:
            return "<AsyncLease, ended>"
        return f"<AsyncLease from {self._host.workers.label}>"


class Acquisition(AcquisitionBase, _LeaseOwner[T_co], Coroutine[Any, Any, AsyncLease[T_co]]):
    """What `acquire` returns: for `async with`, to await, or to run as a task."""

    # AsyncPool.acquire sets the base's slots itself, since an __init__ would take a fifth of the
    # time of a whole lease.
    __slots__ = ("_coroutine", "_lease")
    _coroutine: Coroutine[Any, Any, AsyncLease[T_co]]

    async def __aenter__(self) -> T_co:
        self._lease = lease = self._lend() or await self._take_slowly()
        return lease.resource

    async def _as_lease(self) -> AsyncLease[T_co]:
        lease: AsyncLease[T_co] = AsyncLease()  # first, so that a failure drops no lease
        lease._lease = self._lend() or await self._take_slowly()
        lease._host = self._host
        return lease

    def _take_slowly(self) -> Coroutine[Any, Any, Lease[T_co]]:
        if self._unchecked:
            return self._check_or_wait()
        host: LoopHost = self._host
        limit = timeout_seconds(self._timeout, host.default_timeout)
        ahead = 0 if self._head_start is _NO_HEAD_START else head_start_ms(self._head_start)
        return host.wait_for(
            LEASE, limit, host.token(self._key) if host.config.keyed else None, ahead
        )

    async def _check_or_wait(self) -> Lease[T_co]:
        lease: Any = self._unchecked
        self._unchecked = None
        return lease if await self._host.check(lease) else await self._take_slowly()

    def _own_coroutine(self) -> Coroutine[Any, Any, AsyncLease[T_co]]:
        if not hasattr(self, "_coroutine"):
            self._coroutine = self._as_lease()
        return self._coroutine

    def __await__(self) -> Generator[Any, None, AsyncLease[T_co]]:
        return self._as_lease().__await__()

    def send(self, value: Any) -> Any:
        return self._own_coroutine().send(value)

    def throw(self, *error: Any) -> Any:
        self._pool = None  # a task that is cancelled before it runs is no mistake
        return self._own_coroutine().throw(*error)

    def close(self) -> None:
        self._pool = None
        self._own_coroutine().close()

    def __repr__(self) -> str:
        if self._pool is not None:
            return f"<acquire() from pool {self._pool.name!r}, not yet awaited>"
        if hasattr(self, "_host"):
            return f"<acquire() from {self._host.workers.label}>"
        return "<acquire(), ended>"

    if not TYPE_CHECKING:

        def __enter__(self):  # noqa: ANN204
            self._pool = None
            raise TypeError("an AsyncPool's acquire() needs `async with`, not `with`")

        __exit__ = None
