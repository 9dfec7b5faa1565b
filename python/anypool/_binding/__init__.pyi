from abc import ABC, abstractmethod
from collections.abc import Callable
from types import TracebackType
from typing import Any, Generic, TypeVar, final

from .hosts import AnyHost, AnyPool, Failure, HostForTasks
from .keys import Token

_T_co = TypeVar("_T_co", covariant=True)
_R = TypeVar("_R")

ffi: Any
lib: Any
version: str
PENDING: int
RUN_JOB: int
IN_SUBINTERPRETER: bool
callers: dict[int, Callable[[], Any]]
"""A weak reference to each thread or task that has borrowed, by the core's number for it."""

def text(characters: object) -> str: ...
def address_of(pointer: object) -> int: ...
def add_acquire(pool_class: type[AnyPool], has: int, /) -> None:
    """Gives a class of pools for threads its `acquire`. `has` is 0, ANP_HAS_KEYS or _ITEMS."""

def call_locked(lock: object, function: Callable[[], _R], /) -> _R:
    """Calls `function` under the lock. Unlike `with lock:`, it unlocks after any Ctrl-C."""

@final
class Origin:
    """Who took a traced lease, and where. The fields are as in `LeaseInfo`; `str` gives both."""

    @property
    def holder(self) -> str: ...
    @property
    def site(self) -> str: ...

@final
class Core:
    """Owns the `anp_core` at `address`. With `resets`, a release calls the host's `reset`."""

    def __new__(
        cls, address: int, caller_kind: str, resets: bool, destroys_inline: bool, /
    ) -> Core: ...
    @property
    def inherited(self) -> bool:
        """Whether this process is a forked child of the process that made the core."""
    @property
    def origins(self) -> dict[int, Origin]:
        """Of each traced lease, by the lease's id."""
    @property
    def dropped(self) -> list[int]:
        """The ids in `origins` whose leases were dropped without being ended."""
    @property
    def outlived_loop(self) -> bool:
        """Whether the core was abandoned while its pool was open, which now needs a new core."""
    def run_destroys(self, destroy: Callable[[Any], object], /) -> None:
        """Works as a closed core's worker, until no job is ready. Events are dropped."""
    def abandon(self, outlived_loop: bool, /) -> None:
        """For a closed core that has lost its workers. It drops the resources that await their
        destroy, and passes any that is returned later to the host's `destroy_without_loop`.
        """
    def set_tracing(self, on: bool, /) -> None: ...
    def use_tasks(self) -> None: ...
    def hold_entries(self) -> None:
        """What a create returns is then an `Entry`, and a lease gives that entry's `resource`."""
    def use_items(self, lends_them: bool, /) -> None:
        """With `lends_them`, the core holds tokens as resources, and a lease gives the `item`."""
    def report_loss(self, entry: object, failure: Failure, /) -> None:
        """Sends the event for an entry that has ended early."""
    def attach_factory(
        self, factory: int, wrap: Callable[[int], object], revoke: object, keep_alive: object, /
    ) -> None:
        """Has C threads run the anypool_factory at that address. See anypool._adapter."""
    def join_workers(self) -> None:
        """Waits for the C threads of a finished core to end, which they do at once."""
    def wake_and_forget(self) -> None:
        """Wakes the sleepers that are due, and drops the tokens of forgotten keys."""
    def set_key_limits(self, token: object, min_idle: int, max_size: int, error: int, /) -> int:
        """Returns the status. `error` is the address of an anypool_error."""
    def rest(self, token: Token, span_ms: int, error: int, /) -> int: ...
    def set_items(self, tokens: tuple[Token, ...], error: int, /) -> int: ...
    def items(self) -> tuple[Token, ...]:
        """What `set_items` last set. It works on an inherited core too."""
    def is_on_loop(self, host: HostForTasks, /) -> bool:
        """Whether this thread is known to be running the host's loop."""

