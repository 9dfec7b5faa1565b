"""Pools that are passed to the tasks of other processes."""

import asyncio
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor

from kit import Recorded, main
from support import PATIENCE, use

import anypool

TASKS = 40
WORKERS = 2


def task(pool):
    with pool.acquire(PATIENCE) as resource:
        resource.use()
    return os.getpid(), pool.stats().acquired


def expect_one_pool_a_worker(results):
    """A second pool in a process would count from 1 again."""
    assert len(set(results)) == TASKS, results
    assert os.getpid() not in dict(results)


def running_pool():
    pool = anypool.Pool(Recorded, max_size=1)
    use(pool)
    return pool


def process_pool(method):
    pool = running_pool()
    with multiprocessing.get_context(method).Pool(WORKERS) as workers:
        expect_one_pool_a_worker(workers.map(task, [pool] * TASKS, chunksize=1))
        workers.close()  # the end of the block would kill them
        workers.join()
    use(pool).use()


def executor(method):
    context = multiprocessing.get_context(method)
    with ProcessPoolExecutor(WORKERS, context) as workers:
        workers.submit(int).result()  # so that forked workers know the pool only from its pickles
        pool = running_pool()
        expect_one_pool_a_worker(list(workers.map(task, [pool] * TASKS)))
    use(pool).use()


def process_argument(method):
    pool = running_pool()
    child = multiprocessing.get_context(method).Process(target=task, args=(pool,))
    child.start()
    child.join()
    assert child.exitcode == 0


def echo(pool):
    return pool


def there_and_back():
    pool = running_pool()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
        assert workers.submit(echo, pool).result() is pool


def inherited_and_unpickled():
    pool = running_pool()
    data = pickle.dumps(pool)

    def child():
        assert pickle.loads(data) is pool
        use(pool).use()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def async_task(pool):
    async def borrow():
        async with pool, pool.acquire(PATIENCE) as resource:
            resource.use()

    asyncio.run(borrow())


def a_loop_for_each_task():
    pool = anypool.AsyncPool(Recorded)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
        list(workers.map(async_task, [pool] * 3))


if __name__ == "__main__":
    main(globals())
