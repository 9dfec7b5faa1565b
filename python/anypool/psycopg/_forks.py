"""Makes `os.fork` wait for the connects and checks that other threads have under way.

libpq and OpenSSL take process-wide locks. A lock that is held during a fork stays held in the
child, whose connects then block for ever.

A call adds itself to `_calls` and then reads `_forks`; a fork does the reverse, so at least one of
the two sees the other. There is no lock here, because a child could inherit that one too.
"""

import os
import time
from collections.abc import Callable, Iterable
from threading import get_native_id
from typing import Any

from ._steps import done

_LONGEST_WAIT = 1.0
_POLL_INTERVAL = 0.001

# Native ids, because under gevent `get_ident` names a greenlet, which a fork cannot wait for.
_calls: dict[object, tuple[int, int]] = {}
"""The process and the thread of each call. A child ignores the calls of its parent."""
_forks: set[tuple[int, int]] = set()
"""The process and the thread of each fork."""


def _this_thread() -> tuple[int, int]:
    return os.getpid(), get_native_id()


def _has_another_thread(threads: Iterable[tuple[int, int]]) -> bool:
    own_process, own_thread = _this_thread()
    return any(process == own_process and thread != own_thread for process, thread in threads)


async def run_between_forks(call: Callable[[], Any], sleep: Callable[[float], Any]) -> Any:
    """Runs `call` when no fork is under way. `sleep` is the thread's or the event loop's."""
    key = object()
    try:
        _calls[key] = _this_thread()
        while _has_another_thread(_forks.copy()):
            del _calls[key]
            await done(sleep(_POLL_INTERVAL))
            _calls[key] = _this_thread()
        return await done(call())
    finally:
        _calls.pop(key, None)


def _before_fork() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    _forks.add(_this_thread())
    while _has_another_thread(_calls.copy().values()) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)


def _after_fork_in_parent() -> None:
    _forks.discard(_this_thread())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_forks.clear
    )
