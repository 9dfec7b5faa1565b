"""What Python adds to spares, successors, refresh, spread and fail_fast_on.

The C tests and the two state machines hold the rules.
"""

import pickle
import sqlite3
from functools import partial

import pytest
from async_support import until_stats
from support import PATIENCE, counts, destroyed_by, fill, use, wait_for_stats

import anypool.dbapi
from anypool import AsyncKeyedPool, CreateError, KeyedPool, Pool, PoolClosed
from anypool.testing import override


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *(
            (name, value, ValueError)
            for name in ("spares", "max_surge")
            for value in (-1, -(2**63), 10**7)
        ),
        *(
            (name, value, TypeError)
            for name in ("spares", "max_surge")
            for value in (1.5, True, None, "2")
        ),
        ("max_surge", "auto", TypeError),
        ("spread", 1, TypeError),
        ("fail_fast_on", "PermissionError", TypeError),
        ("fail_fast_on", [PermissionError], TypeError),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value, error):
    with pytest.raises(error, match=f"^{name} must be"):
        Pool(object, **{name: value})


def test_spread_is_refused_only_with_both_spares_and_shares():
    with pytest.raises(ValueError, match="spread cannot be used with both spares and max_shares"):
        Pool(object, spread=True, spares="auto", max_shares=2)
    assert Pool(object, spread=True, spares=1).stats().spares_target == 1
    assert not Pool(object, spread=True, max_shares=2).closed


def test_single_use_resources_are_ready_for_each_caller(make_pool):
    pool = make_pool(spares=1, max_uses=1)
    for number in range(1, 6):
        pool.wait_ready(PATIENCE)
        assert use(pool, 0).number == number


def test_a_refresh_onto_a_release_that_cannot_start_keeps_the_old_resources(make_pool, factory):
    pool = make_pool(max_size=2, max_surge=1, max_backoff=0.01)
    old = fill(pool, 2)
    factory.fail_next("create", times=10**4)
    pool.refresh()
    with pool.acquire(0) as first, pool.acquire(0) as second:
        assert {first, second} == set(old)
    factory.heal()
    wait_for_stats(pool, idle=2, destroyed=2)
    assert destroyed_by(pool) == {"replaced": 2}


def test_refresh_takes_a_key_and_none_is_one(factory):
    with KeyedPool(lambda _: factory.create(), factory.destroy) as pool:
        with pool.acquire(None) as first, pool.acquire("b") as second:
            pass
        pool.refresh(None)
        pool.evict()
        assert factory.destroyed == [first]
        pool.refresh()
        wait_for_stats(pool, idle=2, destroyed=3)
        assert not second.alive
    with pytest.raises(PoolClosed):
        pool.refresh()


@pytest.mark.parametrize(
    "matcher", [PermissionError, (KeyError, OSError), lambda error: "password" in str(error)]
)
def test_fail_fast_on_fails_callers_at_once_until_a_refresh(make_pool, factory, matcher):
    pool = make_pool(fail_fast=False, fail_fast_on=matcher, max_backoff=3600)
    factory.fail_next("create", wrong := PermissionError("wrong password"))
    for _ in range(2):
        with pytest.raises(CreateError) as caught:
            pool.acquire(PATIENCE)
        assert repr(caught.value.__cause__) == repr(wrong)
    assert pool.stats().create_failures == 1
    pool.refresh()
    assert use(pool).alive


@pytest.mark.parametrize("matcher", [PermissionError, lambda error: error.no_such_attribute])
def test_another_error_or_a_broken_matcher_is_retried(make_pool, factory, matcher):
    factory.fail_next("create")
    assert use(make_pool(fail_fast=False, fail_fast_on=matcher, max_backoff=3600)).alive


@pytest.mark.anyio
async def test_an_async_pool_has_spares_and_a_refresh(make_async_pool):
    pool = make_async_pool(spares=1, max_size=2, max_surge=1)
    async with pool.acquire():
        await pool.wait_ready()
        assert counts(pool, "in_use", "idle") == {"in_use": 1, "idle": 1}
    pool.refresh()
    await until_stats(pool, idle=2, destroyed=2)
    assert destroyed_by(pool) == {"replaced": 2}


@pytest.mark.anyio
async def test_a_permanent_failure_is_for_one_key_of_an_async_pool(factory):
    async def connect(user):
        if user == "locked":
            raise PermissionError(user)
        return factory.create()

    options = {"fail_fast": False, "fail_fast_on": PermissionError, "max_backoff": 3600}
    async with AsyncKeyedPool(connect, factory.destroy, **options) as pool:
        with pytest.raises(CreateError):
            await pool.acquire("locked", PATIENCE)
        async with pool.acquire("other") as resource:
            assert resource.alive


def test_the_options_pickle_and_pass_through_dbapi():
    connect = partial(sqlite3.connect, ":memory:", check_same_thread=False)
    original = anypool.dbapi.pool(connect, spares=2, max_surge=1, spread=True, fail_fast_on=OSError)
    pickled = pickle.dumps(original)
    original.close()
    with pickle.loads(pickled) as pool:
        assert pool.stats().idle == 2
        assert use(pool) is not use(pool)


def test_the_kit_can_override_them(make_pool):
    pool = make_pool(spares=3)
    with override(only=pool.name, spares=0, max_surge=0):
        pool.wait_ready()
        assert counts(pool, "size", "spares_target") == {"size": 0, "spares_target": 0}
