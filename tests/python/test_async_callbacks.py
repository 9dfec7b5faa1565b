"""Where an AsyncPool's callbacks run, what their failures mean, and what they may call."""

import asyncio
import contextvars
import threading
import weakref
from contextlib import suppress

import pytest
from async_support import fill, queue_user, until, until_stats, use
from support import PATIENCE, destroyed_by, threads_of

from anypool import AsyncPool, CreateError, PoolTimeout

pytestmark = pytest.mark.anyio


class Thing:
    pass


async def nothing(*_):
    pass


async def make_thing():
    return Thing()


async def test_async_callbacks_need_no_thread(make_async_pool, factory, monkeypatch):
    started = []
    monkeypatch.setattr(threading.Thread, "start", started.append)
    async with make_async_pool(validate_after=0) as pool:
        await asyncio.gather(*(use(pool) for _ in range(20)))
    assert {call.callback for call in factory.calls} == {"create", "destroy", "validate", "reset"}
    assert started == []


async def test_an_idle_pool_leaves_no_task_pending(make_async_pool):
    before = asyncio.all_tasks()
    pool = make_async_pool()
    await fill(pool, 3)
    await pool.evict()
    assert asyncio.all_tasks() == before


async def test_a_stream_of_checks_that_never_wait_does_not_hold_up_the_events():
    kinds = []

    async def note(event):
        kinds.append(event.kind)

    pool = AsyncPool(make_thing, nothing, nothing, min_idle=2, validate_after=0, on_event=note)
    async with pool:
        for _ in range(50):
            async with pool.acquire(PATIENCE):
                pass
        assert kinds == ["created", "created"]


async def test_a_reset_that_does_not_wait_takes_one_turn_of_the_loop():
    async with AsyncPool(make_thing, nothing, reset=nothing) as pool:
        lease, turns = await pool.acquire(PATIENCE), []
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, turns.append, "second")
        await lease.release()
        assert (turns, pool.stats().idle) == ([], 1)


async def test_plain_callbacks_run_on_the_pools_threads_which_leave_when_it_closes():
    ran_on = {}

    def note(name):
        return lambda *_: ran_on.setdefault(name, threading.current_thread().name)

    names = ["create", "destroy", "validate", "reset", "on_event"]
    async with AsyncPool(
        **{name: note(name) for name in names}, max_size=1, validate_after=0
    ) as pool:
        await use(pool)
        await use(pool)
    assert ran_on == dict.fromkeys(names, f"{pool.name}-worker")
    await until(lambda: not threads_of(pool))


@pytest.mark.parametrize("callback", ["create", "validate", "reset"])
async def test_a_plain_callback_that_blocks_holds_up_nobody_else(factory, callback):
    callbacks = factory.create, factory.destroy, factory.validate, factory.reset
    async with AsyncPool(*callbacks, validate_after=0) as pool:
        await fill(pool, callback != "create")
        with factory.hang_next(callback) as hang:
            held_up = asyncio.create_task(use(pool))
            await asyncio.to_thread(hang.wait)
            assert (await use(pool)).alive
        await held_up


async def test_the_thread_that_made_a_resource_outlives_it():
    together = threading.Barrier(3, timeout=PATIENCE)
    alive_at_the_end = []

    def create():
        together.wait()
        return threading.current_thread()

    def destroy(maker):
        alive_at_the_end.append(maker.is_alive())

    async with AsyncPool(create, destroy, max_size=3) as pool:
        leases = await asyncio.gather(*(pool.acquire() for _ in range(3)))
        makers = [lease.resource for lease in leases]
        await leases[0].discard()
        await leases[1].discard()
        await until(lambda: not makers[0].is_alive() and not makers[1].is_alive())
        await leases[2].release()
    assert alive_at_the_end == [True] * 3


