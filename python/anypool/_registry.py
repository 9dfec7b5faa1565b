"""A weak set that any thread may add to while another reads it, which `weakref.WeakSet` is not."""

from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class Registry(Generic[T]):
    def __init__(self) -> None:
        self._members: WeakValueDictionary[int, T] = WeakValueDictionary()

    def add(self, member: T) -> None:
        self._members[id(member)] = member

    def members(self) -> list[T]:
        references = self._members.valuerefs()
        return [member for reference in references if (member := reference()) is not None]
