"""Scenarios for anypool.native that need a process of their own: SCENARIO LIBRARY."""

import atexit
import os
import sys
import warnings
from pathlib import Path

at_exit = []
atexit.register(lambda: [check() for check in at_exit])  # early, so that it runs after anypool's
sys.path.append(str(Path(__file__).parents[1]))

import widgets  # noqa: E402
from support import fill, use  # noqa: E402

from anypool import native  # noqa: E402

ffi, lib = widgets.in_abi_mode(sys.argv[2])
pool = native.pool(ffi, lib.widget_new, [b"w"], destroy=lib.widget_free)


def expect_freed_at_exit(count):
    def check():
        assert lib.count(widgets.FREED) == count

    at_exit.append(check)


def on_dlclose():
    ffi.dlclose(lib)
    assert ffi.string(use(pool).name) == b"w"
    assert pool.close()


def on_fork():
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    parents = fill(pool, 3)
    if (child := os.fork()) == 0:
        assert use(pool) not in parents
        expect_freed_at_exit(1)
    else:
        assert os.waitpid(child, 0) == (child, 0)


def on_exit():
    """The idle handles are destroyed, and the lent one is not."""
    at_exit.append(pool.acquire().release)
    fill(pool, 3)
    expect_freed_at_exit(3)
    at_exit.reverse()


globals()[f"on_{sys.argv[1]}"]()
