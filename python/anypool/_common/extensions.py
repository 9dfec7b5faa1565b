"""What an integration's own callbacks can tell the pool, beyond what a user's can."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple


class Irreplaceable(NamedTuple):
    """`create` returns this for a resource that holds the only copy of its data."""

    resource: object


class WarningReset(ABC):
    """A `reset`, in a pool for threads, that may find that it undoes what its borrower wanted."""

    @abstractmethod
    def __call__(self, resource: Any) -> None:
        """Runs after an exception has left the block."""

    @abstractmethod
    def after_clean_exit(self, resource: Any) -> str | None:
        """Runs after any other lease. May return a warning."""
