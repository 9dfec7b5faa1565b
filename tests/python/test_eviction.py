"""The four rules of a pass, when passes run, and the other limits on a resource's life."""

from datetime import timedelta

import pytest
from support import PATIENCE, calls_of, counts, destroyed_by, fill, of_kind, use, wait_for_stats

from anypool import PoolTimeout


def test_idle_timeout_is_30_minutes_and_spares_the_warmest_min_idle(make_pool, factory, clock):
    pool = make_pool(eviction_interval=0.001)
    resources = fill(pool, 5)
    pool.resize(min_idle=2)
    clock.advance(timedelta(minutes=30, milliseconds=-1))
    assert factory.destroyed == []
    clock.advance(0.001)
    assert set(factory.destroyed) == set(resources[:3])
    assert destroyed_by(pool) == {"idle": 3}


def test_an_idle_timeout_of_zero_evicts_at_the_next_pass(make_pool):
    pool = make_pool(idle_timeout=0)
    assert use(pool) is use(pool)
    pool.evict()
    assert destroyed_by(pool) == {"idle": 1}


def test_hard_idle_timeout_is_7_hours_and_replaces_even_min_idle(make_pool, clock):
    pool = make_pool(min_idle=2, eviction_interval=0.001)
    pool.wait_ready()
    clock.advance(timedelta(hours=7))
    assert destroyed_by(pool) == {}
    clock.advance(0.001)
    assert destroyed_by(pool) == {"hard_idle": 2}
    assert counts(pool, "idle", "created") == {"idle": 2, "created": 4}


@pytest.mark.parametrize(("idle_timeout", "warnings"), [(20, 1), (10, 0), (None, 0)])
def test_a_hard_limit_under_idle_timeout_holds_with_one_warning(
    idle_timeout, warnings, make_pool, clock, events
):
    pool = make_pool(idle_timeout=idle_timeout, hard_idle_timeout=10)
    use(pool)
    clock.advance(11)
    assert pool.stats().size == 0
    assert len(of_kind(events, "warning")) == warnings


@pytest.mark.parametrize(
    ("options", "interval"),
    [
        ({"idle_timeout": 1000}, 60),
        ({"eviction_interval": "auto", "idle_timeout": 8}, 2),
        ({"hard_idle_timeout": 8}, 2),
        ({"keepalive_interval": 8}, 2),
        ({"max_lifetime": 8}, 2),
        ({"leak_timeout": 8}, 2),
        ({"idle_timeout": 0.02}, 0.01),
        ({"eviction_interval": 7, "idle_timeout": 8}, 7),
        ({"eviction_interval": 0, "idle_timeout": 8}, 1),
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


def test_keepalive_checks_what_was_neither_used_nor_checked_for_so_long(make_pool, factory, clock):
    pool = make_pool(keepalive_interval=10, eviction_interval=1)
    use(pool)
    checks = []
    for _ in range(4):
        clock.advance(5)
        checks.append(len(calls_of(factory, "validate")))
    assert checks == [0, 1, 1, 2]


def test_a_keepalive_check_is_not_a_use(make_pool, clock):
    pool = make_pool(keepalive_interval=10, idle_timeout=25)
    use(pool)
    for step in (10, 10, 5):
        clock.advance(step)
    assert destroyed_by(pool) == {"idle": 1}


def test_a_resource_that_fails_keepalive_is_replaced(make_pool, factory, clock):
    pool = make_pool(min_idle=1, keepalive_interval=10)
    pool.wait_ready()
    factory.kill()
    clock.advance(10)
    assert destroyed_by(pool) == {"invalid": 1}
    assert use(pool, 0).number == 2


def test_a_resource_past_its_lifetime_is_not_lent_though_no_pass_ran(make_pool, clock):
    pool = make_pool(max_lifetime=100, eviction_interval=None)
    first = use(pool)
    clock.advance(95)
    assert use(pool) is first
    clock.advance(5)
    assert use(pool) is not first


def test_max_uses_retires_a_resource_after_that_many_leases(make_pool):
    pool = make_pool(max_uses=3, max_size=1)
    assert [use(pool).number for _ in range(7)] == [1, 1, 1, 2, 2, 2, 3]
    assert destroyed_by(pool) == {"uses": 2}


def test_by_default_neither_age_nor_use_retires_a_resource(make_pool, clock):
    pool = make_pool()
    with pool.acquire() as first:
        clock.advance(timedelta(days=365))
    assert {use(pool) for _ in range(10_000)} == {first}


def test_min_idle_counts_what_is_lent(make_pool):
    pool = make_pool(min_idle=2)
    pool.wait_ready()
    with pool.acquire(), pool.acquire():
        pool.evict()
        assert counts(pool, "size", "idle") == {"size": 2, "idle": 0}


def test_the_pool_refills_without_waiting_for_a_pass(make_pool):
    pool = make_pool(min_idle=2, eviction_interval=None)
    pool.acquire().discard()
    wait_for_stats(pool, idle=2, created=3)


def test_evict_starts_the_pool_and_waits_for_the_refill(make_pool):
    pool = make_pool(min_idle=3)
    pool.evict()
    assert pool.stats().idle == 3


def test_evict_tries_a_failing_refill_and_does_not_raise(make_pool, factory):
    factory.fail_next("create", times=1000)
    pool = make_pool(min_idle=1)
    # Were the pauses sat out, these would take longer than the test may.
    for tries in range(1, 40):
        pool.evict()
        assert pool.stats().create_failures >= tries


def test_evict_times_out_while_work_is_pending(make_pool, factory):
    pool = make_pool(idle_timeout=0)
    use(pool)
    with factory.hang_next("destroy"), pytest.raises(PoolTimeout, match="work still pending"):
        pool.evict(0.02)
    pool.evict(PATIENCE)
    assert pool.stats().size == 0
