"""A factory that records every call, and fails when it is told to."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias, Unpack, get_args

from .. import Pool
from .._lowlevel import Options
from .._util.arguments import Duration, count, seconds, wrong_type

Callback: TypeAlias = Literal["create", "destroy", "validate", "reset"]


@dataclass(eq=False)
class FakeResource:
    """What a FakeFactory makes."""

    number: int
    """From 1, in order of creation."""
    alive: bool = True
    """False once it has been killed or destroyed."""

    def use(self) -> None:
        """Stands for real work: raises ConnectionError unless the resource is alive."""
        if not self.alive:
            raise ConnectionError(f"fake resource {self.number} is dead")


class Call(NamedTuple):
    """One call of a callback, recorded as it begins. A `create` has no resource yet."""

    callback: Callback
    """Its name, such as "create"."""
    resource: FakeResource | None
    """What it was given."""


class Hang:
    """Holds a callback until `resume`. As a context manager, it resumes at the end."""

    def __init__(self) -> None:
        self._entered = threading.Event()
        self._resumed = threading.Event()

    def wait(self, timeout: Duration = 10) -> None:
        """Wait until the callback has been called and is hanging."""
        if not self._entered.wait(min(seconds("timeout", timeout), threading.TIMEOUT_MAX)):
            raise AssertionError("the callback that was to hang has not been called")

    def resume(self) -> None:
        """Let the callback go on, and succeed."""
        self._resumed.set()

    def _hold(self) -> None:
        self._entered.set()
        self._resumed.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.resume()


class FakeFactory:
    """The four callbacks of a pool, over FakeResources.

    Faults for one callback queue up, and each call takes the next. Its lists are snapshots.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults: dict[str, deque[Callable[[], object]]] = {
            callback: deque() for callback in get_args(Callback)
        }
        self._hangs: list[Hang] = []
        self._calls: list[Call] = []
        self._created: list[FakeResource] = []
        self._destroyed: list[FakeResource] = []
        self._open = 0
        self._peak = 0

    def pool(self, **options: Unpack[Options]) -> Pool[FakeResource]:
        """A pool with all four callbacks."""
        return Pool(self.create, self.destroy, self.validate, self.reset, **options)

    @property
    def calls(self) -> list[Call]:
        """Every call of a callback, in the order in which they began."""
        return self._calls.copy()

    @property
    def created(self) -> list[FakeResource]:
        """Every resource that `create` has made, oldest first."""
        return self._created.copy()

    @property
    def destroyed(self) -> list[FakeResource]:
        """One entry for each `destroy` that has ended, even by failing."""
        return self._destroyed.copy()

    @property
    def peak(self) -> int:
        """The most resources at once, each from the start of `create` to the end of `destroy`."""
        return self._peak

    def fail_next(
        self, callback: Callback, error: BaseException | None = None, *, times: int = 1
    ) -> None:
        """Make the next call raise `error`, by default a ConnectionError."""
        kind = error if isinstance(error, type) else type(error)
        if error is not None and not issubclass(kind, BaseException):
            raise wrong_type("error", "an exception", error)

        def fail() -> None:
            raise ConnectionError(f"fake {callback} failed") if error is None else error

        self._queue(callback, fail, times)

    def stall_next(self, callback: Callback, duration: Duration, *, times: int = 1) -> None:
        """Make the next call take this long, in real time."""
        pause = seconds("duration", duration)
        if not 0 <= pause < threading.TIMEOUT_MAX:  # sleep would raise, and so fail the call
            raise ValueError(f"duration must be zero or more, and finite, not {duration!r}")
        self._queue(callback, lambda: time.sleep(pause), times)

    def hang_next(self, callback: Callback) -> Hang:
        """Make the next call block until it is resumed."""
        hang = Hang()
        self._queue(callback, hang._hold, 1)
        self._hangs.append(hang)
        return hang

    def kill(self, *resources: FakeResource) -> None:
        """Make resources fail `validate`, `reset` and `use`. Without any, all that exist now."""
        for resource in resources or self.created:
            resource.alive = False

    def heal(self) -> None:
        """Forget the faults still to come, and resume every hang."""
        with self._lock:
            for faults in self._faults.values():
                faults.clear()
        for hang in self._hangs:
            hang.resume()

    def create(self) -> FakeResource:
        """Make the next resource."""
        self._count_open(1)
        try:
            self._begin("create", None)
        except BaseException:
            self._count_open(-1)
            raise
        with self._lock:
            resource = FakeResource(len(self._created) + 1)
            self._created.append(resource)
        return resource

    def destroy(self, resource: FakeResource) -> None:
        """Kill the resource and add it to `destroyed`, even if a fault makes the call fail."""
        try:
            self._begin("destroy", resource)
        finally:
            resource.alive = False
            self._destroyed.append(resource)
            self._count_open(-1)

    def validate(self, resource: FakeResource) -> bool:
        """Whether the resource is alive."""
        self._begin("validate", resource)
        return resource.alive

    def reset(self, resource: FakeResource) -> None:
        """Raise ConnectionError unless the resource is alive."""
        self._begin("reset", resource)
        resource.use()

    def _queue(self, callback: str, fault: Callable[[], object], times: int) -> None:
        if callback not in self._faults:
            raise ValueError(f"callback must be one of {', '.join(self._faults)}, not {callback!r}")
        if count("times", times) < 0:
            raise ValueError(f"times must be zero or more, not {times}")
        self._faults[callback].extend([fault] * times)

    def _count_open(self, change: int) -> None:
        with self._lock:
            self._open += change
            self._peak = max(self._peak, self._open)

    def _begin(self, callback: Callback, resource: FakeResource | None) -> None:
        call = Call(callback, resource)
        with self._lock:
            self._calls.append(call)
            faults = self._faults[callback]
            fault = faults.popleft() if faults else None
        if fault:
            fault()
