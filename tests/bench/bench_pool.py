"""`with pool.acquire():` beside queue.LifoQueue, which is the usual home-made pool, SQLAlchemy's
QueuePool and DBUtils' PooledDB, and then with each option that works at every lease. Each peer is
set up to do as little as it can."""

import queue
import threading
from contextlib import contextmanager, nullcontext
from functools import partial

from dbutils.pooled_db import PooledDB
from harness import (
    begin_comparison,
    begin_table,
    compare_rates,
    interleave,
    microseconds,
    print_row,
    ratio,
    run_threads,
    verdict,
)
from sqlalchemy.pool import QueuePool

import anypool

SIZE = 8
BATCH = 500
TARGET = 9


class Connection:
    """A stub, with the little that the peers ask of a connection."""

    threadsafety = 1

    def ping(self, reconnect=False):
        return True

    def close(self):
        pass


ALWAYS_CHECKED = {"validate": Connection.ping, "validate_after": 0}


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


def borrow_two(pool):
    for _ in range(BATCH):
        with pool.acquire(), pool.acquire():
            pass
    return 2 * BATCH


def borrow_for_key(pool):
    for _ in range(BATCH):
        with pool.acquire("host"):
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


def compare_with_plain(load, pool, batch, target):
    with pool, our_pool() as plain_pool:
        plain, ours = rates(1, partial(borrow, plain_pool), partial(batch, pool))
    cost = ratio(plain, ours)
    print_row(load, microseconds(ours), f"{cost:.2f}x", verdict(cost, at_most=target))


def compare_options():
    begin_table("Python: options, in microseconds a lease", "Load | anypool | Over plain | Target")
    keyed = anypool.KeyedPool(lambda _: Connection(), max_size=SIZE)
    for row in [
        ("Two leases held at once", our_pool(), borrow_two, 1.25),
        ("`max_uses`", our_pool(max_uses=1_000_000), borrow, 1.25),
        ("A keyed pool", keyed, borrow_for_key, 2),
        ("`leak_timeout`", our_pool(leak_timeout=60), borrow, 3),
        ("Every lease validated, inline", our_pool(**ALWAYS_CHECKED, inline="validate"), borrow, 4),
    ]:
        compare_with_plain(*row)


def compare_callbacks(where, inline):
    with our_pool(**ALWAYS_CHECKED, inline=inline) as pool:
        pinging = partial(connect_and_close, pooled_db(ping=1).connection)
        ours, theirs = rates(1, partial(borrow, pool), pinging)
        compare_rates(f"Every lease validated, {where}", ours, "PooledDB", theirs)
    # It has no min_idle, since a refill would be a worker's.
    with anypool.Pool(Connection, max_size=1, inline=inline) as pool:
        invalidating = partial(connect_and_invalidate, queue_pool(1).connect)
        ours, theirs = rates(1, partial(borrow_and_discard, pool), invalidating)
        compare_rates(f"Every resource discarded, {where}", ours, "QueuePool", theirs)


if __name__ == "__main__":
    begin_table(
        "Python: microseconds a lease, and anypool's throughput over each one's",
        "Load | anypool | LifoQueue | QueuePool | PooledDB | Over LifoQueue",
    )
    compare("1 thread", 1)
    compare("8 threads", 8)
    compare("1 thread beside a busy one", 1, busy_thread)
    compare_options()
    begin_comparison("Python: a callback at every lease")
    compare_callbacks("on a worker", None)
    compare_callbacks("inline", ["create", "validate", "destroy"])
