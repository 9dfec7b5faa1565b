"""The pytest plugin. It changes nothing for a test that asks for none of its fixtures."""

import warnings
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial
from inspect import isawaitable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import pytest

from .._lowlevel import CommonPool, cap_view, lends_items_exclusively
from .._util.arguments import wrong_type
from . import FakeFactory, ManualClock, no_leaks, override

_reports_of: "WeakKeyDictionary[pytest.Item, list[pytest.TestReport]]" = WeakKeyDictionary()
_warned_of: WeakSet[CommonPool] = WeakSet()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """A fixture cannot see how its test went, so this collects the reports for `anypool_lease`."""
    outcome = yield
    if item in _reports_of:
        _reports_of[item].append(outcome.get_result())


def _ended_well(reports: list["pytest.TestReport"]) -> bool:
    """An expected failure counts as a failure. So does Ctrl-C, which leaves no report."""
    if any(each.failed or (each.skipped and hasattr(each, "wasxfail")) for each in reports):
        return False
    return any(each.when == "call" or each.skipped for each in reports)


def _acquire(pool: Any, /, *arguments: Any, count: int | None = None, **named: Any) -> Any:
    if count is None:
        return pool.acquire(*arguments, **named)
    if not hasattr(pool, "acquire_many"):
        raise TypeError(f"count is only for a pool of items, not for a {type(pool).__name__}")
    return pool.acquire_many(count, *arguments, **named)


def _warn_if_each_worker_has_all_items(pool: CommonPool) -> None:
    if lends_items_exclusively(pool) and not cap_view(pool) and pool not in _warned_of:
        _warned_of.add(pool)
        warnings.warn(
            f"pool {pool.name!r} has no global_cap, so two xdist workers can hold the same item: "
            'give it global_cap=anypool.GlobalCap("a name", per_key=1)',
            stacklevel=3,
        )


async def _lease_on_loop(
    test: pytest.Item, acquiring: Awaitable[Any], keeps: Callable[[], bool]
) -> Any:
    import asyncio  # here, so that pytest does not import it at every start

    loop, lease = asyncio.get_running_loop(), await acquiring

    def end() -> None:
        if loop.is_closed():  # the pool has dropped its resources, and has warned of that
            return
        ending = lease.release() if keeps() else lease.discard()
        if loop.is_running():  # on another thread
            asyncio.run_coroutine_threadsafe(ending, loop).result()
        else:
            loop.run_until_complete(ending)

    test.addfinalizer(end)
    return lease.resource


@pytest.fixture
def anypool_clock() -> ManualClock:
    """A ManualClock, to pass as `clock=` to a pool or to `anypool_override`."""
    return ManualClock()


@pytest.fixture
def anypool_factory() -> Iterator[FakeFactory]:
    """A FakeFactory, whose hanging calls are resumed when the test ends."""
    factory = FakeFactory()
    yield factory
    factory.heal()


@pytest.fixture
def anypool_override() -> Iterator[Callable[..., None]]:
    """A function that applies `anypool.testing.override` for the rest of the test."""
    with ExitStack() as overrides:

        def apply(**options: Any) -> None:
            overrides.enter_context(override(**options))

        yield apply


@pytest.fixture
def anypool_lease(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """A function that borrows a resource for the test, and discards it if the test fails.

    It takes a pool and the arguments of that pool's `acquire`, or with `count` of `acquire_many`.
    For an async pool, await the result.
    """
    reports: list[pytest.TestReport] = []
    _reports_of[request.node] = reports
    keeps = partial(_ended_well, reports)

    def lease(pool: Any, /, *arguments: Any, **named: Any) -> Any:
        if not isinstance(pool, CommonPool):
            raise wrong_type("pool", "an anypool pool, such as a Pool or an AsyncPool", pool)
        if hasattr(request.config, "workerinput"):
            _warn_if_each_worker_has_all_items(pool)
        acquired = _acquire(pool, *arguments, **named)
        # The test's finalizers run in reverse order. So the lease ends after the fixture that took
        # it, and before the fixture that made the pool, whatever the order of their arguments.
        if isawaitable(acquired):
            return _lease_on_loop(request.node, acquired, keeps)
        request.node.addfinalizer(lambda: acquired.release() if keeps() else acquired.discard())
        return acquired.resource

    return lease


@pytest.fixture
def anypool_no_leaks() -> Iterator[None]:
    """Fails the test if a lease that it took is still out or was dropped, and names the line."""
    with no_leaks():
        yield
