"""A shortage of threads, descriptors or memory fails the caller, and the pool then recovers."""

import itertools
import sysconfig
import threading

import pytest
from footprint import footprint
from processes import run
from support import PATIENCE, fill, no_threads, use, wait_until

import anypool
from anypool._common.workers import Workers
from anypool._threads.workers import ThreadWorkers


def fail_first(monkeypatch, owner, name, error, times=1):
    """Fails the first calls of a method off the main thread. Returns a check that they came."""
    original, calls, failed = getattr(owner, name), itertools.count(), []

    def method(*arguments):
        if threading.current_thread() is not threading.main_thread() and next(calls) < times:
            failed.append(name)
            raise error
        return original(*arguments)

    monkeypatch.setattr(owner, name, method)
    return lambda: len(failed) == times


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


@pytest.mark.parametrize("method", ["_handle_wakeup", "caller", "_take_job"])
def test_the_pools_own_threads_survive_a_shortage_of_memory(make_pool, monkeypatch, method):
    has_failed = fail_first(monkeypatch, ThreadWorkers, method, MemoryError, times=3)
    use(make_pool()).use()
    assert has_failed()


def test_a_caller_is_told_of_a_failed_spawn_once_there_is_memory_to_say_so(make_pool, monkeypatch):
    pool = make_pool()
    fail_first(monkeypatch, ThreadWorkers, "_spawn_worker", MemoryError)
    fail_first(monkeypatch, Workers, "_spawn_failed", MemoryError, times=3)
    with pytest.raises(anypool.PoolError, match="cannot start a worker: MemoryError"):
        pool.acquire(PATIENCE)
    use(pool).use()


@pytest.mark.parametrize("scenario", ["no_descriptor", "no_room_for_the_evictor"])
@pytest.mark.needs("rlimit")
def test_a_pool_starts_once_a_limit_of_the_process_is_lifted(scenario):
    assert len(run("shortages", scenario)["destroyed"]) == 1


@pytest.mark.needs("proc")
def test_any_allocation_in_a_borrowing_thread_may_fail():
    ledger = run("shortages", "each_allocation")
    assert ledger["made"] == ledger["destroyed"] != []


@pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="without a GIL, the allocator cannot be replaced while other threads run",
)
@pytest.mark.needs("fork")
def test_any_allocation_in_a_worker_may_fail():
    # It makes 300 trials, and each has a time limit of its own.
    run("shortages", "each_allocation_in_a_worker", patience=3 * PATIENCE)
