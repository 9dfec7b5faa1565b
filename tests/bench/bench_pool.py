"""`with pool.acquire():` beside a get and a put on queue.LifoQueue, the usual home-made pool."""

import queue
import threading
from contextlib import contextmanager, nullcontext

from harness import compare_rates, interleave, run_threads

import anypool

SIZE = 8
BATCH = 500
TARGET = 8


@contextmanager
def busy_thread():
    stopping = []

    def spin():
        while not stopping:
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    yield
    stopping.append(True)
    thread.join()


def compare(title, threads, background=nullcontext):
    lifo = queue.LifoQueue()
    for _ in range(SIZE):
        lifo.put(object())

    def borrow_from_queue():
        for _ in range(BATCH):
            resource = lifo.get()
            lifo.put(resource)
        return BATCH

    def borrow_from_pool():
        for _ in range(BATCH):
            with pool.acquire():
                pass
        return BATCH

    with anypool.Pool(object, id, max_size=SIZE, min_idle=SIZE) as pool, background():
        ours, theirs = interleave(
            lambda: run_threads(borrow_from_pool, threads).rate,
            lambda: run_threads(borrow_from_queue, threads).rate,
        )
    compare_rates(title, ours, "LifoQueue", theirs, TARGET)


if __name__ == "__main__":
    compare("1 thread", 1)
    compare("8 threads", 8)
    compare("1 thread beside a busy one", 1, busy_thread)
