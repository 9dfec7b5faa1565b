"""`inline` in the async pools: callbacks in the caller's task, and its cancellation."""

import asyncio
import contextvars
import itertools
import threading
from collections import Counter
from contextlib import suppress

import anyio
import pytest
from async_support import CALLBACKS, assert_full_capacity, queue_user, turns, until, use
from support import PATIENCE, calls_of, counts, destroyed_by, of_kind, threads_of

from anypool import AsyncKeyedPool, AsyncPool, CreateError, PoolClosed

pytestmark = pytest.mark.anyio
request_id = contextvars.ContextVar("request_id", default=None)


def plain(callback):
    return callback


def as_async(callback):
    async def call(*arguments):
        await asyncio.sleep(0)
        return callback(*arguments)

    return call


def returning_a_future(callback):
    def call(*arguments):
        future = asyncio.get_running_loop().create_future()
        asyncio.get_running_loop().call_soon(future.set_result, callback(*arguments))
        return future

    return call


@pytest.mark.parametrize(
    ("wrap", "inline"),
    [
        *((as_async, [name]) for name in CALLBACKS),
        (as_async, ["reset", "destroy"]),
        *((wrap, CALLBACKS) for wrap in (as_async, plain, returning_a_future)),
    ],
)
@pytest.mark.parametrize(("kind", "key"), [(AsyncPool, ()), (AsyncKeyedPool, ("a",))])
async def test_only_the_named_callbacks_run_in_the_callers_task(kind, key, wrap, inline):
    task, here, every = asyncio.current_task(), set(), Counter()

    def witness(name):
        def call(*_):
            every[name] += 1
            if asyncio.current_task() is task:
                here.add((name, request_id.get()))
            return object()

        return wrap(call)

    request_id.set(7)
    callbacks = {name: witness(name) for name in CALLBACKS}
    async with kind(**callbacks, max_size=1, validate_after=0, inline=inline) as pool:
        for _ in range(50):
            async with pool.acquire(*key):
                pass
        await (await pool.acquire(*key)).discard()
    assert here == {(name, 7) for name in inline}
    assert every == {"create": 1, "validate": 50, "reset": 50, "destroy": 1}


async def test_plain_callbacks_need_no_turn_of_the_loop(factory):
    callbacks = {name: getattr(factory, name) for name in CALLBACKS}
    async with AsyncPool(**callbacks, max_uses=2, validate_after=0, inline=CALLBACKS) as pool:
        for _ in range(2):
            with pytest.raises(StopIteration):
                use(pool).send(None)
        assert factory.destroyed == factory.created != []


async def test_a_plain_inline_reset_needs_no_thread(make_async_pool):
    pool = make_async_pool(reset=id, inline="reset")
    await use(pool)
    assert threads_of(pool) == []


async def test_what_was_created_on_the_loop_is_closed_there():
    class Stream:
        def close(self):
            self.closed_on = threading.get_ident()

    async with AsyncPool(Stream, inline="create") as pool:
        stream = await use(pool)
    assert stream.closed_on == threading.get_ident()


@pytest.mark.parametrize("inline", [["destroy"], ["reset", "destroy"]])
@pytest.mark.parametrize("reason", ["uses", "invalid"])
async def test_a_release_destroys_before_it_returns(make_async_pool, factory, inline, reason):
    pool = make_async_pool(max_uses=1, inline=inline)
    factory.fail_next("reset", times=int(reason == "invalid"))
    assert [await use(pool)] == factory.destroyed
    assert destroyed_by(pool) == {reason: 1}


async def test_only_the_last_borrower_of_a_shared_resource_resets_it(make_async_pool, factory):
    pool = make_async_pool(max_size=1, max_shares=2, inline="reset")
    async with pool.acquire() as resource:
        assert await use(pool) is resource
        assert calls_of(factory, "reset") == []
    assert calls_of(factory, "reset") == [resource]


@pytest.mark.parametrize("inline", [["destroy"], ["reset", "destroy"]])
async def test_the_last_borrower_destroys_what_was_discarded(make_async_pool, factory, inline):
    pool = make_async_pool(max_size=1, max_shares=2, inline=inline)
    async with pool.acquire() as resource:
        await (await pool.acquire()).discard()
    assert (factory.destroyed, calls_of(factory, "reset")) == ([resource], [])


