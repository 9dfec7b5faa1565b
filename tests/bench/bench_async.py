"""`async with pool.acquire():` beside psycopg_pool and asyncpg's pool, on PostgreSQL connections.

Resets are off and no query is sent, so what is timed is the pools. An uncontended lease of a stub
is also timed beside `async with asyncio.Semaphore():`, which is the least that a pool could do.
"""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median

import asyncpg
import psycopg
import psycopg_pool
import uvloop
from harness import (
    Round,
    begin_comparison,
    begin_table,
    compare_rates,
    interleave,
    microseconds,
    print_row,
    ratio,
    verdict,
)

import anypool

sys.path.append(str(Path(__file__).parents[1] / "integration"))

from servers import Postgres

SIZE = 10
CROWD = 1000
SECONDS = 0.25
TURNS = 100_000


async def no_reset(_):
    pass


async def open_pools(stack: AsyncExitStack, conninfo: str) -> dict[str, Callable]:
    """The call by which each pool lends."""
    connect = partial(psycopg.AsyncConnection.connect, conninfo, autocommit=True)
    ours = anypool.AsyncPool(connect, min_idle=SIZE, max_size=SIZE)
    psycopgs = psycopg_pool.AsyncConnectionPool(
        conninfo, min_size=SIZE, kwargs={"autocommit": True}, open=False
    )
    fields = psycopg.conninfo.conninfo_to_dict(conninfo)
    fields["database"] = fields.pop("dbname")
    asyncpgs = asyncpg.create_pool(**fields, min_size=SIZE, max_size=SIZE, reset=no_reset)
    for pool in (ours, psycopgs, asyncpgs):
        await stack.enter_async_context(pool)
    await psycopgs.wait()
    return {
        "anypool": ours.acquire,
        "psycopg_pool": psycopgs.connection,
        "asyncpg": asyncpgs.acquire,
    }


async def alone(acquire: Callable) -> Round:
    turns, start = 0, time.perf_counter()
    while time.perf_counter() < start + SECONDS:
        for _ in range(500):
            async with acquire():
                pass
        turns += 500
    return Round([turns], time.perf_counter() - start)


async def crowded(acquire: Callable) -> Round:
    """Each task goes round the loop once while it holds, or none would ever have to wait."""
    start = time.perf_counter()

    async def work() -> int:
        turns = 0
        while time.perf_counter() < start + 2 * SECONDS:
            async with acquire():
                await asyncio.sleep(0)
            turns += 1
        return turns

    return Round(await asyncio.gather(*(work() for _ in range(CROWD))), time.perf_counter() - start)


def compare(loops, conninfo: str) -> list[float]:
    """Returns, for each pool, the most leases that a task of the crowd got less the fewest."""

    def measure(scene) -> dict[str, list[Round]]:
        contestants = [lambda a=acquire: runner.run(scene(a)) for acquire in pools.values()]
        return dict(zip(pools, interleave(*contestants), strict=True))

    def rates(rounds: list[Round]) -> list[float]:
        return [one.rate for one in rounds]

    with asyncio.Runner(loop_factory=loops.new_event_loop) as runner:
        stack = AsyncExitStack()
        try:
            pools = runner.run(open_pools(stack, conninfo))
            one, many = measure(alone), measure(crowded)
        finally:
            runner.run(stack.aclose())

    peers = ["psycopg_pool", "asyncpg"]
    better = max(peers, key=lambda peer: median(rates(many[peer])))
    for title, rounds, targets in [
        (f"{loops.__name__}, 1 task", one, {"psycopg_pool": 6}),
        (f"{loops.__name__}, {CROWD} tasks on {SIZE}", many, {better: 2}),
    ]:
        for peer in peers:
            ours, theirs = rates(rounds["anypool"]), rates(rounds[peer])
            compare_rates(title, ours, peer, theirs, targets.get(peer))
    return [median(max(r.turns) - min(r.turns) for r in many[name]) for name in pools]


async def rate_of_semaphore(semaphore: asyncio.Semaphore) -> float:
    start = time.perf_counter()
    for _ in range(TURNS):
        async with semaphore:
            pass
    return TURNS / (time.perf_counter() - start)


async def rate_of_pool(pool: anypool.AsyncPool) -> float:
    start = time.perf_counter()
    for _ in range(TURNS):
        async with pool.acquire():
            pass
    return TURNS / (time.perf_counter() - start)


def compare_with_semaphore(load: str, target: float, **options) -> None:
    pool, semaphore = anypool.AsyncPool(object, id, **options), asyncio.Semaphore()
    with asyncio.Runner() as runner:
        ours, floor = interleave(
            lambda: runner.run(rate_of_pool(pool)), lambda: runner.run(rate_of_semaphore(semaphore))
        )
        runner.run(pool.close())
    cost = ratio(floor, ours)
    judged = verdict(cost, at_most=target)
    print_row(load, microseconds(ours), microseconds(floor), f"{cost:.2f}x", judged)


if __name__ == "__main__":
    begin_table(
        "Python: an uncontended async lease, in microseconds a lease",
        "Load | anypool | Semaphore | Over Semaphore | Target",
    )
    compare_with_semaphore("Plain", 1.25)
    compare_with_semaphore("With an inline `reset`", 2.5, reset=no_reset, inline="reset")
    begin_comparison("Python: AsyncPool")
    with Postgres() as postgres:
        spreads = {loops: compare(loops, postgres.address) for loops in (asyncio, uvloop)}
    begin_table(
        "Python: most leases less fewest", "Loop | anypool | psycopg_pool | asyncpg | Target"
    )
    for loops, spread in spreads.items():
        # In a strict rotation, no task gets two turns more than another.
        judged = verdict(spread[0], "", at_most=1)
        print_row(loops.__name__, *(f"{turns:g}" for turns in spread), judged)