@final
class Ticket:
    head_start_ms: int
    def __new__(cls, core: Core, token: object = None, /) -> Ticket:
        """In a pool of items it is given a `Choice`, and its `token` is None."""
    @property
    def token(self) -> Any: ...
    def queue(self, wait: int, caller: int, limit: float, /) -> int:
        """Returns the status. A `caller` of 0 is this thread. It will wait for `limit` seconds."""
    def arm(self, wake: Callable[[], object], /) -> bool:
        """Arranges for `wake` to be called when a poll is due. False if a poll is due already."""
    def sleep(self, limit: float, /) -> None:
        """Blocks in C, deaf to signals, until `wake` is called or for at most `limit` seconds."""
    def wake(self) -> None: ...
    def poll(self, expired: bool, /) -> int: ...
    def collect(self, host: AnyHost, /) -> Lease[Any]: ...
    def cancel(self) -> None: ...
    def report(self) -> bytes:
        """The bytes of an anp_report."""
    def next_job(self) -> tuple[int, Any, Any] | None:
        """The job's kind, its subject (a resource, or the bytes of an anp_event), and the token of
        the key that a create or an event is for.

        None means that the worker must leave.
        """
    def finish(
        self, made: object, failure: Failure | None, permanent: bool, interrupted: bool, /
    ) -> None:
        """Does nothing unless a job has been taken, and not yet finished."""
    def run_native_job(self) -> None:
        """Takes, runs and finishes an inline job of a factory that is written in C."""

@final
class Lease(Generic[_T_co]):
    """The right to use one resource, from Pool.acquire. It may end on any thread."""

    @property
    def resource(self) -> _T_co:
        """The resource. Raises PoolError once the lease has ended."""
    @property
    def key(self) -> Any:
        """Its key, or after `acquire_many` a list. Raises PoolError once the lease has ended."""
    @property
    def _parts(self) -> list[Lease[Any]] | None:
        """After `acquire_many`, a lease for each item. A host must end each by itself."""
    @property
    def _rested(self) -> bool:
        """Whether the error that left its block was one for `rest_on`."""
    def release(self) -> None:
        """Give the resource back, after running `reset` on it. Does nothing a second time."""
    def discard(self) -> None:
        """Have the resource destroyed. Does nothing if the lease has ended."""
    def _release_unless_surplus(self) -> bool:
        """Runs no reset. See `_lowlevel.release_unless_surplus`."""
    def _ending_for(self, error: BaseException | None, /) -> int:
        """How a live lease is to end after `error` has left its block, or for None, a discard."""
    def _mark_checking(self, checking: bool, /) -> None:
        """Brackets an inline validate, so that a close from inside it does not wait for it."""
    def _begin_reset(self, caller: int, ending: int, /) -> bool:
        """False if the resource is shared, and this borrower is not to run the reset."""
    def _end(
        self,
        ending: int,
        failure: Failure | None,
        ticket: Ticket | None = ...,
        caller: int = ...,
        /,
    ) -> bool:
        """Ends the lease, and runs no callback. Returns whether the ticket, which must be a new one
        and needs a `caller`, now has an inline destroy as its job.
        """
    def __enter__(self) -> _T_co: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

class Finalizable(ABC):
    """Calls `_finalise` where `__del__` would be called, and once more if that raises."""
    @abstractmethod
    def _finalise(self) -> None: ...

class AcquisitionBase:
    """Holds the arguments of an async acquire. Warns if it is freed while `_pool` is a pool."""

    _pool: AnyPool | None
    _key: object
    """Only a keyed pool sets this. A pool of items sets it to a `Wish`."""
    _timeout: object
    _head_start: object
    _host: Any
    _unchecked: Lease[Any] | None
    def _lend(self) -> Lease[Any] | None:
        """A lease, if there is one without waiting. It clears `_pool`, and sets `_host`.

        A lease that first needs an inline validate is left in `_unchecked`.
        """

class PoolBase:
    @property
    def _host(self) -> Any: ...
    def _lease_for(self, wish: object, timeout: object, /, *, head_start: object) -> Lease[Any]:
        """The `acquire` of a pool of items for threads, for any `Wish`."""
    def _replace_host(self, expected: object, host: object, core: Core, /) -> None:
        """Atomically sets the host, if `expected` is None or is the present host."""
