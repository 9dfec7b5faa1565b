"""Ctrl-C ends a wait, and wherever it lands it costs no place, thread or descriptor."""

import asyncio
import gc
import itertools
import pickle
import signal
import sys
import threading
from contextlib import suppress

import pytest
from footprint import footprint
from processes import SOAK_PATIENCE, run, soak
from support import PATIENCE, counts, in_thread, queue_waiter, use, wait_for_stats, wait_until

import anypool


@pytest.fixture(
    params=[pytest.param("main thread", marks=pytest.mark.needs("signals")), "another thread"]
)
def press_ctrl_c(request):
    """Sends SIGINT once a call has returned. The kernel may hand it to any thread."""

    def press(wait):
        wait()
        if request.param == "main thread":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        else:
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda after: in_thread(press, after)
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_ends_an_acquire_and_takes_it_out_of_the_queue(make_pool, press_ctrl_c):
    pool = make_pool(max_size=1)
    with pool.acquire(PATIENCE) as resource:
        press_ctrl_c(after=lambda: wait_for_stats(pool, waiting=1))
        with pytest.raises(KeyboardInterrupt) as interrupt:
            pool.acquire(None)
        assert interrupt.tb is not None  # so the frames of the wait are still alive
        assert pool.stats().waiting == 0
    assert use(pool, 0) is resource


@pytest.mark.parametrize("call", ["wait_ready", "evict"])
def test_ctrl_c_ends_a_wait_for_a_stuck_create(make_pool, factory, press_ctrl_c, call):
    pool = make_pool(min_idle=1)
    with factory.hang_next("create") as hang:
        press_ctrl_c(after=hang.wait)
        with pytest.raises(KeyboardInterrupt):
            getattr(pool, call)(None)
    wait_for_stats(pool, idle=1)


def test_ctrl_c_ends_a_close(make_pool, press_ctrl_c):
    pool = make_pool()
    with pool.acquire(PATIENCE):
        press_ctrl_c(after=lambda: wait_until(lambda: pool.closed))
        with pytest.raises(KeyboardInterrupt):
            pool.close(None)


@pytest.mark.parametrize("callback", ["validate", "destroy"])
def test_ctrl_c_ends_a_wait_for_a_thread_bound(factory, press_ctrl_c, callback):
    bound = anypool.ThreadBound(factory.create, factory.destroy)
    with factory.hang_next(callback) as hang:
        press_ctrl_c(after=hang.wait)
        with pytest.raises(KeyboardInterrupt):
            bound.close() if callback == "destroy" else bound.call(factory.validate)
    bound.close()
    wait_until(lambda: factory.destroyed == factory.created)


