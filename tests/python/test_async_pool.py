"""AsyncPool: lending, waiting, and the calls that steer it."""

import asyncio
import gc
import inspect
import re
from datetime import timedelta

import pytest
from async_support import fill, queue_user, until_stats, use
from support import PATIENCE, calls_of, counts, destroyed_by

from anypool import AsyncPool, CreateError, Pool, PoolClosed, PoolError, PoolTimeout, TooManyWaiters

pytestmark = pytest.mark.anyio


def test_it_takes_the_arguments_of_a_pool():
    assert list(inspect.signature(AsyncPool).parameters) == list(inspect.signature(Pool).parameters)
    with pytest.raises(ValueError, match="min_idle"):
        AsyncPool(object, min_idle=3, max_size=2)
    with pytest.raises(TypeError, match="did you mean 'max_size'"):
        AsyncPool(object, maxsize=2)


async def test_it_makes_nothing_until_it_is_started(make_async_pool):
    pool = make_async_pool(min_idle=2)
    assert pool.stats().size == 0
    await pool.start()
    await until_stats(pool, idle=2)


async def test_async_with_fills_it_and_closes_it(make_async_pool, factory):
    async with make_async_pool(min_idle=3) as pool:
        assert pool.stats().idle == 3
    assert pool.closed
    assert len(factory.destroyed) == 3


async def test_async_with_closes_it_if_it_cannot_be_filled(make_async_pool, factory):
    error = OSError("no route")
    factory.fail_next("create", error, times=100)
    pool = make_async_pool(min_idle=1)
    with pytest.raises(CreateError) as caught:
        await pool.__aenter__()
    assert caught.value.__cause__ is error
    assert pool.closed


@pytest.mark.parametrize(("first", "second"), [("release", "discard"), ("discard", "release")])
async def test_a_lease_ends_once(make_async_pool, first, second):
    pool = make_async_pool()
    lease = await pool.acquire()
    for ending in (first, second, first):
        await getattr(lease, ending)()
    with pytest.raises(PoolError, match="the lease has ended"):
        _ = lease.resource
    await pool.evict()
    assert counts(pool, "idle", "destroyed") == {
        "idle": first == "release",
        "destroyed": first == "discard",
    }


async def test_an_awaited_lease_is_a_context_manager(make_async_pool, factory):
    pool = make_async_pool()
    async with await pool.acquire() as resource:
        assert pool.stats().in_use == 1
    assert calls_of(factory, "reset") == [resource]
    assert pool.stats().idle == 1


async def test_an_acquire_goes_wherever_a_coroutine_does(make_async_pool):
    pool = make_async_pool()
    leases = [
        await asyncio.create_task(pool.acquire()),
        await asyncio.wait_for(pool.acquire(), PATIENCE),
        *await asyncio.gather(pool.acquire(), pool.acquire()),
    ]
    assert len({lease.resource for lease in leases}) == 4
    await asyncio.gather(*(lease.release() for lease in leases))
    assert pool.stats().idle == 4


async def test_an_acquire_that_is_misused_says_how(make_async_pool):
    pool = make_async_pool()
    with pytest.raises(TypeError, match="needs `async with`"), pool.acquire():
        pass
    acquisition = pool.acquire()
    async with acquisition:
        with pytest.raises(PoolError, match="only once"):
            await acquisition
    assert counts(pool, "acquired", "in_use") == {"acquired": 1, "in_use": 0}


@pytest.mark.parametrize(
    ("timeout", "error"), [(-1, ValueError), (float("nan"), ValueError), ("1", TypeError)]
)
async def test_a_bad_timeout_is_refused_even_with_a_resource_idle(make_async_pool, timeout, error):
    pool = make_async_pool()
    await use(pool)
    with pytest.raises(error, match="timeout"):
        await pool.acquire(timeout)


@pytest.mark.parametrize("timeout", [None, float("inf"), 1e300, 10**400, timedelta.max])
async def test_a_wait_may_be_of_any_length(make_async_pool, timeout):
    assert (await use(make_async_pool(), timeout)).alive


async def test_an_uncontended_lease_does_not_go_round_the_loop(make_async_pool):
    pool = make_async_pool(reset=None)
    resource = await use(pool)
    with pytest.raises(StopIteration) as finished:
        use(pool).send(None)
    assert finished.value.value is resource


async def test_a_timeout_of_zero_takes_only_what_is_ready_but_starts_the_work(make_async_pool):
    pool = make_async_pool()
    with pytest.raises(PoolTimeout):
        await pool.acquire(0)
    await until_stats(pool, idle=1)
    assert (await use(pool, 0)).number == 1


async def test_waiters_are_served_in_order_and_no_newcomer_overtakes(make_async_pool):
    pool = make_async_pool(max_size=1, reset=None)
    await use(pool)
    served = []

    async def borrow(number):
        for _ in range(50):
            async with pool.acquire():
                served.append(number)
                await asyncio.sleep(0)

    await asyncio.gather(*map(borrow, range(4)))
    assert served == [0, 1, 2, 3] * 50


