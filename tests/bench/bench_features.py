"""Every feature through every interface, at the default size and at ten times that.

    bench_features.py [TEXT]

With TEXT, only the rows that have it in their names are run. Callbacks do nothing, so what is timed
is the pool. The rows for C need build/plain, and the one beside Commons Pool needs CLASSPATH too.
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import feature_loads as loads
from feature_loads import (
    Refused,
    crowd_of_tasks,
    empty,
    empty_async,
    full,
    full_async,
    items,
    keyed,
    nothing,
    on_task,
    on_thread,
)
from harness import begin_table, interleave, microseconds, print_row, ratio, run_threads, verdict

from anypool import AsyncItemPool, AsyncKeyedPool

sys.path.append(str(Path(__file__).parents[1] / "integration"))
from servers import Postgres

SIZES = 8, 80
ROUNDS = 7
SECONDS = 0.015
C_BENCHMARKS = Path(__file__).parents[2] / "build/plain/tests/bench"
WANTED = sys.argv[1] if len(sys.argv) > 1 else ""

YARDSTICKS = {
    "LifoQueue": loads.lifo_queue,
    "LifoQueue, crowded": loads.threads_on_queue,
    "ThreadPoolExecutor": loads.short_lived_executor,
    "Semaphore": on_task(loads.semaphore, loads.enter_semaphore),
    "Semaphore, crowded": crowd_of_tasks(loads.semaphore, loads.hold_semaphore),
    "A `Pool` lease": on_thread(full()),
    "An `AsyncPool` lease": on_task(full_async()),
}


@dataclass
class Row:
    feature: str
    load: Callable
    yardstick: str | None = None
    """None for the interface's own."""
    at_most: float | None = None
    """The target, at the default size."""


def rows_for_threads():
    checked = {"validate": id, "validate_after": 0}
    resting = items(rest_on=loads.rest_for_no_time)
    return [
        Row("open, lease once and close", loads.short_lived_pool, "ThreadPoolExecutor", 2.5),
        Row("a lease", on_thread(full())),
        Row("two threads for each resource", loads.threads_on_pool, "LifoQueue, crowded"),
        Row("`reset`", on_thread(full(reset=id))),
        Row("a check, inline", on_thread(full(**checked, inline="validate"))),
        Row("a check, on a worker", on_thread(full(**checked))),
        Row("a discard, inline", on_thread(empty(inline=["create", "destroy"]), loads.discard)),
        Row("a discard, on workers", on_thread(empty(), loads.discard)),
        Row("an error in the block", on_thread(full(keep_on=Refused), loads.raise_in_block)),
        Row("`max_lifetime`", on_thread(full(max_lifetime=600))),
        Row("`max_surge`", on_thread(full(max_lifetime=600, max_surge=1))),
        Row("`spares`", on_thread(empty(spares="auto"))),
        Row("`spread`", on_thread(full(spread=True))),
        Row("`max_shares`", on_thread(full(max_shares=4))),
        Row("`leak_timeout`", on_thread(full(leak_timeout=600))),
        Row("keys", on_thread(keyed(), loads.lease_by_key)),
        Row("weights", on_thread(keyed(weight=lambda _: 1, max_weight=100), loads.lease_by_key)),
        Row("`from_context`", on_thread(loads.contexts)),
        Row("`from_context`, a discard", on_thread(loads.contexts, loads.discard)),
        Row("`ThreadBound.call`", on_thread(loads.thread_bound, loads.call_on_thread)),
        Row("items", on_thread(items()), "A `Pool` lease", 4),
        Row("items, with `create`", on_thread(items(create=str, destroy=id))),
        Row("items, `prefer`", on_thread(items(), loads.lease_preferred)),
        Row("items, `among`", on_thread(items(), loads.lease_among)),
        Row("`acquire_many`", on_thread(items(), loads.lease_two)),
        Row("`run`", on_thread(items(), loads.run)),
        Row("a rest", on_thread(resting, loads.raise_in_block)),
        Row("a global cap", on_thread(loads.capped)),
        Row("`stats`", on_thread(full(), loads.read_stats)),
    ]


