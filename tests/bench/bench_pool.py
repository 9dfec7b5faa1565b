"""`with pool.acquire():` beside queue.LifoQueue, which is the usual home-made pool, SQLAlchemy's
QueuePool and DBUtils' PooledDB. Each peer is set up to do as little as it can."""

import queue
import threading
from contextlib import contextmanager, nullcontext
from functools import partial

from dbutils.pooled_db import PooledDB
from harness import begin_table, interleave, microseconds, print_row, ratio, run_threads, verdict
from sqlalchemy.pool import QueuePool

import anypool

SIZE = 8
BATCH = 500
TARGET = 8


class Connection:
    """A stub, with the little that the peers ask of a connection."""

    threadsafety = 1

    def ping(self, reconnect=False):
        return True

    def close(self):
        pass


def our_pool(size=SIZE, **options):
    return anypool.Pool(Connection, max_size=size, min_idle=size, **options)


def lifo_queue():
    lifo = queue.LifoQueue()
    for _ in range(SIZE):
        lifo.put(Connection())
    return lifo


def queue_pool(size=SIZE):
    return QueuePool(
        Connection, pool_size=size, max_overflow=0, use_lifo=True, reset_on_return=None
    )


def pooled_db(ping=0):
    return PooledDB(
        Connection,
        mincached=SIZE,
        maxconnections=SIZE,
        blocking=True,
        reset=False,
        failures=OSError,
        ping=ping,
    )


def borrow(pool):
    for _ in range(BATCH):
        with pool.acquire():
            pass
    return BATCH


def get_and_put(lifo):
    for _ in range(BATCH):
        lifo.put(lifo.get())
    return BATCH


def connect_and_close(connect):
    for _ in range(BATCH):
        connect().close()
    return BATCH


def borrow_and_discard(pool):
    for _ in range(BATCH):
        pool.acquire().discard()
    return BATCH


def connect_and_invalidate(connect):
    for _ in range(BATCH):
        connect().invalidate()
    return BATCH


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


def rates(threads, *batches):
    def rate(batch):
        return run_threads(batch, threads, seconds=0.15).rate

    return interleave(*(partial(rate, batch) for batch in batches))


def compare(load, threads, background=nullcontext):
    with our_pool() as pool, background():
        ours, *peers = rates(
            threads,
            partial(borrow, pool),
            partial(get_and_put, lifo_queue()),
            partial(connect_and_close, queue_pool().connect),
            partial(connect_and_close, pooled_db().connection),
        )
    print_row(
        load,
        microseconds(ours),
        *(f"{microseconds(peer)} ({ratio(ours, peer):.1f}x)" for peer in peers),
        verdict(ratio(ours, peers[0]), at_least=TARGET),
    )


def compare_weak_spot(load, our_batch, peer, peer_batch):
    ours, theirs = rates(1, our_batch, peer_batch)
    print_row(load, microseconds(ours), peer, microseconds(theirs), f"{ratio(theirs, ours):.1f}x")


if __name__ == "__main__":
    begin_table(
        "Python: microseconds a turn, and anypool's throughput over each one's",
        "Load | anypool | LifoQueue | QueuePool | PooledDB | Over LifoQueue",
    )
    compare("1 thread", 1)
    compare("8 threads", 8)
    compare("1 thread beside a busy one", 1, busy_thread)

    begin_table(
        "Python: where a peer wins, in microseconds a turn",
        "Load | anypool | Peer | Its time | Its lead",
    )
    with our_pool(validate=Connection.ping, validate_after=0) as pool:
        pinging = partial(connect_and_close, pooled_db(ping=1).connection)
        compare_weak_spot("Every lease validated", partial(borrow, pool), "PooledDB", pinging)
    with our_pool(1) as pool:
        invalidating = partial(connect_and_invalidate, queue_pool(1).connect)
        compare_weak_spot(
            "Every resource discarded", partial(borrow_and_discard, pool), "QueuePool", invalidating
        )
