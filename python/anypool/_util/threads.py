"""Starts and finds threads, and has one that runs whatever is submitted to it."""

import _thread
import queue
import threading
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TypeAlias

from .._errors import PoolError
from .registry import Registry

Ready: TypeAlias = Callable[[], object]
"""A new thread calls this when it is set up. If it ends before that, its start has failed."""

_CHECK_EVERY = 0.01

_started: Registry[threading.Thread] = Registry()


def held_lock() -> threading.Lock:
    """A lock to sleep on, until another thread releases it."""
    lock = threading.Lock()
    lock.acquire()
    return lock


def _call_shielded(function: Callable[[], object]) -> None:
    """Makes the call on a low-level thread, and waits for it. No Ctrl-C arrives there, so none can
    leave one of `threading`'s locks held. A thread that is started there inherits no context.
    """
    done = held_lock()
    failures: list[Exception] = []

    def call() -> None:
        try:
            function()
        except Exception as error:
            failures.append(error)
        finally:
            done.release()

    _thread.start_new_thread(call, ())
    done.acquire()
    if failures:
        raise failures.pop()  # its traceback holds this frame, so the list must let go of it


def start_thread(
    name: str, target: Callable[[], object], *, shielded: bool = False
) -> threading.Thread:
    """Runs `target` on a daemon thread. A `shielded` start is slower, but safe from Ctrl-C."""
    thread = threading.Thread(target=target, name=name, daemon=True)
    _started.add(thread)
    if shielded:
        _call_shielded(thread.start)
    else:
        thread.start()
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


def _serve(inbox: "queue.SimpleQueue[Callable[[], object] | None]") -> None:
    while (work := inbox.get()) is not None:
        work()
        del work  # otherwise it would keep a resource alive until the next call


class SerialThread:
    """Unlike an executor's thread, this thread is a daemon. So it still works in an exit handler,
    and a stuck call does not delay the exit.
    """

    def __init__(self, name: str, *, shielded: bool = False) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        try:
            self.thread = start_thread(name, partial(_serve, self._inbox), shielded=shielded)
        except BaseException:
            self.stop()  # the thread may be running even so
            raise

    def submit(self, work: Callable[[], object]) -> None:
        """`work` must not raise. Safe in a finaliser."""
        self._inbox.put(work)

    def stop(self) -> None:
        """The thread ends once it has run all that was submitted before. Safe in a finaliser."""
        self._inbox.put(None)
