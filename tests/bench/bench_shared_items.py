"""Items that several processes share: devices for xdist workers, and API keys with their rests.

Each figure is counted outside the pools: by the tests themselves, or around each call.
"""

import asyncio
import ctypes
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

import redis
from bench_items import QUOTAS, REVOKED, SECONDS, TIMEOUT, WINDOW, KeyServer, seconds_to_wait
from harness import begin_table, print_row, verdict
from http_stubs import Client, Refused, serving

import anypool

sys.path.insert(0, str(Path(__file__).parents[1] / "integration"))
from servers import Redis

DEVICES = ["0", "1", "2"]
WORKERS, TESTS, PAIRS, TEST_SECONDS = 6, 60, 12, 0.2
PROCESSES = 4

forks = multiprocessing.get_context("fork")


def warm_up(name, store):
    """The first use of a name waits out a pause, which a later one does not."""
    cap = anypool.GlobalCap(name, per_key=1, store=store)
    with anypool.ItemPool(DEVICES, global_cap=cap) as pool, pool.acquire():
        return cap


# Devices for xdist workers.

WITH_ANYPOOL = f"""
import os, anypool, pytest

cap = anypool.GlobalCap("gpus", per_key=1, store=os.environ["STORE"])
GPUS = anypool.ItemPool({DEVICES}, global_cap=cap)

@pytest.fixture
def gpus(request, anypool_lease):
    return anypool_lease(GPUS, count=request.param)
"""

WITH_FILELOCK = f"""
import os, time, pytest
from contextlib import ExitStack, suppress
from filelock import FileLock, Timeout

def lock(name):
    return FileLock(os.path.join(os.environ["STORE"], name))

@pytest.fixture
def gpus(request):
    with ExitStack() as locks:
        taken = []
        with lock("gate"):
            while len(taken) < request.param:
                for gpu in {DEVICES}:
                    if gpu not in taken and len(taken) < request.param:
                        with suppress(Timeout):
                            locks.enter_context(lock(gpu).acquire(timeout=0))
                            taken.append(gpu)
                time.sleep(0.01 * (len(taken) < request.param))
        yield taken
"""

SUITE = f"""
import time, pytest

@pytest.fixture
def asked_at():
    return time.monotonic()

@pytest.mark.parametrize("gpus", [1, 1, 2, 1, 1] * {PAIRS}, indirect=True)
def test_device(asked_at, gpus):
    began = time.monotonic()
    time.sleep({TEST_SECONDS})
    with open("uses", "a") as uses:
        print(asked_at, began, time.monotonic(), *gpus, file=uses)
"""


