"""anypool.testing with async pools."""

import asyncio

import pytest
from async_support import fill, until, use
from support import calls_of, destroyed_by

from anypool import PoolError, PoolTimeout
from anypool.testing import no_leaks, override

pytestmark = pytest.mark.anyio


async def test_advance_async_returns_when_the_pass_has_done_its_work(make_async_pool, clock):
    pool = make_async_pool(min_idle=1, idle_timeout=60)
    await fill(pool, 3)
    await clock.advance_async(59)
    assert destroyed_by(pool) == {}
    await clock.advance_async(15)
    assert destroyed_by(pool) == {"idle": 2}


async def test_advance_async_runs_keepalive_and_the_refill(make_async_pool, clock, factory):
    pool = make_async_pool(min_idle=1, keepalive_interval=60)
    await pool.wait_ready()
    factory.kill()
    await clock.advance_async(60)
    assert calls_of(factory, "validate") == factory.destroyed == factory.created[:1]
    assert pool.stats().idle == 1


async def test_advance_async_serves_every_kind_of_pool_on_the_clock(
    make_async_pool, make_pool, clock
):
    threaded, used = make_pool(idle_timeout=1), make_async_pool(idle_timeout=1)
    unused, closed = make_async_pool(), make_async_pool()
    await use(used)
    await use(closed)
    await closed.close()
    threaded.acquire().release()
    await clock.advance_async(2)
    assert destroyed_by(threaded) == destroyed_by(used) == {"idle": 1}
    assert unused.stats().size == 0


async def test_advance_on_the_pools_own_loop_is_refused_before_the_clock_moves(
    make_async_pool, clock
):
    await use(make_async_pool())
    with pytest.raises(PoolError, match=r"await advance_async\(\) instead"):
        clock.advance(1)
    assert clock.now == 0


@pytest.mark.parametrize("from_a_loop", [False, True])
async def test_another_thread_may_advance_the_clock(make_async_pool, clock, from_a_loop):
    pool = make_async_pool(idle_timeout=1)
    await use(pool)
    await asyncio.to_thread(
        lambda: asyncio.run(clock.advance_async(2)) if from_a_loop else clock.advance(2)
    )
    assert destroyed_by(pool) == {"idle": 1}


async def test_override_lends_other_resources_and_then_restores_the_pool(make_async_pool):
    pool = make_async_pool(max_size=4)
    own = await use(pool)
    with override(only=pool.name, max_size=1):
        async with pool.acquire() as stand_in:
            with pytest.raises(PoolTimeout, match="1 of 1 in use"):
                await pool.acquire(0)
    await until(lambda: not stand_in.alive)
    assert await use(pool) is own


async def test_no_leaks_names_the_task_and_file_of_a_lease_still_out(make_async_pool):
    pool = make_async_pool()
    asyncio.current_task().set_name("careless")
    with no_leaks():
        await use(pool)
    with (
        pytest.raises(AssertionError, match=r"'careless' at test_async_kit.py:\d+ is still out"),
        no_leaks(),
    ):
        lease = await pool.acquire()
    await lease.release()


def test_override_lets_one_pool_serve_a_loop_for_each_test(backend, loop_module):
    pool = backend.pool()
    for _ in range(2):
        with override(only=pool.name):
            loop_module.run(pool.start())
        assert not pool.closed
