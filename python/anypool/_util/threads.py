"""Starts, finds and waits for threads, and runs calls on them."""

import _thread
import queue
import threading
from collections.abc import Callable
from contextvars import Context
from functools import partial
from time import monotonic
from typing import Any, Generic, TypeAlias, TypeVar

from .._errors import PoolError
from .greenlets import ending_at_fork
from .registry import Registry

R = TypeVar("R")

Ready: TypeAlias = Callable[[], object]
"""A new thread calls this when it is set up. If it ends before that, its start has failed."""

# A signal interrupts a wait only if it is delivered to the main thread while that thread is asleep,
# and on Windows not even then. So the main thread wakes this often, to notice any other signal.
MAIN_THREAD_SLEEP = 0.05

_CHECK_EVERY = 0.01

_started: Registry[threading.Thread] = Registry()


def held_lock() -> threading.Lock:
    """A lock to sleep on, until another thread releases it."""
    lock = threading.Lock()
    lock.acquire()
    return lock


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def join_interruptibly(thread: threading.Thread) -> None:
    while thread.is_alive():
        thread.join(MAIN_THREAD_SLEEP if is_main_thread() else None)


class Reply(Generic[R]):
    """The outcome of a call, for one reader.

    A Future would not do, since Ctrl-C can make its reader leave its lock held for ever.
    """

    def __init__(self, work: Callable[[], R]) -> None:
        self._work = work
        self._value: Any = None
        self._error: BaseException | None = None
        self._done = held_lock()

    def run(self) -> None:
        try:
            self._value = self._work()
        except BaseException as error:
            self._error = error
        del self._work
        self._done.release()

    def result(self) -> R:
        while not self._done.acquire(timeout=MAIN_THREAD_SLEEP if is_main_thread() else -1):
            pass
        value, error, self._value, self._error = self._value, self._error, None, None
        if error is None:
            return value  # type: ignore[no-any-return]
        try:
            raise error
        finally:
            del error  # its traceback holds this frame, which would make a cycle


def _call_shielded(function: Callable[[], object]) -> None:
    """Makes the call on a low-level thread, and waits for it. No Ctrl-C arrives there, so none can
    leave one of `threading`'s locks held. A thread that is started there inherits no context.
    """
    reply = Reply(function)
    _thread.start_new_thread(reply.run, ())
    reply.result()


def start_thread(
    name: str, target: Callable[[], object], *, shielded: bool = False
) -> threading.Thread:
    """Runs `target` on a daemon thread. A `shielded` start is slower, but safe from Ctrl-C."""
    thread = threading.Thread(target=ending_at_fork(target), name=name, daemon=True)
    _started.add(thread)
    if shielded and is_main_thread():
        _call_shielded(thread.start)
    else:
        Context().run(thread.start)
    return thread


def start_thread_for_caller(pool: str, role: str, target: Callable[[Ready], object]) -> None:
    """Starts the thread `<pool>-<role>` from one of the user's calls, or raises PoolError."""

    def start() -> None:
        ready = threading.Event()
        thread = start_thread(f"{pool}-{role}", partial(target, ready.set))
        while not ready.wait(_CHECK_EVERY):
            if not (thread.is_alive() or ready.is_set()):
                raise RuntimeError("the new thread ended before it was ready")

    try:
        _call_shielded(start)
    except RuntimeError as error:
        raise PoolError(f"pool {pool!r}: cannot start a thread: {error!r}") from error


def join_all(deadline: float) -> None:
    """Waits for every thread that was started here."""
    for thread in _started.members():
        if thread.is_alive():
            thread.join(max(0, deadline - monotonic()))


def find_thread(ident: int | None) -> threading.Thread | None:
    """The live thread with this ident. It is None for a thread that Python does not know."""
    return threading._active.get(ident)  # type: ignore[attr-defined, no-any-return]


def _serve(inbox: "queue.SimpleQueue[Callable[[], object] | None]", _held: object) -> None:
    while (work := inbox.get()) is not None:
        work()
        del work  # otherwise it would keep a resource alive until the next call


class SerialThread:
    """Unlike an executor's thread, this thread is a daemon. So it still works in an exit handler,
    and a stuck call does not delay the exit.
    """

    def __init__(self, name: str, *, shielded: bool = False) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self.held: list[object] = []
        """The thread's frame holds these while it runs, and in a forked child for ever."""
        serve = partial(_serve, self._inbox, self.held)
        try:
            self.thread = start_thread(name, serve, shielded=shielded)
        except BaseException:
            self.stop()  # the thread may be running even so
            raise

    def submit(self, work: Callable[[], object]) -> None:
        """`work` must not raise. Safe in a finaliser."""
        self._inbox.put(work)

    def stop(self) -> None:
        """The thread ends once it has run all that was submitted before. Safe in a finaliser."""
        self._inbox.put(None)