async def test_a_timeout_names_the_holder_and_says_that_the_caller_holds_one(make_async_pool):
    pool = make_async_pool(name="browsers", max_size=1, acquire_timeout=0.01)

    async def greedy():
        async with pool.acquire(PATIENCE):
            await pool.acquire()

    with pytest.raises(PoolTimeout) as caught:
        await asyncio.create_task(greedy(), name="crawl-2")
    assert re.fullmatch(
        r"pool 'browsers': no resource after .*: 1 of 1 in use \(longest .*, by task 'crawl-2'\); "
        "this task already holds one",
        str(caught.value),
    )


async def test_a_timeout_does_not_take_one_task_for_another(make_async_pool, backend):
    pool = make_async_pool(max_size=1)
    lease = await asyncio.create_task(pool.acquire())
    with pytest.raises(PoolTimeout, match=r"by a task that has ended\)$"):
        await pool.acquire(0)
    reset = backend.pause_next("reset")
    releasing = asyncio.create_task(lease.release())
    await reset.reached()
    with pytest.raises(PoolTimeout, match=r"by its reset\)$"):
        await pool.acquire(0)
    reset.resume()
    await releasing


async def test_each_waiter_keeps_its_own_deadline(make_async_pool):
    pool = make_async_pool(max_size=1)
    async with pool.acquire() as resource:
        patient = await queue_user(pool)
        quitter, *hasty = [asyncio.create_task(use(pool, 0.02)) for _ in range(5)]
        await asyncio.sleep(0)
        quitter.cancel()
        for waiter in hasty:
            with pytest.raises(PoolTimeout):
                await waiter
    assert await patient is resource


async def test_one_waiter_too_many_is_refused(make_async_pool):
    pool = make_async_pool(max_size=1, max_waiters=1)
    async with pool.acquire():
        waiter = await queue_user(pool)
        with pytest.raises(TooManyWaiters):
            await pool.acquire()
    await waiter


@pytest.mark.parametrize(
    ("error", "options", "kept"),
    [
        (KeyError(), {}, True),
        (KeyError(), {"discard_on": LookupError}, False),
        (TimeoutError(), {}, False),
        (TimeoutError(), {"discard_on_interrupt": False}, True),
        (PoolTimeout(), {}, True),
    ],
)
async def test_an_error_in_the_block_has_the_resource_checked_or_discarded(
    make_async_pool, factory, error, options, kept
):
    pool = make_async_pool(max_size=1, **options)
    with pytest.raises(type(error)):
        async with pool.acquire() as resource:
            raise error
    assert (await use(pool) is resource) == kept
    assert calls_of(factory, "validate") == [resource] * kept


async def test_a_generator_that_is_closed_early_returns_its_resource(make_async_pool):
    pool = make_async_pool(max_size=1)

    async def rows():
        async with pool.acquire() as resource:
            yield resource

    generator = rows()
    resource = await anext(generator)
    await generator.aclose()
    assert await use(pool) is resource


async def test_a_dropped_lease_warns_and_its_resource_is_replaced(make_async_pool):
    pool = make_async_pool(max_size=1)
    lease = await pool.acquire()
    with pytest.warns(ResourceWarning, match="dropped"):  # noqa: PT031
        del lease
        gc.collect()
    assert (await use(pool)).number == 2
    assert destroyed_by(pool) == {"leaked": 1}


async def test_a_long_lease_is_reported_with_its_task_and_line(make_async_pool, clock, events):
    pool = make_async_pool(leak_timeout=60)
    asyncio.current_task().set_name("hoarder")
    async with pool.acquire():
        line = inspect.currentframe().f_lineno - 1
        await clock.advance_async(61)
    [leak] = [event for event in events if event.kind == "leak"]
    assert leak.message.endswith(f"by task 'hoarder' at test_async_pool.py:{line}")


async def test_resize_and_invalidate_work_from_any_thread(make_async_pool):
    pool = make_async_pool(max_size=1)
    async with pool.acquire():
        waiter = await queue_user(pool)
        await asyncio.to_thread(pool.resize, max_size=2)
        await waiter
        await asyncio.to_thread(pool.invalidate)
    await until_stats(pool, size=0)
    assert destroyed_by(pool) == {"invalidated": 2}


async def test_close_fails_the_waiters_and_destroys_what_comes_back(make_async_pool, factory):
    pool = make_async_pool(max_size=1)
    async with pool.acquire() as resource:
        waiter = await queue_user(pool)
        assert await pool.close(0.01) is False
        with pytest.raises(PoolClosed):
            await waiter
        assert resource.alive
    assert await pool.close(PATIENCE) is True
    assert factory.destroyed == [resource]


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("call", ["acquire", "start", "wait_ready", "evict"])
async def test_a_closed_pool_says_so(make_async_pool, call, used):
    pool = make_async_pool()
    await fill(pool, used)
    assert await pool.close(PATIENCE)
    with pytest.raises(PoolClosed):
        await getattr(pool, call)()
