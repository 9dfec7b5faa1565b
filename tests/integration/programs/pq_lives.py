"""Scenarios for anypool.pq that need a process of their own: SCENARIO CONNINFO."""

import sys

if sys.argv[1] == "gevent":
    from gevent import monkey

    monkey.patch_all()

import gc
import multiprocessing
import os
import signal
import warnings
from pathlib import Path

import pytest
from support import fill, in_thread, run_together, wait_until

import anypool
import anypool.pq

CONNINFO = sys.argv[-1]
OTHERS = "SELECT 1 FROM pg_stat_activity WHERE usename = user AND pid <> pg_backend_pid()"
kept = []


def query(pool, sql="SELECT pg_backend_pid()"):
    with pool.acquire() as connection:
        return connection.execute(sql)


def on_ctrl_c():
    def interrupt():
        wait_until(lambda: query(pool, f"{OTHERS} AND wait_event = 'PgSleep'"))
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with anypool.pq.pool(CONNINFO) as pool:
        in_thread(interrupt)
        with pytest.raises(KeyboardInterrupt):
            query(pool, "SELECT pg_sleep(600)")
        wait_until(lambda: pool.stats().destroyed_by["discarded"] == 1)
        assert query(pool, f"{OTHERS} AND wait_event = 'PgSleep'") == []


def on_fork():
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    pool = anypool.pq.pool(CONNINFO)
    with pool.acquire() as held:
        idle = query(pool)
        if (child := os.fork()) == 0:
            with pytest.raises(anypool.PoolError, match="parent process"):
                held.execute("SELECT 1")
            assert query(pool) != idle
            sys.exit()
        assert os.waitpid(child, 0) == (child, 0)
        assert held.execute("SELECT 1") == [("1",)]
        assert query(pool) == idle


def on_exit():
    """One pool is idle, and a daemon thread is still busy with another."""
    kept.extend(anypool.pq.pool(CONNINFO, max_uses=uses) for uses in (None, 2))
    fill(kept[0], 3)
    in_thread(lambda: [query(kept[1]) for _ in iter(int, 1)])
    wait_until(lambda: kept[1].stats().destroyed)


def on_collection():
    def in_use():
        return [len(list(Path("/proc/self", what).iterdir())) for what in ("task", "fd")]

    before = in_use()
    pool = anypool.pq.pool(CONNINFO, min_idle=2)
    pool.wait_ready()
    with pool.acquire() as connection:
        del pool
        gc.collect()
        assert connection.execute("SELECT 1") == [("1",)]
    wait_until(lambda: in_use() == before)


def on_pickle():
    pool = anypool.pq.pool(CONNINFO, connect_sql="SET work_mem = '5MB'")
    workers = multiprocessing.get_context("spawn").Pool(1)
    assert workers.apply(query, (pool, "SHOW work_mem")) == [("5MB",)]
    assert workers.apply(query, (pool,)) == workers.apply(query, (pool,))
    workers.close()
    workers.join()


def on_gevent():
    """Each query ends only if the other greenlet can run while it waits."""

    def meet(number):
        if number:
            wait_until(lambda: query(pool, f"{OTHERS} AND wait_event = 'advisory'"))
            holder.execute("SELECT pg_advisory_unlock(1)")
        else:
            query(pool, "SELECT pg_advisory_xact_lock(1)")

    with anypool.pq.pool(CONNINFO) as pool, pool.acquire() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        run_together(2, meet)


if __name__ == "__main__":
    globals()[f"on_{sys.argv[1]}"]()
