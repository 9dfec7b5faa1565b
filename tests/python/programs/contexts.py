"""Scenarios for test_from_context.py: what exit and fork do to managers that are open."""

import asyncio
import gc
import os
import sys
import threading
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


def fork_in_a_loop():
    async def parent():
        await use_async(pool)
        if not (pid := os.fork()):
            child = threading.Thread(target=asyncio.run, args=[use_async(pool)])
            child.start()
            child.join()
            return  # so the child's copy of the loop ends, and cancels its tasks
        assert os.waitpid(pid, 0)[1] == 0
        (await use_async(pool)).use()

    pool = anypool.AsyncPool.from_context(in_task)
    asyncio.run(parent())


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
