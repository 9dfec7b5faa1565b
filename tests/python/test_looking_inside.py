"""`anypool.pools()` and `pool.leases()`."""

import asyncio
import gc
import inspect
import threading
import weakref

import pytest
from support import PATIENCE, in_thread, run_together, use, wait_until

import anypool
from anypool import LeaseInfo


def holders(pool):
    return [lease.holder for lease in pool.leases()]


def test_pools_lists_every_kind_oldest_first_and_starts_none():
    kinds = [anypool.Pool, anypool.AsyncPool, anypool.KeyedPool, anypool.AsyncKeyedPool]
    made = [kind(object, name="listed") for kind in kinds]
    assert anypool.pools()[-4:] == made
    assert [pool.leases() for pool in made] == [[]] * 4
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("listed")]


def test_pools_keeps_none_alive(factory):
    pool = factory.pool(name="forgotten")
    use(pool)
    assert pool in anypool.pools()
    reference = weakref.ref(pool)
    del pool
    gc.collect()
    assert reference() is None
    assert "forgotten" not in [pool.name for pool in anypool.pools()]
    wait_until(lambda: factory.destroyed)


def test_a_closed_pool_is_listed_until_its_last_lease_is_back(make_pool):
    pool = make_pool()
    with pool.acquire():
        assert not pool.close(0)
        assert pool in anypool.pools()
        assert holders(pool) == ["thread 'MainThread'"]
    assert pool.close(PATIENCE)
    assert pool not in anypool.pools()


def test_leases_gives_the_longest_held_first(make_pool, clock):
    pool = make_pool()
    done = threading.Event()

    def hold():
        with pool.acquire():
            done.wait(PATIENCE)

    other = in_thread(hold, name="crawl-2")
    wait_until(pool.leases)
    clock.advance(2)
    with pool.acquire():
        clock.advance(0.5)
        assert pool.leases() == [
            LeaseInfo(holder="thread 'crawl-2'", held=2.5, site=None, overdue=False),
            LeaseInfo(holder="thread 'MainThread'", held=0.5, site=None, overdue=False),
        ]
    done.set()
    other.result(PATIENCE)
    assert pool.leases() == []


def test_leases_sees_the_fast_path(make_pool):
    pool = make_pool(clock=None)
    for _ in range(100):
        use(pool)
        with pool.acquire():
            assert holders(pool) == ["thread 'MainThread'"]
    assert pool.stats().acquired == 200


def test_with_leak_timeout_a_lease_has_its_line_and_outlives_its_threads_name(make_pool, clock):
    pool = make_pool(leak_timeout=10)
    line = inspect.currentframe().f_lineno + 1
    lease = in_thread(lambda: pool.acquire(), name="it's at work").result(PATIENCE)
    with lease:
        clock.advance(9.999)
        assert not pool.leases()[0].overdue
        clock.advance(0.001)
        site = f"test_looking_inside.py:{line}"
        assert pool.leases() == [
            LeaseInfo(holder='thread "it\'s at work"', held=10, site=site, overdue=True)
        ]


def test_a_thread_that_has_ended_is_known_by_its_number(make_pool):
    pool = make_pool()
    leases = []
    thread = threading.Thread(target=lambda: leases.append(pool.acquire()))
    thread.start()
    thread.join()
    with leases[0]:
        assert holders(pool) == [f"thread {thread.native_id}"]


@pytest.mark.parametrize(("limit", "count"), [(None, 300), (0, 0), (3, 3), (65, 65), (2**70, 300)])
def test_each_share_is_a_lease_and_limit_keeps_the_longest(make_pool, clock, limit, count):
    pool = make_pool(max_shares=100)
    leases = []
    for _ in range(300):
        leases.append(pool.acquire())
        clock.advance(1)
    assert [lease.held for lease in pool.leases(limit)] == list(range(300, 300 - count, -1))
    for lease in leases:
        lease.release()


@pytest.mark.parametrize(
    ("limit", "error"), [(-1, ValueError), (1.5, TypeError), ("key", TypeError)]
)
def test_a_bad_limit_is_refused_by_name(make_pool, limit, error):
    with pytest.raises(error, match="limit must be"):
        make_pool().leases(limit)


def test_a_keyed_pool_shows_neither_key_nor_resource():
    pool = anypool.KeyedPool(lambda key: key, destroy=str, leak_timeout=60)
    with pool, pool.acquire("secret-a"), pool.acquire("secret-b"):
        assert holders(pool) == ["thread 'MainThread'"] * 2
        assert "secret" not in repr(pool.leases())


def test_leases_holds_up_while_they_change_hands(make_pool):
    pool = make_pool(clock=None, max_size=2, leak_timeout=60)

    def borrow_or_look(number):
        return [use(pool) if number else pool.leases() for _ in range(1000)]

    for leases in run_together(4, borrow_or_look)[0]:
        assert len(leases) <= 2
        assert all(lease.held >= 0 and lease.holder.startswith("thread ") for lease in leases)


@pytest.mark.anyio
@pytest.mark.parametrize("leak_timeout", [None, 60])
async def test_an_async_pool_names_its_tasks_to_another_thread(make_async_pool, leak_timeout):
    pool = make_async_pool(leak_timeout=leak_timeout)
    asyncio.current_task().set_name("fetch")
    async with pool.acquire():
        [lease] = await asyncio.to_thread(pool.leases)
    assert lease.holder == "task 'fetch'"
    assert (lease.site or "").startswith("test_looking_inside.py:") == bool(leak_timeout)


@pytest.mark.anyio
async def test_an_async_keyed_pool_tells_of_a_task_that_has_ended():
    async def take():
        return await pool.acquire("secret")

    async with anypool.AsyncKeyedPool(lambda key: key, destroy=str) as pool:
        lease = await asyncio.create_task(take())
        assert await asyncio.to_thread(holders, pool) == ["a task that has ended"]
        await lease.release()
