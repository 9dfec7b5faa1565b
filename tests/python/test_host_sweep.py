"""Whichever start of a thread or a task fails, no place, job or resource is lost."""

import asyncio
import itertools
from contextlib import suppress

import cffi
import pytest
from faults import CancelledTask, NoMoreThreads, RefusedTask, RefusedThread
from footprint import descriptors, footprint
from support import PATIENCE, wait_until

import anypool

SIZE = 2
OPTIONS = {"max_size": SIZE, "validate_after": 0, "acquire_timeout": PATIENCE}
INLINE = ["create", "validate", "destroy"]
THREAD_FAULTS = [RefusedThread, NoMoreThreads]
TASK_FAULTS = [RefusedTask, CancelledTask]


class Backend:
    def __init__(self):
        self.created, self.destroyed, self.events = [], [], []
        self._numbers = itertools.count()

    def create(self, *_):
        self.created.append(resource := f"resource {next(self._numbers)}")
        return resource

    def callbacks(self, wrap=lambda callback: callback):
        plain = {
            "create": self.create,
            "destroy": lambda resource: self.destroyed.append(resource),
            "validate": lambda _: True,
            "reset": lambda _: None,
            "on_event": lambda event: self.events.append(event.kind),
        }
        return {name: wrap(callback) for name, callback in plain.items()}

    def check(self, pool):
        stats = pool.stats()
        assert sorted(self.destroyed) == sorted(self.created)
        assert (stats.size, stats.destroyed, stats.validation_failures) == (0, stats.created, 0)
        assert self.events.count("created") == self.events.count("destroyed") == stats.created


def as_async(callback):
    async def call(*arguments):
        return callback(*arguments)

    return call


def returning_coroutine(callback):
    return lambda *arguments: as_async(callback)(*arguments)


@pytest.fixture(scope="module")
def libc():
    ffi = cffi.FFI()
    ffi.cdef("typedef struct DIR DIR; DIR *opendir(const char *); int closedir(DIR *);")
    return ffi, ffi.dlopen(None)


def adapter_pool(backend, libc):
    from anypool import native

    ffi, lib = libc
    on_event = backend.callbacks()["on_event"]
    return native.pool(ffi, lib.opendir, [b"/"], destroy=lib.closedir, on_event=on_event, **OPTIONS)


def shortage():
    """What a caller may be told."""
    return suppress(anypool.PoolError)


def live_on_threads(pool, keys, fault):
    with fault.injected():
        for key in keys:
            with shortage(), pool.acquire(*key):
                pass
        with shortage():
            pool.acquire(*keys[0]).discard()
        with shortage(), pool.acquire(*keys[0]), pool.acquire(*keys[-1]):
            pool.acquire(*keys[0], timeout=0.001)
        with shortage():
            pool.evict()
    pool.invalidate()  # ends any back-off

    def lends_every_place():
        with shortage(), pool.acquire(*keys[0]), pool.acquire(*keys[-1]):
            return True

    wait_until(lends_every_place)
    with fault.injected(), shortage():
        pool.close()
    assert pool.close(PATIENCE), pool.stats()


async def live_on_loop(pool, keys, fault):
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
    with fault.injected():
        for key in keys:
            with shortage():
                async with pool.acquire(*key):
                    pass
        with shortage():
            await (await pool.acquire(*keys[0])).discard()
        with shortage():
            async with pool.acquire(*keys[0]), pool.acquire(*keys[-1]):
                await pool.acquire(*keys[0], timeout=0.001)
        with shortage():
            await pool.evict()
    pool.invalidate()
    async with pool.acquire(*keys[0]), pool.acquire(*keys[-1]):
        pass
    with fault.injected(), shortage():
        await pool.close()
    assert await pool.close(PATIENCE), pool.stats()
    assert errors == []


def held():
    """Threads, and descriptors of every kind: the adapter's resources are descriptors."""
    return footprint() | descriptors()


def sweep(kind, live):
    """Calls `live` with a fault at each point in turn."""
    before = held()
    live(trial := kind())
    targets = trial.points
    strikes = 0
    for target in targets:
        try:
            live(fault := kind(target))
        except BaseException as error:
            error.add_note(f"with a fault at {target}")
            raise
        strikes += fault.struck
    assert strikes > len(targets) / 3  # the schedule differs from run to run
    wait_until(lambda: held() <= before)


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        *itertools.product(["plain", "keyed"], THREAD_FAULTS),
        *(
            pytest.param("adapter", kind, marks=pytest.mark.needs("adapters"))
            for kind in THREAD_FAULTS
        ),
        ("inline", NoMoreThreads),
    ],
)
def test_a_host_for_threads_loses_nothing(request, host, kind):
    libc = request.getfixturevalue("libc") if host == "adapter" else None

    def live(fault):
        backend = Backend()
        if host == "adapter":
            pool = adapter_pool(backend, libc)
        else:
            pool_type = anypool.KeyedPool if host == "keyed" else anypool.Pool
            pool = pool_type(**backend.callbacks(), **OPTIONS, inline=INLINE * (host == "inline"))
        live_on_threads(pool, ["a", "a", "b", "c"] if host == "keyed" else [(), ()], fault)
        backend.check(pool)

    sweep(kind, live)


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        *itertools.product(["async", "keyed"], TASK_FAULTS),
        *itertools.product(["plain"], THREAD_FAULTS),
        *itertools.product(["mixed"], THREAD_FAULTS + TASK_FAULTS),
    ],
)
def test_a_host_for_tasks_loses_nothing(host, kind):
    wrap = {"plain": lambda callback: callback, "mixed": returning_coroutine}.get(host, as_async)
    pool_type = anypool.AsyncKeyedPool if host == "keyed" else anypool.AsyncPool

    def live(fault):
        backend = Backend()
        pool = pool_type(**backend.callbacks(wrap), **OPTIONS)
        keys = ["a", "a", "b", "c"] if host == "keyed" else [(), ()]
        asyncio.run(live_on_loop(pool, keys, fault))
        backend.check(pool)

    sweep(kind, live)
