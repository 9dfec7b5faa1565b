"""Deadlines, the limit on waiters, and what a timeout says."""

import pickle
import re

import pytest
from support import PATIENCE, counts, in_thread, queue_waiter

from anypool import CreateError, PoolClosed, PoolError, PoolTimeout, TooManyWaiters


@pytest.mark.parametrize("method", ["acquire", "wait_ready", "evict"])
def test_acquire_timeout_is_the_default_deadline(method, make_pool, factory):
    pool = make_pool(min_idle=1, max_size=1, acquire_timeout=0.01)
    factory.hang_next("create")
    with pytest.raises(PoolTimeout):
        getattr(pool, method)()


@pytest.mark.parametrize("timeout", [None, PATIENCE, 1e300])
def test_a_given_timeout_replaces_the_default(timeout, make_pool):
    pool = make_pool(max_size=1, acquire_timeout=0)
    with pool.acquire(timeout) as resource:
        waiter = queue_waiter(pool, timeout)
    with waiter.result(PATIENCE) as same:
        assert same is resource


def test_the_manual_clock_does_not_end_a_wait(make_pool, clock):
    pool = make_pool(max_size=1)
    with pool.acquire():
        waiter = queue_waiter(pool)
        clock.advance(10 * PATIENCE)
        assert pool.stats().waiting == 1
    waiter.result(PATIENCE).release()


@pytest.mark.parametrize("max_waiters", [0, 2])
def test_one_waiter_more_than_max_waiters_is_refused(max_waiters, make_pool):
    pool = make_pool(max_size=1, max_waiters=max_waiters)
    lease = pool.acquire()
    waiters = [queue_waiter(pool) for _ in range(max_waiters)]
    with pytest.raises(TooManyWaiters, match=f"1 of 1 in use, .* max_waiters is {max_waiters}"):
        pool.acquire()
    with pytest.raises(PoolTimeout):
        pool.acquire(0)
    assert counts(pool, "rejected", "timeouts") == {"rejected": 1, "timeouts": 1}
    lease.release()
    for waiter in waiters:
        waiter.result(PATIENCE).release()


def timeout_message(pool):
    with pytest.raises(PoolTimeout) as caught:
        pool.acquire(0)
    return str(caught.value)


def test_a_timeout_names_another_thread_that_holds_the_longest(make_pool, clock):
    pool = make_pool(name="db", max_size=1)

    def hold():
        with pool.acquire():
            clock.advance(2.5)
            return in_thread(timeout_message, pool).result(PATIENCE)

    assert re.fullmatch(
        r"pool 'db': no resource after [\d.]+ m?s: "
        r"1 of 1 in use \(longest 2\.5 s, by thread 'crawl-2'\)",
        in_thread(hold, name="crawl-2").result(PATIENCE),
    )


def test_a_long_creation_error_is_cut_short_and_kept_whole_as_the_cause(make_pool, factory):
    error = OSError("one\ntwo\0\udc80" + "é" * 1000)
    factory.fail_next("create", error)
    with pytest.raises(CreateError, match=r"OSError: one two \\udc80é+$") as caught:
        make_pool().acquire()
    assert caught.value.__cause__ is error


@pytest.mark.parametrize("kind", [PoolTimeout, PoolClosed, TooManyWaiters, CreateError])
def test_each_error_is_a_pool_error_that_pickles(kind):
    copy = pickle.loads(pickle.dumps(kind("words")))
    assert (type(copy), str(copy)) == (kind, "words")
    assert isinstance(copy, PoolError)
    assert isinstance(copy, TimeoutError) == (kind is PoolTimeout)