async def test_an_awaitable_from_a_plain_callback_is_awaited_on_the_loop():
    loop = asyncio.get_running_loop()

    async def connect():
        return asyncio.get_running_loop()

    class Closing:
        def __await__(self):
            closed_on.append((yield from connect().__await__()))

    closed_on = []
    async with AsyncPool(lambda: connect(), lambda _: Closing()) as pool:
        assert await use(pool) is loop
    assert closed_on == [loop]


async def test_what_an_async_create_returns_is_not_awaited_again():
    future = asyncio.get_running_loop().create_future()

    async def create():
        return future

    async with AsyncPool(create, nothing) as pool:
        assert await use(pool) is future


@pytest.mark.parametrize("made_on_loop", [False, True])
@pytest.mark.parametrize("methods", ["aclose, close", "async close", "close"])
async def test_the_default_destroy_closes_a_resource_where_that_is_safe(methods, made_on_loop):
    closed = []
    loop_thread = threading.current_thread()

    def close(_):
        closed.append(("plain", threading.current_thread() is loop_thread))

    async def aclose(_):
        closed.append(("async", threading.current_thread() is loop_thread))

    members = {
        "aclose, close": {"aclose": aclose, "close": close},
        "async close": {"close": aclose},
        "close": {"close": close},
    }
    kind = type("Resource", (), members[methods])

    async def create():
        return kind()

    async with AsyncPool(create if made_on_loop else kind) as pool:
        await use(pool)
    assert closed == [("plain", made_on_loop) if methods == "close" else ("async", True)]


async def test_resources_without_a_close_are_warned_of_once(caplog):
    async with AsyncPool(make_thing) as pool:
        await fill(pool, 3)
    assert caplog.text.count("have no close()") == 1


@pytest.mark.parametrize("destroy", [nothing, id])
async def test_a_resource_is_freed_before_its_place_is(destroy):
    alive = weakref.WeakSet()
    crowding = []

    async def create():
        crowding.append(len(alive))
        alive.add(thing := Thing())
        return thing

    async with AsyncPool(create, destroy, max_size=1) as pool:
        for _ in range(20):
            await (await pool.acquire()).discard()
    assert crowding == [0] * 20


@pytest.mark.parametrize("error", [OSError("refused"), asyncio.CancelledError(), StopIteration()])
async def test_whatever_a_plain_create_raises_is_the_cause(factory, error):
    factory.fail_next("create", error)
    async with AsyncPool(factory.create, factory.destroy) as pool:
        with pytest.raises(CreateError) as caught:
            await pool.acquire()
    assert caught.value.__cause__ is error


async def test_a_failed_create_lets_go_of_what_it_built_and_harms_no_other_coroutine():
    built = weakref.WeakSet()
    failed, finish = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def read():
        try:
            raise OSError("reset by peer")
        except OSError as error:
            failed.set_exception(error)
        return await finish.wait()

    async def create():
        built.add(_half_made := Thing())
        await failed

    reader = asyncio.create_task(read())
    async with AsyncPool(create) as pool:
        with pytest.raises(CreateError):
            await pool.acquire()
        assert not built
    finish.set()
    assert await reader


async def test_a_create_that_is_itself_cancelled_fails_without_cancelling_its_waiter():
    async def create():
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    async with AsyncPool(create) as pool:
        with pytest.raises(CreateError, match="CancelledError"):
            await pool.acquire()


