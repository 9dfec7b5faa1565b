"""Destroys the idle resources of every pool that is still open when the process ends."""

import atexit
import logging  # noqa: F401 (its exit handler must run after this module's, which may log)
import multiprocessing.util  # so must this one's, which waits for any process that a pool holds
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any, Protocol, TypeAlias

from .._binding import IN_SUBINTERPRETER, Core, lib
from .._errors import ClosedByExit
from .._util.registry import Registry
from .._util.threads import join_all

_EXIT_TIMEOUT = 5.0

_Wait: TypeAlias = Callable[[float], object] | None
"""Waits for a close that has begun, up to a time limit."""


class _Workers(Protocol):
    """What the exit handler needs of a `Workers`."""

    core: Core
    pointer: Any

    def close_at_exit(self) -> _Wait: ...


running: set[_Workers] = set()
"""The workers of every pool that has started and not finished."""

after_pools: Registry[Callable[[], _Wait]] = Registry()
"""Each is as `close_at_exit`, for something that a pool's callbacks may use. It is held weakly."""

after_closing: list[Callable[[], None]] = []
"""Each is called last, when the counts are final."""

_closing: list[_Workers] = []


def is_under_way() -> bool:
    return bool(_closing)


def _silence_daemon_threads() -> None:
    """The default hook ignores a SystemExit, but would print a subclass of SystemExit."""
    report = threading.excepthook
    threading.excepthook = lambda ended: None if ended.exc_type is ClosedByExit else report(ended)


def _wait_for(waits: list[_Wait], deadline: float) -> None:
    for wait in filter(None, waits):
        wait(deadline - monotonic())


def _close_all() -> None:
    _silence_daemon_threads()
    deadline = monotonic() + _EXIT_TIMEOUT
    own = [each for each in running.copy() if not each.core.inherited and each not in _closing]
    _closing.extend(own)
    _wait_for([workers.close_at_exit() for workers in own], deadline)
    _wait_for([close() for close in after_pools.members()], deadline)
    for callback in after_closing:
        callback()
    if IN_SUBINTERPRETER:
        # Python aborts the process if a subinterpreter ends while it still has a thread.
        for workers in own:
            lib.anp_core_abandon_leases(workers.pointer)
        join_all(deadline)


def _other_threads() -> list[threading.Thread]:
    """The other threads that the process will wait for before it exits."""
    own = (threading.current_thread(), threading.main_thread())
    return [t for t in threading.enumerate() if t not in own and t.is_alive() and not t.daemon]


def _close_after_others() -> None:
    while others := _other_threads():
        others[0].join()
    _close_all()


def _close_in_multiprocessing() -> None:
    """Runs before the process joins its threads, and those threads may still need their pools."""
    if _other_threads():
        threading.Thread(target=_close_after_others, name="anypool-exit").start()
    else:
        _close_all()


def _register_with_multiprocessing(_: object = None) -> None:
    """A multiprocessing child may skip atexit, and does not inherit its parent's finalizers."""
    if multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, _close_in_multiprocessing, exitpriority=0)


# Exit handlers run in reverse order. Registering at import makes this handler run after the
# program's own handlers, which may still use their pools.
atexit.register(_close_all)
_register_with_multiprocessing()
multiprocessing.util.register_after_fork(_close_all, _register_with_multiprocessing)
