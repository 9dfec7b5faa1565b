"""Many threads and few PostgreSQL connections: anypool.Pool beside psycopg_pool, also fair."""

import sys
import time
from functools import partial
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psycopg
import psycopg_pool
from harness import begin_table, interleave, print_row, ratio, run_threads, verdict

import anypool

sys.path.append(str(Path(__file__).parents[1] / "integration"))

from servers import Postgres

THREADS = 32
SIZE = 4
HOLD = 200e-6


class Figures(NamedTuple):
    rate: float
    worst_wait_ms: float
    fairness: float


def run_round(acquire, release):
    waits = []

    def take_turn():
        asked_at = time.perf_counter()
        held = acquire()
        waits.append(time.perf_counter() - asked_at)
        time.sleep(HOLD)
        release(held)
        return 1

    result = run_threads(take_turn, THREADS, seconds=0.75)
    return Figures(result.rate, 1e3 * max(waits), result.fairness)


def print_figure(name, field, style, rounds, **target):
    ours, theirs = (list(map(attrgetter(field), own)) for own in rounds)
    times = ratio(ours, theirs)
    print_row(
        name,
        format(median(ours), style),
        format(median(theirs), style),
        f"{times:.2f}x",
        verdict(times, **target) if target else "",
    )


def compare(conninfo):
    with (
        anypool.Pool(partial(psycopg.connect, conninfo), min_idle=SIZE, max_size=SIZE) as ours,
        psycopg_pool.ConnectionPool(conninfo, min_size=SIZE, open=False) as theirs,
    ):
        theirs.wait()
        rounds = interleave(
            partial(run_round, ours.acquire, anypool.Lease.release),
            partial(run_round, theirs.getconn, theirs.putconn),
        )
    begin_table(
        f"Python: {THREADS} threads and {SIZE} connections, each held for {1e6 * HOLD:.0f} µs",
        "Measure | anypool | psycopg_pool | Ratio | Target",
    )
    print_figure("Leases a second", "rate", ".0f", rounds, at_least=1)
    print_figure("Worst wait, ms", "worst_wait_ms", ".1f", rounds, at_most=1)
    print_figure("Fairness", "fairness", ".2f", rounds)


if __name__ == "__main__":
    with Postgres() as postgres:
        compare(postgres.address)
