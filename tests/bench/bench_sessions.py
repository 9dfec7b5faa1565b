"""What it costs to restore a PostgreSQL session at each release, beside `reset_session=False`."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from harness import begin_table, interleave, print_row, ratio, run_threads

import anypool.dbapi
import anypool.pq

sys.path.append(str(Path(__file__).parents[1] / "integration"))
from drivers import DRIVERS
from servers import Postgres

BATCH = 50


def select(connection):
    with closing(connection.cursor()) as cursor:
        cursor.execute("SELECT 1")
        cursor.fetchall()


def select_and_commit(connection):
    select(connection)
    connection.commit()


def rate(pool, work):
    def borrow():
        for _ in range(BATCH):
            with pool.acquire() as connection:
                work(connection)
        return BATCH

    return run_threads(borrow, 1, seconds=0.15).rate


def compare(title, make, work):
    with make() as restoring, make(reset_session=False) as plain:
        on, off = interleave(partial(rate, restoring, work), partial(rate, plain, work))
    times = (f"{1e6 / median(rates):.0f}" for rates in (on, off))
    print_row(title, *times, f"{ratio(off, on):.2f}x")


if __name__ == "__main__":
    begin_table(
        "Python: a lease and SELECT 1, in microseconds",
        "Adapter | Default | reset_session=False | Ratio",
    )
    with Postgres() as server:
        compare("pq", partial(anypool.pq.pool, server.address), lambda it: it.execute("SELECT 1"))
        for name, connect in DRIVERS.items():
            make = partial(anypool.dbapi.pool, partial(connect, server.address))
            compare(f"{name}, committed", make, select_and_commit)
            compare(f"{name}, left to the rollback", make, select)
