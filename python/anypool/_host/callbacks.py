"""Holds a pool's callbacks, and keeps the exceptions that they raise."""

import itertools
import traceback
from abc import ABC, abstractmethod
from types import CoroutineType
from typing import Any, NamedTuple, TypeAlias

from .._binding import lib
from .._util.log import logger
from .block_errors import BlockErrors
from .config import Config
from .create_errors import CreateErrors
from .error_filters import matches_any, members
from .keys import Keys

Failure: TypeAlias = tuple[int, bytes]
"""The code and message of an anypool_error. A code other than 0 identifies a kept exception."""

INTERRUPTED: Failure = 0, b"it was interrupted"

_LARGEST_CODE = 2**31 - 1


class CutShort(Exception):
    """Stands for the error of a call that the pool itself has stopped."""


def coroutine_error(result: "CoroutineType[object, object, object]") -> TypeError:
    """For the result of a `lambda: something_async()`, which would otherwise seem to succeed."""
    result.close()
    return TypeError("the callback returned a coroutine, which a Pool cannot await: use AsyncPool")


def _describe(error: BaseException) -> str:
    first, *others = members(error)
    try:
        text = "".join(traceback.format_exception_only(first)).strip()
    except Exception:  # an exception's own __getattr__ can break the traceback module
        text = type(first).__name__
    return f"{text} (and {len(others)} more in its group)" if others else text


class Callbacks:
    """Everything that may refer back to the pool's owner: callbacks, and errors with their frames.

    Workers hold this object only through a weak reference, so an unclosed pool can be collected.
    """

    def __init__(self, config: Config, block_errors: BlockErrors) -> None:
        self.config = config
        self.block_errors = block_errors
        self.create_errors = CreateErrors()
        self.keys: Keys | None = None
        self._codes = itertools.count()
        self._unreported: dict[int, BaseException] = {}

    def failure(self, error: BaseException) -> Failure:
        """Describes the exception for the core, and keeps it until its event has been delivered."""
        if type(error) is CutShort:
            return INTERRUPTED
        code = next(self._codes) % _LARGEST_CODE + 1
        self._unreported[code] = error
        # With this many errors the core's event queue is full, and the core is dropping the newest
        # events. So drop the previous error, whose event will never come.
        if len(self._unreported) > 2 * lib.ANP_MAX_QUEUED_EVENTS:
            self._unreported.pop(code - 1, None)
        return code, _describe(error).replace("\0", " ").encode(errors="backslashreplace")

    def validation_failure(self, verdict: object) -> Failure | None:
        """Judges what `validate` returned."""
        try:
            return None if verdict is None or verdict else (0, b"it returned a false value")
        except Exception as error:  # from the verdict's __bool__
            return self.failure(error)

    def reported_error(self, code: int) -> BaseException | None:
        return self._unreported.pop(code, None)

    def forget_unreported(self) -> None:
        self._unreported.clear()

    def is_permanent(self, error: BaseException, inline: bool = False) -> bool:
        """Whether `fail_fast_on` says that a retry will not cure this error from `create`."""
        try:
            return matches_any(error, self.config.options.get("fail_fast_on"))
        except BaseException as raised:
            if inline and not isinstance(raised, Exception):  # a worker has no caller to tell
                raise
            logger.exception("fail_fast_on failed, so the create will be retried as usual")
            return False


class Irreplaceable(NamedTuple):
    """An integration's `create` returns this for a resource with the only copy of its data."""

    resource: object


class WarningReset(ABC):
    """An integration's `reset`, in a pool for threads, that can warn of work that it undoes."""

    @abstractmethod
    def __call__(self, resource: Any) -> None:
        """Runs after an exception has left the block."""

    @abstractmethod
    def after_clean_exit(self, resource: Any) -> str | None:
        """Runs after any other lease. May return a warning."""
