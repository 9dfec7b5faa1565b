"""Restarts PostgreSQL under a load, and counts the sessions that it is left with."""

import threading
from collections import Counter

from servers import USER
from support import PATIENCE, in_thread, wait_until

THREADS = 8
STREAK = 5


def sessions(postgres):
    return int(postgres.sql(f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{USER}'"))


def wait_for_sessions(postgres, count):
    wait_until(lambda: sessions(postgres) == count)


def restart_under_load(postgres, pool, query, errors):
    """Calls `query` on several threads, before a restart and until each has recovered from it.

    Returns those of the `errors` that it raised. Any other fails the test.
    """
    streaks, failures, stop = Counter(), [], threading.Event()

    def work(number):
        while not stop.is_set():
            try:
                query()
                streaks[number] += 1
            except errors as error:
                failures.append(error)
                streaks[number] = 0
                stop.wait(0.01)

    def wait_for_streaks():
        goals = {number: streaks[number] + STREAK for number in range(THREADS)}
        wait_until(
            lambda: (
                any(thread.done() for thread in threads)
                or all(streaks[number] >= goal for number, goal in goals.items())
            )
        )

    threads = [in_thread(work, number) for number in range(THREADS)]
    try:
        wait_for_streaks()
        assert failures == []
        postgres.restart()
        wait_for_streaks()
    finally:
        stop.set()
        for thread in threads:
            thread.result(PATIENCE)
    # A connection may still be opening, and would miss an advance of the clock.
    wait_until(lambda: (now := pool.stats()).size == now.idle)
    return failures
