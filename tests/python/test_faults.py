"""Ways in which other pools have failed their users."""

import gc
import itertools
import sys
import threading
import time
from datetime import timedelta

import pytest
from support import (
    PATIENCE,
    calls_of,
    counts,
    destroyed_by,
    fill,
    in_thread,
    queue_waiter,
    raise_in_block,
    run_together,
    use,
    wait_for_stats,
    wait_until,
)

from anypool import CreateError, Pool, PoolTimeout


def test_after_a_backend_restart_the_dead_go_and_a_fresh_one_is_lent(make_pool, factory, clock):
    pool = make_pool()
    dead = fill(pool, 6)
    factory.kill()
    clock.advance(1)
    assert use(pool) not in dead
    wait_for_stats(pool, destroyed=6, validation_failures=6, create_failures=0)


def test_a_dead_resource_in_constant_use_is_replaced_after_one_error(factory, clock):
    errors = 0
    with Pool(factory.create, factory.destroy, factory.validate, clock=clock) as pool:
        factory.kill(use(pool))
        for _ in range(10):
            clock.advance(0.01)
            try:
                with pool.acquire() as resource:
                    resource.use()
            except ConnectionError:
                errors += 1
    assert errors == 1


def test_a_resource_past_the_hard_idle_limit_is_not_lent_though_no_pass_ran(make_pool, clock):
    pool = make_pool(idle_timeout=None, hard_idle_timeout=10, eviction_interval=None)
    stale = use(pool)
    clock.advance(10.001)
    assert use(pool) is not stale
    pool.evict()
    assert destroyed_by(pool) == {"hard_idle": 1}


def test_nothing_lent_or_being_created_at_an_invalidate_is_lent_again(make_pool, factory):
    pool = make_pool(max_size=3)
    with pool.acquire(), pool.acquire(), factory.hang_next("create") as hang:
        waiter = in_thread(use, pool)
        hang.wait()
        pool.invalidate()
    wait_for_stats(pool, destroyed=3)
    assert destroyed_by(pool) == {"invalidated": 3}
    assert {waiter.result(PATIENCE), *fill(pool, 3)}.isdisjoint(factory.destroyed)


def test_waiters_that_give_up_during_a_check_leave_full_capacity(make_pool, factory):
    pool = make_pool(max_size=3, validate_after=0)
    resources = fill(pool, 3)
    for _ in resources:
        with factory.hang_next("validate") as hang:
            with pytest.raises(PoolTimeout):
                pool.acquire(0.01)
            hang.wait()
        wait_for_stats(pool, idle=3)
    assert set(fill(pool, 3)) == set(resources)


def test_nobody_reads_the_reply_to_a_borrower_who_timed_out(make_pool):
    pool = make_pool(max_size=1)
    in_mid_conversation = raise_in_block(pool, TimeoutError())
    assert use(pool) is not in_mid_conversation
    assert destroyed_by(pool) == {"discarded": 1}


def test_the_waiter_after_a_stuck_create_gets_a_new_one(make_pool, factory):
    pool = make_pool(max_size=2)
    hang = factory.hang_next("create")
    with pytest.raises(PoolTimeout):
        pool.acquire(0.01)
    hang.wait()
    use(pool)
    assert counts(pool, "creating", "created") == {"creating": 1, "created": 1}


def test_a_waiter_whose_check_hangs_gets_another_resource(make_pool, factory, clock):
    pool = make_pool(max_size=2)
    colder, _ = fill(pool, 2)
    clock.advance(1)
    factory.hang_next("validate")
    assert use(pool) is colder


def test_close_gives_up_on_a_stuck_destroy(make_pool, factory):
    pool = make_pool()
    use(pool)
    with factory.hang_next("destroy") as hang:
        assert pool.close(0.05) is False
        hang.wait()
    assert pool.close(PATIENCE) is True


def test_a_pool_left_alone_for_a_day_still_works(make_pool, clock):
    pool = make_pool()
    old = fill(pool, 4)
    clock.advance(timedelta(days=1))
    assert pool.stats().size == 0
    assert set(fill(pool, 4)).isdisjoint(old)


@pytest.mark.parametrize("reason", ["invalid", "uses", "discarded"])
def test_a_place_freed_by_a_destroy_goes_to_the_next_waiter(reason, make_pool, factory):
    pool = make_pool(max_size=1, max_uses=1 if reason == "uses" else None)
    factory.fail_next("reset", times=2 if reason == "invalid" else 0)
    lease = pool.acquire()
    for waiter in [queue_waiter(pool), queue_waiter(pool)]:
        (lease.discard if reason == "discarded" else lease.release)()
        lease = waiter.result(PATIENCE)
    with lease:
        assert destroyed_by(pool) == {reason: 2}


