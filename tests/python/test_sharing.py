"""What Python adds to weights, tenure, key limits and head starts. The C tests hold the rules."""

import asyncio
import dataclasses
import gc
import io
import math
import pickle
import weakref
from datetime import timedelta

import pytest
from async_support import until_stats
from processes import run
from support import ONE_CREATE, PATIENCE, in_thread, of_kind, wait_for_stats, wait_until

from anypool import AsyncKeyedPool, AsyncPool, CreateError, KeyedPool, Pool, PoolError, PoolTimeout
from anypool.testing import override


def use(pool, key):
    with pool.acquire(key, PATIENCE) as resource:
        return resource


@pytest.fixture
def make_keyed(factory, clock, events):
    """A key weighs as much as it is long."""
    pools = []

    def make(**options):
        given = {"weight": len, "max_weight": 10, "clock": clock, "on_event": events.append}
        pools.append(
            KeyedPool(lambda _: factory.create(), factory.destroy, **ONE_CREATE | given | options)
        )
        return pools[-1]

    yield make
    assert all(pool.close(PATIENCE) for pool in pools)


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"weight": len}, ValueError, "max_weight and weight must be set together"),
        ({"max_weight": 1}, ValueError, "max_weight and weight must be set together"),
        ({"weight": len, "max_weight": 0}, ValueError, "max_weight must be from 1"),
        ({"weight": len, "max_weight": 10**30}, ValueError, "max_weight must be from 1"),
        ({"weight": len, "max_weight": 4e9}, TypeError, "max_weight must be an integer"),
        ({"weight": {"a": 1}, "max_weight": 1}, TypeError, "weight must be callable"),
        ({"weight": asyncio.sleep, "max_weight": 1}, TypeError, "weight must be a plain function"),
        ({"describe_key": lambda: ""}, TypeError, "describe_key must take one argument, the key"),
        ({"tenure": -1}, ValueError, "tenure must be zero or more"),
        ({"tenure": math.inf}, ValueError, "tenure must be zero or more, and finite"),
        ({"tenure": "long"}, TypeError, "tenure must be a number"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, error, complaint):
    with pytest.raises(error, match=complaint):
        KeyedPool(str, **options)


@pytest.mark.parametrize("name", ["weight", "max_weight", "describe_key"])
def test_a_pool_without_keys_refuses_them(name):
    with pytest.raises(TypeError, match=f"^{name} is only for a keyed pool"):
        Pool(object, **{name: None})


@pytest.mark.parametrize(
    ("weight", "error"),
    [
        *((value, ValueError) for value in (0, -1, 11, 10**30, -(10**30))),
        *((value, TypeError) for value in (1.0, "1", None, True)),
    ],
)
def test_a_bad_weight_is_refused_and_evicts_nothing(make_keyed, weight, error):
    pool = make_keyed(weight={"warm": 10, "bad": weight}.get)
    warm = use(pool, "warm")
    with pytest.raises(error, match="key's weight must be"):
        pool.acquire("bad")
    with pytest.raises(error, match="key's weight must be"):
        pool.set_key_limits("bad", min_idle=1)
    assert (use(pool, "warm"), pool.keys()) == (warm, ["warm"])


def test_what_weight_raises_reaches_the_caller_and_a_known_key_is_not_weighed(make_keyed):
    sizes = {"warm": 10}
    pool = make_keyed(weight=sizes.pop)
    warm = use(pool, "warm")
    with pytest.raises(KeyError, match="mistyped"):
        pool.acquire("mistyped")
    assert use(pool, "warm") is warm


def test_the_stats_and_the_keys_follow_the_budget(make_keyed):
    pool = make_keyed()
    use(pool, "four"), use(pool, "sixsix")
    assert (pool.stats().weight, pool.stats("four").weight) == (10, 4)
    assert sorted(pool.keys()) == ["four", "sixsix"]
    pool.resize(max_weight=7)
    pool.evict()
    assert (pool.keys(), pool.stats().weight, pool.stats().max_weight) == (["sixsix"], 6, 7)
    with pytest.raises(ValueError, match="max_weight and weight must be set together"):
        KeyedPool(str).resize(max_weight=1)


def test_a_pinned_key_stays_and_a_key_that_cannot_fit_beside_it_fails_at_once(make_keyed):
    pool = make_keyed()
    pool.set_key_limits("pinned", min_idle=1, max_size=1)
    pool.wait_ready()
    pinned = use(pool, "pinned")
    use(pool, "four"), use(pool, "also")
    with pytest.raises(PoolError, match="cannot fit") as caught:
        pool.acquire("seven..", None)
    assert type(caught.value) is PoolError
    with pytest.raises(ValueError, match="max_weight has room for only 0"):
        pool.set_key_limits("seven..", min_idle=1)
    assert use(pool, "pinned") is pinned


def test_a_floor_that_cannot_be_filled_fails_wait_ready_with_the_cause(make_keyed, factory):
    pool = make_keyed(max_backoff=3600, fail_fast_on=OSError)
    factory.fail_next("create", missing := FileNotFoundError())
    pool.set_key_limits("a", min_idle=1)
    with pytest.raises(CreateError) as caught:
        pool.wait_ready()
    assert caught.value.__cause__ is missing
    assert (pool.stats("a").backing_off, pool.stats("b").backing_off) == (True, False)