def test_ctrl_c_in_reset_reaches_the_caller_and_the_place_goes_to_a_waiter(make_pool, factory):
    pool = make_pool(max_size=1)
    lease = pool.acquire(PATIENCE)
    waiter = queue_waiter(pool)
    factory.fail_next("reset", KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        lease.release()
    with waiter.result(PATIENCE) as resource:
        assert factory.created == [*factory.destroyed, resource]


def is_waking_a_worker(frame):
    """That is a call into the event loop's own code, which does not survive an interrupt. Whether
    a worker is asleep, and so whether the call is made, depends on timing.
    """
    while frame and frame.f_code.co_name != "_step_soon":
        frame = frame.f_back
    return frame is not None


def is_forgetting_a_thread(frame):
    """That is the callback of threading's own weak set, which swallows an interrupt. Without the
    GIL, a Thread that has ended may be freed on another thread, before any of its bytecodes.
    """
    threads = threading._dangling
    return frame.f_code is threads._remove.__code__ and frame.f_locals["selfref"]() is threads


def interrupt_at(step, action, *arguments):
    """Raises KeyboardInterrupt before one bytecode of `action`. False if it had too few."""
    steps = itertools.count()

    def trace(frame, event, _):
        if event == "call" and (is_waking_a_worker(frame) or is_forgetting_a_thread(frame)):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    sys._getframe().f_trace_opcodes = True  # 3.12 reports no bytecode unless asked beforehand
    gc.disable()  # or the interrupt might land in the finaliser of some other test's garbage
    sys.settrace(trace)
    try:
        action(*arguments)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
        gc.enable()
    return False


def fail_in_block(pool):
    try:
        with pool.acquire(PATIENCE):
            raise ConnectionError
    except ConnectionError:
        pass


def time_out(pool):
    with pool.acquire(PATIENCE), suppress(anypool.PoolTimeout):
        pool.acquire(0)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("action", [fail_in_block, time_out, anypool.Pool.wait_ready])
def test_an_interrupt_at_any_bytecode_reaches_the_caller_and_loses_nothing(factory, action):
    before = footprint()
    for step in itertools.count():
        pool = anypool.Pool(factory.create, factory.destroy, reset=id, max_size=1, leak_timeout=60)
        # On a thread of its own, which may be left believing that it is in an except block.
        interrupted = in_thread(interrupt_at, step, action, pool).result(PATIENCE)
        use(pool)
        assert pool.close(PATIENCE), step
        if not interrupted:
            break
    assert step > 100
    assert factory.destroyed == factory.created
    wait_until(lambda: footprint() <= before)


def fail_with_two(pool):
    with suppress(ConnectionError), pool.acquire_many(2, PATIENCE, among=["a", "c"]):
        raise ConnectionError


def change_the_list(pool):
    pool.set_items({"c": 4, "d": 5, "a": 1})


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("action", [fail_with_two, change_the_list])
def test_an_interrupt_at_any_bytecode_loses_no_item(action):
    for step in itertools.count():
        with anypool.ItemPool({"a": 1, "b": 2, "c": 3}, reset=id) as pool:
            interrupted = in_thread(interrupt_at, step, action, pool).result(PATIENCE)
            with pool.acquire_many(3, PATIENCE) as items:
                lent = pool.keys(), sorted(items)
            assert lent in [(["a", "b", "c"], [1, 2, 3]), (["c", "d", "a"], [1, 4, 5])], step
        if not interrupted:
            break
    assert step > 100


def test_ctrl_c_ends_a_wait_for_several_items_and_frees_those_it_has_gathered(press_ctrl_c):
    with anypool.ItemPool(["a", "b"]) as pool, pool.acquire(among=["a"]):
        press_ctrl_c(after=lambda: wait_for_stats(pool, waiting=1))
        with pytest.raises(KeyboardInterrupt) as interrupt:
            pool.acquire_many(2, None)
        assert interrupt.tb is not None  # so the frames of the wait are still alive
        assert use(pool, 0) == "b"


def go_through_a_life(pool):
    for _ in range(3):
        use(pool)


async def go_through_a_life_in_a_task(pool):
    for _ in range(3):
        async with pool.acquire(PATIENCE):
            pass


def inline_pool(kind, destroyed, *also_inline):
    """Its callbacks are in C, where no interrupt can land."""
    callbacks = itertools.count(1).__next__, destroyed.append, bool, id
    inline = ["create", "validate", "destroy", *also_inline]
    return kind(*callbacks, max_size=1, max_uses=3, validate_after=0, inline=inline)


def assert_no_place_lost(pool, destroyed):
    """An interrupt just before a destroy counts as one inside it, so a few are never called."""
    stats = pool.stats()
    assert (stats.size, stats.create_failures, stats.destroyed) == (0, 0, stats.created)
    assert 0.8 * stats.created < len(set(destroyed)) == len(destroyed)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_interrupt_at_any_bytecode_of_inline_work_loses_no_place():
    with inline_pool(anypool.Pool, destroyed := []) as pool:
        pool.acquire().discard()  # so that its start is not interrupted
        for _ in interrupts_of(go_through_a_life, pool):
            pool.acquire(PATIENCE).discard()
    assert len(destroyed) > 500
    assert_no_place_lost(pool, destroyed)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:.*never awaited")
def test_an_interrupt_at_any_bytecode_of_a_tasks_inline_work_loses_no_place():
    async def sweep():
        async with pool:
            with suppress(StopIteration):
                for step in itertools.count():
                    await (await pool.acquire(PATIENCE)).discard()
                    assert interrupt_at(step, go_through_a_life_in_a_task(pool).send, None)

    pool = inline_pool(anypool.AsyncPool, destroyed := [], "reset")
    in_thread(asyncio.run, sweep()).result(PATIENCE)
    assert len(destroyed) > 500
    assert_no_place_lost(pool, destroyed)


def interrupts_of(action, *arguments):
    """Interrupts it at each bytecode in turn, on another thread, and yields after each."""
    for step in itertools.count():
        if not in_thread(interrupt_at, step, action, *arguments).result(PATIENCE):
            assert step > 10
            return
        yield


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_interrupt_at_a_new_key_holds_up_no_other_thread():
    keys = itertools.count()
    with anypool.KeyedPool(str, id, max_size=1000) as pool:
        for _ in interrupts_of(lambda: pool.acquire(next(keys), PATIENCE).release()):
            pool.acquire(next(keys), PATIENCE).release()


def test_a_look_at_an_unknown_key_swallows_no_interrupt():
    """A finaliser in Python would, and pytest fails a test in which one raises."""
    with anypool.KeyedPool(str, id) as pool:
        for call in (pool.stats, pool.invalidate):
            assert list(interrupts_of(call, "unknown"))


def test_an_interrupt_in_unpickling_or_closing_holds_up_no_other_thread():
    pool = anypool.Pool(object, id)
    data = pickle.dumps(pool)
    for _ in interrupts_of(pickle.loads, data):
        assert pickle.loads(data) is pool
    for _ in interrupts_of(pool.close):
        assert pool.close()


def test_an_interrupt_in_a_call_leaves_a_thread_bound_object_usable():
    with anypool.ThreadBound(list) as bound:
        for _ in interrupts_of(bound.call, len):
            assert bound.call(len) == 0


def test_an_interrupt_in_an_async_pools_start_holds_up_no_later_call():
    async def start_twice(step):
        async with anypool.AsyncPool(object, id) as pool:
            with suppress(StopIteration):
                interrupt_at(step, pool.start().send, None)
                await pool.start()
                return True
        return False

    for step in itertools.count():
        if not in_thread(asyncio.run, start_twice(step)).result(PATIENCE):
            break
    assert step > 10


def test_a_pool_is_closed_though_an_interrupt_lands_in_its_finaliser(factory, monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reported.append(report.exc_type))
    before = footprint()
    for step in itertools.count():
        pools = [factory.pool()]
        use(pools[0])
        interrupt_at(step, pools.clear)
        wait_until(lambda: factory.destroyed == factory.created)
        if len(reported) == step:
            break
    assert set(reported) == {KeyboardInterrupt}
    wait_until(lambda: footprint() <= before)


def test_a_lease_that_ends_at_the_recursion_limit_still_wakes_whoever_is_next(make_pool):
    def release_as_deep_as_can_be():
        try:
            release_as_deep_as_can_be()
        except RecursionError:
            lease.discard(*())  # a plain call may be compiled into one that checks no depth

    pool = make_pool(max_size=1)
    lease = pool.acquire(PATIENCE)
    waiter = queue_waiter(pool)
    pool.evict()  # so that the worker has nothing to do but sleep
    release_as_deep_as_can_be()
    waiter.result(PATIENCE).release()
    assert counts(pool, "created", "destroyed") == {"created": 2, "destroyed": 1}


@soak(short=400, long=10_000)
@pytest.mark.needs("signals")
def test_real_signals_at_random_moments_lose_no_place(amount):
    run("interrupts", "at_random_moments", amount, patience=SOAK_PATIENCE)
