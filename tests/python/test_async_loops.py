"""An AsyncPool belongs to one event loop, and leaves nothing behind when either of them ends."""

import asyncio
import gc
import subprocess
import sys
import textwrap
import threading
import warnings
from pathlib import Path

import pytest
from async_support import fill, turns, until, use
from footprint import footprint
from support import PATIENCE, in_thread, threads_of, wait_until

from anypool import AsyncKeyedPool, AsyncPool, PoolClosed, PoolError, PoolTimeout

CALLS = ["acquire", "start", "wait_ready", "evict", "close", "__aenter__"]
STRANDED = "of its resources could not be destroyed"


@pytest.fixture
def leaves_nothing():
    gc.collect()
    before = footprint()
    yield
    wait_until(lambda: footprint() <= before)


async def call(target, name):
    return await getattr(target, name)()


@pytest.mark.anyio
@pytest.mark.parametrize("name", CALLS)
async def test_a_second_loop_is_refused_and_changes_nothing(make_async_pool, loop_module, name):
    pool = make_async_pool()
    resource = await use(pool)
    with pytest.raises(PoolError, match="is another one: make a pool for each loop"):
        await asyncio.to_thread(loop_module.run, call(pool, name))
    assert await use(pool) is resource


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["release", "discard"])
async def test_a_second_loop_cannot_end_a_lease(make_async_pool, loop_module, name):
    pool = make_async_pool()
    lease = await pool.acquire()
    with pytest.raises(PoolError, match="is another one"):
        await asyncio.to_thread(loop_module.run, call(lease, name))
    await lease.release()
    assert pool.stats().idle == 1


def test_a_second_loop_cannot_end_a_block_on_any_thread(backend, loop_module):
    pool = backend.pool()
    block = pool.acquire()

    def leave_on_a_second_loop():
        with pytest.raises(PoolError, match="is another one"):
            loop_module.run(block.__aexit__(None, None, None))

    with asyncio.Runner(loop_factory=loop_module.new_event_loop) as runner:
        runner.run(block.__aenter__())
        leave_on_a_second_loop()
        runner.run(asyncio.to_thread(leave_on_a_second_loop))
        runner.run(block.__aexit__(None, None, None))
        assert pool.stats().idle == 1
        assert runner.run(pool.close())


def test_a_second_loop_is_refused_on_the_thread_that_the_first_has_left(backend, loop_module):
    async def stay_busy():
        is_busy.set()
        may_end.wait(PATIENCE)

    pool, loop = backend.pool(), loop_module.new_event_loop()
    is_busy, may_end = threading.Event(), threading.Event()
    loop.run_until_complete(use(pool))
    moved = in_thread(loop.run_until_complete, stay_busy())
    is_busy.wait(PATIENCE)
    with pytest.raises(PoolError, match="is another one"):
        loop_module.run(use(pool))
    may_end.set()
    moved.result(PATIENCE)
    assert loop.run_until_complete(pool.close())
    loop.close()


def test_a_pool_closed_in_time_is_merely_closed_to_later_loops(
    backend, loop_module, leaves_nothing
):
    pool = backend.pool(min_idle=2)

    async def live():
        async with pool:
            await use(pool)

    loop_module.run(live())
    assert loop_module.run(pool.close()) is True
    with pytest.raises(PoolClosed):
        loop_module.run(use(pool))


def test_a_pool_lasts_from_one_run_of_its_loop_to_the_next(backend, loop_module):
    pool = backend.pool()
    with asyncio.Runner(loop_factory=loop_module.new_event_loop) as runner:
        assert runner.run(use(pool)) is runner.run(use(pool))
        assert runner.run(pool.close())


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_pool_that_is_collected_destroys_its_resources(
    backend, factory, loop_module, leaves_nothing, in_a_cycle
):
    class Service:
        def __init__(self):
            self.pool = backend.pool(on_event=self.note if in_a_cycle else None)

        async def note(self, event):
            pass

    async def live():
        service = Service()
        await fill(service.pool, 3)
        await service.pool.evict()
        del service
        await until(lambda: gc.collect() >= 0 and len(factory.destroyed) == 3)
        await turns(50)  # for the last events

    loop_module.run(live())


@pytest.mark.parametrize("callbacks", ["async", "plain"])
def test_the_end_of_a_run_destroys_the_resources_and_the_pool_serves_the_next(
    backend, factory, loop_module, leaves_nothing, caplog, callbacks
):
    plain = factory.create, factory.destroy, factory.validate, factory.reset
    pool = backend.pool() if callbacks == "async" else AsyncPool(*plain, max_size=2)
    for run in 1, 2, 3:
        assert not any(resource.alive for resource in loop_module.run(fill(pool, 2)))
        assert (pool.closed, pool.stats().size, pool.stats().created) == (False, 0, 2 * run)
    assert caplog.text == ""
    wait_until(lambda: not threads_of(pool))


