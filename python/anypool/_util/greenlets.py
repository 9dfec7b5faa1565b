"""Under gevent the package's threads are greenlets, which unlike threads outlive a fork."""

import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

_running: set[Any] = set()


def find_getcurrent() -> Callable[[], Any] | None:
    """gevent's `getcurrent`, if threads are greenlets."""
    monkey = sys.modules.get("gevent.monkey")
    patched = monkey and monkey.is_module_patched("threading")
    return sys.modules["gevent"].getcurrent if patched else None


def ending_at_fork(target: Callable[[], object]) -> Callable[[], object]:
    """A thread's target that, even as a greenlet, does not go on in a forked child."""
    return partial(_run, target) if find_getcurrent() else target


def _run(target: Callable[[], object]) -> None:
    gevent, thread = sys.modules["gevent"], threading.current_thread()
    _running.add(gevent.getcurrent())
    try:
        target()
    except gevent.GreenletExit:
        pass
    finally:
        _running.discard(gevent.getcurrent())
        # A child's `threading` has forgotten the thread, and would fail to remove it.
        threading._active[threading.get_ident()] = thread  # type: ignore[attr-defined]


def _kill_in_child() -> None:
    for greenlet in _running.copy():
        if greenlet is not sys.modules["gevent"].getcurrent():
            greenlet.kill(block=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kill_in_child)
