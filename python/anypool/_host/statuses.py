"""Turns the status of a call into the core into an exception."""

import sys
import threading
from collections.abc import Callable

from .._binding import ffi, lib, text
from .._errors import ClosedByExit, CreateError, PoolClosed, PoolError, PoolTimeout, TooManyWaiters
from . import at_exit

_ERRORS: dict[int, type[Exception]] = {
    lib.ANYPOOL_TIMEOUT: PoolTimeout,
    lib.ANYPOOL_CLOSED: PoolClosed,
    lib.ANYPOOL_TOO_MANY_WAITERS: TooManyWaiters,
    lib.ANYPOOL_CREATE_FAILED: CreateError,
    lib.ANYPOOL_INVALID_ARGUMENT: ValueError,
    lib.ANYPOOL_NO_MEMORY: PoolError,
    lib.ANYPOOL_NO_ROOM: PoolError,
    lib.ANYPOOL_STORE_FAILED: PoolError,
}


def _may_end_thread() -> bool:
    """True on a daemon thread, unless it runs an event loop, which has resources to destroy."""
    # Until asyncio has been imported, no loop can be running.
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", lambda: None)
    return threading.current_thread().daemon and running_loop() is None


def error_for(status: int, message: str) -> Exception:
    if status == lib.ANYPOOL_CLOSED and at_exit.is_under_way() and _may_end_thread():
        return ClosedByExit(message)
    return _ERRORS[status](message)


def call_core(function: Callable[..., int], *arguments: object) -> None:
    """Calls a C function whose last argument is an `anypool_error *`, and raises if it fails."""
    error = ffi.new("anypool_error *")
    if status := function(*arguments, error):
        raise error_for(status, text(error.message))
