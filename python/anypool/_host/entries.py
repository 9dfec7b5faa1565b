"""What a pool from `from_context` holds: for each resource, a context manager that is entered.

The core holds the entry, and the binding lends the entry's `resource`. So two managers that give
the same object, such as None, are never confused.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from .._binding import IN_SUBINTERPRETER
from .._util.managers import plain_manager
from .thread_bound import ThreadBound


@dataclass(frozen=True, repr=False)
class Opener:
    """Stands in a Config as its `create`. Pickles name this class and its field."""

    open: Callable[..., Any]

    def __call__(self, *key: object) -> Any:
        """The manager, which is not yet entered."""
        return self.open(*key)


class Entry(ABC):
    resource: object = None

    @abstractmethod
    def leave(self) -> object:
        """The destroy."""

    @abstractmethod
    def leave_without_loop(self) -> bool:
        """For when the pool's event loop has ended. Returns whether the manager has been left."""


class ThreadEntry(Entry):
    """Has a thread of its own. A worker would not do: the destroy would have to wait for any call
    that the worker is stuck in, and managers would see each other's thread-local state.
    """

    def __init__(self) -> None:
        self._bound: ThreadBound[ExitStack[Any]] = ThreadBound(ExitStack)
        if IN_SUBINTERPRETER:  # it must have no thread when it ends, even for a lent resource
            self._bound._close_at_exit()

    def call(self, function: Callable[[], object]) -> Any:
        """Calls the function on the entry's thread. If it raises, the entry has ended."""
        return self._call(lambda _: function())

    def enter(self, open: Callable[[], object]) -> "ThreadEntry":
        self.resource = self._call(lambda stack: stack.enter_context(plain_manager(open())))
        return self

    def _call(self, function: Callable[[ExitStack[Any]], object]) -> Any:
        try:
            return self._bound.call(function)
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        self.resource = None
        self._bound.close()

    def leave_without_loop(self) -> bool:
        self.leave()
        return True


def enter_on_thread(open: Callable[[], object]) -> Entry:
    return ThreadEntry().enter(open)
