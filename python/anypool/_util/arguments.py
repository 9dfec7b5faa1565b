"""Checks what users pass, and turns flags, numbers and durations into the core's integers."""

import inspect
import math
import operator
import sys
from contextlib import suppress
from datetime import timedelta
from numbers import Real
from types import CoroutineType, EllipsisType, NoneType
from typing import Any, TypeAlias

from .._binding import lib

Duration: TypeAlias = float | timedelta
Timeout: TypeAlias = Duration | EllipsisType | None

NEVER: int = lib.ANYPOOL_NEVER

_PLAIN_TYPES = NoneType, bool, int, str


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def flag(name: str, value: object, wanted: str = "True or False") -> bool:
    if not isinstance(value, bool):
        raise wrong_type(name, wanted, value)
    return value


def _fit(number: float) -> int:
    """Clamps to the core's range, without the lowest integers, which mean "default" and "auto"."""
    return round(max(1 - NEVER, min(number, NEVER)))


def count(name: str, value: Any, wanted: str = "an integer") -> int:
    if not isinstance(value, bool):
        with suppress(TypeError):
            return _fit(operator.index(value))
    raise wrong_type(name, wanted, value)


def finite_count(name: str, value: object, wanted: str = "an integer") -> int:
    """As `count`, but a number that is far too large is not taken for "no limit"."""
    return min(count(name, value, wanted), NEVER - 1)


def _is_decimal(value: object) -> bool:
    """It does not import `decimal`: a program that has a Decimal has done that."""
    return isinstance(value, getattr(sys.modules.get("decimal"), "Decimal", ()))


def _as_float(value: Any) -> float | None:
    """None unless the value is a real number. numpy.timedelta64 only pretends to be one."""
    if isinstance(value, bool) or not (isinstance(value, Real) or _is_decimal(value)):
        return None
    try:
        return float(value)
    except OverflowError:
        return -math.inf if value < 0 else math.inf
    except ValueError:  # a signalling NaN
        return math.nan
    except TypeError:
        return None


def seconds(name: str, value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    number = _as_float(value)
    if number is None:
        raise wrong_type(name, "a number of seconds or a timedelta", value)
    if math.isnan(number):
        raise ValueError(f"{name} must not be NaN")
    return number


def milliseconds(name: str, value: object) -> int:
    """Never rounds to zero, since for most options zero has a special meaning."""
    exact = seconds(name, value) * 1000
    return _fit(exact) or (exact > 0) - (exact < 0)


def head_start_ms(head_start: object) -> int:
    if not isinstance(head_start, int) and math.isinf(seconds("head_start", head_start)):
        raise ValueError(f"head_start must be finite, not {head_start!r}")
    return milliseconds("head_start", head_start)


def rest_ms(name: str, value: object) -> int:
    """Rounds up, so that a key is never lent before the time that its server named."""
    if (span := milliseconds(name, value)) < 0:
        raise ValueError(f"{name} must be zero or more, not {value!r}")
    return span + (span < NEVER and span / 1000 < seconds(name, value))


def timeout_seconds(timeout: object, default: float) -> float:
    """The seconds that a call may wait, which may be infinite."""
    if timeout is ...:
        return default
    if timeout is None:
        return math.inf
    if type(timeout) is float and timeout >= 0:  # the usual case, without the slow checks
        return timeout
    limit = seconds("timeout", timeout)
    if limit < 0:
        raise ValueError(f"timeout must be zero or more, or None for no limit, not {timeout!r}")
    return limit


def is_async(function: object) -> bool:
    return _is_async_function(function) or _is_async_function(type(function).__call__)


def _is_async_function(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def is_awaitable(result: object) -> bool:
    """As `inspect.isawaitable`, which is slow to say no."""
    kind = type(result)
    return kind is CoroutineType or (kind not in _PLAIN_TYPES and inspect.isawaitable(result))


def check_one_argument(name: str, callback: object, argument: str) -> None:
    """Checks the signature now, since a TypeError on a worker would reach no caller.

    Only functions and methods are checked: other callables may report a wrong signature.
    """
    if inspect.isfunction(callback) or inspect.ismethod(callback):
        try:
            inspect.signature(callback, follow_wrapped=False).bind(None)
        except TypeError as error:
            raise TypeError(f"{name} must take one argument, the {argument}: {error}") from None
