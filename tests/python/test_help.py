"""`help()` on a pool lists the options that it takes, with their real defaults."""

import io
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import cffi
import pytest
from listed_options import listed, taken, wrong_defaults
from support import use

import anypool.dbapi
import anypool.process
from anypool import AsyncItemPool, AsyncKeyedPool, AsyncPool, ItemPool, KeyedPool, Pool, PoolTimeout


def check_list(documented, make):
    assert listed(documented).keys() == taken(make)
    assert wrong_defaults(documented, make) == set()


@pytest.mark.parametrize("kind", [Pool, AsyncPool, KeyedPool, AsyncKeyedPool, anypool.dbapi.pool])
def test_a_pool_lists_its_options(kind):
    check_list(kind, partial(kind, io.StringIO))


def test_a_pool_of_processes_lists_its_options():
    check_list(anypool.process.pool, partial(anypool.process.pool, [sys.executable]))


@pytest.mark.needs("adapters")
def test_an_adapter_lists_its_options():
    from anypool import native, pq

    ffi = cffi.FFI()
    ffi.cdef("void *malloc(size_t); void free(void *);")
    libc = ffi.dlopen(None)
    check_list(native.pool, partial(native.pool, ffi, libc.malloc, [8], destroy=libc.free))
    check_list(pq.pool, pq.pool)


@pytest.mark.parametrize("kind", [ItemPool, AsyncItemPool])
def test_a_pool_of_items_lists_its_options(kind):
    make = partial(kind, ["a"], io.StringIO)
    assert listed(kind).keys() == taken(make)
    # The core chooses these two, so the next test looks at what they do.
    assert wrong_defaults(kind, make) == {"max_per_key", "spread"}


def test_a_pool_of_items_has_the_listed_spread_and_max_per_key():
    defaults = listed(ItemPool)
    with ItemPool(["a", "b"]) as pool:
        assert (use(pool) != use(pool)) is defaults["spread"]
    with ItemPool(["a"], io.StringIO) as pool, ExitStack() as leases:
        for _ in range(defaults["max_per_key"]):
            leases.enter_context(pool.acquire())
        with pytest.raises(PoolTimeout):
            pool.acquire(0)
        assert pool.stats().size == defaults["max_per_key"]


def test_the_list_is_there_when_python_drops_docstrings():
    code = "import anypool; help(anypool.Pool)"
    shown = subprocess.check_output([sys.executable, "-OO", "-c", code], text=True)
    assert "max_size=8" in shown
    assert "A pool of whatever" not in shown
