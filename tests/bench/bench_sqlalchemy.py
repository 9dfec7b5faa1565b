"""A checkout and a checkin on AnyPool beside QueuePool, with in-memory SQLite connections."""

import sqlite3
import time
from functools import partial
from statistics import median

from harness import (
    begin_comparison,
    begin_table,
    compare_rates,
    interleave,
    print_row,
    run_threads,
    verdict,
)
from sqlalchemy import QueuePool

from anypool.sqlalchemy import AnyPool

BATCH = 100
HOLD = 200e-6


def both(size, overflow):
    connect = partial(sqlite3.connect, ":memory:", check_same_thread=False)
    return [kind(connect, pool_size=size, max_overflow=overflow) for kind in (AnyPool, QueuePool)]


def race(pools, turns, threads, seconds, rounds):
    contestants = [partial(run_threads, partial(turns, pool), threads, seconds) for pool in pools]
    results = interleave(*contestants, rounds=rounds)
    for pool in pools:
        pool.dispose()
    return results


def print_rates(title, ours, theirs, target):
    compare_rates(title, [r.rate for r in ours], "QueuePool", [r.rate for r in theirs], target)


def compare_speed(title, threads, size, overflow=0):
    def turns(pool):
        for _ in range(BATCH):
            pool.connect().close()
        return BATCH

    print_rates(title, *race(both(size, overflow), turns, threads, 0.2, 9), target=1)


def compare_fairness():
    pools = both(4, 0)
    worst_wait = dict.fromkeys(pools, 0.0)

    def turn(pool):
        asked = time.perf_counter()
        connection = pool.connect()
        worst_wait[pool] = max(worst_wait[pool], time.perf_counter() - asked)
        time.sleep(HOLD)
        connection.close()
        return 1

    results = race(pools, turn, 32, 1, 3)
    print_rates("The same, each held for 200 µs", *results, target=None)
    begin_table("Python: AnyPool with that hold", "Pool | Fairness | Worst wait | Target fairness")
    for pool, rounds in zip(pools, results, strict=True):
        fairness = median(each.fairness for each in rounds)
        print_row(
            type(pool).__name__,
            f"{fairness:.2f}",
            f"{worst_wait[pool] * 1000:.0f} ms",
            verdict(fairness, "", at_least=0.9) if isinstance(pool, AnyPool) else "",
        )


if __name__ == "__main__":
    begin_comparison("Python: AnyPool")
    compare_speed("1 thread", 1, 8)
    compare_speed("8 threads, 8 connections", 8, 8)
    compare_speed("8 threads, 5 and 10 of overflow", 8, 5, 10)
    compare_speed("32 threads, 4 connections", 32, 4)
    compare_fairness()
