"""A weak set that any thread may add to while another reads it, which `weakref.WeakSet` is not."""

import weakref
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")


class Registry(Generic[T]):
    def __init__(self) -> None:
        self._members: dict[int, weakref.ref[T]] = {}

    def add(self, member: T) -> None:
        # A callback written in Python would swallow a Ctrl-C.
        self._members[id(member)] = weakref.ref(member, partial(self._members.pop, id(member)))

    def members(self) -> list[T]:
        references = self._members.copy().values()
        return [member for reference in references if (member := reference()) is not None]