async def test_a_thread_that_cannot_start_fails_only_that_call(factory, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    async with AsyncPool(factory.create, factory.destroy) as pool:
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            with pytest.raises(CreateError, match="can't start new thread"):
                await pool.acquire()
        pool.invalidate()  # ends the back-off
        assert (await use(pool)).alive


@pytest.mark.parametrize(("verdict", "kept"), [(None, True), (1, True), (False, False), (0, False)])
async def test_validate_fails_by_a_false_value_other_than_none(make_async_pool, verdict, kept):
    async def validate(_):
        return verdict

    pool = make_async_pool(max_size=1, validate=validate, validate_after=0)
    assert (await use(pool) is await use(pool)) == kept


async def test_a_reset_that_fails_frees_the_place_for_each_waiter(make_async_pool, factory, events):
    pool = make_async_pool(max_size=1)
    error = OSError("dirty")
    factory.fail_next("reset", error, times=3)
    async with pool.acquire():
        waiters = [await queue_user(pool) for _ in range(2)]
    assert [resource.number for resource in await asyncio.gather(*waiters)] == [2, 3]
    await pool.evict()
    assert destroyed_by(pool) == {"invalid": 3}
    assert [event.error for event in events if event.kind == "warning"] == [error] * 3


async def test_the_late_result_of_a_create_that_ignores_its_cancellation_is_destroyed(
    make_async_pool, factory, events
):
    async def create():
        if not tries:
            tries.append(1)
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
            await resumed.wait()
        return factory.create()

    tries, resumed = [], asyncio.Event()
    pool = make_async_pool(create=create, max_size=1, callback_timeout=0.05, fail_fast=False)
    await use(pool)
    await until(lambda: "callback_stuck" in [event.kind for event in events])
    made = len(factory.created)
    resumed.set()
    await until(lambda: factory.created[made:] and not factory.created[made].alive)


async def test_close_gives_up_on_a_stuck_destroy(make_async_pool, backend):
    pool = make_async_pool()
    await use(pool)
    backend.pause_next("destroy")
    assert await pool.close(0.01) is False


async def test_a_failing_event_handler_is_logged_and_gets_the_next_event(make_async_pool, caplog):
    kinds = []

    async def on_event(event):
        kinds.append(event.kind)
        raise KeyError

    async with make_async_pool(on_event=on_event) as pool:
        await use(pool)
    assert kinds == ["created", "destroyed"]
    assert caplog.text.count("on_event failed") == 2


async def test_only_reset_sees_the_borrowers_context():
    request = contextvars.ContextVar("request", default=None)
    seen = []

    async def note(*_):
        seen.append(request.get())

    request.set("first")
    async with AsyncPool(note, note, reset=note) as pool:
        await use(pool)
    assert seen == [None, "first", None]


@pytest.mark.parametrize("style", ["async", "plain"])
@pytest.mark.parametrize("call", ["close", "evict"])
@pytest.mark.parametrize("callback", ["create", "destroy", "validate", "reset", "on_event"])
async def test_a_callback_that_calls_the_pool_is_not_waited_for(callback, call, style):
    loop = asyncio.get_running_loop()
    entered, returned = [], asyncio.Event()

    async def reenter(*_):
        if not entered:
            entered.append(True)
            await getattr(pool, call)(None)
            returned.set()

    def reenter_from_thread(*_):
        asyncio.run_coroutine_threadsafe(reenter(), loop).result()

    callbacks = {"create": make_thing, "destroy": nothing}
    callbacks[callback] = reenter if style == "async" else reenter_from_thread
    pool = AsyncPool(**callbacks, max_size=1, validate_after=0, max_uses=2)
    for _ in range(2):
        await asyncio.gather(use(pool), return_exceptions=True)
    await asyncio.wait_for(returned.wait(), PATIENCE)
    assert await pool.close(PATIENCE)


async def test_a_task_that_outlives_the_callback_that_started_it_is_an_ordinary_caller(
    make_async_pool, backend, factory
):
    told_to_evict = asyncio.Event()
    background = []

    async def evict_later():
        await told_to_evict.wait()
        await pool.evict(0.05)

    async def create():
        background.append(asyncio.create_task(evict_later()))
        return factory.create()

    pool = make_async_pool(create=create, on_event=None, reset=None)
    await use(pool)
    await pool.evict()
    destroy = backend.pause_next("destroy")
    pool.invalidate()
    await destroy.reached()
    told_to_evict.set()
    with pytest.raises(PoolTimeout, match="work still pending"):
        await background[0]
    destroy.resume()
    await until_stats(pool, size=0)
