"""Scenarios for test_collection.py and test_builds.py that need an interpreter to themselves."""

import gc
import importlib
import sys
import sysconfig
import warnings
from contextlib import suppress
from functools import partial

from kit import failure_of, main
from support import PATIENCE, use

import anypool

ROUNDS = 200
PLAIN_POOL = partial(anypool.Pool, object, id, max_size=1)


def refuse(*_):
    raise ConnectionError


def release(pool):
    pool.acquire().release()


def discard(pool):
    pool.acquire(timeout=PATIENCE).discard()


def drop(pool):
    pool.acquire(None)


def raise_in_block(pool):
    with suppress(ConnectionError), pool.acquire(...):
        refuse()


def time_out(pool):
    with pool.acquire():
        assert isinstance(failure_of(pool.acquire, 0), anypool.PoolTimeout)


def misuse(pool):
    assert isinstance(failure_of(pool.acquire, -1), ValueError)


def whole_life(_):
    with anypool.Pool(object, id) as pool:
        use(pool)


def census(pool):
    """Counts that any leak would raise: of objects, and of references to what is long-lived."""
    host = pool._host
    pool.evict()
    host.core.wake_and_forget()  # the pool's own thread may not have dropped removed keys yet
    gc.collect()
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    lasting = (pool, host, host.core, type(host.core), anypool.Lease, anypool._binding.Ticket)
    return [sys.getallocatedblocks(), *map(sys.getrefcount, lasting)]


def use_items(pool):
    pool.set_items([1000, object()])
    pool.rest(1000, 0)
    pool.acquire(among=[1000], prefer=object()).discard()
    with suppress(ConnectionError), (lease := pool.acquire_many(2)):
        refuse(lease.key)
    assert isinstance(failure_of(pool.run, refuse), ConnectionError)
    assert isinstance(failure_of(pool.acquire_many, 3), ValueError)


def assert_flat(path, make=PLAIN_POOL, **options):
    with make(**options) as pool:
        counts = []
        for _ in range(2):
            for _ in range(ROUNDS):
                path(pool)
            counts.append(census(pool))
    growth = [after - before for before, after in zip(*counts, strict=True)]
    assert max(growth) < ROUNDS / 2, (path.__name__, options, growth)


def every_path():
    warnings.simplefilter("ignore", ResourceWarning)
    for path in (drop, misuse, whole_life):
        assert_flat(path)
    for path in (release, discard, raise_in_block, time_out):
        assert_flat(path, validate=bool, validate_after=0, reset=id, leak_timeout=60)
    assert_flat(release, reset=refuse)
    assert_flat(use_items, anypool.ItemPool, items=[], reset=id)
    inline = ["create", "validate", "destroy"]
    for path, validate in (discard, bool), (release, bool), (release, refuse):
        assert_flat(path, validate=validate, validate_after=0, inline=inline)


def gil():
    with anypool.Pool(object, id) as pool:
        use(pool)
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert has_gil is not bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def imported_anew():
    old = anypool.Pool(object, id)
    for name in [name for name in sys.modules if name.startswith("anypool")]:
        del sys.modules[name]
    new = importlib.import_module("anypool").Pool(object, id)
    for pool in (old, new):
        with pool:
            use(pool)


if __name__ == "__main__":
    main(globals())
