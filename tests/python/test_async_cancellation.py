"""A cancellation at any await reaches the caller, and costs the pool nothing."""

import asyncio
import itertools
import random

import anyio
import pytest
from async_support import assert_full_capacity, fill, queue_user, turns, until, until_stats, use
from support import PATIENCE, calls_of, counts, destroyed_by

from anypool import PoolTimeout

pytestmark = pytest.mark.anyio


class NativeVictim:
    """Runs `work` in a task, to be cancelled once."""

    def __init__(self, work):
        self.task = asyncio.create_task(work())

    def cancel(self):
        self.task.cancel()

    async def was_cancelled(self):
        await asyncio.wait([self.task])
        if not self.task.cancelled():
            self.task.result()  # raises what it raised
        return self.task.cancelled()


class ScopedVictim:
    """Runs `work` in one of anyio's scopes, which cancel again at every await."""

    def __init__(self, work):
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._run(work))

    async def _run(self, work):
        with self._scope:
            await work()

    def cancel(self):
        self._scope.cancel()

    async def was_cancelled(self):
        await self.task
        return self._scope.cancelled_caught


@pytest.fixture(params=[NativeVictim, ScopedVictim])
def victim_of(request):
    return request.param


async def cancel(victim):
    victim.cancel()
    assert await victim.was_cancelled()


async def test_a_cancelled_waiter_leaves_the_queue(make_async_pool, victim_of):
    pool = make_async_pool(max_size=1)
    async with pool.acquire():
        victim = victim_of(lambda: use(pool))
        await until_stats(pool, waiting=1)
        await cancel(victim)
        assert counts(pool, "waiting", "timeouts") == {"waiting": 0, "timeouts": 0}


@pytest.mark.parametrize("cancel_first", [False, True])
async def test_a_waiter_cancelled_in_the_turn_of_its_grant_passes_the_resource_on(
    make_async_pool, cancel_first
):
    pool = make_async_pool(max_size=1, reset=None)
    async with pool.acquire() as resource:
        first, second = await queue_user(pool), await queue_user(pool)
        if cancel_first:
            first.cancel()
    if not cancel_first:
        first.cancel()
    assert await second is resource
    assert first.cancelled()
    assert pool.stats().acquired == 2


@pytest.mark.parametrize("callback", ["create", "validate"])
async def test_work_for_a_cancelled_waiter_goes_on_and_is_kept(
    make_async_pool, backend, victim_of, callback
):
    pool = make_async_pool(max_size=3, validate_after=0)
    await fill(pool, 3 if callback == "validate" else 0)
    for _ in range(3):
        pause = backend.pause_next(callback)
        victim = victim_of(lambda: use(pool))
        await pause.reached()
        await cancel(victim)
        pause.resume()
        await pool.evict()
        if callback == "create":
            pool.invalidate()
    await assert_full_capacity(pool)
    assert destroyed_by(pool) == ({"invalidated": 3} if callback == "create" else {})


async def test_a_cancelled_borrower_has_its_resource_destroyed(make_async_pool, factory, victim_of):
    pool = make_async_pool(max_size=1)
    requested = asyncio.Event()

    async def converse():
        async with pool.acquire():
            requested.set()
            await asyncio.Future()

    victim = victim_of(converse)
    await requested.wait()
    await cancel(victim)
    assert calls_of(factory, "reset") == []
    assert (await use(pool)).number == 2
    assert destroyed_by(pool) == {"discarded": 1}


@pytest.mark.parametrize("timeout_is_inside", [False, True])
async def test_a_borrowers_own_timeout_has_its_resource_destroyed(
    make_async_pool, timeout_is_inside
):
    pool = make_async_pool(max_size=1)
    await use(pool)
    managers = [pool.acquire(), asyncio.timeout(0)]
    outer, inner = managers if timeout_is_inside else reversed(managers)
    with pytest.raises(TimeoutError):
        async with outer, inner:
            await asyncio.Future()
    assert (await use(pool)).number == 2


