"""Figures for a whole service: what it costs to publish them and to scrape them."""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from harness import begin_table, interleave, print_row, ratio, run_threads, verdict
from prometheus_client import CollectorRegistry, generate_latest

import anypool
from anypool._reporting.publisher import own_publisher
from anypool.prometheus import PoolCollector

SHORT_LIVES = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
AT_ONCE = 4

held = []


def start_pools(count):
    """Each has a lease out, whose holder the monitor must name."""
    pools = [anypool.Pool(object, id, name=f"db-{number}") for number in range(count)]
    held.extend((pool, pool.acquire()) for pool in pools)
    return pools


def fork(work):
    """Gives a function that waits for the number that `work` returns in a child."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.write(writer, b"%f" % (work() or 0))
        os._exit(0)
    os.close(writer)

    def result():
        os.waitpid(child, 0)
        with os.fdopen(reader) as answer:
            return float(answer.read())

    return result


@contextmanager
def new_directory():
    with tempfile.TemporaryDirectory() as name:
        os.environ["ANYPOOL_STATS_DIR"] = name
        yield Path(name)


def scrape():
    registry = CollectorRegistry()
    registry.register(PoolCollector())
    return generate_latest(registry)


def leases_a_second(directory):
    os.environ["ANYPOOL_STATS_DIR"] = directory
    [pool] = start_pools(1)

    def batch():
        for _ in range(1000):
            with pool.acquire():
                pass
        return 1000

    began = time.process_time()  # which has the publisher's time too
    return sum(run_threads(batch, 1, seconds=1).turns) / (time.process_time() - began)


def a_lease():
    with new_directory() as directory:
        contestants = [partial(leases_a_second, each) for each in (str(directory), "")]
        on, off = interleave(*(lambda work=work: fork(work)() for work in contestants), rounds=5)
    times = ratio(off, on)
    figure = f"{1e9 / median(on):.0f} ns against {1e9 / median(off):.0f} ns, {times:.2f}x"
    print_row("A lease, with publishing and without", figure, verdict(times, at_most=1.03))


def percent_of_a_core(seconds=9):
    pools = start_pools(10)
    time.sleep(1.5)  # for the idle workers to leave
    began = time.process_time()
    for _ in range(seconds):
        for pool in pools:
            pool.acquire().release()
        time.sleep(1)
    return 100 * (time.process_time() - began) / seconds


def ten_pools():
    with new_directory():
        share = fork(percent_of_a_core)()
    print_row(
        "A process with ten pools", f"{share:.2f}% of a core", verdict(share, "%", at_most=0.5)
    )


def a_scrape(pools_each, processes=100):
    def stay():
        os.close(release)
        start_pools(pools_each)
        os.read(released, 1)

    def milliseconds():
        began = time.perf_counter()
        scrape()
        return 1000 * (time.perf_counter() - began)

    released, release = os.pipe()
    with new_directory(), ExitStack() as children:
        for _ in range(processes):
            children.callback(fork(stay))
        children.callback(os.close, release)
        while scrape().count(b'state="in_use"} %d.0' % processes) < pools_each:
            time.sleep(0.5)
        taken = median(interleave(milliseconds, rounds=15)[0])
    what = f"A scrape of {processes} processes with {pools_each} pool{'s' * (pools_each > 1)} each"
    print_row(what, f"{taken:.0f} ms", verdict(taken, " ms", at_most=100))


def short_lives():
    def live():
        start_pools(1)
        own_publisher().finish()  # as its exit handler would

    def after(workers, more):
        for _ in range(more // AT_ONCE):
            for wait in [fork(live) for _ in range(AT_ONCE)]:
                wait()
        text, files = scrape(), list(directory.iterdir())
        assert b'anypool_acquired_total{pool="db-0"} %d.0' % workers in text
        size, lines = sum(file.stat().st_size for file in files), text.count(b"\n")
        figure = f"{len(files)} files of {size:,} bytes in all; a scrape has {lines} lines"
        return f"After {workers:,} workers, {AT_ONCE} at a time", figure, len(files) + lines

    with new_directory() as directory:
        *few, small = after(100, 100)
        print_row(*few, "")
        *many, large = after(SHORT_LIVES, SHORT_LIVES - 100)
        print_row(*many, verdict(large / small, at_most=1))


if __name__ == "__main__":
    begin_table("Python: figures for a whole service", "What | Cost | Target")
    a_lease()
    ten_pools()
    a_scrape(1)
    a_scrape(10)
    short_lives()
