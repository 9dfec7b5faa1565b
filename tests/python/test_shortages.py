"""A shortage of threads, descriptors or memory fails the caller, and the pool then recovers."""

import threading

import pytest
from footprint import footprint
from processes import run
from support import PATIENCE, fill, no_threads, use, wait_until

import anypool
from anypool._threads.workers import ThreadWorkers


@pytest.mark.parametrize("call", ["acquire", "wait_ready", "evict", "start"])
def test_a_pool_that_could_not_start_starts_later(make_pool, call):
    pool = make_pool(min_idle=1)
    with no_threads(), pytest.raises(anypool.PoolError, match="cannot start a thread"):
        getattr(pool, call)()
    use(pool).use()


def test_a_pool_whose_notifier_thread_could_not_start_starts_later(make_pool, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    pool = make_pool()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(anypool.PoolError, match="cannot start a thread"):
            pool.acquire()
    use(pool).use()


def test_closing_a_pool_that_could_not_start_leaves_nothing(make_pool):
    before = footprint()
    pool = make_pool()
    with no_threads(), pytest.raises(anypool.PoolError):
        pool.start()
    assert pool.close(PATIENCE)
    wait_until(lambda: footprint() <= before)


def test_a_pool_that_could_not_start_still_delivers_its_events_when_closed(make_pool, events):
    before = footprint()
    pool = make_pool(hard_idle_timeout=1)
    with no_threads(), pytest.raises(anypool.PoolError):
        pool.start()
    assert pool.close(PATIENCE)
    assert [event.kind for event in events] == ["warning"]
    wait_until(lambda: footprint() <= before)


def test_a_caller_is_told_when_no_worker_can_be_started(make_pool):
    pool = make_pool(max_size=2)
    pool.start()
    with no_threads(), pytest.raises(anypool.PoolError, match="cannot start a worker"):
        pool.acquire(None)
    assert len(fill(pool, 2)) == 2


def test_a_pool_makes_do_with_the_workers_that_it_has(make_pool):
    pool = make_pool()
    with pool.acquire(PATIENCE) as first:
        pool.evict()  # so that no worker is busy with an event
        with no_threads():
            assert use(pool) is not first


def test_a_caller_is_told_if_the_notifier_thread_ends_before_it_is_ready(make_pool, monkeypatch):
    pool = make_pool()
    with monkeypatch.context() as patch:
        patch.setattr(ThreadWorkers, "_run_notifier", lambda *_: None)
        with pytest.raises(anypool.PoolError, match="ended before it was ready"):
            pool.acquire(None)
    use(pool).use()


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param("no_descriptor", marks=pytest.mark.needs("rlimit")),
        pytest.param("no_room_for_the_evictor", marks=pytest.mark.needs("address limit")),
    ],
)
def test_a_pool_starts_once_a_limit_of_the_process_is_lifted(scenario):
    assert len(run("shortages", scenario)["destroyed"]) == 1


@pytest.mark.needs("thread states")
def test_any_allocation_in_a_borrowing_thread_may_fail():
    ledger = run("shortages", "each_allocation")
    assert ledger["made"] == ledger["destroyed"] != []
