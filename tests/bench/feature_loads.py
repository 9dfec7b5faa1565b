"""The loads of bench_features.py.

A load takes a size, and is a context manager. It gives a function that takes a few turns, and
returns how many. The size is the number of resources, and of any keys or items.
"""

import asyncio
import os
import queue
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from functools import cache, partial
from unittest import mock

import cffi
from bench_contexts import async_manager, manager, nothing
from bench_monitor import new_readers
from django.conf import settings
from django.db.utils import ConnectionHandler
from harness import run_threads
from psycopg.conninfo import conninfo_to_dict

import anypool
import anypool.dbapi
import anypool.native
import anypool.pq
import anypool.process
import anypool.psycopg
from anypool.sqlalchemy import AnyPool

TURNS = 100
TASKS_FOR_EACH_RESOURCE = 125
THREADS_FOR_EACH_RESOURCE = 2


class Refused(Exception):
    pass


def rest_for_no_time(_):
    return 0


# Pools, each of which takes a size.


def full(kind=anypool.Pool, create=object, destroy=id, **options):
    return lambda size: kind(create, destroy, max_size=size, min_idle=size, **options)


def empty(kind=anypool.Pool, create=object, destroy=id, **options):
    return lambda size: kind(create, destroy, max_size=size, **options)


def keyed(**options):
    return empty(anypool.KeyedPool, str, **options)


def items(kind=anypool.ItemPool, **options):
    return lambda size: kind(range(size), **options)


def full_async(**options):
    return full(anypool.AsyncPool, nothing, nothing, **options)


def empty_async(kind=anypool.AsyncPool, **options):
    return empty(kind, nothing, nothing, **options)


def contexts(size, **options):
    return anypool.Pool.from_context(manager, max_size=size, **options)


def async_contexts(size, **options):
    return anypool.AsyncPool.from_context(async_manager, max_size=size, **options)


def thread_bound(size):
    create = partial(anypool.ThreadBound, object)
    return anypool.Pool(create, max_size=size, min_idle=size)


def sqlite(size):
    connect = partial(sqlite3.connect, "", check_same_thread=False)
    return anypool.dbapi.pool(connect, max_size=size, min_idle=size)


def processes(size):
    return anypool.process.pool(["cat"], max_size=size, min_idle=size)


def native(size):
    ffi = cffi.FFI()
    ffi.cdef("void *malloc(size_t); void free(void *);")
    libc = ffi.dlopen(None)
    return anypool.native.pool(
        ffi, libc.malloc, (1,), destroy=libc.free, max_size=size, min_idle=size
    )


def libpq(server):
    return lambda size: anypool.pq.pool(server.address, max_size=size, min_idle=size)


@contextmanager
def capped(size):
    with tempfile.TemporaryDirectory() as store:
        cap = anypool.GlobalCap("bench", size, store=store)
        with anypool.Pool(object, id, max_size=size, global_cap=cap) as pool:
            yield pool


@asynccontextmanager
async def async_capped(size):
    with tempfile.TemporaryDirectory() as store:
        cap = anypool.GlobalCap("bench", size, store=store)
        async with empty_async(global_cap=cap)(size) as pool:
            yield pool


# Turns for threads. Each is given the pool, and the keys in rotation.


def lease(pool, keys):
    for _ in keys:
        with pool.acquire():
            pass


def lease_by_key(pool, keys):
    for key in keys:
        with pool.acquire(key):
            pass


def lease_preferred(pool, keys):
    for key in keys:
        with pool.acquire(prefer=key):
            pass


def lease_among(pool, keys):
    for key in keys:
        with pool.acquire(among=(key, 0)):
            pass


def lease_two(pool, keys):
    for _ in keys:
        with pool.acquire_many(2):
            pass


def run(pool, keys):
    for _ in keys:
        pool.run(id)


def raise_in_block(pool, keys):
    for _ in keys:
        with suppress(Refused), pool.acquire():
            raise Refused


def discard(pool, keys):
    for _ in keys:
        pool.acquire().discard()


def read_stats(pool, keys):
    for _ in keys:
        pool.stats()


def call_on_thread(pool, keys):
    for _ in keys:
        with pool.acquire() as bound:
            bound.call(id)


def ask(pool, keys):
    for _ in keys:
        with pool.acquire() as process:
            process.ask("?")


def get_and_put(pool, keys):
    for _ in keys:
        pool.putconn(pool.getconn())


def on_thread(make_pool, turns=lease):
    @contextmanager
    def load(size):
        keys = [number % size for number in range(TURNS)]
        with make_pool(size) as pool:
            yield lambda: turns(pool, keys) or TURNS

    return load


def publishing(load):
    """It must be the last load, since a process that has begun to publish never stops."""

    @contextmanager
    def published(size):
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
            mock.patch.dict(os.environ, ANYPOOL_STATS_DIR=directory),
            load(size) as batch,
        ):
            yield batch

    return published


@contextmanager
def lifo_queue(size):
    lifo = queue.LifoQueue()
    for number in range(size):
        lifo.put(number)

    def batch():
        for _ in range(TURNS):
            lifo.put(lifo.get())
        return TURNS

    yield batch


def crowd_of_threads(borrow, size):
    """Each thread lets the others run while it holds, or none would ever have to wait."""

    def turn():
        with borrow():
            time.sleep(0)
        return 1

    return lambda: sum(run_threads(turn, THREADS_FOR_EACH_RESOURCE * size, 0.03).turns)


@contextmanager
def threads_on_pool(size):
    with full()(size) as pool:
        yield crowd_of_threads(pool.acquire, size)


