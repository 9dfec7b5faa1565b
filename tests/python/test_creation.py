"""Making resources: in the background, so many at once, and when it fails."""

import threading
import weakref
from contextlib import closing

import pytest
from support import (
    PATIENCE,
    calls_of,
    counts,
    in_thread,
    queue_waiter,
    use,
    wait_for_stats,
    wait_until,
)

from anypool import CreateError, Pool, PoolTimeout

ALWAYS = 10_000


@pytest.mark.parametrize(
    ("options", "limit"), [({}, 8), ({"max_creating": 2}, 2), ({"max_creating": None}, 12)]
)
def test_max_creating_limits_creations_at_once(options, limit, factory):
    hangs = [factory.hang_next("create") for _ in range(12)]
    with closing(factory.pool(min_idle=12, max_size=12, **options)) as pool:
        pool.start()
        hangs[limit - 1].wait()
        assert pool.stats().creating == limit
        factory.heal()
        wait_for_stats(pool, idle=12)


def test_the_thread_that_made_a_resource_lives_as_long_as_it_does(factory):
    together = threading.Barrier(2, timeout=PATIENCE)
    makers = {}

    def create():
        together.wait()
        resource = factory.create()
        makers[resource] = threading.current_thread()
        return resource

    with Pool(create, factory.destroy, min_idle=2) as pool:
        pool.resize(min_idle=0)
        with pool.acquire() as kept, (other := pool.acquire()) as discarded:
            other.discard()
            # By the time this one leaves, the other would have too, but for its resource.
            makers[discarded].join(PATIENCE)
            assert not makers[discarded].is_alive()
            assert makers[kept].is_alive()


def test_a_create_error_names_the_pool_and_has_the_cause(make_pool, factory):
    factory.fail_next("create", typo := ValueError("no such host"))
    with pytest.raises(
        CreateError, match=r"^pool 'db': create failed: ValueError: no such host$"
    ) as caught:
        make_pool(name="db").acquire()
    assert caught.value.__cause__ is typo


def test_fail_fast_raises_even_after_a_success(make_pool, factory):
    pool = make_pool(fail_fast=True)
    with pool.acquire():
        factory.fail_next("create")
        with pytest.raises(CreateError):
            pool.acquire()


def test_once_the_pause_is_over_a_waiter_hears_from_a_new_try(make_pool, factory):
    pool = make_pool(fail_fast=True)
    factory.fail_next("create")

    def try_to_use():
        try:
            return use(pool)
        except CreateError:
            return None

    assert try_to_use() is None
    assert wait_until(try_to_use).number == 1


def test_without_fail_fast_the_timeout_carries_the_last_error(make_pool, factory):
    pool = make_pool(fail_fast=False)
    last = OSError("second")
    factory.fail_next("create", OSError("first"))
    factory.fail_next("create", last, times=ALWAYS)
    waiter = queue_waiter(pool)
    wait_until(lambda: pool.stats().create_failures >= 2)
    with pytest.raises(PoolTimeout, match=r"last creation error: OSError: second$") as caught:
        pool.acquire(0)
    assert caught.value.__cause__ is last
    factory.heal()
    waiter.result(PATIENCE).release()


def test_a_timeout_after_recovery_does_not_blame_an_old_error(make_pool, factory):
    pool = make_pool(max_size=1, fail_fast=False)
    factory.fail_next("create")
    with pool.acquire(), pytest.raises(PoolTimeout) as caught:
        pool.acquire(0)
    assert "creation error" not in str(caught.value)
    assert caught.value.__cause__ is None


def test_max_backoff_caps_the_pause(make_pool, factory):
    factory.fail_next("create", times=40)  # far too many to sit out at the default
    assert use(make_pool(fail_fast=False, max_backoff=0.002)).number == 1


def test_nothing_is_retried_without_demand(make_pool, factory):
    pool = make_pool()
    factory.fail_next("create")
    with pytest.raises(CreateError):
        pool.acquire()
    pool.evict()
    assert len(calls_of(factory, "create")) == 1


@pytest.mark.parametrize("wrapped", [False, True])
def test_what_a_failed_create_had_built_is_not_kept_alive_by_its_error(wrapped):
    class Connection:
        pass

    built = weakref.WeakSet()

    def connect():
        connection = Connection()
        built.add(connection)
        raise OSError("the handshake failed")

    def create():
        try:
            return connect()
        except OSError as error:
            if wrapped:
                raise RuntimeError from error
            raise

    with Pool(create) as pool:
        with pytest.raises(CreateError) as caught:
            pool.acquire()
        assert caught.value.__cause__.__traceback__
        assert not built


def test_wait_ready_returns_once_min_idle_exist(make_pool, factory):
    pool = make_pool(min_idle=3, max_creating=3)
    with factory.hang_next("create"):
        ready = in_thread(pool.wait_ready)
        wait_for_stats(pool, idle=2)
        with pytest.raises(PoolTimeout, match=r"min_idle not reached .* 2 idle, 1 creating"):
            pool.wait_ready(0)
        assert not ready.done()
    assert ready.result(PATIENCE) is None
    assert pool.stats().idle == 3


def test_wait_ready_fails_as_acquire_would(make_pool, factory):
    refusal = OSError()
    factory.fail_next("create", refusal, times=ALWAYS)
    with pytest.raises(CreateError) as caught:
        make_pool(min_idle=1).wait_ready()
    assert caught.value.__cause__ is refusal


def test_wait_ready_rides_out_failures_without_fail_fast(make_pool, factory):
    factory.fail_next("create", times=2)
    pool = make_pool(min_idle=1, fail_fast=False)
    pool.wait_ready()
    assert counts(pool, "idle", "create_failures") == {"idle": 1, "create_failures": 2}