@pytest.mark.parametrize("callback", ["validate", "reset"])
async def test_a_close_from_inside_a_callback_does_not_wait_for_it(callback):
    async def close(_):
        if closing:
            closed.append(await pool.close(None))

    closing, closed = False, []
    pool = AsyncPool(object, id, **{callback: close}, validate_after=0, inline=CALLBACKS)
    for _ in range(10):
        await use(pool)
    closing = True
    with suppress(PoolClosed):
        await use(pool)
    assert (closed, await pool.close(PATIENCE)) == ([False], True)


async def test_a_failed_create_is_the_cause(make_async_pool, factory):
    factory.fail_next("create", error := OSError("no route"))
    with pytest.raises(CreateError) as caught:
        await make_async_pool(inline="create").acquire()
    assert caught.value.__cause__ is error


@pytest.mark.parametrize("error", [None, ConnectionError()])
async def test_a_resource_that_fails_its_check_is_replaced(make_async_pool, factory, events, error):
    pool = make_async_pool(max_size=1, validate_after=0, reset=None, inline=CALLBACKS)
    *_, first = [await use(pool) for _ in range(10)]
    factory.fail_next("validate", error) if error else factory.kill()
    assert (await use(pool)).number == 2
    assert factory.destroyed == [first]
    await pool.evict()
    assert [event.error for event in of_kind(events, "validation_failed")] == [error]


@pytest.mark.parametrize("callback", CALLBACKS)
async def test_a_cancellation_reaches_the_callback_and_frees_the_place(
    make_async_pool, backend, factory, callback
):
    async def use_it_up():
        while True:
            await use(pool)

    pool = make_async_pool(max_size=1, max_uses=5, validate_after=0, inline=CALLBACKS)
    pause = backend.pause_next(callback)
    caller = asyncio.create_task(use_it_up())
    await pause.reached()
    waiter = await queue_user(pool)
    caller.cancel()
    with pytest.raises(asyncio.CancelledError):
        await caller
    assert (await waiter).number == (1 if callback == "create" else 2)
    assert pool.stats().create_failures == 0
    if callback == "destroy":  # it was cut short, and is not called again
        assert factory.destroyed == []
        factory.destroy(factory.created[0])


@pytest.mark.parametrize("inline", [CALLBACKS, ["create", "validate", "destroy"]])
async def test_a_cancellation_at_any_turn_loses_nothing(make_async_pool, factory, inline):
    async def work():
        for _ in range(4):
            async with pool.acquire():
                await asyncio.sleep(0)

    async def destroy(resource):
        factory.destroy(resource)
        await asyncio.sleep(0)

    asyncio.get_running_loop().set_debug(False)  # which would take most of the time
    options = {"max_size": 2, "max_uses": 3, "validate_after": 0, "destroy": destroy}
    pool = make_async_pool(**options, max_creating=2, inline=inline)
    for delay in itertools.count():
        callers = [asyncio.create_task(work()) for _ in range(3)]
        await turns(delay)
        cancelled = callers[0].cancel()
        await asyncio.wait(callers, timeout=PATIENCE)
        assert [caller.cancelled() for caller in callers] == [cancelled, False, False]
        await assert_full_capacity(pool)
        if not cancelled:
            break
    assert delay > 8


@pytest.mark.parametrize("discards", [True, False])
async def test_a_cancelled_block_leaves_its_callbacks_to_the_pool(
    make_async_pool, factory, discards
):
    """Inline, they would be cancelled at their first await."""
    pool = make_async_pool(discard_on_interrupt=discards, inline=CALLBACKS)
    with anyio.CancelScope() as scope:
        async with pool.acquire() as resource:
            scope.cancel()
            await asyncio.sleep(PATIENCE)
    await until(lambda: calls_of(factory, "destroy" if discards else "reset") == [resource])


async def test_a_coroutine_that_is_closed_in_a_create_frees_the_place(make_async_pool):
    pool = make_async_pool(max_size=1, inline="create")
    borrower = use(pool)
    borrower.send(None)
    assert pool.stats().creating == 1
    borrower.close()
    assert counts(pool, "size", "waiting") == {"size": 0, "waiting": 0}


async def test_callback_timeout_frees_the_place_of_a_stuck_reset(make_async_pool, backend):
    pool = make_async_pool(max_size=1, callback_timeout=0.2, fail_fast=False, inline="reset")
    pause = backend.pause_next("reset")
    stuck = asyncio.create_task(use(pool))
    await pause.reached()
    second = await use(pool)
    assert not stuck.done()
    pause.resume()
    assert await stuck is not second
