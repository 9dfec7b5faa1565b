"""Fixtures that the tests share. The package's own plugin supplies the ones they are built on."""

import pytest

pytest.register_assert_rewrite("support")

from support import PATIENCE, threads_of, wait_until  # noqa: E402 (must follow the line above)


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
    """Makes pools of `factory` on `clock`.

    When the test ends, each must close with nothing left, and every resource must have been
    destroyed exactly once. So every test that uses this also shows that it lost no place.
    """
    pools = []

    def make(**options):
        pools.append(factory.pool(**{"clock": clock, "on_event": events.append} | options))
        return pools[-1]

    yield make
    factory.heal()
    for pool in pools:
        assert pool.close(PATIENCE), pool.stats()
    # A call that was written off may outlast the close.
    wait_until(lambda: not any(map(threads_of, pools)))
    assert sorted(factory.destroyed, key=lambda resource: resource.number) == factory.created