async def test_a_release_finishes_although_its_caller_is_cancelled(
    make_async_pool, backend, factory, victim_of
):
    pool = make_async_pool(max_size=1)
    reset = backend.pause_next("reset")
    victim = victim_of(lambda: use(pool))
    await reset.reached()
    await cancel(victim)
    with pytest.raises(PoolTimeout):
        await pool.acquire(0)
    reset.resume()
    await until_stats(pool, idle=1)
    assert calls_of(factory, "reset") == factory.created


async def test_a_release_finishes_in_a_scope_that_is_cancelled_already(make_async_pool, factory):
    pool = make_async_pool()
    lease = await pool.acquire()
    with anyio.CancelScope() as scope:
        scope.cancel()
        await lease.release()
    await until_stats(pool, idle=1)
    assert calls_of(factory, "reset") == factory.created


async def test_a_close_finishes_although_its_caller_is_cancelled(
    make_async_pool, backend, victim_of
):
    pool = make_async_pool()
    await fill(pool, 3)
    destroy = backend.pause_next("destroy")
    victim = victim_of(lambda: pool.close(None))
    await destroy.reached()
    await cancel(victim)
    destroy.resume()
    await until_stats(pool, size=0, destroyed=3)


@pytest.mark.parametrize("call", ["wait_ready", "evict"])
async def test_the_filling_goes_on_when_the_wait_for_it_is_cancelled(
    make_async_pool, backend, victim_of, call
):
    pool = make_async_pool(min_idle=1)
    create = backend.pause_next("create")
    victim = victim_of(getattr(pool, call))
    await create.reached()
    await cancel(victim)
    create.resume()
    await until_stats(pool, idle=1, created=1)


@pytest.mark.parametrize("discard_on_interrupt", [False, True])
async def test_a_cancellation_in_any_turn_of_a_pools_life_loses_nothing(
    make_async_pool, factory, victim_of, discard_on_interrupt
):
    async def live(pool):
        async with pool:
            async with pool.acquire():
                await asyncio.sleep(0)
            lease = await pool.acquire()
            await lease.release()
            await pool.evict()

    for delay in itertools.count(1):
        pool = make_async_pool(
            min_idle=1, max_size=1, validate_after=0, discard_on_interrupt=discard_on_interrupt
        )
        victim = victim_of(lambda pool=pool: live(pool))
        await turns(delay)
        if victim.task.done():
            break
        victim.cancel()
        # A scope does not reach a task that is already due to wake, and that may be its last await.
        assert await victim.was_cancelled() or victim_of is ScopedVictim
        await until(lambda pool=pool: pool.closed and pool.stats().size == 0)
        assert pool.stats().leaks == 0
    assert not await victim.was_cancelled()
    assert delay > 20


async def test_a_storm_of_cancellations_leaves_full_capacity(make_async_pool, factory):
    asyncio.get_running_loop().set_debug(False)  # it records a stack for every future
    pool = make_async_pool(max_size=5, max_creating=5, validate_after=0, max_uses=20, on_event=None)
    chance = random.Random(5)
    held = set()
    cancellations = 0

    async def borrow():
        async with pool.acquire(PATIENCE) as resource:
            assert resource not in held
            held.add(resource)
            try:
                await turns(chance.randrange(4))
                resource.use()
            finally:
                held.remove(resource)

    async def harass():
        nonlocal cancellations
        while cancellations < 10_000:
            victim = chance.choice([NativeVictim, ScopedVictim])(borrow)
            await turns(chance.randrange(30))
            for _ in range(chance.randrange(1, 3)):
                victim.cancel()
                await asyncio.sleep(0)
            was_cancelled = await victim.was_cancelled()
            cancellations += was_cancelled

    await asyncio.gather(*(harass() for _ in range(12)))
    await assert_full_capacity(pool)
    assert factory.peak <= 5
    assert destroyed_by(pool)["discarded"] > 100
