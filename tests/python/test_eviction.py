"""The options that limit a resource's life. tests/c/test_eviction.c holds the rules."""

from datetime import timedelta

import pytest
from support import PATIENCE, calls_of, destroyed_by, fill, of_kind, use, wait_for_stats

from anypool import PoolTimeout


@pytest.mark.parametrize(
    ("option", "reason"),
    [("idle_timeout", "idle"), ("hard_idle_timeout", "hard_idle"), ("max_lifetime", "lifetime")],
)
def test_an_age_limit_is_in_seconds_and_has_its_own_reason(option, reason, make_pool, clock):
    pool = make_pool(**{"idle_timeout": None, "eviction_interval": 1, option: 100})
    use(pool)
    clock.advance(94)
    assert destroyed_by(pool) == {}
    clock.advance(7)
    assert destroyed_by(pool) == {reason: 1}


@pytest.mark.parametrize("idle_timeout", [10, None])
def test_a_hard_limit_gives_no_warning_if_idle_timeout_is_the_same_or_off(
    idle_timeout, make_pool, clock, events
):
    pool = make_pool(idle_timeout=idle_timeout, hard_idle_timeout=10)
    use(pool)
    clock.advance(11)
    assert (pool.stats().size, of_kind(events, "warning")) == (0, [])


@pytest.mark.parametrize(
    ("options", "interval"),
    [
        ({"eviction_interval": "auto", "idle_timeout": 8}, 2),
        ({"hard_idle_timeout": 8}, 2),
        ({"keepalive_interval": 8}, 2),
        ({"max_lifetime": 8}, 2),
        ({"leak_timeout": 8}, 2),
        ({"eviction_interval": 7, "idle_timeout": 8}, 7),
        ({"eviction_interval": -5, "idle_timeout": 8}, 1),
    ],
    ids=str,
)
def test_passes_come_at_the_eviction_interval(options, interval, make_pool, factory, clock):
    pool = make_pool(**options)
    (limit,) = (value for name, value in options.items() if name != "eviction_interval")
    with pool.acquire():
        use(pool)
        # This pass comes too early for the limit, so the next one shows by what it does.
        clock.advance(limit * 0.95)
        before = pool.stats(), factory.calls
        clock.advance(interval - 0.001)
        assert (pool.stats(), factory.calls) == before
        clock.advance(0.001)
        assert (pool.stats(), factory.calls) != before


def test_the_evictor_runs_by_itself_on_the_real_clock(make_pool):
    pool = make_pool(clock=None, idle_timeout=0.02)
    fill(pool, 4)
    pool.resize(min_idle=1)
    wait_for_stats(pool, size=1, idle=1)
    assert destroyed_by(pool).keys() == {"idle"}


def test_keepalive_is_off_by_default(make_pool, factory, clock):
    pool = make_pool(min_idle=1)
    pool.wait_ready()
    clock.advance(timedelta(hours=6))
    assert calls_of(factory, "validate") == []


def test_keepalive_interval_has_an_idle_resource_checked(make_pool, factory, clock):
    resource = use(make_pool(keepalive_interval=10, eviction_interval=1))
    clock.advance(9)
    assert calls_of(factory, "validate") == []
    clock.advance(1)
    assert calls_of(factory, "validate") == [resource]


def test_max_uses_retires_a_resource_after_that_many_leases(make_pool):
    pool = make_pool(max_uses=3, max_size=1)
    assert [use(pool).number for _ in range(7)] == [1, 1, 1, 2, 2, 2, 3]
    assert destroyed_by(pool) == {"uses": 2}


def test_by_default_neither_age_nor_use_retires_a_resource(make_pool, clock):
    pool = make_pool()
    with pool.acquire() as first:
        clock.advance(timedelta(days=365))
    assert {use(pool) for _ in range(10_000)} == {first}


def test_evict_times_out_while_work_is_pending(make_pool, factory):
    pool = make_pool(idle_timeout=0)
    use(pool)
    with factory.hang_next("destroy"), pytest.raises(PoolTimeout, match="work still pending"):
        pool.evict(0.02)
    pool.evict(PATIENCE)
    assert pool.stats().size == 0