def run_suite(conftest, store):
    """Returns the time over the ideal, the longest wait, and how often a device was held twice."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "conftest.py").write_text(conftest)
        Path(folder, "test_suite.py").write_text(SUITE)
        command = [sys.executable, "-m", "pytest", "-q", f"-n{WORKERS}", "--maxschedchunk=1"]
        environment = os.environ | {"STORE": store}
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        lines = [line.split() for line in Path(folder, "uses").read_text().splitlines()]
    assert len(lines) == TESTS
    uses = sorted(
        (*map(float, [began, ended, asked]), gpus) for asked, began, ended, *gpus in lines
    )
    free_at, twice = Counter(), 0
    for began, ended, _, gpus in uses:
        for gpu in gpus:
            twice += began < free_at[gpu]
            free_at[gpu] = max(free_at[gpu], ended)
    took = max(free_at.values()) - min(asked for _, _, asked, _ in uses)
    ideal = (TESTS + PAIRS) * TEST_SECONDS / len(DEVICES)
    return took / ideal, max(began - asked for began, _, asked, _ in uses), twice


def compare_suites(stores):
    begin_table(
        f"{WORKERS} xdist workers, 3 devices, {TESTS} tests of {TEST_SECONDS} s, {PAIRS} need two",
        "Contestant | Time over the ideal | Target | Longest wait, s | Target | Held twice",
    )
    for kind, store in stores.items():
        warm_up("gpus", store)
        took, wait, twice = run_suite(WITH_ANYPOOL, store)
        judged = verdict(took, at_most=1.15), verdict(wait, " s", at_most=1)
        print_row(
            f"anypool, {kind}", f"{took:.2f}x", judged[0], f"{wait:.2f}", judged[1], f"{twice}"
        )
    took, wait, twice = run_suite(WITH_FILELOCK, stores["directory"])
    print_row("filelock, with a gate", f"{took:.2f}x", "", f"{wait:.2f}", "", f"{twice}")


# Hand-overs, and the way of a rest.


@contextmanager
def beside(function, *arguments):
    """Runs `function(pipe, *arguments)` in another process. Gives that, and a pipe to it."""
    own, other = forks.Pipe()
    process = forks.Process(target=function, args=(other, *arguments))
    process.start()
    try:
        yield process, own
    finally:
        process.kill()
        process.join()


def hold_when_told(pipe, cap):
    pool = anypool.ItemPool(["0"], global_cap=cap)
    while pipe.recv():
        with pool.acquire():
            pipe.send("held")
            time.sleep(pipe.recv())
            released_at = time.monotonic()
        pipe.send(released_at)


def handover_seconds(cap, hold):
    """From the release, or from the request if the device was idle by then."""
    spans = []
    with beside(hold_when_told, cap) as (_, pipe), anypool.ItemPool(["0"], global_cap=cap) as pool:
        for _ in range(41):
            pipe.send(True), pipe.recv(), pipe.send(hold * random.uniform(1, 2))
            time.sleep(0.01)
            asked_at = time.monotonic()
            with pool.acquire():
                spans.append(time.monotonic() - max(asked_at, pipe.recv()))
    return median(spans)


def seconds_after_kill(cap):
    with beside(hold_when_told, cap) as (holder, pipe):
        pipe.send(True), pipe.recv()
        with anypool.ItemPool(["0"], global_cap=cap) as pool:
            with suppress(anypool.PoolTimeout):
                pool.acquire(0.1)
            killed_at = time.monotonic()
            holder.kill()
            with pool.acquire():
                return time.monotonic() - killed_at


def rest_when_told(pipe, cap):
    pool = anypool.ItemPool(range(100), global_cap=cap)
    pool.start()
    while True:
        key, moment = pipe.recv(), time.monotonic()
        pool.rest(key, 1)
        pipe.send(moment)


def rest_seconds(store):
    cap, spans = anypool.GlobalCap("rests", store=store), []
    with (
        beside(rest_when_told, cap) as (_, pipe),
        anypool.ItemPool(range(100), global_cap=cap) as pool,
    ):
        time.sleep(1.5)
        for key in range(41):
            pipe.send(key)
            while not pool.stats(key).resting:
                time.sleep(0.0002)
            spans.append(time.monotonic() - pipe.recv())
            time.sleep(0.02)
    return median(spans), max(spans)


def calls_to_server(url, work):
    with redis.Redis.from_url(url) as client:
        client.config_resetstat()
        done = work()
        return done, client.info("commandstats").get("cmdstat_eval", {"calls": 0})["calls"]


def lease_for_a_while(pool):
    leases, end = 0, time.monotonic() + 2
    while time.monotonic() < end:
        with pool.acquire():
            leases += 1
    return leases


def print_delays(stores):
    ttl = 1
    begin_table(
        "Between two processes, in ms", "Step | In a directory | Target | On a server | Target"
    )

    def print_step(step, spans, targets):
        cells = [
            (f"{1000 * span:.1f}", verdict(1000 * span, "", at_most=target))
            for span, target in zip(spans, targets, strict=True)
        ]
        print_row(step, *cells[0], *cells[1])

    caps = [warm_up("hand-over", store) for store in stores.values()]
    print_step("An idle device is handed over", [handover_seconds(cap, 0) for cap in caps], (5, 10))
    print_step(
        "A busy one, after its release", [handover_seconds(cap, 0.03) for cap in caps], (5, 10)
    )
    brief = [anypool.GlobalCap("hand-over", per_key=1, store=at, ttl=ttl) for at in stores.values()]
    print_step(
        f"Its holder is killed, with `ttl={ttl}`", map(seconds_after_kill, brief), (200, 1200)
    )
    medians, longest = zip(*map(rest_seconds, stores.values()), strict=True)
    print_step("A rest arrives, at the median", medians, (20, 20))
    print_step("A rest arrives, at worst", longest, (20, 20))

    with anypool.ItemPool(DEVICES, global_cap=caps[1]) as pool:
        lease_for_a_while(pool)
        leases, busy = calls_to_server(stores["server"], partial(lease_for_a_while, pool))
        _, idle = calls_to_server(stores["server"], partial(time.sleep, 2))
    print(
        f"\nCalls to the server in 2 s: {busy} with {leases:,} uncontended leases, {idle} with none"
    )


# API keys.


class Rest(ctypes.Structure):
    _fields_ = (("began", ctypes.c_double), ("ends", ctypes.c_double))


async def use_keys(port, load, options, begins_at, seed, rests):
    """For each call that began after some process had been told to wait for its key, returns how
    long after.
    """
    client, arrivals, lags = Client(), random.Random(seed), []
    rate = load * sum(QUOTAS.values()) / WINDOW / PROCESSES

    async def ask(key):
        rest, now = rests[list(QUOTAS).index(key)], time.monotonic()
        if now < rest.ends:
            lags.append(now - rest.began)
        try:
            await client.get(port, key)
        except Refused as error:
            now = time.monotonic()
            ends = now + seconds_to_wait(error)
            if now >= rest.ends:
                rest.began, rest.ends = now, ends
            # A slow reply overstates the wait, so the earliest end is nearest to the server's.
            rest.ends = min(rest.ends, ends)
            raise

    async def call():
        with suppress(Refused, anypool.PoolTimeout):
            await pool.run(ask, timeout=TIMEOUT)

    pool = anypool.AsyncItemPool(list(QUOTAS), rest_on=seconds_to_wait, **options)
    async with pool, asyncio.TaskGroup() as calls:
        due = begins_at
        while (due := due + arrivals.expovariate(rate)) < begins_at + SECONDS:
            await asyncio.sleep(due - time.monotonic())
            calls.create_task(call())
    return lags


def run_user(pipe, *arguments):
    pipe.send(asyncio.run(use_keys(*arguments)))


def run_server(pipe, begins_at):
    async def serve():
        keys = KeyServer(lambda: max(0, time.monotonic() - begins_at))
        async with serving(keys.answer) as port:
            pipe.send(port)
            await asyncio.to_thread(pipe.recv)
        pipe.send((keys.refusals, keys.quota_used()))

    asyncio.run(serve())


def count_calls_to_keys(load, **options):
    begins_at, rests = time.monotonic() + 1.5, forks.RawArray(Rest, len(QUOTAS))
    with ExitStack() as processes:
        _, server = processes.enter_context(beside(run_server, begins_at))
        start = partial(beside, run_user, server.recv(), load, options, begins_at)
        users = [processes.enter_context(start(seed, rests)) for seed in range(PROCESSES)]
        lags = [lag for _, pipe in users for lag in pipe.recv()]
        server.send("stop")
        return lags, *server.recv()


def compare_keys(stores):
    begin_table(
        f"{PROCESSES} processes on eight keys",
        "Load | Rests | Calls to a resting key | Over unshared | Target | Latest, ms after"
        " | Refusals | Quota used",
    )
    caps = {"Not shared": None}
    caps |= {f"Through a {kind}": anypool.GlobalCap("api", store=at) for kind, at in stores.items()}
    for load, shares in [(0.6, 1), (1.6, 1), (1.6, 4)]:
        unshared = None
        for name, cap in caps.items():
            lags, refusals, used = count_calls_to_keys(load, global_cap=cap, max_shares=shares)
            if cap:
                with anypool.ItemPool(QUOTAS, global_cap=cap) as pool:
                    pool.invalidate(REVOKED)
            unshared = unshared or len(lags)
            share = len(lags) / unshared
            judged = verdict(share, at_most=0.05) if cap else ""
            calls = f"{len(lags)}", f"{share:.3f}x", judged, f"{1000 * max(lags, default=0):.1f}"
            label = f"{load:.0%} of the quota, `max_shares={shares}`"
            print_row(label, name, *calls, f"{refusals}", f"{used:.0%}")


LOADS = {"xdist": compare_suites, "delays": print_delays, "keys": compare_keys}

if __name__ == "__main__":
    with Redis() as server, tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        for load in sys.argv[1:] or LOADS:
            LOADS[load]({"directory": directory, "server": server.url})
