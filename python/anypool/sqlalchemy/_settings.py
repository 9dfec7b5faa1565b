"""Turns QueuePool's arguments, and those of `with_options`, into a pool's options."""

from dataclasses import dataclass

from .._lowlevel import LARGEST_SIZE, AnyOptions, Options, check_names
from .._util.arguments import Duration, count, is_auto, seconds

_OFF_AT_ZERO = {"min_idle", "spares", "max_surge"}
_ABOUT_CREATING = {"max_creating", "fail_fast", "fail_fast_on", "max_backoff", "callback_timeout"}
# A global cap goes by how long a create takes, so a record must not come without its connection.
_ABOUT_CREATING |= _OFF_AT_ZERO | {"global_cap"}
_ABOUT_CHECKING = {"validate_after", "keepalive_interval"}

_DISCONNECTS = "SQLAlchemy decides which errors end a connection: see its handle_error event"
_REFUSED = {
    "max_shares": "a connection has one transaction, and so one borrower",
    **dict.fromkeys(AnyOptions.__optional_keys__ - Options.__optional_keys__, "it has no keys"),
    "discard_on": _DISCONNECTS,
    "discard_on_interrupt": _DISCONNECTS,
    "keep_on": _DISCONNECTS,
}
OPTION_NAMES = Options.__optional_keys__ - _REFUSED.keys()


def check_options(options: Options) -> None:
    for name in options:
        if name.startswith("pool_") or name == "max_overflow":
            raise TypeError(f"{name} is an argument of create_engine, not of with_options")
    check_names(options)
    for name, reason in _REFUSED.items():
        if name in options:
            raise TypeError(f"{name} is not for an AnyPool: {reason}")


@dataclass(frozen=True)
class Settings:
    options: Options
    pool_size: int
    """As it was given. QueuePool takes a negative size too, and then keeps every connection."""
    max_idle: int
    """The most connections to keep idle, or 0 for no limit."""
    timeout: float | None
    workers_connect: bool
    """If false, the caller connects, as with QueuePool: in its own context, with no time limit."""
    workers_check: bool


def settings_for(
    pool_size: int, max_overflow: int, timeout: Duration | None, own: Options
) -> Settings:
    pool_size, max_overflow = count("pool_size", pool_size), count("max_overflow", max_overflow)
    if "max_size" in own:
        pool_size = max_size = count("max_size", own["max_size"])
    elif pool_size == 0 or max_overflow < 0:
        max_size = LARGEST_SIZE  # for SQLAlchemy's "no limit"
    else:
        max_size = min(pool_size + max_overflow, LARGEST_SIZE)
        if max_size < 1:
            raise ValueError(
                f"pool_size={pool_size} and max_overflow={max_overflow} allow no connection: "
                "for no limit, set pool_size to 0"
            )
    if 0 < pool_size < count("min_idle", own.get("min_idle", 0)):
        raise ValueError(f"min_idle must not exceed pool_size, which is {pool_size}")

    name = "acquire_timeout" if "acquire_timeout" in own else "pool_timeout"
    timeout = own.get("acquire_timeout", timeout)
    limit = None if timeout is None else seconds(name, timeout)
    if limit is not None and limit < 0:
        raise ValueError(f"{name} must be zero or more, or None for no limit, not {timeout!r}")

    given = {name for name, value in own.items() if value is not None}
    given -= {"callback_timeout"} if is_auto(own.get("callback_timeout")) else set()
    given -= {name for name in _OFF_AT_ZERO if own.get(name) == 0}
    return Settings(
        options=own | {"max_size": max_size, "acquire_timeout": limit},
        pool_size=pool_size,
        max_idle=max(min(pool_size, max_size), 0),
        timeout=limit,
        workers_connect=bool(given & _ABOUT_CREATING),
        workers_check=bool(given & _ABOUT_CHECKING),
    )