@contextmanager
def threads_on_queue(size):
    lifo = queue.LifoQueue()
    for number in range(size):
        lifo.put(number)

    @contextmanager
    def borrow():
        resource = lifo.get()
        yield
        lifo.put(resource)

    yield crowd_of_threads(borrow, size)


@contextmanager
def short_lived_pool(size):
    def batch():
        with anypool.Pool(object, id, max_size=size) as pool, pool.acquire():
            return 1

    yield batch


@contextmanager
def short_lived_executor(size):
    def batch():
        with ThreadPoolExecutor(size) as executor:
            executor.submit(object).result()
        return 1

    yield batch


@contextmanager
def import_timer(module):
    """A function that gives the seconds of one import, in a new process, from compiled files."""
    code = f"from time import perf_counter as now; at = now(); import {module}; print(now() - at)"
    with tempfile.TemporaryDirectory() as compiled:
        env = os.environ | {"PYTHONPYCACHEPREFIX": compiled, "PYTHONDONTWRITEBYTECODE": ""}
        yield lambda: float(subprocess.check_output([sys.executable, "-c", code], env=env))


# Turns for tasks.


async def async_lease(pool, keys):
    for _ in keys:
        async with pool.acquire():
            pass


async def async_lease_by_key(pool, keys):
    for key in keys:
        async with pool.acquire(key):
            pass


async def async_lease_two(pool, keys):
    for _ in keys:
        async with pool.acquire_many(2):
            pass


async def async_run(pool, keys):
    for _ in keys:
        await pool.run(nothing)


async def await_and_release(pool, keys):
    for _ in keys:
        await (await pool.acquire()).release()


async def async_raise_in_block(pool, keys):
    for _ in keys:
        with suppress(Refused):
            async with pool.acquire():
                raise Refused


async def async_get_and_put(pool, keys):
    for _ in keys:
        await pool.putconn(await pool.getconn())


async def enter_semaphore(semaphore, keys):
    for _ in keys:
        async with semaphore:
            pass


@contextmanager
def in_loop(async_manager):
    """Gives what the manager does, and a function that runs a coroutine on its loop."""
    with asyncio.Runner() as runner:
        stack, finish = AsyncExitStack(), runner.get_loop().run_until_complete
        try:
            yield finish(stack.enter_async_context(async_manager)), finish
        finally:
            finish(stack.aclose())


def on_task(make_pool, turns=async_lease):
    @contextmanager
    def load(size):
        keys = [number % size for number in range(TURNS)]

        async def batch(pool):
            """It is long enough that starting the loop does not count."""
            taken, until = 0, time.perf_counter() + 0.01
            while time.perf_counter() < until:
                await turns(pool, keys)
                taken += TURNS
            return taken

        with in_loop(make_pool(size)) as (pool, finish):
            yield lambda: finish(batch(pool))

    return load


@asynccontextmanager
async def semaphore(size):
    yield asyncio.Semaphore(size)


async def hold_lease(pool):
    async with pool.acquire():
        await asyncio.sleep(0)


async def hold_semaphore(semaphore):
    async with semaphore:
        await asyncio.sleep(0)


def crowd_of_tasks(make_pool, hold=hold_lease):
    """A new task for each lease, as in a server."""

    @contextmanager
    def load(size):
        async def batch(pool):
            tasks = range(TASKS_FOR_EACH_RESOURCE * size)
            return len(await asyncio.gather(*(hold(pool) for _ in tasks)))

        with in_loop(make_pool(size)) as (pool, finish):
            yield lambda: finish(batch(pool))

    return load


@contextmanager
def short_lived_async_pool(size):
    async def batch():
        async with empty_async()(size) as pool, pool.acquire():
            return 1

    with asyncio.Runner() as runner:
        yield lambda: runner.get_loop().run_until_complete(batch())


# Integrations that are not a Pool.


def psycopg_pool(server):
    @contextmanager
    def make_pool(size):
        with anypool.psycopg.ConnectionPool(server.address, min_size=size) as pool:
            pool.wait()
            yield pool

    return make_pool


def async_psycopg_pool(server):
    @asynccontextmanager
    async def make_pool(size):
        async with anypool.psycopg.AsyncConnectionPool(
            server.address, min_size=size, open=False
        ) as pool:
            await pool.wait()
            yield pool

    return make_pool


@contextmanager
def sqlalchemy_pool(size):
    pool = AnyPool(partial(sqlite3.connect, ":memory:", check_same_thread=False), pool_size=size)
    yield pool
    pool.dispose()


def connect_and_close(pool, keys):
    for _ in keys:
        pool.connect().close()


def django_database(server):
    @contextmanager
    def make_database(size):
        if not settings.configured:
            settings.configure()
        fields = conninfo_to_dict(server.address)
        fields["name"] = fields.pop("dbname")
        given = {name.upper(): value for name, value in fields.items()}
        given |= {"ENGINE": "anypool.django", "OPTIONS": {"pool": {"min_size": size}}}
        database = ConnectionHandler({"default": given})["default"]
        database.pool.open(wait=True)
        yield database
        database.close_pool()

    return make_database


readers = cache(new_readers)


def reading(reader):
    """The size is the number of pools, and a turn is one pool's share of a read."""

    @contextmanager
    def load(size):
        read = readers()[reader]

        def batch():
            read()
            return size

        with ExitStack() as stack:
            for _ in range(size):
                stack.enter_context(anypool.Pool(object, id))
            yield batch

    return load


def serve_request(database, keys):
    for _ in keys:
        database.connect()
        database.close()
