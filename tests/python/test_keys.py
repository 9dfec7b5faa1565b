"""What Python adds to keys. tests/c/test_keys.c and the state machine hold the core's rules."""

import asyncio
import gc
import inspect
import os
import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from async_support import until, until_stats
from support import (
    ONE_CREATE,
    PATIENCE,
    counts,
    destroyed_by,
    run_together,
    wait_for_stats,
    wait_until,
)

from anypool import AsyncKeyedPool, CreateError, KeyedPool, Pool, PoolTimeout
from anypool.testing import override


@dataclass(frozen=True)
class Tenant:
    name: str


@pytest.fixture
def create(factory):
    def create(key):
        resource = factory.create()
        resource.key = repr(key)  # not the key, which tests watch being freed
        return resource

    return create


@pytest.fixture
def make_keyed(factory, create, clock, events):
    pools = []

    def make(**options):
        callbacks = create, factory.destroy, factory.validate, factory.reset
        options = ONE_CREATE | {"clock": clock, "on_event": events.append} | options
        pools.append(KeyedPool(*callbacks, **options))
        return pools[-1]

    yield make
    factory.heal()
    assert all(pool.close(PATIENCE) for pool in pools)
    assert sorted(factory.destroyed, key=lambda resource: resource.number) == factory.created


def use(pool, key):
    with pool.acquire(key, PATIENCE) as resource:
        return resource


@pytest.mark.parametrize(
    ("key", "equal"),
    [
        (("db", 5432), ("db", 5432)),
        (Tenant("acme"), Tenant("acme")),
        (1, 1.0),
        (None, None),
        ("", ""),
        ("x" * 10_000, "x" * 10_000),
    ],
    ids=lambda key: type(key).__name__,
)
def test_equal_keys_are_one_key(make_keyed, key, equal):
    pool = make_keyed()
    first = use(pool, key)
    assert first.key == repr(key)
    assert use(pool, "another") is not first
    assert use(pool, equal) is first
    assert (pool.stats(equal).acquired, pool.stats().acquired) == (2, 3)


def test_keys_with_one_hash_are_told_apart(make_keyed):
    assert hash(-1) == hash(-2)
    pool = make_keyed()
    assert [use(pool, key).key for key in (-1, -2, -1)] == ["-1", "-2", "-1"]


@pytest.mark.parametrize("call", ["acquire", "invalidate", "stats"])
def test_an_unhashable_key_is_a_type_error(make_keyed, call):
    pool = make_keyed()
    with pytest.raises(TypeError, match="unhashable type: 'list'"):
        getattr(pool, call)(["db", 5432])
    assert counts(pool, "size", "waiting") == {"size": 0, "waiting": 0}


def test_acquire_takes_its_arguments_by_name_and_needs_a_key(make_keyed):
    pool = make_keyed()
    with pool.acquire(timeout=PATIENCE, key="a") as resource:
        assert resource.key == "'a'"
    with pytest.raises(TypeError, match="missing required argument 'key'"):
        pool.acquire()
    with pytest.raises(ValueError, match="timeout"):
        pool.acquire("a", -1)
    assert list(inspect.signature(pool.acquire).parameters) == ["key", "timeout", "head_start"]


def test_options_for_the_other_kind_of_pool_are_refused_by_name(make_keyed):
    with pytest.raises(TypeError, match="min_idle is not for a keyed pool"):
        KeyedPool(str, min_idle=1)
    with pytest.raises(TypeError, match="max_per_key is only for a keyed pool"):
        Pool(str, max_per_key=1)
    with pytest.raises(ValueError, match="max_per_key"):
        KeyedPool(str, max_per_key=0)
    with pytest.raises(ValueError, match="min_idle"):
        make_keyed().resize(min_idle=1)


def test_an_override_reaches_both_kinds_of_pool():
    with override(min_idle=1, max_per_key=1):
        plain, keyed = Pool(object, id), KeyedPool(str, id)
        assert (plain.stats().min_idle, keyed.stats("a").max_size) == (1, 1)


def test_each_failing_key_raises_its_own_error():
    def create(key):
        raise ConnectionError(key)

    def cause(key):
        with pytest.raises(CreateError) as caught:
            pool.acquire(key, PATIENCE)
        return caught.value.__cause__.args[0]

    with KeyedPool(create, max_size=100, max_backoff=60) as pool:
        keys = list(range(100))
        assert [cause(key) for key in keys + keys] == keys + keys


def test_invalidate_takes_one_key_or_all(make_keyed):
    pool = make_keyed()
    a, none = use(pool, "a"), use(pool, None)
    pool.invalidate(None)
    pool.invalidate("never seen")
    assert use(pool, "a") is a
    assert use(pool, None) is not none
    pool.invalidate()
    wait_for_stats(pool, size=0)
    assert destroyed_by(pool) == {"invalidated": 3}


def test_no_message_shows_a_key(make_keyed, events):
    pool = make_keyed(max_size=1, leak_timeout=0.001)
    with pool.acquire("hunter2"), pytest.raises(PoolTimeout) as caught:
        pool.acquire("hunter2", 0)
    pool.close()
    assert "1 of 1 in use" in str(caught.value)
    assert "hunter2" not in repr([caught.value, pool, events])