def rows_for_tasks():
    plain = "An `AsyncPool` lease"
    checked = {"validate": nothing, "validate_after": 0}
    async_items = partial(items, AsyncItemPool)
    resting = async_items(rest_on=loads.rest_for_no_time)
    once = partial(loads.async_contexts, max_uses=1)
    return [
        Row("open, lease once and close", loads.short_lived_async_pool, "ThreadPoolExecutor"),
        Row("a lease", on_task(full_async())),
        Row("`await` and `release`", on_task(full_async(), loads.await_and_release)),
        Row("125 tasks for each resource", crowd_of_tasks(full_async()), "Semaphore, crowded", 1.2),
        Row("the same with items", crowd_of_tasks(async_items()), "Semaphore, crowded"),
        Row("a plain `reset`, inline", on_task(full_async(reset=id, inline="reset")), None, 2.5),
        Row("an async `reset`, inline", on_task(full_async(reset=nothing, inline="reset"))),
        Row("an async `reset`", on_task(full_async(reset=nothing)), plain, 10),
        Row("a plain `reset`, on a thread", on_task(full_async(reset=id)), plain),
        Row("a check, inline", on_task(full_async(**checked, inline="validate"))),
        Row("an async check", on_task(full_async(**checked)), plain, 15),
        Row("a create and a destroy", on_task(empty_async(max_uses=1))),
        Row("`max_shares`", on_task(full_async(max_shares=4))),
        Row("`leak_timeout`", on_task(full_async(leak_timeout=600))),
        Row("keys", on_task(empty_async(AsyncKeyedPool), loads.async_lease_by_key)),
        Row("`from_context`", on_task(loads.async_contexts)),
        Row("`from_context`, a create and a destroy", on_task(once)),
        Row("items", on_task(async_items())),
        Row("`acquire_many`", on_task(async_items(), loads.async_lease_two)),
        Row("`run`", on_task(async_items(), loads.async_run)),
        Row("a rest", on_task(resting, loads.async_raise_in_block)),
        Row("a global cap", on_task(loads.async_capped)),
    ]


def rows_for_integrations(server):
    async_psycopg = on_task(loads.async_psycopg_pool(server), loads.async_get_and_put)
    return [
        Row("`dbapi`, on SQLite", on_thread(loads.sqlite)),
        Row("`sqlalchemy`, on SQLite", on_thread(loads.sqlalchemy_pool, loads.connect_and_close)),
        Row("`psycopg`", on_thread(loads.psycopg_pool(server), loads.get_and_put)),
        Row("`psycopg`, async", async_psycopg, "Semaphore"),
        Row("`django`", on_thread(loads.django_database(server), loads.serve_request)),
        Row("`pq`", on_thread(loads.libpq(server))),
        Row("`native`", on_thread(loads.native)),
        Row("`process`", on_thread(loads.processes)),
        Row("`process`, with an `ask`", on_thread(loads.processes, loads.ask)),
        Row("`monitor`, reading a pool", loads.reading("The monitor's JSON")),
        Row("`prometheus`, reading a pool", loads.reading("Prometheus")),
        Row("`otel`, reading a pool", loads.reading("OpenTelemetry")),
        Row("published figures", loads.publishing(on_thread(full()))),
    ]


def rate_of(batch):
    return run_threads(batch, 1, SECONDS).rate


def measure(load, yardstick, size):
    """The load's microseconds, and its cost over the yardstick's."""
    with load(size) as own, yardstick(size) as other:
        ours, theirs = interleave(partial(rate_of, own), partial(rate_of, other), rounds=ROUNDS)
    return microseconds(ours), ratio(theirs, ours)


def print_figures(name, yardstick, figures, at_most=None):
    cells = [cell for time, cost in figures for cell in (time, f"{cost:.2f}x")]
    cells += [""] * (2 * len(SIZES) - len(cells))
    print_row(name, yardstick, *cells, verdict(figures[0][1], at_most=at_most) if at_most else "")


def print_rows(interface, usual_yardstick, rows):
    for row in rows:
        if WANTED in (name := f"{interface}: {row.feature}"):
            yardstick = row.yardstick or usual_yardstick
            figures = [measure(row.load, YARDSTICKS[yardstick], size) for size in SIZES]
            print_figures(name, yardstick, figures, row.at_most)


def print_import():
    if WANTED in (name := "`import anypool`"):
        peer = "concurrent.futures.thread"
        with loads.import_timer("anypool") as own, loads.import_timer(peer) as other:
            ours, theirs = interleave(own, other, rounds=15)
        figures = microseconds([1 / seconds for seconds in ours]), ratio(ours, theirs)
        print_figures(name, f"`import {peer}`", [figures], 2)


if __name__ == "__main__":
    columns = " | ".join(f"At {size} | Over it" for size in SIZES)
    begin_table("Every feature, in microseconds a turn", f"Load | Yardstick | {columns} | Target")
    print_import()
    subprocess.run([C_BENCHMARKS / "bench_features", WANTED], check=True)
    print_rows("Threads", "LifoQueue", rows_for_threads())
    print_rows("asyncio", "Semaphore", rows_for_tasks())
    with Postgres() as postgres:
        print_rows("Integration", "LifoQueue", rows_for_integrations(postgres))
