"""Work that a host cannot do at once is done later, and what it can never do is let go."""

import asyncio
import gc
import threading
import weakref

import pytest
from async_support import until, use
from support import PATIENCE, no_threads

from anypool import AsyncKeyedPool, AsyncPool, ThreadBound

STRANDED = "its event loop ended, and 1 of its resources|was dropped without release"


class Resource:
    pass


async def create(*_):
    return Resource()


@pytest.mark.anyio
async def test_plain_callbacks_run_off_the_loop_while_no_thread_can_be_started():
    calls = []

    def record(name):
        return lambda _: calls.append((name, threading.current_thread().name))

    callbacks = {name: record(name) for name in ("destroy", "validate", "reset", "on_event")}
    async with AsyncPool(
        create, **callbacks, name="db", max_size=1, max_uses=2, validate_after=0
    ) as pool:
        with no_threads():
            for _ in range(6):
                await use(pool)
            assert await pool.close(PATIENCE)
    assert set(calls) == {(name, "db-standby") for name in callbacks}
    assert calls.count(("destroy", "db-standby")) == pool.stats().created == 3


@pytest.mark.anyio
async def test_with_no_thread_at_all_a_destroy_keeps_its_place_until_it_can_run(caplog):
    destroyed = []
    pool = AsyncPool(create, destroyed.append, max_size=1, max_uses=1)
    with no_threads():
        resource = await use(pool)
        await until(lambda: "a callback has to wait" in caplog.text)
        assert (pool.stats().size, destroyed) == (1, [])
    assert await use(pool) is not resource
    assert destroyed[0] is resource
    assert await pool.close(PATIENCE)


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("closed", [False, True])
def test_a_resource_that_is_lent_when_its_loop_ends_goes_with_its_lease(loop_module, keyed, closed):
    pool = AsyncKeyedPool(create) if keyed else AsyncPool(create)
    leases = []

    async def borrow():
        leases.append(await pool.acquire(*["key"] * keyed))
        if closed:
            await pool.close(0)

    with pytest.warns(ResourceWarning, match=STRANDED):
        loop_module.run(borrow())
    resource = weakref.ref(leases[0].resource)
    with pytest.warns(ResourceWarning, match=STRANDED):
        leases.clear()
    assert (resource(), pool.stats().size) == (None, 0)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_resource_that_was_granted_as_its_loop_ended_goes_with_its_waiter(loop_module):
    pool = AsyncPool(create, max_size=1)
    loop = loop_module.new_event_loop()
    lease = loop.run_until_complete(pool.acquire())
    resource = weakref.ref(lease.resource)
    waiting = pool.acquire()

    async def grant():
        waiting.send(None)
        await lease.release()

    loop.run_until_complete(grant())
    loop.close()
    waiting.close()
    gc.collect()
    assert (resource(), pool.stats().size) == (None, 0)


def test_a_thread_bound_whose_thread_cannot_start_raises():
    before = set(threading.enumerate())
    with no_threads(), pytest.raises(RuntimeError, match="can't start"):
        ThreadBound(object)
    assert set(threading.enumerate()) <= before


@pytest.mark.anyio
async def test_a_program_that_cancels_every_task_still_has_its_resources_destroyed():
    destroyed = []

    async def destroy(resource):
        destroyed.append(resource)

    pool = AsyncPool(create, destroy)
    resource = await use(pool)
    await pool.evict()
    others = asyncio.all_tasks()
    pool.invalidate()
    while not (tasks := asyncio.all_tasks() - others):
        await asyncio.sleep(0)
    tasks.pop().cancel()
    assert await pool.close(PATIENCE)
    assert destroyed == [resource]


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_task_that_is_collected_inside_a_leases_block_frees_its_place():
    async def hold(lease):
        async with lease:
            await asyncio.Future()

    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    async with AsyncPool(create, id, max_size=1) as pool:
        task = weakref.ref(asyncio.create_task(hold(await pool.acquire())))
        await asyncio.sleep(0)
        await until(lambda: gc.collect() >= 0 and task() is None)
        assert await use(pool)
