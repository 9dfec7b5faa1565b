"""Global caps in a test's own directory."""

import io
import shutil
import tempfile
from functools import cache
from pathlib import Path

from support import ONE_CREATE, PATIENCE, use, wait_until

from anypool import GlobalCap, Pool


@cache
def _used_store(name, parent):
    store = tempfile.mkdtemp(dir=parent)
    with rival(GlobalCap(name, 1, store=store)) as pool:
        use(pool)
    return store


def new_cap(folder, limit, name="orders", **arguments):
    """Its store begins as a copy of a used one, which spares the test a new store's pause."""
    if not (store := Path(folder, "caps")).exists():
        shutil.copytree(_used_store(name, folder.parent), store)
    return GlobalCap(name, limit, store=store, **arguments)


def broken_cap(folder, **arguments):
    """Its store is a file."""
    (folder / "file").touch()
    return GlobalCap("orders", 2, store=folder / "file", **arguments)


def rival(cap, name="rival", **options):
    """Stands for another process: a cap treats the pools of one process like any others."""
    options = ONE_CREATE | options
    return Pool(io.StringIO, name=name, global_cap=cap, acquire_timeout=PATIENCE, **options)


def holdings(cap):
    """The permits of each pool that has any."""
    return {holder.pool: holder.held for holder in cap.holders() if holder.held}


def wait_for_holdings(cap, expected):
    wait_until(lambda: holdings(cap) == expected)


def waiting_for_permits(cap):
    return sum(holder.waiting for holder in cap.holders())
