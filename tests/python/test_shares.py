"""What Python adds to max_shares. tests/c/test_shares.c and the state machine hold the rules."""

import asyncio

import pytest
from async_support import until_stats
from support import PATIENCE, calls_of, counts, destroyed_by, raise_in_block, use, wait_for_stats

from anypool import Pool, PoolError, PoolTimeout


@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)])
def test_a_bad_max_shares_is_refused_by_name(value, error):
    with pytest.raises(error, match="max_shares"):
        Pool(object, max_shares=value)


def test_none_lets_any_number_share(make_pool):
    pool = make_pool(max_shares=None)
    leases = [pool.acquire() for _ in range(100)]
    assert counts(pool, "size", "in_use") == {"size": 1, "in_use": 1}
    for lease in leases:
        lease.release()


def test_a_second_release_ends_nobody_elses_lease(make_pool, factory):
    pool = make_pool(max_size=1, max_shares=2)
    first, second = pool.acquire(), pool.acquire()
    assert first.resource is second.resource
    first.release()
    first.release()
    first.discard()
    with pytest.raises(PoolError, match="has ended"):
        first.resource.use()
    with pool.acquire(0), pytest.raises(PoolTimeout):
        pool.acquire(0)
    assert calls_of(factory, "reset") == []
    second.release()
    assert calls_of(factory, "reset") == factory.created


def test_one_borrowers_error_has_it_checked_after_the_last_has_left(make_pool, factory):
    pool = make_pool(max_size=1, max_shares=2)
    with pool.acquire() as resource:
        assert raise_in_block(pool, KeyError()) is resource
    assert calls_of(factory, "validate") == []
    assert use(pool) is resource
    assert calls_of(factory, "validate") == [resource]


def test_after_an_error_newcomers_go_elsewhere_until_it_has_been_checked(make_pool, factory):
    pool = make_pool(max_size=2, max_shares=2)
    with pool.acquire() as dead:
        factory.kill(dead)
        raise_in_block(pool, ConnectionError())
        with pool.acquire() as first, pool.acquire() as second:
            assert first is second is not dead
            with pool.acquire(0) as last_resort:
                assert last_resort is dead


def test_without_a_validate_an_error_keeps_newcomers_away_unless_it_is_harmless():
    with Pool(object, id, max_shares=2, keep_on=KeyError) as pool, pool.acquire() as shared:
        raise_in_block(pool, KeyError())
        assert use(pool) is shared
        raise_in_block(pool, ConnectionError())
        assert use(pool) is not shared


def test_a_dropped_lease_retires_it_without_cutting_off_the_others(make_pool):
    pool = make_pool(max_shares=3)
    with pool.acquire() as resource:
        with pytest.warns(ResourceWarning):
            pool.acquire()
        assert use(pool) is not resource
        resource.use()
    wait_for_stats(pool, destroyed=1, leaks=1)
    assert destroyed_by(pool) == {"leaked": 1}


@pytest.mark.anyio
async def test_tasks_share_and_the_last_resets(make_async_pool, factory):
    pool = make_async_pool(max_size=2, max_shares=3)
    everyone = asyncio.Barrier(6)

    async def borrow():
        async with pool.acquire(PATIENCE) as resource:
            await everyone.wait()
            return resource.number

    assert sorted(await asyncio.gather(*(borrow() for _ in range(6)))) == [1, 1, 1, 2, 2, 2]
    assert sorted(each.number for each in calls_of(factory, "reset")) == [1, 2]


@pytest.mark.anyio
async def test_a_cancelled_borrower_cuts_off_no_other(make_async_pool):
    pool = make_async_pool(max_shares=2)
    async with pool.acquire() as resource:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0), pool.acquire():
                await asyncio.Event().wait()
        resource.use()
    await until_stats(pool, size=0)
    assert destroyed_by(pool) == {"discarded": 1}