@pytest.mark.parametrize("ending", ["cleared", "collected"])
def test_a_key_is_freed_with_its_limits(ending):
    class Key: ...

    pool, key = KeyedPool(id, id), Key()
    pool.start()
    pool.set_key_limits(key, max_size=1)
    if ending == "cleared":
        pool.set_key_limits(key)
    else:
        del pool
    gone = weakref.ref(key)
    del key
    wait_until(lambda: (gc.collect(), gone())[1] is None)


@pytest.mark.needs("fork")
def test_a_forked_child_keeps_the_limits_and_weighs_nothing_again():
    assert run("forks", "key_limits")["made"] == []


def test_a_pickle_keeps_the_limits_and_the_present_budget():
    original = KeyedPool(io.StringIO, weight=len, max_weight=10, tenure=timedelta(seconds=1))
    original.set_key_limits("abc", min_idle=2, max_size=3)
    original.set_key_limits("too heavy", max_size=1)
    original.resize(max_weight=7)
    pickled = pickle.dumps(original)
    original.close()
    with pickle.loads(pickled) as pool:
        now = pool.stats("abc")
        assert (now.idle, now.max_size, now.weight, now.max_weight) == (2, 3, 6, 7)
        assert pool.stats("too heavy").max_size == 1


def test_an_override_keeps_the_limits_that_fit_and_skips_pools_without_weights(make_keyed):
    pool, plain = make_keyed(), KeyedPool(str)
    pool.set_key_limits("a", min_idle=1)
    pool.set_key_limits("heavy", min_idle=1, max_size=2)
    with override(max_weight=5, tenure=0):
        pool.wait_ready()
        assert (pool.stats().weight, pool.stats("heavy").max_size) == (1, 2)
        assert plain.stats().max_weight is None
    assert pool.stats("heavy").min_idle == 1


@pytest.mark.parametrize("key", ["secret", None])
def test_an_event_has_its_key_but_never_shows_it(make_keyed, events, key):
    pool = make_keyed(weight=None, max_weight=None)
    pool.acquire(key).discard()
    pool.evict()
    assert [(event.has_key, event.key) for event in events] == [(True, key)] * 2
    assert "secret" not in f"{events}{dataclasses.asdict(events[0])}{pickle.dumps(events[0])}"


def test_an_event_of_a_pool_without_keys_has_none(make_pool, events):
    pool = make_pool(min_idle=1)
    pool.evict()
    assert [(event.has_key, event.key) for event in events] == [(False, None)]


def test_describe_key_names_the_key_on_one_line(make_keyed, events, caplog):
    pool = make_keyed(name="models", describe_key=str, max_per_key=1)
    named = r"pool 'models': key 'a\n%s\x1b': no resource"
    with pool.acquire("a\n%s\x1b"), pytest.raises(PoolTimeout) as caught:
        pool.acquire("a\n%s\x1b", 0)
    pool.evict()
    assert str(caught.value).startswith(named)
    assert of_kind(events, "timeout")[0].message.startswith(named)


def test_a_describe_key_that_fails_costs_only_the_name(make_keyed, caplog):
    assert use(make_keyed(describe_key=lambda key: key.name), "a").alive
    assert "describe_key failed" in caplog.text


HEAD_STARTS = [0, -3600, timedelta(hours=1), 10**400, 60.0]
SERVED = [3, 2, 4, 0, 1]
BAD_HEAD_STARTS = [(math.inf, ValueError), (math.nan, ValueError), (None, TypeError)]


@pytest.mark.parametrize("key", [(), ("a",)])
def test_threads_are_served_by_their_head_starts(key):
    served = []

    def wait(number):
        with pool.acquire(*key, head_start=HEAD_STARTS[number]):
            served.append(number)

    with (KeyedPool if key else Pool)(io.StringIO, max_size=1) as pool:
        with pool.acquire(*key):
            waiters = []
            for number in range(len(HEAD_STARTS)):
                waiters.append(in_thread(wait, number))
                wait_for_stats(pool, waiting=number + 1)
        for waiter in waiters:
            waiter.result(PATIENCE)
        for bad, error in BAD_HEAD_STARTS:
            with pytest.raises(error, match=r"^head_start must"):
                pool.acquire(*key, head_start=bad)
        with pytest.raises(TypeError):
            pool.acquire(*key, 1, 1)
    assert served == SERVED


@pytest.mark.anyio
@pytest.mark.parametrize("key", [(), ("a",)])
async def test_tasks_are_served_by_their_head_starts(key):
    served = []

    async def wait(number):
        async with pool.acquire(*key, head_start=HEAD_STARTS[number]):
            served.append(number)

    async with (AsyncKeyedPool if key else AsyncPool)(io.StringIO, max_size=1) as pool:
        async with pool.acquire(*key):
            waiters = asyncio.gather(*map(wait, range(len(HEAD_STARTS))))
            await until_stats(pool, waiting=len(HEAD_STARTS))
        await waiters
        for bad, error in BAD_HEAD_STARTS:
            with pytest.raises(error, match=r"^head_start must"):
                await pool.acquire(*key, head_start=bad)
    assert served == SERVED


@pytest.mark.anyio
async def test_an_async_pool_keeps_a_budget_and_a_floor():
    pool = AsyncKeyedPool(io.StringIO, weight=len, max_weight=10)
    pool.set_key_limits("pinned", min_idle=1)
    async with pool:
        for key in "four", "also":
            async with pool.acquire(key):
                assert pool.stats().weight == 10
        await pool.evict()
        assert sorted(pool.keys()) == ["also", "pinned"]
