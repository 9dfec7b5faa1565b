"""The monitor's JSON and a scrape of the metrics: the cost for each pool, as the pools grow."""

import asyncio
import gc
import threading
import time
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from statistics import median

from harness import begin_table, interleave, print_row, ratio, verdict
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from prometheus_client import CollectorRegistry, generate_latest

import anypool
import anypool.otel
from anypool.monitor import wsgi_app
from anypool.prometheus import PoolCollector

COUNTS = 10, 100, 1000


def new_readers():
    registry, reader = CollectorRegistry(), InMemoryMetricReader()
    registry.register(PoolCollector())
    anypool.otel.instrument(MeterProvider(metric_readers=[reader], shutdown_on_exit=False))
    request = {"REQUEST_METHOD": "GET", "QUERY_STRING": "format=json"}
    return {
        "The monitor's JSON": partial(wsgi_app, request, lambda status, headers: None),
        "Prometheus": partial(generate_latest, registry),
        "OpenTelemetry": reader.get_metrics_data,
    }


@asynccontextmanager
async def pools_for_threads(count):
    """Each has a lease out, whose holder the monitor must name, and has its own threads."""
    with ExitStack() as stack:
        for _ in range(count):
            pool = stack.enter_context(anypool.Pool(object, id))
            stack.enter_context(pool.acquire())
        assert threading.active_count() > count
        yield


@asynccontextmanager
async def pools_for_tasks(count):
    """Each has a lease out, which a task of its own holds."""
    all_lent, done = asyncio.Barrier(count + 1), asyncio.Event()

    async def nothing(*_):
        return None

    async def hold(pool):
        async with pool.acquire():
            await all_lent.wait()
            await done.wait()

    async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        for _ in range(count):
            pool = await stack.enter_async_context(anypool.AsyncPool(nothing, nothing))
            tasks.create_task(hold(pool))
        await all_lent.wait()
        yield
        done.set()


def microseconds_a_pool(read, count):
    """Reads about as many pools in all, whatever their number."""
    repeats, began = COUNTS[-1] // count, time.perf_counter()
    for _ in range(repeats):
        read()
    return (time.perf_counter() - began) * 1e6 / (repeats * count)


async def costs_at(new_pools, count):
    """One round. A reader sees every pool in the process, so each round has to make its own."""
    gc.collect()  # a closed pool is in the metrics until it is collected
    async with new_pools(count):
        readers = new_readers()
        for read in readers.values():
            read()  # the first read sets up what later ones reuse
        return {name: microseconds_a_pool(read, count) for name, read in readers.items()}


def as_they_grow(kind, new_pools):
    def run_round(count):
        return asyncio.run(costs_at(new_pools, count))

    rounds_by_count = interleave(*(partial(run_round, count) for count in COUNTS), rounds=5)
    for reader in rounds_by_count[0][0]:
        costs = [[each[reader] for each in rounds] for rounds in rounds_by_count]
        growth = ratio(costs[-1], costs[0])
        figures = (f"{median(cost):.0f}" for cost in costs)
        print_row(f"{reader}, {kind}", *figures, f"{growth:.1f}x", verdict(growth, at_most=2))


if __name__ == "__main__":
    sizes = " | ".join(f"{count:,} pools" for count in COUNTS)
    begin_table(
        "Python: reading every pool, in microseconds a pool",
        f"Reader | {sizes} | Most over fewest | Target",
    )
    as_they_grow("threads", pools_for_threads)
    as_they_grow("tasks", pools_for_tasks)
