"""What a pool's workers have in common, whether they run on threads or on an event loop."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from .._binding import Core, Ticket, callers, ffi, lib, text
from .._binding.keys import Token
from .._observing.events import ROUTINE, Event, logs_routine
from .._observing.journal import Journal
from .._stats import REASONS
from .._util.processes import killer_for
from . import at_exit
from .callbacks import Callbacks
from .entries import enter_on_thread
from .statuses import call_core

start_callbacks: list[Callable[[], None]] = []
stop_callbacks: list[Callable[["Workers"], None]] = []
"""They are called as any core starts and stops, so that the process can publish its figures."""


def find_caller(number: int) -> Any:
    """The thread or task that the core knows by this number, or None if it has been freed."""
    reference = callers.get(number)
    return reference and reference()


class Workers(ABC):
    """Watches a core's wake-up descriptor and runs its jobs, until the core has finished.

    It outlives the pool, and never keeps the pool alive.
    """

    _close_methods: ClassVar[tuple[str, ...]] = ("close",)

    def __init__(self, core: Core, pointer: Any, callbacks: Callbacks) -> None:
        self.core = core
        self.pointer = pointer
        self.name = text(lib.anp_core_name(pointer))
        self.label = f"pool {self.name!r}"
        self._label_length = len(text(lib.anp_core_label(pointer)))
        self.callbacks: Callable[[], Callbacks | None] = weakref.ref(callbacks)
        self.journal = Journal()
        self._warned_of_no_close = threading.Lock()  # a flag that only one worker can set
        self._last_named: tuple[object, str | None] = None, None
        self._exchanges = None
        if (cap := callbacks.config.options.get("global_cap")) and cap._server:
            from .._cap.exchanges import CapExchanges  # here, so that `import anypool` does not

            self._exchanges = CapExchanges(cap._server, self.name)

    def _start_core(self) -> None:
        """Raises if the pool is closed."""
        call_core(lib.anp_core_start, self.pointer)
        if self._exchanges:
            self._exchanges.start(self.pointer)
        for callback in start_callbacks:
            callback()

    def hold_callbacks(self, callbacks: Callbacks) -> None:
        """Holds the callbacks strongly: the pool is being collected, but has resources left."""
        self.callbacks = lambda: callbacks

    def restore_callbacks(self, callbacks: Callbacks) -> None:
        """Lets a finaliser use the pool: the collector clears weak references before finalisers."""
        if self.callbacks() is None:
            self.hold_callbacks(callbacks)

    @abstractmethod
    def caller(self) -> int:
        """The number that identifies the running code to the core. 0 stands for its thread."""

    @abstractmethod
    def name_of(self, holder: int) -> str | None:
        """A name, such as "thread 'crawl-2'", for a caller's number. It works from any thread."""

    @abstractmethod
    def close_at_exit(self) -> Callable[[float], object] | None:
        """Begins to close. May return a function that waits for the close, up to a time limit."""

    @abstractmethod
    def _spawn_worker(self, ticket: Ticket) -> None: ...

    def _handle_wakeup(self) -> bool:
        """Does all that the core may have signalled for. Returns whether the core has finished."""
        lib.anp_wakeups_clear(self.pointer)
        self.core.wake_and_forget()
        self.spawn_wanted_workers()
        return bool(lib.anp_core_is_finished(self.pointer))

    def spawn_wanted_workers(self) -> None:
        # The core asks for no other worker until this one has joined, or its failure is reported.
        while lib.anp_spawn_take(self.pointer):
            try:
                self._spawn_worker(Ticket(self.core))
            except Exception as error:
                reason = {"message": f"cannot start a worker: {error!r}".encode()[:200]}
                lib.anp_spawn_failed(self.pointer, ffi.new("anypool_error *", reason))

    def _shut_down(self) -> None:
        lib.anp_core_stop(self.pointer)
        self.core.wake_and_forget()
        at_exit.running.discard(self)
        for callback in stop_callbacks:
            callback(self)

    def warn(self, message: str) -> None:
        lib.anp_core_warn(self.pointer, message.encode())

    def keep_resources(self, callbacks: Callbacks) -> None:
        """From now on, no resource is destroyed for its age or after an interruption."""
        lib.anp_core_stop_evicting(self.pointer)
        callbacks.block_errors.discards_on_interrupt = False

    def entering(self, open: Callable[[], object]) -> partial[Any]:
        """The create of a pool from `from_context`. It gives an `Entry`."""
        return partial(enter_on_thread, open)

    def close_resource(self, resource: object) -> object:
        """The default `destroy`."""
        kill = killer_for(resource)
        for name in () if kill else self._close_methods:
            if callable(close := getattr(resource, name, None)):
                return close()
        if self._warned_of_no_close.acquire(blocking=False):
            problem = "no close() that stops them, so they are killed"
            problem = problem if kill else "no close(), so they are only dropped"
            self.warn(f"its resources have {problem}: pass a destroy callback")
        return kill(resource) if kill else None

    def describe(self, report: Any, token: Token | None) -> str:
        """An anp_report's message, with the names of its holder and its key, if they are known."""
        message = self._with_holder(report)
        if token is None or token.text is None:
            return message
        start = self._label_length
        return f"{message[:start]}key {token.text!r}: {message[start:]}"

    def _with_holder(self, report: Any) -> str:
        message: bytes = ffi.string(report.error.message)
        holder = report.holder and (
            self.core.origins.get(report.lease) or self._name_holder(report)
        )
        if not holder:
            return message.decode(errors="replace")
        before, after = message[: report.holder_start], message[report.holder_end :]
        return f"{before.decode(errors='replace')}{holder}{after.decode(errors='replace')}"

    def _name_holder(self, report: Any) -> str | None:
        """Keeps the last name, since the holder may end before a timeout's event is delivered."""
        key = report.lease, report.holder
        last_key, name = self._last_named
        if key != last_key:
            name = self.name_of(report.holder)
            self._last_named = key, name
        return name

    def read_event(self, callbacks: Callbacks, raw: Any, token: Token | None) -> Event | None:
        """From an `anp_event *`. None for a routine event that nobody would see."""
        kind, reason = text(lib.anypool_event_name(raw.kind)), REASONS.get(raw.reason)
        self.journal.count(kind, reason, token.hash if token else None)
        is_routine = kind in ROUTINE
        if is_routine and callbacks.config.options.get("on_event") is None and not logs_routine():
            return None
        code = raw.cause.code if raw.has_cause else 0
        if raw.after_overflow:
            callbacks.forget_unreported()
        if raw.kind == lib.ANYPOOL_EVENT_TIMEOUT:
            error = callbacks.create_errors.find(code, token)
        else:
            error = callbacks.reported_error(code)
        message = self.describe(raw.report, token)
        event = Event(kind=kind, pool=self.name, message=message, reason=reason, error=error)
        if token:
            object.__setattr__(event, "_key", token.key)
        if not is_routine:
            self.journal.add(kind, message[self._label_length :])
        return event
