"""Pools of API keys and of replicas, beside round robin, rotapool and haproxy.

The arguments choose among the loads, and the default is all of them. A load's contestants run at
the same time, each in a process of its own with its own servers, and get the same arrivals.
"""

import argparse
import asyncio
import math
import random
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from statistics import quantiles

import rotapool
from harness import begin_table, interleave, microseconds, print_row, ratio, verdict
from http_stubs import Client, Connection, Refused, haproxy_before, serving

import anypool

SECONDS = 12
TIMEOUT = 3
LATENCY = 0.02

WINDOW = 2
QUOTAS = {f"key-{n}": quota for n, quota in enumerate([10, 10, 20, 20, 40, 40, 80, 80])}
REVOKED = "key-4"
SHARES = 4

RATE = 200
FAULT_BEGINS, FAULT_ENDS = 2, 6
MAX_BACKOFF = 5  # the default


class Stopwatch:
    """Reads 0 until it is started."""

    _began = math.inf

    def start(self):
        self._began = time.monotonic()

    def __call__(self):
        return max(0, time.monotonic() - self._began)


async def offer(call, rate, now, seconds=SECONDS):
    """Makes calls at random moments. Returns each success's seconds, and how many calls failed or
    had not ended a second after the last one's timeout.
    """

    async def timed():
        began = now()
        try:
            await call()
        except (Refused, anypool.PoolTimeout, rotapool.PoolExhausted):
            return None
        return now() - began

    arrivals, due, calls = random.Random(1), 0, []
    now.start()
    while (due := due + arrivals.expovariate(rate)) < seconds:
        await asyncio.sleep(due - now())
        calls.append(asyncio.create_task(timed()))
    ended, stuck = await asyncio.wait(calls, timeout=TIMEOUT + 1)
    for task in stuck:
        task.cancel()
    await asyncio.gather(*stuck, return_exceptions=True)
    times = [task.result() for task in ended if task.result() is not None]
    return times, len(calls) - len(times)


def run_trial(trial, contestant):
    return asyncio.run(trial(contestant))


def side_by_side(trial, contestants):
    with ProcessPoolExecutor(len(contestants)) as processes:
        results = processes.map(partial(run_trial, trial), contestants.values())
        return dict(zip(contestants, results, strict=True))


def print_results(title, results):
    """Each result is a figure for each column."""
    begin_table(title, " | ".join(["Contestant", *results["anypool"]]))
    for name, figures in results.items():
        print_row(name, *(f"{round(figure, 2):,g}" for figure in figures.values()))
    print()


def judge(what, figure, unit="", **target):
    print(f"{what}: {figure:.3g}{unit}; {verdict(figure, unit, **target)}", flush=True)


# API keys. Each contestant is given a function that makes one call with a key.


def seconds_to_wait(error):
    if isinstance(error, Refused):
        return math.inf if error.status == 401 else error.retry_after
    return None


@asynccontextmanager
async def keys_in_anypool(ask, **options):
    pool = anypool.AsyncItemPool(list(QUOTAS), rest_on=seconds_to_wait, **options)
    async with pool:
        yield partial(pool.run, ask, timeout=TIMEOUT)


@asynccontextmanager
async def keys_in_rotapool(ask, max_in_flight=None):
    async def operation(key):
        try:
            await ask(key.value)
        except Refused as error:
            if error.status == 401:
                raise rotapool.DisableResource from error
            raise rotapool.CooldownResource(error.retry_after) from error

    keys = [rotapool.Resource(key, key, max_in_flight) for key in QUOTAS]
    pool = rotapool.Pool(keys, max_attempts=1000)
    yield lambda: pool.run(operation, deadline=time.monotonic() + TIMEOUT, wait_for_cooldown=True)


@asynccontextmanager
async def keys_in_turn(ask):
    keys = cycle(QUOTAS)
    yield lambda: ask(next(keys))


