"""Two pools of real resources grow under a burst of work, and the evictor shrinks them again.

Then a subprocess is recycled, first while its caller waits, and then without any wait.
"""

import argparse
import logging
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import anypool
import anypool.monitor
import anypool.process
from anypool.process import Process

BURST_SECONDS = 5
TROUBLE_SECONDS = 8
THREADS = 8

SQUARER = """
import sys, time
time.sleep(float(sys.argv[1]))  # stands for imports, or a browser's launch
print("ready")
for line in sys.stdin:
    time.sleep(0.05)
    print(int(line) ** 2)
"""


def squarers(start_up: float, **options: Any) -> anypool.Pool[Process]:
    command = [sys.executable, "-u", "-c", SQUARER, str(start_up)]
    return anypool.process.pool(command, ready="ready", min_idle=1, **options)


def query(connections: anypool.Pool[sqlite3.Connection]) -> None:
    with connections.acquire() as connection:
        connection.execute("SELECT sum(n) FROM numbers").fetchone()
        time.sleep(0.03)  # the rest of a request


def job(tools: anypool.Pool[Process]) -> None:
    with tools.acquire() as tool:
        tool.ask("12")


def burst(work: Callable[[Any], None], pool: anypool.Pool[Any], thread: int) -> None:
    """Threads join one after another, and leave the same way."""
    time.sleep(0.5 + thread * 0.3)
    end = time.monotonic() + BURST_SECONDS - 2.5
    while time.monotonic() < end:
        work(pool)


class Display:
    """One line, redrawn in place on a terminal, with notes above it."""

    def __init__(self, *pools: anypool.Pool[Any]) -> None:
        self.pools = pools
        self.began = time.monotonic()
        self.clear, self.end, self.pause = ("\r\033[K", "", 0.05)
        if not sys.stdout.isatty():
            self.clear, self.end, self.pause = ("", "\n", 0.4)

    def note(self, text: str) -> None:
        print(f"{self.clear}{text}", flush=True)

    def show_until(self, done: Callable[[], bool]) -> None:
        while True:
            finished = done()
            bars = "  ".join(map(self.bar, self.pools))
            seconds = time.monotonic() - self.began
            print(f"{self.clear}{seconds:4.1f} s  {bars}", end=self.end, flush=True)
            if finished:
                return
            time.sleep(self.pause)

    @staticmethod
    def bar(pool: anypool.Pool[Any]) -> str:
        now = pool.stats()
        places = ("#" * now.in_use + "o" * (now.size - now.in_use)).ljust(now.max_size, ".")
        return f"{pool.name} [{places}] {now.size} open, {now.waiting} wait"


def run(connections: anypool.Pool[sqlite3.Connection], tools: anypool.Pool[Process]) -> None:
    display = Display(connections, tools)
    display.note(f"A burst: {THREADS} threads on each pool.  (# in use, o idle, . free)")
    with ThreadPoolExecutor(2 * THREADS) as threads:
        tasks = [threads.submit(burst, query, connections, n) for n in range(THREADS)]
        tasks += [threads.submit(burst, job, tools, n) for n in range(THREADS)]
        display.show_until(lambda: time.monotonic() - display.began > BURST_SECONDS / 2)
        with tools.acquire() as victim:
            victim.close(grace=0)
        display.note(f"Killed tool {victim.pid}. The pool will replace it.")
        display.show_until(lambda: all(task.done() for task in tasks))
    for task in tasks:
        task.result()

    display.note("The burst is over. What stays idle for 3 s is evicted, down to min_idle.")
    display.show_until(lambda: all((s := p.stats()).size <= s.min_idle for p in display.pools))
    print()
    for pool in display.pools:
        now = pool.stats()
        gone = ", ".join(f"{n} {reason}" for reason, n in now.destroyed_by.items() if n)
        print(
            f"{pool.name}: {now.acquired} leases from {now.created} resources, {now.peak_size} at "
            f"the peak and {now.size} now; destroyed: {gone}"
        )


def recycle(max_surge: int) -> None:
    # A check before each lease would count in `waited`.
    with squarers(0.2, max_size=1, max_uses=12, max_surge=max_surge, validate_after=None) as pool:
        print(f"max_surge={max_surge}  ", end="")
        last, longest_wait = None, 0.0
        for number in range(30):
            began = time.monotonic()
            with pool.acquire() as tool:
                longest_wait = max(longest_wait, time.monotonic() - began)
                tool.ask(str(number))
            print("." if last in (None, tool) else "|.", end="", flush=True)
            last = tool
    print(f"  {pool.stats().waited} jobs waited; the longest wait was {longest_wait * 1000:.0f} ms")


def show_recycling() -> None:
    print("\nA slow-starting tool is replaced within every 12 jobs.  (. a job, | a new tool)")
    recycle(max_surge=0)
    recycle(max_surge=1)


def cause_trouble(
    connections: anypool.Pool[sqlite3.Connection], tools: anypool.Pool[Process], database: Path
) -> None:
    display = Display(connections, tools)
    display.note("Trouble: the database has gone missing, and a job sits on its tool.")
    hidden = database.rename(database.with_suffix(".hidden"))
    connections.invalidate()
    with tools.acquire():
        display.show_until(lambda: time.monotonic() - display.began > TROUBLE_SECONDS)
    hidden.rename(database)
    display.note("Both are over. The pool reconnects by itself.")
    display.show_until(lambda: connections.stats().idle > 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--monitor", action="store_true", help="serve the monitor, until Ctrl-C")
    monitored = parser.parse_args().monitor
    logging.getLogger("anypool").setLevel(logging.ERROR)  # a warning would break up the display

    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "demo.db")
        with closing(sqlite3.connect(database)) as setup, setup:
            setup.execute("CREATE TABLE numbers (n INTEGER)")
            setup.executemany("INSERT INTO numbers VALUES (?)", zip(range(1000)))

        address = f"{database.as_uri()}?mode=ro"
        connections = anypool.Pool(
            # A connection is made on one of the pool's threads, and used on others.
            lambda: sqlite3.connect(address, uri=True, check_same_thread=False),
            name="sqlite",
            min_idle=2,
            max_size=8,
            idle_timeout=3,
        )
        tools = squarers(0, name="tools", max_size=6, idle_timeout=3, leak_timeout=2)
        with connections, tools:
            if not monitored:
                run(connections, tools)
                show_recycling()
                return
            with anypool.monitor.serve() as monitor, suppress(KeyboardInterrupt):
                while True:
                    print(f"\nThe monitor is at {monitor.url}  (Ctrl-C stops it)\n", flush=True)
                    run(connections, tools)
                    cause_trouble(connections, tools, database)


if __name__ == "__main__":
    main()
