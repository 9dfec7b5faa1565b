"""What all workers of Python callbacks have in common, whether they are threads or tasks."""

import asyncio
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from typing import Any

from . import _exit
from ._core import Core, Ticket, ffi, lib, text
from ._errors import ClosedByExit, CreateError, PoolClosed, PoolError, PoolTimeout, TooManyWaiters
from ._events import Event, logger
from ._factory import Factory, refuse_coroutine
from ._journal import Journal
from ._stats import REASONS

_ERRORS: dict[int, type[Exception]] = {
    lib.ANYPOOL_TIMEOUT: PoolTimeout,
    lib.ANYPOOL_CLOSED: PoolClosed,
    lib.ANYPOOL_TOO_MANY_WAITERS: TooManyWaiters,
    lib.ANYPOOL_CREATE_FAILED: CreateError,
    lib.ANYPOOL_INVALID_ARGUMENT: ValueError,
    lib.ANYPOOL_NO_MEMORY: PoolError,
}


def _may_end_thread() -> bool:
    """Not if it runs an event loop, which has yet to destroy its pools' resources."""
    return threading.current_thread().daemon and asyncio._get_running_loop() is None


def error_for(status: int, message: str) -> Exception:
    if status == lib.ANYPOOL_CLOSED and _exit.is_under_way() and _may_end_thread():
        return ClosedByExit(message)
    return _ERRORS[status](message)


def call_core(function: Callable[..., int], *arguments: object) -> None:
    """For a function that takes an `anypool_error *` last."""
    error = ffi.new("anypool_error *")
    if status := function(*arguments, error):
        raise error_for(status, text(error.message))


class Crew(ABC):
    """Answers a core's bell and runs its jobs, until the core has finished.

    It outlives the pool, and never keeps the pool alive.
    """

    def __init__(self, core: Core, pointer: Any, factory: Factory) -> None:
        self.core = core
        self.pointer = pointer
        self.name = text(lib.anp_core_name(pointer))
        self.label = f"pool {self.name!r}"
        self.factory: Callable[[], Factory | None] = weakref.ref(factory)
        self.journal = Journal()
        self._warned_of_no_close = threading.Lock()  # a flag that racing workers can claim
        self._last_named: tuple[object, str | None] = None, None

    def keep(self, factory: Factory) -> None:
        """The pool is being collected, and its resources have yet to be destroyed."""
        self.factory = lambda: factory

    def revive(self, factory: Factory) -> None:
        """For calls from finalisers: the collector clears weak references before it runs any."""
        if self.factory() is None:
            self.keep(factory)

    @abstractmethod
    def caller(self) -> int:
        """The number by which the core is to know the running code, or 0 for its thread."""

    @abstractmethod
    def names_of(self, holders: Set[int]) -> dict[int, str]:
        """Words such as "thread 'crawl-2'" for callers' numbers. It works from any thread."""

    @abstractmethod
    def close_at_exit(self) -> Callable[[float], object] | None:
        """Begins to close. Returns a function that waits for that, for at most so many seconds."""

    @abstractmethod
    def _start_worker(self, ticket: Ticket) -> None: ...

    def _answer_bell(self) -> bool:
        """Returns whether the core has finished."""
        lib.anp_bell_answer(self.pointer)
        self.core.wake_sleepers()
        self.core.forget_keys()
        while lib.anp_hire_take(self.pointer):
            try:
                self._start_worker(Ticket(self.core))
            except (RuntimeError, MemoryError) as error:
                self._hire_failed(error)
        return bool(lib.anp_core_is_finished(self.pointer))

    def _hire_failed(self, error: Exception) -> None:
        message = f"cannot start a worker: {error!r}".encode()[:200]
        lib.anp_hire_failed(self.pointer, ffi.new("anypool_error *", {"message": message}))

    def _disband(self) -> None:
        lib.anp_bell_retire(self.pointer)
        self.core.wake_sleepers()
        self.core.forget_keys()
        _exit.crews.discard(self)

    def find_close(self, resource: object, *names: str) -> Callable[[], object] | None:
        """The default `destroy`."""
        for name in names:
            if callable(close := getattr(resource, name, None)):
                return close  # type: ignore[no-any-return]
        if self._warned_of_no_close.acquire(blocking=False):
            lib.anp_core_warn(
                self.pointer,
                b"its resources have no close(), so they are only dropped: pass a destroy callback",
            )
        return None

    def describe(self, report: Any) -> str:
        """An anp_report's message, with the best name that there is for the holder in it."""
        message: bytes = ffi.string(report.error.message)
        holder = report.holder and (self.core.sites.get(report.lease) or self._name_holder(report))
        if not holder:
            return message.decode(errors="replace")
        before, after = message[: report.holder_start], message[report.holder_end :]
        return f"{before.decode(errors='replace')}{holder}{after.decode(errors='replace')}"

    def _name_holder(self, report: Any) -> str | None:
        """Finding a name takes a search, and a crowd that times out together all need the same."""
        key = report.lease, report.holder
        last_key, name = self._last_named
        if key != last_key:
            name = self.names_of({report.holder}).get(report.holder)
            self._last_named = key, name
        return name

    def read_event(self, factory: Factory, data: bytes) -> Event:
        raw = ffi.new("anp_event *")
        ffi.memmove(raw, data, len(data))
        code = raw.cause.code if raw.has_cause else 0
        if raw.after_overflow:
            factory.forget_unreported()
        timed_out = raw.kind == lib.ANYPOOL_EVENT_TIMEOUT
        event = Event(
            kind=text(lib.anypool_event_name(raw.kind)),
            pool=self.name,
            message=self.describe(raw.report),
            reason=REASONS.get(raw.reason),
            error=factory.create_error(code) if timed_out else factory.reported_error(code),
        )
        self.journal.note(event.kind, event.message)
        return event

    def tell(self, handler: Callable[[Event], object], event: Event) -> None:
        try:
            refuse_coroutine(handler(event))
        except BaseException as error:
            self.handler_failed(error)

    def handler_failed(self, error: BaseException) -> None:
        logger.error("%s: on_event failed", self.label, exc_info=error)
