"""The options that sort errors: `discard_on`, `keep_on` and `fail_fast_on`.

Each looks inside an exception group.
"""

import subprocess
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from typing import TypeAlias

from .._errors import PoolTimeout
from .._util.arguments import is_async

ErrorClass: TypeAlias = type[BaseException]
ErrorFilter: TypeAlias = (
    ErrorClass | tuple[ErrorClass, ...] | Callable[[BaseException], object] | None
)


def check_error_filter(name: str, given: object) -> None:
    if isinstance(given, tuple | type):
        classes = given if isinstance(given, tuple) else (given,)
        fits = all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in classes)
    else:
        fits = given is None or (callable(given) and not is_async(given))
    if not fits:
        raise TypeError(
            f"{name} must be an exception class, a tuple of them, or a plain function that "
            f"takes the exception, not {given!r}"
        )


def members(error: BaseException) -> list[BaseException]:
    """The error itself or, for a group, all the errors inside it that are not groups.

    It is no generator, since a Ctrl-C that comes while one is being finalised is lost.
    """
    if isinstance(error, BaseExceptionGroup):
        return [inner for member in error.exceptions for inner in members(member)]
    return [error]


def _matches(error: BaseException, error_filter: ErrorFilter) -> bool:
    if error_filter is None or isinstance(error_filter, tuple | type):
        return isinstance(error, error_filter or ())
    return bool(error_filter(error))


def matches_any(error: BaseException, error_filter: ErrorFilter) -> bool:
    """A group also matches in its own right, as it does in `BaseExceptionGroup.subgroup`."""
    if not isinstance(error, BaseExceptionGroup):
        return _matches(error, error_filter)
    if any(map(matches_any, error.exceptions, repeat(error_filter))):
        return True
    with suppress(Exception):  # a function that reads, say, `errno` is not meant for groups
        return _matches(error, error_filter)
    return False


def matches_all(error: BaseException, error_filter: ErrorFilter) -> bool:
    """Only the members are asked, since a group must not hide one that does not match."""
    return all(map(_matches, members(error), repeat(error_filter)))


def is_interruption(error: BaseException) -> bool:
    """Whether the error may have interrupted an exchange with the resource halfway."""
    if isinstance(error, PoolTimeout | GeneratorExit):
        return False
    timed_out = isinstance(error, TimeoutError | subprocess.TimeoutExpired)
    return timed_out or not isinstance(error, Exception)