class KeyServer:
    """Each key has a quota for each window of time, and one is revoked midway."""

    def __init__(self, now):
        self._now, self._served, self.refusals = now, Counter(), 0

    @staticmethod
    def _quota(key, window):
        return 0 if key == REVOKED and window * WINDOW >= SECONDS / 2 else QUOTAS[key]

    async def answer(self, key):
        window = int(self._now() // WINDOW)
        quota = self._quota(key, window)
        status = 200 if self._served[key, window] < quota else 429
        self._served[key, window] += status == 200
        self.refusals += status != 200
        await asyncio.sleep(LATENCY)
        return status if quota else 401, max(0, (window + 1) * WINDOW - self._now())

    def quota_used(self):
        windows = [(key, window) for key in QUOTAS for window in range(SECONDS // WINDOW)]
        served = sum(self._served[each] for each in windows)
        return served / sum(self._quota(*each) for each in windows)


async def try_keys(load, contestant):
    now, client = Stopwatch(), Client()
    server, tally, told_to_wait = KeyServer(now), Counter(), Counter()

    async def ask(key):
        tally["early"] += now() < told_to_wait[key]
        try:
            await client.get(port, key)
        except Refused as error:
            told_to_wait[key] = max(told_to_wait[key], now() + seconds_to_wait(error))
            raise

    async with serving(server.answer) as port, contestant(ask) as call:
        _, failed = await offer(call, load * sum(QUOTAS.values()) / WINDOW, now)
    return {
        "Callers failed": failed,
        "Quota used, %": 100 * server.quota_used(),
        "Refusals": server.refusals,
        "Calls to a key told to wait": tally["early"],
    }


def keys_at(load):
    contestants = {
        "anypool": keys_in_anypool,
        f"anypool, `max_shares={SHARES}`": partial(keys_in_anypool, max_shares=SHARES),
        "rotapool": keys_in_rotapool,
        f"rotapool, `max_in_flight={SHARES}`": partial(keys_in_rotapool, max_in_flight=SHARES),
        "Round robin": keys_in_turn,
    }
    results = side_by_side(partial(try_keys, load), contestants)
    print_results(f"Eight keys at {load:.0%} of their quota, of which one is revoked", results)
    ours = results["anypool"]
    if load < 1:
        judge("Callers failed", ours["Callers failed"], at_most=0)
    else:
        judge("Quota used", ours["Quota used, %"], "%", at_least=97)
        refusals = ours["Refusals"] / results["rotapool"]["Refusals"]
        judge("Refusals over rotapool's", refusals, "x", at_most=0.1)
    judge("Calls to a key told to wait", ours["Calls to a key told to wait"], at_most=0)


# Replicas. Each contestant is given their ports.


@asynccontextmanager
async def replicas_in_anypool(ports):
    async with anypool.AsyncItemPool(ports, Connection.open) as pool:
        yield partial(pool.run, Connection.get, timeout=TIMEOUT, retry_on=Refused)


@asynccontextmanager
async def replicas_behind_haproxy(ports):
    async with haproxy_before(ports) as port:
        yield partial(Client().get, port)


@asynccontextmanager
async def replicas_in_turn(ports):
    client, turns = Client(), cycle(ports)
    yield lambda: client.get(next(turns))


REPLICA_CONTESTANTS = {
    "anypool": replicas_in_anypool,
    "haproxy": replicas_behind_haproxy,
    "Round robin": replicas_in_turn,
}


async def load_replicas(contestant, replicas, seconds=SECONDS):
    """A replica is a function of the time, which gives a call's seconds, or None to fail it.

    Returns what `offer` does, and the moments of each replica's calls.
    """
    now, moments = Stopwatch(), [[] for _ in replicas]

    async def answer(replica, calls, path):
        delay = replica(now())
        if path != "health":
            calls.append(now())
        await asyncio.sleep(delay or 0)
        return 503 if delay is None else 200, 0

    async with AsyncExitStack() as stack:
        servers = (serving(partial(answer, *each)) for each in zip(replicas, moments, strict=True))
        ports = [await stack.enter_async_context(server) for server in servers]
        call = await stack.enter_async_context(contestant(ports))
        return *await offer(call, RATE, now, seconds), moments


def healthy(_):
    return LATENCY


async def try_slow_and_failing(contestant):
    def failing(now):
        return None if FAULT_BEGINS <= now < FAULT_ENDS else LATENCY

    replicas = [healthy, lambda _: 10 * LATENCY, failing, healthy]
    times, failed, (_, to_slow, to_failing, _) = await load_replicas(contestant, replicas)
    back = min((moment for moment in to_failing if moment >= FAULT_ENDS), default=math.inf)
    return {
        "Callers failed": failed,
        "99th percentile, ms": round(1000 * quantiles(times, n=100)[-1]),
        "Calls to the slow one": len(to_slow),
        "Calls to the failing one": sum(failing(moment) is None for moment in to_failing),
        "Back after, s": back - FAULT_ENDS,
    }


def slow_and_failing():
    results = side_by_side(try_slow_and_failing, REPLICA_CONTESTANTS)
    print_results("Four replicas, of which one is slow and one fails for 4 s", results)
    ours, tail = results["anypool"], "99th percentile, ms"
    judge("Callers failed", ours["Callers failed"], at_most=0)
    judge(
        "99th percentile over haproxy's", ours[tail] / results["haproxy"][tail], "x", at_most=0.333
    )
    judge("Calls to the failing one", ours["Calls to the failing one"], at_most=15)
    judge("Back after", ours["Back after, s"], " s", at_most=MAX_BACKOFF + 0.5)


async def try_hang(contestant):
    def hanging(now):
        return 3600 if now >= FAULT_BEGINS else LATENCY

    _, failed, _ = await load_replicas(contestant, [healthy, hanging, healthy])
    return {"Callers caught": failed}


def hang():
    results = side_by_side(try_hang, REPLICA_CONTESTANTS)
    print_results("Three replicas, of which one hangs", results)
    judge("Callers caught", results["anypool"]["Callers caught"], at_most=4)


async def try_equals(contestant):
    draws = random.Random(2)

    def uneven(_):
        return min(draws.lognormvariate(math.log(LATENCY / 2), 1.5), TIMEOUT)

    # In a shorter run, chance alone can part the shares by a quarter.
    *_, moments = await load_replicas(contestant, [uneven] * 4, 3 * SECONDS)
    calls = [len(each) for each in moments]
    return {"Fewest calls": min(calls), "Most calls": max(calls)}


def equals():
    results = side_by_side(try_equals, REPLICA_CONTESTANTS)
    print_results("Four equal replicas, whose calls take from under 1 ms to seconds", results)
    ours = results["anypool"]
    judge("Most over fewest", ours["Most calls"] / ours["Fewest calls"], "x", at_most=1.25)


# The cost of a lease.


def lease_rate(pool, turns=50_000):
    began = time.thread_time()
    for _ in range(turns):
        with pool.acquire():
            pass
    return turns / (time.thread_time() - began)


async def run_rate(pool, turns=3000):
    async def nothing(_):
        pass

    began = time.thread_time()
    for _ in range(turns):
        await pool.run(nothing)
    return turns / (time.thread_time() - began)


def compare_costs(load, ours, peer, theirs, at_most):
    cost = ratio(theirs, ours)
    judged = verdict(cost, at_most=at_most)
    print_row(load, microseconds(ours), peer, microseconds(theirs), f"{cost:.2f}x", judged)


def cost():
    title = "An uncontended lease, in microseconds of processor time"
    begin_table(title, "Load | anypool | Beside | Its time | Cost | Target")
    pools = anypool.Pool(object, id), anypool.ItemPool(range(8)), anypool.ItemPool(range(10_000))
    with pools[0], pools[1], pools[2]:
        plain, few, many = interleave(*(partial(lease_rate, pool) for pool in pools))
    compare_costs("A lease, of 8 items", few, "`Pool`", plain, 4)
    compare_costs("A lease, of 10,000 items", many, "8 items", few, 3)

    pool = anypool.AsyncItemPool(list(QUOTAS))
    peer = rotapool.Pool([rotapool.Resource(key, key) for key in QUOTAS])
    with asyncio.Runner() as loop:
        ours, theirs = interleave(
            lambda: loop.run(run_rate(pool)), lambda: loop.run(run_rate(peer))
        )
    compare_costs("`AsyncItemPool.run`", ours, "rotapool", theirs, 0.2)


LOADS = {
    "keys": partial(keys_at, 0.6),
    "overload": partial(keys_at, 1.6),
    "replicas": slow_and_failing,
    "hang": hang,
    "equals": equals,
    "cost": cost,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=", ".join(LOADS))
    chosen = parser.parse_args().loads or LOADS
    if unknown := [name for name in chosen if name not in LOADS]:
        parser.error(f"there is no load {unknown[0]!r}: choose from {', '.join(LOADS)}")
    for name in chosen:
        LOADS[name]()
