"""Destroys the idle resources of every pool that is still open when the process ends."""

import atexit
import multiprocessing.util
import threading
from time import monotonic
from typing import TYPE_CHECKING

from ._errors import ClosedByExit

if TYPE_CHECKING:
    from ._crew import Crew

_DEADLINE = 5.0

crews: "set[Crew]" = set()
"""Those that have started and not finished."""

_closing: "list[Crew]" = []


def is_under_way() -> bool:
    return bool(_closing)


def _hush_daemon_threads() -> None:
    """The usual hook passes over a SystemExit, but not a subclass of it."""
    report = threading.excepthook
    threading.excepthook = lambda ended: None if ended.exc_type is ClosedByExit else report(ended)


def _close_all() -> None:
    _hush_daemon_threads()
    deadline = monotonic() + _DEADLINE
    own = [crew for crew in crews.copy() if not crew.core.inherited and crew not in _closing]
    _closing.extend(own)
    for wait in [crew.close_at_exit() for crew in own]:
        if wait:
            wait(deadline - monotonic())


def _others() -> list[threading.Thread]:
    """The threads that the process will wait for."""
    own = (threading.current_thread(), threading.main_thread())
    return [t for t in threading.enumerate() if t not in own and t.is_alive() and not t.daemon]


def _close_after_others() -> None:
    while others := _others():
        others[0].join()
    _close_all()


def _close_in_multiprocessing() -> None:
    """This comes before the process joins its threads, and they may still need their pools."""
    if _others():
        threading.Thread(target=_close_after_others, name="anypool-exit").start()
    else:
        _close_all()


def _register_with_multiprocessing(_: object = None) -> None:
    """Its children may skip atexit, and they forget the finalizers of their parents."""
    if multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, _close_in_multiprocessing, exitpriority=0)


# At import, so that it comes after the exit handlers of the program, which may use its pools.
atexit.register(_close_all)
_register_with_multiprocessing()
multiprocessing.util.register_after_fork(_close_all, _register_with_multiprocessing)