def test_so_does_a_keyed_pool_which_keeps_its_keys_limits(factory, loop_module, leaves_nothing):
    pool = AsyncKeyedPool(lambda _: factory.create(), factory.destroy)
    pool.set_key_limits("a", min_idle=2)
    for run in 1, 2:
        loop_module.run(pool.wait_ready())
        assert len(factory.destroyed) == 2 * run


@pytest.mark.parametrize("name", CALLS)
def test_any_call_may_be_the_first_on_the_next_loop(backend, loop_module, name):
    async def call_and_release():
        if name == "acquire":
            await use(pool)
        else:
            await call(pool, name)

    pool = backend.pool()
    loop_module.run(use(pool))
    loop_module.run(call_and_release())
    assert (pool.closed, pool.stats().size) == (name == "close", 0)


def test_the_leases_of_tasks_and_generators_that_the_run_ends_are_destroyed_too(
    backend, factory, loop_module, leaves_nothing
):
    async def hold():
        async with pool.acquire():
            await asyncio.Future()

    async def stream():
        async with pool.acquire():
            yield

    async def live():
        kept.extend([asyncio.create_task(hold()), stream()])
        await anext(kept[1])
        await until(lambda: pool.stats().in_use == 2)

    pool, kept = backend.pool(), []
    loop_module.run(live())
    assert len(factory.destroyed) == 2


def test_a_destroy_that_hangs_holds_up_the_end_of_a_run_for_a_limited_time(backend, leaves_nothing):
    async def live():
        backend.pause_next("destroy")
        await fill(pool, 3)

    pool = backend.pool()
    with pytest.warns(ResourceWarning, match=f"1 {STRANDED}"):
        asyncio.run(live())
    assert len(backend.factory.destroyed) == 2


def test_a_callback_that_hangs_again_as_it_cleans_up_does_not_hold_up_the_end_of_a_run(
    factory, leaves_nothing
):
    async def validate(_):
        try:
            await asyncio.Future()
        finally:
            await asyncio.Future()

    async def live():
        await use(pool)
        with pytest.raises(PoolTimeout):
            await use(pool, timeout=0.05)

    pool = AsyncPool(factory.create, factory.destroy, validate, max_size=1, validate_after=0)
    asyncio.run(live())
    assert factory.destroyed == factory.created != []


def run_and_just_close(loop_module, coroutine):
    loop = loop_module.new_event_loop()
    loop.run_until_complete(coroutine)
    loop.close()


def test_if_a_loop_is_just_closed_a_plain_destroy_is_still_called(
    factory, loop_module, leaves_nothing
):
    pool = AsyncPool(factory.create, factory.destroy, max_size=2)
    run_and_just_close(loop_module, fill(pool, 2))
    assert len(factory.destroyed) == 2
    assert loop_module.run(use(pool)).number == 3


def test_it_is_called_for_the_idle_resources_even_while_a_create_hangs(factory, leaves_nothing):
    async def live():
        lease = await pool.acquire()
        hangs.append(factory.hang_next("create"))
        with pytest.raises(PoolTimeout):
            await pool.acquire(0)
        await asyncio.to_thread(hangs[0].wait)
        await lease.release()

    pool, hangs = AsyncPool(factory.create, factory.destroy), []
    with pytest.warns(ResourceWarning, match=f"1 {STRANDED}"):
        run_and_just_close(asyncio, live())
    assert len(factory.destroyed) == 1
    hangs[0].resume()
    wait_until(lambda: len(factory.destroyed) == 2)


def test_and_a_warning_counts_what_an_async_destroy_would_have_destroyed(
    backend, factory, loop_module, leaves_nothing, caplog
):
    pool = backend.pool()
    with pytest.warns(ResourceWarning, match=f"2 {STRANDED}"):
        run_and_just_close(loop_module, fill(pool, 2))
    assert STRANDED in caplog.text
    assert factory.destroyed == []
    wait_until(lambda: not threads_of(pool))


@pytest.mark.parametrize("last_turns", range(12))
def test_a_loop_that_ends_during_the_pools_last_work_gives_one_warning_at_most(
    backend, factory, loop_module, leaves_nothing, caplog, last_turns
):
    async def live():
        await fill(backend.pool(), 3)
        await turns(last_turns)

    loop = loop_module.new_event_loop()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loop.run_until_complete(live())
        loop.close()
        gc.collect()
    assert all(STRANDED in str(warning.message) for warning in caught)
    assert len(caught) == 1 or (not caught and len(factory.destroyed) == 3)
    assert "asyncio" not in [record.name for record in caplog.records]


