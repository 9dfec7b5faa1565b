"""Encodes SQL and its parameters for libpq. Errors never quote a value: it may be a secret."""

from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from typing import TypeAlias
from uuid import UUID

from .._util.arguments import wrong_type

Binary: TypeAlias = bytes | bytearray | memoryview
Param: TypeAlias = str | int | float | Decimal | UUID | date | time | Binary | None

_MAX_PARAMS = 65535  # the protocol counts them in 16 bits


def encode(name: str, text: object, errors: str = "strict") -> bytes:
    if not isinstance(text, str):
        raise wrong_type(name, "a string", text)
    if "\0" in text:
        raise ValueError(f"{name} must not contain a NUL character, which PostgreSQL cannot take")
    try:
        return text.encode(errors=errors)
    except UnicodeEncodeError as error:
        position = error.start
    # Raised outside the handler, because the UnicodeEncodeError holds the text.
    raise ValueError(f"{name} has a lone surrogate at position {position}")


def _as_text(name: str, value: object) -> str:
    """A number uses its base class's repr, because an enum's own repr gives its name."""
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int():
            return int.__repr__(value)
        case float():
            return float.__repr__(value)
        case bytes() | bytearray() | memoryview():
            return f"\\x{value.hex()}"
        case Decimal() | UUID() | date() | time():
            return str(value)
    raise wrong_type(name, "None, a string, a number, bytes, a UUID, a date or a time", value)


def encode_params(params: Sequence[Param]) -> tuple[bytes | None, ...]:
    if isinstance(params, str | Binary) or not isinstance(params, Sequence):
        raise wrong_type("params", "a tuple or a list, with a value for each of $1, $2...", params)
    if len(params) > _MAX_PARAMS:
        raise ValueError(f"a query takes at most {_MAX_PARAMS} params, not {len(params)}")
    return tuple(
        None if value is None else encode(f"${number}", _as_text(f"${number}", value))
        for number, value in enumerate(params, 1)
    )
