"""The pool for threads."""

import threading
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Generic, Self, TypeVar, Unpack

from ._base import CLOSE_TIMEOUT, BasePool
from ._core import Lease, Ticket, lib
from ._errors import PoolTimeout
from ._factory import Failure, refuse_coroutine
from ._host import Host
from ._recipe import Options, Recipe, is_async
from ._threads import ThreadCrew
from ._units import Timeout, patience
from ._waiting import wait

T = TypeVar("T")


class ThreadHost(Host):
    crew: ThreadCrew

    def _resets_in_release(self) -> bool:
        return self.recipe.reset is not None

    def _new_crew(self) -> ThreadCrew:
        for name, callback in self.recipe.callbacks().items():
            if is_async(callback):
                raise TypeError(
                    f"{name} is an async function, which a Pool cannot await: use AsyncPool"
                )
        return ThreadCrew(self.core, self.pointer, self.factory)

    def _own_name(self) -> str:
        return f"thread {threading.current_thread().name!r}"

    def caller(self) -> object:
        return self.crew.getcurrent and self.crew.getcurrent()

    def reset(self, resource: object) -> Failure | None:
        try:
            if self.recipe.reset is not None:
                refuse_coroutine(self.recipe.reset(resource))
        except Exception as error:
            return self.factory.failure(error)
        return None

    def wait_for_lease(self, ticket: Ticket, timeout: Timeout = ...) -> None:
        limit = patience(timeout, self.default_timeout)
        if not self.crew.started:
            self.crew.start()
        if status := self._wait_on(ticket, lib.ANP_WAIT_LEASE, limit):
            raise self.failure(ticket, status)

    def wait_for(self, what: int, limit: float) -> None:
        ticket = Ticket(self.core)
        try:
            if status := self._wait_on(ticket, what, limit):
                raise self.failure(ticket, status)
        finally:
            ticket.cancel()

    def _wait_on(self, ticket: Ticket, what: int, limit: float) -> int:
        self.crew.revive(self.factory)
        return wait(ticket, what, self.crew.caller(), limit)

    def check_can_block(self) -> None:
        """The pool's own threads do the work, so any caller can."""

    def run_due_pass(self) -> None:
        self.wait_for(lib.ANP_WAIT_DUE_PASS, self.default_timeout)

    def retire(self) -> None:
        self.crew.close_at_exit()(CLOSE_TIMEOUT)

    def close(self, limit: float) -> bool:
        deadline = monotonic() + limit
        self.begin_close()
        try:
            self.wait_for(lib.ANP_WAIT_CLOSED, limit)
        except PoolTimeout:
            return False
        self.crew.join(deadline)
        return True


class Pool(BasePool, Generic[T]):
    """A pool of whatever `create` returns, for threads.

    `create`, `destroy` and `validate` run on the pool's own worker threads, and `reset` on the
    thread that releases. Without a `destroy`, a resource's `close()` is called. A resource fails
    `validate` by raising, or by a false value other than None; it fails `reset` only by raising.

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
        self._open(ThreadHost(Recipe(create, destroy, validate, reset, options)))

    if TYPE_CHECKING:

        def acquire(self, timeout: Timeout = ...) -> Lease[T]:
            """Borrow a resource.

            An omitted `timeout` means the pool's `acquire_timeout`, and None means no limit. 0
            takes only a resource that needs no check or creation, but sets that work going.

            Raises PoolTimeout, PoolClosed, TooManyWaiters or CreateError.
            """

    def _prepare(self, timeout: Timeout = ...) -> None:
        """Called by `acquire` after a fork, and for a timeout that is not a plain number."""
        patience(timeout, self._own_host().default_timeout)

    def start(self) -> None:
        """Begin filling to `min_idle` in the background. `acquire` and `wait_ready` imply it."""
        host: ThreadHost = self._own_host()
        if not host.crew.started or host.is_closed():
            host.crew.start()

    def wait_ready(self, timeout: Timeout = ...) -> None:
        """Wait until `min_idle` resources exist. Fails as `acquire` would."""
        self._wait_for(lib.ANP_WAIT_READY, timeout)

    def evict(self, timeout: Timeout = ...) -> None:
        """Run one eviction pass now, and wait until all pending work has been tried once."""
        self._wait_for(lib.ANP_WAIT_PASS, timeout)

    def _wait_for(self, what: int, timeout: Timeout) -> None:
        host: ThreadHost = self._own_host()
        limit = patience(timeout, host.default_timeout)
        self.start()
        host.wait_for(what, limit)

    def close(self, timeout: Timeout = CLOSE_TIMEOUT) -> bool:
        """Fail the waiters, destroy the idle resources, and wait for the rest.

        Returns whether nothing is left. What comes back later is destroyed then. Safe to repeat,
        from any thread.
        """
        host: ThreadHost = self._own_host()
        return host.close(patience(timeout, CLOSE_TIMEOUT))

    def __enter__(self) -> Self:
        try:
            self.wait_ready()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
