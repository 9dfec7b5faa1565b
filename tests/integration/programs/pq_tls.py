"""Scenarios over TLS that need a process of their own: SCENARIO CONNINFO."""

import logging
import os
import signal
import sys
import time
import warnings
from pathlib import Path

from support import PATIENCE, in_thread, wait_until

import anypool.pq

logging.getLogger("anypool").setLevel(logging.ERROR)  # a scenario must end in silence

CONNINFO = sys.argv[-1]
SLEEPER = "SELECT pid FROM pg_stat_activity WHERE usename = user AND wait_event = 'PgSleep'"


def start_sleeping(pool):
    """Returns a lease whose query is running, and the pid of its backend."""
    lease = pool.acquire()
    in_thread(lease.resource.execute, "SELECT pg_sleep(600)")
    with pool.acquire() as observer:
        wait_until(lambda: observer.execute(SLEEPER))
        return lease, observer.execute(SLEEPER)[0][0]


def on_cancel():
    pool = anypool.pq.pool(CONNINFO)
    lease, _ = start_sleeping(pool)
    lease.release()
    assert pool.close(PATIENCE)


def on_cancel_while_frozen():
    pool = anypool.pq.pool(CONNINFO)
    lease, backend = start_sleeping(pool)
    listener = int(Path("/proc", backend, "stat").read_text().rpartition(")")[2].split()[1])
    os.kill(listener, signal.SIGSTOP)
    try:
        lease.release()
        assert pool.close(PATIENCE)
    finally:
        os.kill(listener, signal.SIGCONT)


def in_child(function, *arguments):
    if (child := os.fork()) == 0:
        try:
            function(*arguments)
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    return child


def check_children(children):
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)


def fork_while_connecting(open_pool, borrow):
    """As a server that loads its application, which opens a pool, and then forks its workers."""

    def trial():
        pool = open_pool()
        children = []
        for _ in range(3):
            time.sleep(0.002)
            children.append(in_child(borrow, pool))
        check_children(children)
        pool.close()

    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    for _ in range(4):  # each in a new process, because OpenSSL locks most during its first use
        check_children([in_child(trial)])


def on_fork_beside_pq():
    def open_pool():
        pool = anypool.pq.pool(CONNINFO, min_idle=3, max_size=3)
        pool.start()
        return pool

    fork_while_connecting(open_pool, lambda pool: pool.acquire(PATIENCE).release())


def on_fork_beside_psycopg():
    from anypool.psycopg import ConnectionPool  # the other scenarios do without it

    fork_while_connecting(
        lambda: ConnectionPool(CONNINFO, min_size=3, open=True),
        lambda pool: pool.putconn(pool.getconn(PATIENCE)),
    )


if __name__ == "__main__":
    globals()[f"on_{sys.argv[1]}"]()