def test_a_key_is_freed_once_it_is_forgotten(make_keyed, clock, events):
    pool = make_keyed(idle_timeout=60)
    key = Tenant("acme")
    use(pool, key)
    watch = weakref.ref(key)
    del key
    assert watch() is not None
    clock.advance(60)
    events.clear()  # each has its key
    wait_until(lambda: watch() is None)
    assert pool.stats(Tenant("acme")).acquired == 0


def refuse(_):
    raise ConnectionError


async def refuse_on_the_loop(_):
    raise ConnectionError


def is_freed(watch):
    gc.collect()
    return watch() is None


@contextmanager
def unwrapped():
    """Raises what `create` did, which then holds every frame of the wait."""
    try:
        yield
    except CreateError as error:
        raise error.__cause__ from None


def test_a_failing_key_is_freed_after_its_back_off():
    with KeyedPool(refuse) as pool:
        key = Tenant("acme")
        with pytest.raises(CreateError):
            pool.acquire(key)
        watch = weakref.ref(key)
        del key
        wait_until(lambda: is_freed(watch))


@pytest.mark.anyio
@pytest.mark.parametrize("create", [refuse, refuse_on_the_loop])
async def test_an_async_pools_failing_key_is_freed_after_its_back_off(create):
    async with AsyncKeyedPool(create) as pool:
        key = Tenant("acme")
        with pytest.raises(CreateError):
            await pool.acquire(key)
        watch = weakref.ref(key)
        del key
        await until(lambda: is_freed(watch))


def test_errors_that_are_raised_again_do_not_keep_their_keys():
    keys = weakref.WeakSet()

    def fail(key):
        keys.add(key)
        with pytest.raises(ConnectionError), unwrapped():
            pool.acquire(key, PATIENCE)

    with KeyedPool(refuse) as pool:
        for number in range(50):
            fail(Tenant(str(number)))
        wait_until(lambda: gc.collect() >= 0 and len(keys) < 25)


@pytest.mark.anyio
async def test_an_async_pools_errors_that_are_raised_again_do_not_keep_their_keys():
    keys = weakref.WeakSet()

    async def fail(key):
        keys.add(key)
        with pytest.raises(ConnectionError), unwrapped():
            await pool.acquire(key, PATIENCE)

    async with AsyncKeyedPool(refuse_on_the_loop) as pool:
        for number in range(50):
            await fail(Tenant(str(number)))
        await until(lambda: gc.collect() >= 0 and len(keys) < 25)


def test_a_key_that_goes_quiet_just_as_it_is_acquired_is_served(make_keyed, factory):
    """Each lease is its resource's last, so the keys are forgotten and found all the time."""
    pool = make_keyed(max_size=3, max_per_key=1, max_uses=1)
    lent = {key: threading.Lock() for key in range(4)}

    def work(number):
        for turn in range(150):
            key = (number + turn) % 4
            with pool.acquire(Tenant(str(key)), PATIENCE) as resource:
                assert resource.key == repr(Tenant(str(key)))
                assert lent[key].acquire(blocking=False)
                lent[key].release()

    run_together(4, work)
    assert pool.stats().acquired == 600
    assert factory.peak <= 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.needs("fork")
def test_a_forked_child_starts_with_no_keys(make_keyed):
    pool = make_keyed()
    parents = use(pool, "a")
    if (child := os.fork()) == 0:
        try:
            os._exit(pool.stats("a").size + (use(pool, "a") is parents))
        finally:
            os._exit(9)
    assert os.waitpid(child, 0)[1] == 0
    assert use(pool, "a") is parents


@pytest.mark.anyio
@pytest.mark.parametrize("on_the_loop", [True, False])
async def test_an_async_pool_has_keys_too(factory, create, on_the_loop):
    async def create_on_the_loop(key):
        return create(key)

    async def use_async(key):
        async with pool.acquire(key, PATIENCE) as resource:
            await asyncio.sleep(0)
            return resource.key

    make = create_on_the_loop if on_the_loop else create
    async with AsyncKeyedPool(make, factory.destroy, max_size=3, max_per_key=2) as pool:
        keys = [number % 5 for number in range(100)]
        assert await asyncio.gather(*map(use_async, keys)) == list(map(repr, keys))
        with pytest.raises(TypeError, match="unhashable"):
            await pool.acquire([])
    assert factory.peak == 3
    assert len(factory.destroyed) == len(factory.created)


@pytest.mark.anyio
async def test_a_cancelled_waiter_leaves_no_key_behind(factory, create):
    async with AsyncKeyedPool(create, factory.destroy, max_size=1) as pool:
        lease = await pool.acquire("a")
        key = Tenant("acme")
        waiter = asyncio.create_task(pool.acquire(key))
        watch = weakref.ref(key)
        await until_stats(pool, waiting=1)
        waiter.cancel()
        await asyncio.wait([waiter])
        del key, waiter
        await until(lambda: is_freed(watch))
        await lease.release()
        assert counts(pool, "idle", "created") == {"idle": 1, "created": 1}
