"""The pools for threads."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Generic, Self, TypeVar, Unpack

from .. import _pickling
from .._binding import Lease, add_acquire, lib
from .._host.config import Config, KeyedOptions, Options
from .._host.host import CLOSE_TIMEOUT
from .._host.option_help import lists_options
from .._host.pool import Keyed
from .._util.arguments import Duration, Timeout, timeout_seconds
from .host import ThreadHost

J = TypeVar("J", bound=Hashable)
K = TypeVar("K", bound=Hashable)
R = TypeVar("R")
T = TypeVar("T")


class _ForThreads(_pickling.PicklablePool):
    _host_type = ThreadHost

    def start(self) -> None:
        """Begin filling to `min_idle` in the background. `acquire` and `wait_ready` imply it."""
        host: ThreadHost = self._own_host()
        host.start()

    def wait_ready(self, timeout: Timeout = ...) -> None:
        """Wait until `min_idle` resources exist. Fails as `acquire` would."""
        self._wait_for(lib.ANP_WAIT_READY, timeout)

    def evict(self, timeout: Timeout = ...) -> None:
        """Run one eviction pass now, and wait until all pending work has been tried once."""
        self._wait_for(lib.ANP_WAIT_PASS, timeout)

    def _wait_for(self, what: int, timeout: Timeout) -> None:
        host: ThreadHost = self._own_host()
        host.start_and_wait_for(what, timeout_seconds(timeout, host.default_timeout))

    def close(self, timeout: Timeout = CLOSE_TIMEOUT) -> bool:
        """Fail the waiters, destroy the idle resources, and wait for the rest.

        Returns whether no resource is left, and no callback is running. A resource that is returned
        later is destroyed then. Safe to repeat, from any thread.
        """
        host: ThreadHost = self._own_host()
        limit = timeout_seconds(timeout, CLOSE_TIMEOUT)
        _pickling.forget(self)
        return host.close(limit)

    def __enter__(self) -> Self:
        try:
            self.wait_ready()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


@lists_options(Options.__optional_keys__)
class Pool(_ForThreads, Generic[T]):
    """A pool of whatever `create` returns, for threads.

    `create`, `destroy` and `validate` run on the pool's own worker threads, unless `inline` names
    them, and `reset` on the thread that releases. Without a `destroy`, a resource's `close()` is
    called. A resource fails `validate` by raising, or by a false value other than None; it fails
    `reset` only by raising. Without a `reset`, an exception that leaves a `with` block has the
    resource destroyed, unless `keep_on` names it.

    Durations are seconds or timedeltas, and None turns a limit off. The pool starts no thread and
    makes nothing until it is first used.
    """

    __module__ = "anypool"

    def __init__(
        self,
        create: Callable[[], T],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._open(Config(create, destroy, validate, reset, options))

    @classmethod
    def from_context(
        cls,
        open: Callable[[], AbstractContextManager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[Options],
    ) -> "Pool[R]":
        """A pool of what a context manager gives. `open()` returns a new manager each time.

        Entering it is the create, and leaving it is the destroy. One thread does both, and a
        borrower's exception is never thrown into the manager.
        """
        pool: Pool[R] = cls._from_context(open, validate, reset, options)
        return pool

    if TYPE_CHECKING:

        def acquire(self, timeout: Timeout = ..., *, head_start: Duration = 0) -> Lease[T]:
            """Borrow a resource.

            An omitted `timeout` means the pool's `acquire_timeout`, and None means no limit. 0
            takes only a resource that needs no check or creation, but sets that work going.

            With a `head_start`, the caller queues as if it had come that many seconds earlier.

            Raises PoolTimeout, PoolClosed, TooManyWaiters or CreateError.
            """


@lists_options(KeyedOptions.__optional_keys__)
class KeyedPool(_ForThreads, Keyed, Generic[K, T]):
    """A pool for each key, such as a server or a tenant, under one cap and with one evictor.

    `create` is given the key, which is any hashable. `max_size` caps the total, and `max_per_key`
    each key. With `weight` and `max_weight`, the resources also share a budget, such as of memory.
    At a limit, other keys' idle resources make room. In place of `min_idle` there is
    `set_key_limits`. The rest is as in `Pool`.
    """

    __module__ = "anypool"

    def __init__(
        self,
        create: Callable[[K], T],
        destroy: Callable[[T], object] | None = None,
        validate: Callable[[T], object] | None = None,
        reset: Callable[[T], object] | None = None,
        **options: Unpack[KeyedOptions],
    ) -> None:
        self._open(Config(create, destroy, validate, reset, options, keyed=True))

    @classmethod
    def from_context(
        cls,
        open: Callable[[J], AbstractContextManager[R]],
        validate: Callable[[R], object] | None = None,
        reset: Callable[[R], object] | None = None,
        **options: Unpack[KeyedOptions],
    ) -> "KeyedPool[J, R]":
        """As `Pool.from_context`, but `open` is given the key."""
        pool: KeyedPool[J, R] = cls._from_context(open, validate, reset, options)
        return pool

    if TYPE_CHECKING:

        def acquire(self, key: K, timeout: Timeout = ..., *, head_start: Duration = 0) -> Lease[T]:
            """Borrow a resource that was made for `key`. The rest is as in `Pool.acquire`."""


add_acquire(Pool, 0)
add_acquire(KeyedPool, lib.ANP_HAS_KEYS)