@pytest.mark.parametrize("callback", ["create", "reset"])
def test_a_thread_that_is_still_busy_when_the_loop_ends_destroys_its_resource_later(
    factory, leaves_nothing, callback
):
    pool = AsyncPool(factory.create, factory.destroy, reset=factory.reset)

    async def live(hang):
        borrower = asyncio.create_task(use(pool))
        await asyncio.to_thread(hang.wait)
        borrower.cancel()

    with factory.hang_next(callback) as hang, pytest.warns(ResourceWarning, match=STRANDED):
        asyncio.run(live(hang))
    wait_until(lambda: not threads_of(pool))
    assert factory.destroyed == factory.created != []


PRELUDE = """
import asyncio, os, sys, threading, {0} as loops
import anypool

async def create():
    return os.getpid()

async def destroy(maker):
    print("destroyed", "own" if maker == os.getpid() else "another's", flush=True)

async def use():
    async with pool.acquire() as maker:
        return maker

pool = anypool.AsyncPool(create, destroy, max_size=1)
"""


@pytest.fixture
def run_program(loop_module):
    def run(code):
        program = PRELUDE.format(loop_module.__name__) + textwrap.dedent(code)
        flags = ["-Walways::ResourceWarning", "-Wignore::DeprecationWarning"]
        done = subprocess.run(
            [sys.executable, *flags, "-c", program],
            cwd=Path(__file__).parent,  # for selector_loop
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines(), done.stderr

    return run


def test_exit_is_silent_after_a_run_has_ended(run_program):
    assert run_program("loops.run(use())") == (["destroyed own"], "")


def test_exit_warns_of_a_pool_whose_loop_has_only_stopped(run_program):
    output, errors = run_program("loops.new_event_loop().run_until_complete(use())")
    assert output == []
    assert errors.count("ResourceWarning: pool 'pool-1': its event loop ended, and 1 ") == 1
    assert "Traceback" not in errors


def test_exit_destroys_the_idle_resources_on_a_loop_that_still_runs(run_program):
    output, errors = run_program("""
        loop = loops.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(use(), loop).result()
    """)
    assert output == ["destroyed own"]
    assert "anypool" not in errors


def test_a_waiter_failed_by_the_exit_does_not_stop_its_loop(run_program):
    output, _ = run_program("""
        async def never():
            waiting.set()
            await asyncio.Future()

        async def close_slowly(maker):
            await asyncio.wait([waiter])
            await destroy(maker)

        async def main():
            global waiter
            await use()
            waiter = asyncio.create_task(stuck.acquire())

        pool = anypool.AsyncPool(create, close_slowly)
        stuck = anypool.AsyncPool(never, callback_timeout=0.2, fail_fast=False, max_size=1)
        waiting = threading.Event()
        loop = loops.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(main(), loop).result()
        waiting.wait()
    """)
    assert output == ["destroyed own"]


@pytest.mark.needs("fork")
def test_a_forked_child_makes_its_own_and_leaves_the_parents_alone(run_program):
    output, errors = run_program("""
        async def child():
            await lease.release()
            assert pool.stats().size == 0
            assert await use() == os.getpid()
            await pool.close()

        async def parent():
            await lease.release()
            assert await use() == os.getpid()
            await pool.close()

        async def borrow():
            return await pool.acquire()

        loop = loops.new_event_loop()
        lease = loop.run_until_complete(borrow())
        if not (pid := os.fork()):
            asyncio.run(child())
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
        loop.run_until_complete(parent())
        loop.close()
    """)
    assert (output, errors) == (["destroyed own"] * 2, "")


@pytest.mark.needs("fork")
def test_a_child_forked_inside_a_block_leaves_it_and_exits_in_silence(run_program):
    output, errors = run_program("""
        async def fork_in_block():
            async with pool.acquire():
                pid = os.fork()
            if not pid:
                print("left the block", flush=True)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
            await pool.close()

        loops.run(fork_in_block())
    """)
    assert (output, errors) == (["left the block", "destroyed own"], "")


def test_two_loops_that_race_to_be_first_leave_one_winner(backend, loop_module):
    pool = backend.pool()
    ready, tried = threading.Barrier(2), threading.Barrier(2)
    outcomes = []

    async def race():
        ready.wait()
        [error] = await asyncio.gather(pool.start(), return_exceptions=True)
        outcomes.append(type(error))
        tried.wait()

    racers = [threading.Thread(target=loop_module.run, args=(race(),)) for _ in range(2)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert set(outcomes) == {type(None), PoolError}
