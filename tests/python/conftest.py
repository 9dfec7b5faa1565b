"""Fixtures that the tests share. The package's own plugin supplies the ones they are built on."""

import asyncio
import importlib
import math
import sys

import pytest

pytest.register_assert_rewrite("async_support", "support")

from any_kind import KINDS, AnyKind  # noqa: E402
from async_support import AsyncBackend, until  # noqa: E402
from support import ONE_CREATE, PATIENCE, threads_of, wait_until  # noqa: E402


@pytest.fixture
def factory(anypool_factory):
    return anypool_factory


@pytest.fixture
def clock(anypool_clock):
    return anypool_clock


@pytest.fixture
def events():
    """What the pools from `make_pool` have reported so far."""
    return []


@pytest.fixture
def make_pool(factory, clock, events):
    """Makes pools of `factory` on `clock`, which create one resource at a time.

    When the test ends, each must close with nothing left, and every resource must have been
    destroyed exactly once. So every test that uses this also shows that it lost no place.
    """
    pools = []

    def make(**options):
        pools.append(
            factory.pool(**ONE_CREATE | {"clock": clock, "on_event": events.append} | options)
        )
        return pools[-1]

    yield make
    factory.heal()
    for pool in pools:
        assert pool.close(PATIENCE), pool.stats()
    wait_until(lambda: not any(map(threads_of, pools)))
    assert sorted(factory.destroyed, key=lambda resource: resource.number) == factory.created


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def make_any(request, factory, clock, events):
    """Makes an `AnyKind`. By default it has the factory's `create` and `destroy`, and no more."""
    pools = []

    def make(create=factory.create, destroy=factory.destroy, **options):
        options = ONE_CREATE | {"clock": clock, "on_event": events.append} | options
        pools.append(AnyKind(request.param, create, destroy, **options))
        return pools[-1]

    yield make
    factory.heal()
    for pool in pools:
        pool.end()


@pytest.fixture(params=["asyncio", "selector_loop" if sys.platform == "win32" else "uvloop"])
def loop_module(request):
    """Has `run` and `new_event_loop`."""
    return importlib.import_module(request.param)


@pytest.fixture
def anyio_backend(loop_module, monkeypatch):
    if sys.platform == "win32":
        # In debug mode, each new future has a stack's files checked, which takes long under Wine.
        monkeypatch.setattr("linecache.checkcache", lambda *_: None)

    def new_loop():
        loop = loop_module.new_event_loop()
        loop.slow_callback_duration = math.inf  # or a busy machine would add warnings to the log
        return loop

    return "asyncio", {"loop_factory": new_loop, "debug": True}


@pytest.fixture
def backend(factory):
    return AsyncBackend(factory)


@pytest.fixture
async def make_async_pool(backend, clock, events):
    """As `make_pool`, with async callbacks. Nor may the loop have had an error to report."""
    pools, loop_errors = [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: loop_errors.append(error))

    async def record(event):
        events.append(event)

    def make(**options):
        pools.append(backend.pool(**{"clock": clock, "on_event": record} | options))
        return pools[-1]

    yield make
    backend.heal()
    for pool in pools:
        assert await pool.close(PATIENCE), pool.stats()
    factory = backend.factory
    await until(lambda: len(factory.destroyed) >= len(factory.created))
    assert sorted(factory.destroyed, key=lambda resource: resource.number) == factory.created
    assert loop_errors == []
