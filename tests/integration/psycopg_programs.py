"""The scenarios for test_psycopg_processes.py, each of which needs a process to itself."""

import asyncio
import gc
import itertools
import logging
import os
import random
import signal
import sys
import time
import warnings
from contextlib import suppress
from functools import partial

from c_fork import fork_from_c
from psycopg_support import ask, block, done, value

from anypool.psycopg import AsyncConnectionPool, ConnectionPool

logging.getLogger("anypool").setLevel(logging.ERROR)  # a scenario must end in silence

PID = "SELECT pg_backend_pid()"


def check_child():
    _, status = os.wait()
    assert status == 0


def fork_in_a_block(conninfo):
    """The child leaves its parent's block and checkout, uses the pool, closes it and exits."""
    pool = ConnectionPool(conninfo, min_size=3, open=False)
    pool.open(wait=True)
    parents = {connection.info.backend_pid for connection in pool._pool}
    lent = pool.getconn()
    with pool.connection() as inner:
        began = [each.execute("SELECT txid_current()").fetchone() for each in (lent, inner)]
        if child := os.fork():
            check_child()
            now = [each.execute("SELECT txid_current()").fetchone() for each in (lent, inner)]
            assert now == began
            lent.rollback()
    pool.putconn(lent)
    held = [pool.getconn() for _ in range(3)]
    pids = {connection.execute(PID).fetchone()[0] for connection in held}
    assert pids == parents if child else not pids & parents
    assert pool.get_stats()["requests_num"] == (5 if child else 3)
    for connection in held:
        connection.rollback()
        pool.putconn(connection)
    pool.close()


def fork_without_hooks(conninfo):
    """No `os.register_at_fork` hook runs, and the child still counts from zero."""
    with ConnectionPool(conninfo, min_size=1) as pool:
        _by_hand(pool), _by_hand(pool)
        pool.pop_stats()
        if not fork_from_c():
            _by_hand(pool)
            now = pool.get_stats()
            os._exit((now.get("requests_num"), now.get("connections_num")) != (1, 1))
        check_child()
        _by_hand(pool)
        assert pool.get_stats()["requests_num"] == 1


def fork_beside_a_loop(conninfo):
    pool = AsyncConnectionPool(conninfo, min_size=2, open=False)

    async def use_and_close():
        async with block(pool) as connection:
            pids = {await value(connection, PID), await ask(pool)}
        await done(pool.close())
        return pids

    loop = asyncio.new_event_loop()
    loop.run_until_complete(pool.open(wait=True))
    parents = {connection.info.backend_pid for connection in pool._pool}
    if not os.fork():
        assert not asyncio.run(use_and_close()) & parents
        os._exit(0)
    check_child()
    assert loop.run_until_complete(use_and_close()) == parents
    loop.close()


def _repeat(action, delay):
    signal.setitimer(signal.ITIMER_REAL, delay)
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        action()
    sys.exit("an interrupt was swallowed")


def _in_block(pool):
    with pool.connection():
        pass


def _by_hand(pool):
    pool.putconn(pool.getconn())


def _use_all(pool):
    with pool.connection() as first, pool.connection() as second:
        assert first.execute(PID).fetchone() != second.execute(PID).fetchone()
    return first, second


def interrupts(conninfo):
    """A timer's signal stands in for Ctrl-C, at random moments of a checkout."""
    # An interrupt can drop a connection, or a coroutine that has yet to begin, and those warn.
    warnings.simplefilter("ignore", ResourceWarning)
    warnings.simplefilter("ignore", RuntimeWarning)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # or the finalisers of old connections would swallow interrupts
    chance = random.Random(0)
    for callback, action in itertools.product((None, id), (_in_block, _by_hand)):
        with ConnectionPool(conninfo, min_size=2, check=callback, reset=callback) as pool:
            for _ in range(40):
                # A block must end its checkout even if an old variable keeps the connection alive.
                kept = [*_use_all(pool)]
                if action is _by_hand:
                    kept.clear()
                with suppress(KeyboardInterrupt):
                    _repeat(partial(action, pool), chance.uniform(1e-6, 3e-4))
            _use_all(pool)


def exit_without_closing(conninfo):
    global kept
    kept = ConnectionPool(conninfo, open=True)
    kept.wait()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    globals()[sys.argv[1]](sys.argv[2])
