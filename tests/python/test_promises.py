"""The seven promises, each seen from outside the pool."""

import logging
import random
import threading
import time

import pytest
from support import (
    PATIENCE,
    counts,
    fill,
    in_thread,
    queue_waiter,
    run_together,
    use,
    wait_for_stats,
)

from anypool import Pool, PoolTimeout


def test_a_resource_has_one_holder_and_no_callback_touches_it_meanwhile(factory):
    holders, clashes = {}, []

    def hold(resource, holder):
        if holders.setdefault(resource, holder) != holder:
            clashes.append((resource, holder))
        time.sleep(0)
        holders.pop(resource, None)

    def validate(resource):
        hold(resource, "validate")

    def destroy(resource):
        hold(resource, "destroy")
        factory.destroy(resource)

    def borrow(number):
        choices = random.Random(number)
        for _ in range(100):
            lease = pool.acquire()
            with lease as resource:
                hold(resource, number)
                choices.choice([resource.use] * 6 + [lease.discard, pool.invalidate, pool.evict])()

    with Pool(factory.create, destroy, validate, max_size=3, validate_after=0) as pool:
        run_together(8, borrow)
    assert clashes == []
    assert sorted(factory.destroyed, key=lambda resource: resource.number) == factory.created


@pytest.mark.parametrize("callback", ["create", "validate", "destroy"])
def test_the_cap_counts_a_resource_that_is_inside_a_callback(callback, make_pool, factory):
    pool = make_pool(max_size=1, validate_after=0)
    with factory.hang_next(callback) as hang:
        if callback == "validate":
            use(pool)
        elif callback == "destroy":
            pool.acquire().discard()
        first = in_thread(use, pool)
        hang.wait()
        with pytest.raises(PoolTimeout):
            pool.acquire(0.02)
        assert pool.stats().size == 1
    first.result(PATIENCE)
    assert factory.peak == 1


@pytest.mark.parametrize("callback", ["create", "validate"])
def test_acquire_times_out_while_its_callback_hangs(callback, make_pool, factory):
    pool = make_pool(max_size=1, validate_after=0)
    if callback == "validate":
        use(pool)
    with factory.hang_next(callback) as hang:
        began = time.perf_counter()  # on Windows, `monotonic` is too coarse
        with pytest.raises(PoolTimeout):
            pool.acquire(0.05)
        assert time.perf_counter() - began >= 0.05
        hang.wait()


def test_acquire_runs_no_callback_on_its_own_thread():
    threads = {}

    def noting(name):
        def callback(*_):
            threads.setdefault(threading.current_thread(), []).append(name)
            return False  # as a verdict, it brings on a destroy

        return callback

    names = ["create", "destroy", "validate"]
    with Pool(*map(noting, names), on_event=noting("on_event"), validate_after=0) as pool:
        use(pool)
        use(pool)
    assert set().union(*threads.values()) == {*names, "on_event"}
    assert threading.current_thread() not in threads


def test_waiters_are_served_in_order_of_arrival(make_pool):
    pool = make_pool(max_size=1)
    lease = pool.acquire()
    for waiter in [queue_waiter(pool) for _ in range(10)]:
        lease.release()
        lease = waiter.result(PATIENCE)
    lease.release()
    assert counts(pool, "acquired", "timeouts") == {"acquired": 11, "timeouts": 0}


def test_a_newcomer_does_not_overtake_one_who_has_waited(make_pool):
    pool = make_pool(max_size=1)
    lease = pool.acquire()
    waiter = queue_waiter(pool)
    with pytest.raises(PoolTimeout):
        pool.acquire(0.02)  # takes the first waiter past the moment in which it may be overtaken
    lease.release()
    with pytest.raises(PoolTimeout):
        pool.acquire(0)
    waiter.result(PATIENCE).release()


def test_no_place_is_lost_to_errors_or_timeouts(make_pool, factory):
    pool = make_pool(
        max_size=3, max_creating=3, validate_after=0, fail_fast=False, max_backoff=0.001
    )
    for callback in ("create", "validate", "reset", "destroy"):
        factory.fail_next(callback, times=5)

    def borrow(number):
        for turn in range(30):
            try:
                with pool.acquire([0, 0.001, PATIENCE][turn % 3]):
                    raise [LookupError, TimeoutError][(number + turn) % 2]
            except (LookupError, TimeoutError):
                pass

    run_together(6, borrow)
    assert len(set(fill(pool, 3))) == 3
    wait_for_stats(pool, size=3, idle=3, waiting=0)


def test_the_most_recently_returned_resource_is_lent_first(make_pool):
    pool = make_pool(max_size=5)
    returned = fill(pool, 5)
    assert fill(pool, 5) == returned[::-1]


def test_threads_that_take_turns_let_the_surplus_go_cold(make_pool):
    pool = make_pool()
    fill(pool, 8)
    turns = [threading.Semaphore(number == 0) for number in range(8)]

    def take_turns(number):
        used = set()
        for _ in range(5):
            assert turns[number].acquire(timeout=PATIENCE)
            used.add(use(pool))
            turns[(number + 1) % 8].release()
        return used

    assert len(set.union(*run_together(8, take_turns))) <= 2


def test_a_timeout_explains_itself(make_pool, factory, clock):
    pool = make_pool(name="browsers", max_size=3, fail_fast=False)
    oldest = pool.acquire()
    clock.advance(312)
    refusal = ConnectionError("no route")
    with oldest, pool.acquire():
        factory.fail_next("create", refusal)
        hang = factory.hang_next("create")
        waiter = in_thread(use, pool)
        hang.wait()
        with pytest.raises(PoolTimeout) as caught:
            pool.acquire(0)
    waiter.result(PATIENCE)
    assert caught.match(
        r"^pool 'browsers': no resource after [\d.]+ m?s: "
        r"2 of 3 in use \(longest 312 s, by thread 'MainThread'\), 1 creating, 1 waiting; "
        r"this thread already holds 2; a create call has been running for .*; "
        r"last creation error: ConnectionError: no route$"
    )
    assert caught.value.__cause__ is refusal


def test_the_pool_never_prints_a_resource_or_a_callback(clock, caplog):
    class Secret:
        def __repr__(self):
            return "hunter2"

        def __call__(self):
            return Secret()

    caplog.set_level(logging.DEBUG, "anypool")
    with Pool(Secret(), None, lambda _: False, max_size=1, leak_timeout=1, clock=clock) as pool:
        with (lease := pool.acquire()):
            clock.advance(1)
            with pytest.raises(PoolTimeout) as caught:
                pool.acquire(0)
        clock.advance(1)
        use(pool)
    assert "has been held" in caplog.text
    assert "validate failed" in caplog.text
    assert "hunter2" not in f"{caplog.text} {caught.value} {pool!r} {lease!r} {pool.stats()}"
