from collections.abc import Callable
from types import TracebackType
from typing import Any, Generic, TypeAlias, TypeVar, final

_T_co = TypeVar("_T_co", covariant=True)
_R = TypeVar("_R")
_Failure: TypeAlias = tuple[int, bytes]

ffi: Any
lib: Any
version: str

def text(characters: object) -> str: ...
def address_of(pointer: object) -> int: ...
def call_locked(lock: object, function: Callable[[], _R], /) -> _R:
    """Unlike `with lock:`, it lets go of the lock wherever an interrupt lands."""

@final
class Core:
    """Takes over the core at `address`."""

    def __new__(cls, address: int, resets: bool, /) -> Core: ...
    @property
    def inherited(self) -> bool: ...
    @property
    def sites(self) -> dict[int, str]: ...
    @property
    def dropped(self) -> list[int]: ...
    def set_tracing(self, on: bool, /) -> None: ...
    def use_tasks(self) -> None: ...
    def adopt(
        self, factory: int, wrap: Callable[[int], object], revoke: object, needs: object, /
    ) -> None:
        """Has C threads run the anypool_factory at that address. See anypool/_adapter.py."""
    def join_workers(self) -> None:
        """Waits for the C threads of a finished core to end, which they do at once."""
    def wake_sleepers(self) -> None: ...
    def forget_keys(self) -> None:
        """Lets go of the tokens of the keys that the core has forgotten."""
    def lend(self, host: object, token: object, /) -> Lease[Any] | None:
        """A lease, if there is one without waiting."""

@final
class Ticket:
    def __new__(cls, core: Core, token: object = None, /) -> Ticket: ...
    @property
    def token(self) -> Any: ...
    def queue(self, wait: int, caller: int, impatient: bool, /) -> int:
        """Returns the status. A `caller` of 0 is this thread."""
    def arm(self, wake: Callable[[], object], /) -> bool:
        """False if a poll is due already. Otherwise `wake` is called when one is."""
    def poll(self, expired: bool, /) -> int: ...
    def collect(self, host: object, /) -> Lease[Any]: ...
    def cancel(self) -> None: ...
    def report(self) -> bytes:
        """An anp_report."""
    def next_job(self) -> tuple[int, Any] | None:
        """The job's kind, and its token, resource or anp_event's bytes. None means: leave."""
    def finish(self, made: object, failure: _Failure | None, /) -> None: ...

@final
class Lease(Generic[_T_co]):
    """The right to use one resource, from Pool.acquire. It may end on any thread."""

    @property
    def resource(self) -> _T_co:
        """The resource. Raises PoolError once the lease has ended."""
    def release(self) -> None:
        """Give the resource back, after running `reset` on it. Does nothing a second time."""
    def discard(self) -> None:
        """Have the resource destroyed. Does nothing if the lease has ended."""
    def _begin_reset(self, caller: int, ending: int, /) -> bool:
        """False if the reset is another borrower's to run."""
    def _end(self, ending: int, failure: _Failure | None, /) -> None:
        """Runs no reset."""
    def __enter__(self) -> _T_co: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

class Mortal:
    """Calls `_finalise` where `__del__` would be called, and once more if that raises."""

class Gate:
    def _acquire_keyed(self, key: object, timeout: object = ...) -> Lease[Any]: ...
    @property
    def _host(self) -> Any: ...
    def _replace_host(self, expected: object, host: object, core: Core, /) -> None:
        """Atomic. Does nothing unless `expected` is the present host, or None."""
