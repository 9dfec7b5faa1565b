"""A wrapper for objects that work only on the thread that made them."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar

from .._binding import call_locked
from .._errors import PoolError
from .._util.arguments import wrong_type
from .._util.managers import check_open, plain_manager, refuse_manager_function
from .._util.processes import killer_for
from .._util.threads import Reply, SerialThread, join_interruptibly
from . import at_exit

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")


def _close(thing: object) -> None:
    if kill := killer_for(thing):
        kill(thing)
    elif callable(close := getattr(thing, "close", None)):
        close()


class _Cell(Generic[T]):
    """Holds the object, and is touched only on its thread, so that it is also freed there."""

    def __init__(self, destroy: Callable[[T], object]) -> None:
        self._destroy = destroy
        self._content: list[T] = []

    def fill(self, create: Callable[[], T]) -> None:
        self._content.append(create())

    def apply(self, function: Callable[[T], R]) -> R:
        if not self._content:
            raise PoolError("the ThreadBound is closed")
        return function(self._content[0])

    def empty(self) -> None:
        if self._content:
            self._destroy(self._content.pop())


class ThreadBound(Generic[T]):
    """Makes an object on a thread of its own, and does everything to it there.

    Without a `destroy`, the object's `close()` is called if it has one. To pool such objects, write
    `Pool(lambda: ThreadBound(create))`.
    """

    __module__ = "anypool"
    _process = 0  # matches no process, until there is a thread to stop

    def __init__(
        self, create: Callable[[], T], destroy: Callable[[T], object] | None = None
    ) -> None:
        if not callable(create):
            raise wrong_type("create", "callable", create)
        if destroy is not None and not callable(destroy):
            raise wrong_type("destroy", "callable", destroy)
        refuse_manager_function(create)
        self._cell: _Cell[T] = _Cell(_close if destroy is None else destroy)
        self._lock = threading.RLock()  # so that no work is submitted after the close
        self._closing: Reply[None] | None = None
        self._serial = SerialThread(f"{threading.current_thread().name}-bound", shielded=True)
        self._process = os.getpid()
        try:
            self._run(partial(self._cell.fill, create))
        except BaseException:
            self._begin_close()  # after an interrupt, the object may still be created
            raise

    @classmethod
    def from_context(cls, open: Callable[[], AbstractContextManager[R]]) -> "ThreadBound[R]":
        """Enter `open()` on the thread, and hold what it gives. `close` leaves it there."""
        check_open(open, has_loop=False)
        stack = ExitStack()
        make: Callable[..., ThreadBound[R]] = cls  # type: ignore[assignment]
        bound = make(lambda: stack.enter_context(plain_manager(open())), lambda _: stack.close())
        bound._serial.held.append(stack)  # or a forked child's exit would finalise the manager
        bound._close_at_exit()
        return bound

    def call(self, fn: Callable[Concatenate[T, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run `fn(obj, *args, **kwargs)` on the object's thread, and return or raise as it does."""
        return self._run(partial(self._cell.apply, lambda obj: fn(obj, *args, **kwargs)))

    def close(self) -> None:
        """Destroy the object on its thread, after the calls already made. Safe to repeat."""
        if self._process != os.getpid():  # the thread is in the parent, and cannot be joined
            return
        is_first = self._begin_close()
        if self._closing and threading.current_thread() is not self._serial.thread:
            join_interruptibly(self._serial.thread)
            if is_first:
                self._closing.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._begin_close()

    def _close_at_exit(self) -> None:
        """The exit then also waits for a close that has begun, as when this object is collected."""
        reference, thread, process = weakref.ref(self), self._serial.thread, self._process

        def close() -> Callable[[float], object] | None:
            if bound := reference():
                bound._begin_close()
            return thread.join if process == os.getpid() else None

        self._serial.held.append(close)
        at_exit.after_pools.add(close)

    def _run(self, work: Callable[[], R]) -> R:
        if self._process != os.getpid():
            raise PoolError("the ThreadBound's thread is in the parent process")
        if threading.current_thread() is self._serial.thread:
            return work()
        return call_locked(self._lock, lambda: self._submit(work)).result()

    def _submit(self, work: Callable[[], R]) -> Reply[R]:
        if self._closing:
            raise PoolError("the ThreadBound is closed")
        reply = Reply(work)
        self._serial.submit(reply.run)
        return reply

    def _begin_close(self) -> bool:
        """Returns whether this call was the first to begin the close."""
        return self._process == os.getpid() and call_locked(self._lock, self._submit_close)

    def _submit_close(self) -> bool:
        is_first = self._closing is None
        self._closing = self._closing or self._submit(self._cell.empty)
        self._serial.stop()  # on every call, since Ctrl-C may have cut the first call short
        return is_first
