"""State that a forked child must not inherit, such as totals, or a lock that may be held."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Goes by the pid, since a fork that is made from C runs no `os.register_at_fork` hook."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_pid: dict[int, T] = {}

    def get(self) -> T:
        """This process's value, which is made at the first call. Racing threads get one value."""
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid.setdefault(pid, self._make())
            for ancestor in self._by_pid.copy().keys() - {pid}:  # a descendant may reuse its pid
                self._by_pid.pop(ancestor, None)
        return self._by_pid[pid]
