"""Scenarios for test_from_context.py: what exit and fork do to managers that are open."""

import asyncio
import gc
import os
import sys
import threading
import time
import warnings
from contextlib import asynccontextmanager, contextmanager

from async_support import use as use_async
from kit import Recorded, main
from support import use

import anypool

kept = []


@contextmanager
def plain():
    resource, thread = Recorded(), threading.current_thread()
    try:
        yield resource
    finally:
        resource.close()
        assert threading.current_thread() is thread


@contextmanager
def slow_to_leave():
    with plain():
        yield
        time.sleep(0.1)


@asynccontextmanager
async def in_task():
    resource, task = Recorded(), asyncio.current_task()
    try:
        yield resource
    finally:
        resource.close()
        assert asyncio.current_task() is task


def exit_with_managers_open():
    pool = anypool.Pool.from_context(plain)
    kept.extend([pool, pool.acquire(), anypool.ThreadBound.from_context(plain)])
    use(pool)
    anypool.ThreadBound.from_context(slow_to_leave)  # it is collected at once


def fork_of_threads():
    pool = anypool.Pool.from_context(plain)
    kept.extend([pool, anypool.ThreadBound.from_context(plain)])
    use(pool)
    if not (pid := os.fork()):
        use(pool).use()
        kept.clear()
        gc.collect()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
    use(pool).use()


def fork_with_a_loop():
    pool = anypool.AsyncPool.from_context(in_task)
    with asyncio.Runner() as runner:
        runner.run(use_async(pool))
        if not (pid := os.fork()):
            asyncio.run(use_async(pool))
            sys.exit()  # the child's copy of the parent's loop now ends, and cancels its tasks
        assert os.waitpid(pid, 0)[1] == 0
        runner.run(use_async(pool)).use()


def loop_that_is_only_closed():
    pools = [anypool.AsyncPool.from_context(open) for open in (plain, in_task)]
    loop = asyncio.new_event_loop()
    for pool in pools:
        loop.run_until_complete(use_async(pool))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loop.close()
        gc.collect()
    [warning] = caught
    assert "1 of its resources could not be destroyed" in str(warning.message)


if __name__ == "__main__":
    main(globals())
