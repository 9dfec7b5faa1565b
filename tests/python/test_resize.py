"""Changing a running pool: `resize` and `invalidate`."""

import pytest
from support import PATIENCE, counts, destroyed_by, fill, queue_waiter, use, wait_for_stats


def test_what_is_not_given_stays(make_pool):
    pool = make_pool(min_idle=1, max_size=4)
    pool.resize(max_size=6)
    assert counts(pool, "min_idle", "max_size") == {"min_idle": 1, "max_size": 6}
    pool.resize(min_idle=2)
    assert counts(pool, "min_idle", "max_size") == {"min_idle": 2, "max_size": 6}


@pytest.mark.parametrize(
    ("sizes", "error", "name"),
    [
        ({"max_size": 0}, ValueError, "max_size"),
        ({"max_size": 2**32 + 4}, ValueError, "max_size"),
        ({"max_size": -(2**63)}, ValueError, "max_size"),
        ({"max_size": 1}, ValueError, "min_idle"),
        ({"min_idle": 5}, ValueError, "min_idle"),
        ({"min_idle": -1, "max_size": 9}, ValueError, "min_idle"),
        ({"min_idle": 1, "max_size": 2.0}, TypeError, "max_size"),
    ],
)
def test_a_bad_size_is_refused_by_name_and_changes_nothing(sizes, error, name, make_pool):
    pool = make_pool(min_idle=2, max_size=4)
    with pytest.raises(error, match=f"^{name} must"):
        pool.resize(**sizes)
    assert counts(pool, "min_idle", "max_size") == {"min_idle": 2, "max_size": 4}


def test_a_higher_cap_serves_those_who_wait(make_pool):
    pool = make_pool(max_size=1)
    with pool.acquire():
        waiter = queue_waiter(pool)
        pool.resize(max_size=2)
        with waiter.result(PATIENCE) as resource:
            assert resource.number == 2


def test_a_higher_min_idle_fills_the_pool(make_pool):
    pool = make_pool()
    pool.start()
    pool.resize(min_idle=3)
    wait_for_stats(pool, size=3, idle=3)


def test_a_lower_cap_destroys_the_coldest_idle_at_once(make_pool, factory):
    pool = make_pool()
    resources = fill(pool, 5)
    pool.resize(max_size=2)
    wait_for_stats(pool, size=2)
    assert set(factory.destroyed) == set(resources[:3])
    assert destroyed_by(pool) == {"surplus": 3}


def test_a_lower_cap_destroys_lent_resources_only_as_they_come_back(make_pool):
    pool = make_pool()
    leases = [pool.acquire() for _ in range(3)]
    pool.resize(max_size=1)
    waiter = queue_waiter(pool)
    for returned, lease in enumerate(leases):
        wait_for_stats(pool, destroyed=returned, waiting=1)
        assert lease.resource.alive
        lease.release()
    with waiter.result(PATIENCE) as resource:
        assert resource.number == 3
    assert destroyed_by(pool) == {"surplus": 2}


def test_invalidate_replaces_the_idle_now_and_the_lent_on_return(make_pool):
    pool = make_pool(min_idle=2)
    pool.wait_ready()
    with pool.acquire() as lent:
        pool.invalidate()
        wait_for_stats(pool, destroyed=1, idle=1, in_use=1)
        assert lent.alive
    wait_for_stats(pool, destroyed=2, idle=2)
    assert destroyed_by(pool) == {"invalidated": 2}
    assert {resource.number for resource in fill(pool, 2)} == {3, 4}


def test_invalidate_retires_a_resource_that_is_being_checked(make_pool, factory):
    pool = make_pool(max_size=1, validate_after=0)
    use(pool)
    with factory.hang_next("validate") as hang:
        waiter = queue_waiter(pool)
        hang.wait()
        pool.invalidate()
    with waiter.result(PATIENCE) as resource:
        assert resource.number == 2