def test_a_slow_destroy_never_lets_the_backend_see_more_than_the_cap(make_pool, factory):
    pool = make_pool(max_size=3)
    factory.stall_next("destroy", 0.005, times=30)
    for _ in range(30):
        pool.acquire().discard()
    assert factory.peak <= 3


def test_a_written_off_create_that_succeeds_late_is_destroyed_once(make_pool, factory):
    pool = make_pool(callback_timeout=0.02)
    with factory.hang_next("create"), pytest.raises(CreateError, match="callback_timeout"):
        pool.acquire()
    assert wait_until(lambda: factory.destroyed) == factory.created
    wait_for_stats(pool, created=1, destroyed=1, size=0)


def test_a_create_that_always_fails_is_paced_and_its_error_is_seen(make_pool, factory):
    refusal = ConnectionRefusedError()
    factory.fail_next("create", refusal, times=1000)
    pool = make_pool()
    began = time.perf_counter()
    for _ in range(100):
        with pytest.raises(CreateError) as caught:
            pool.acquire()
        assert type(caught.value.__cause__) is ConnectionRefusedError
    assert len(calls_of(factory, "create")) <= 1 + (time.perf_counter() - began) / 0.05


def test_a_validate_that_always_fails_costs_one_creation_a_borrower(make_pool, factory):
    factory.fail_next("validate", times=1000)
    pool = make_pool(validate_after=0)
    assert [use(pool).number for _ in range(5)] == [1, 2, 3, 4, 5]
    assert counts(pool, "created", "validation_failures") == {
        "created": 5,
        "validation_failures": 4,
    }


def test_keepalive_neither_loses_a_resource_nor_lists_it_twice(make_pool, clock):
    pool = make_pool(max_size=3, keepalive_interval=10, eviction_interval=10)
    resources = fill(pool, 3)
    clock.advance(5)
    use(pool)
    clock.advance(5)
    clock.advance(10)
    assert counts(pool, "size", "idle") == {"size": 3, "idle": 3}
    assert fill(pool, 3) == resources[::-1]


def test_a_resource_that_is_lent_at_every_pass_still_retires(make_pool, clock):
    pool = make_pool(max_lifetime=100, eviction_interval=10)
    numbers = []
    for _ in range(11):
        with pool.acquire() as resource:
            numbers.append(resource.number)
            clock.advance(10)
    assert numbers == [1] * 10 + [2]


def test_resources_made_together_do_not_expire_together(make_pool, clock):
    pool = make_pool(max_size=100, max_lifetime=1000, eviction_interval=1)
    fill(pool, 100)
    clock.advance(950)
    assert pool.stats().size == 100
    clock.advance(25)
    assert 0 < pool.stats().size < 100
    clock.advance(25)
    assert destroyed_by(pool) == {"lifetime": 100}


def test_releasing_twice_does_not_lend_a_resource_twice(make_pool):
    pool = make_pool()
    lease = pool.acquire()
    lease.release()
    lease.release()
    with pool.acquire() as first, pool.acquire() as second:
        assert first is not second


def test_an_ordinary_error_in_the_block_keeps_the_resource(make_pool):
    pool = make_pool()
    assert raise_in_block(pool, KeyError()) is use(pool)


@pytest.mark.parametrize("step", range(1, 30))
def test_the_collector_may_finalise_a_lease_at_any_step_of_an_acquire(step, make_pool):
    pool = make_pool(max_size=1)
    cycles = [[pool.acquire()]]
    cycles[0].append(cycles[0])
    steps = itertools.count(1)

    def collect_in_time(*_):
        if next(steps) == step:
            cycles.clear()
            gc.collect()

    def acquire_step_by_step():
        sys.setprofile(collect_in_time)
        try:
            return pool.acquire(PATIENCE)
        finally:
            sys.setprofile(None)

    with pytest.warns(ResourceWarning), acquire_step_by_step() as resource:
        assert resource.number == 2


def test_greedy_threads_all_get_an_even_share(make_pool):
    pool = make_pool(max_size=10)
    leases = [pool.acquire() for _ in range(10)]
    turns = []

    def borrow(number):
        while len(turns) < 2000:
            with pool.acquire():
                turns.append(number)
                time.sleep(0.002)

    crowd = in_thread(run_together, 100, borrow)
    wait_for_stats(pool, waiting=100)
    for lease in leases:
        lease.release()
    crowd.result(PATIENCE)
    # An even share is 20. The slack is for threads that the system, not the pool, holds back.
    assert min(turns.count(number) for number in range(100)) >= 10


def test_holders_that_all_want_a_second_resource_are_told_why_they_wait(make_pool):
    pool = make_pool(max_size=3)
    together = threading.Barrier(3, timeout=PATIENCE)

    def want_two(_):
        with pool.acquire():
            together.wait()
            with pytest.raises(PoolTimeout) as caught:
                pool.acquire(0.01)
            together.wait()
        return str(caught.value)

    for message in run_together(3, want_two):
        assert message.endswith("; this thread already holds one")
