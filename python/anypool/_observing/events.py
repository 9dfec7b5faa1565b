"""What a pool tells `on_event` and the log."""

import logging
from dataclasses import dataclass
from typing import Any

from .._util.log import logger

ROUTINE = "created", "destroyed"

# Other kinds are warnings. A timeout is not, since its caller gets an exception, and nor is a
# failed check, which is the pool doing its job.
_LEVELS = {
    **dict.fromkeys(ROUTINE, logging.DEBUG),
    "validation_failed": logging.INFO,
    "timeout": logging.INFO,
}


class _WithKey:
    """The key is no field, so that `repr`, `asdict` and a pickle never show it."""

    __slots__ = ("_key",)

    @property
    def has_key(self) -> bool:
        """Whether the event is about one key of a keyed pool. None is a key like any other."""
        return hasattr(self, "_key")

    @property
    def key(self) -> Any:
        """The key that the event is about, or None."""
        return getattr(self, "_key", None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Event(_WithKey):
    """Something that happened in a pool. Later releases may add kinds."""

    __module__ = "anypool"

    kind: str
    """created, create_failed, destroyed, validation_failed, timeout, leak, callback_stuck or
    warning."""
    pool: str
    """The pool's name."""
    message: str
    """One line."""
    reason: str | None = None
    """Why a resource was destroyed: a key of `Stats.destroyed_by`."""
    error: BaseException | None = None
    """What the callback raised."""


def logs_routine() -> bool:
    return logger.isEnabledFor(logging.DEBUG)


def log(event: Event, *, quietly: bool) -> None:
    level = logging.DEBUG if quietly else _LEVELS.get(event.kind, logging.WARNING)
    logger.log(level, "%s", event.message)
