"""One cap for many processes, in a directory and on a Redis server.

Every member is a process, and the resources are counted from outside the pools. Arguments choose
the measurements by name, as in `bench_global_cap.py busy handover`.
"""

import asyncio
import itertools
import multiprocessing
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import redis
from harness import begin_table, interleave, microseconds, print_row, ratio, run_threads, verdict

import anypool

sys.path.append(str(Path(__file__).parents[1] / "integration"))
from servers import Redis

CREATE, USE = 0.02, 0.005
TTL = 0.5
SETTLE, MEASURE = 1.5, 3.0

forking = multiprocessing.get_context("fork")


class Directory:
    name = "Directory"
    handover_target, recovery_target = 10, 200

    def __init__(self, address):
        self.address = address

    def cap(self, limit, **options):
        return anypool.GlobalCap(uuid.uuid4().hex, limit, store=self.address, **options)

    def written(self, unit):
        counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return int(counts[unit])

    def calls(self):
        """Each exchange writes a row, so this process's writes are an upper bound."""
        return self.written("syscw")

    def traffic(self):
        """In bytes. Writes to a socket, as from a loop to itself, are not among them."""
        return self.written("wchar")

    def own_time_for(self, action):
        return ""


class Server(Directory):
    name = "Redis"
    handover_target, recovery_target = 30, 200 + (TTL * 1000)

    def total(self, field):
        with redis.Redis.from_url(self.address) as client:
            commands = client.info("commandstats")
        return sum(each[field] for name, each in commands.items() if "eval" in name)

    def calls(self):
        return self.total("calls")

    def traffic(self):
        with redis.Redis.from_url(self.address) as client:
            return client.info("stats")["total_net_input_bytes"]

    def own_time_for(self, action):
        """The server's, in milliseconds for each call."""
        calls, spent = self.calls(), self.total("usec")
        for _ in range(50):
            action()
        return f"{(self.total('usec') - spent) / (self.calls() - calls) / 1000:.2f}"


@dataclass
class Resource:
    began: float
    """When its create did."""
    warm_up: float

    def use(self):
        time.sleep(USE + self.warm_up)
        self.warm_up = 0


class Backend:
    """Counts a resource, in shared memory, from the start of its create to its destroy."""

    def __init__(self, create=CREATE, first_use=0, destroy=0):
        self.create_takes, self.first_use_takes, self.destroy_takes = create, first_use, destroy
        self.lock = forking.Lock()
        self.open, self.most, self.creates = (forking.RawValue("q") for _ in range(3))

    def create(self):
        began = time.monotonic()
        with self.lock:
            self.open.value += 1
            self.creates.value += 1
            self.most.value = max(self.most.value, self.open.value)
        time.sleep(self.create_takes)
        return Resource(began, self.first_use_takes)

    def destroy(self, _):
        if self.destroy_takes:
            time.sleep(self.destroy_takes)
        with self.lock:
            self.open.value -= 1

    def pool(self, **options):
        return anypool.Pool(self.create, self.destroy, **options)


@contextmanager
def process(run, *arguments):
    """Runs `run(pipe, *arguments)` in a child, which is killed at the end of the block."""
    ours, theirs = forking.Pipe()
    child = forking.Process(target=run, args=(theirs, *arguments))
    child.start()
    theirs.close()
    try:
        yield child, ours
    finally:
        child.kill()
        child.join()


@dataclass
class Load:
    threads: int
    pause: float = 0


@dataclass
class Outcome:
    rates: list[float]
    """Uses a second, in each process."""
    longest_waits: list[float]
    creates: float
    """A second."""
    most: int
    is_even: bool
    """Whether all processes have the same load, so that fairness means something."""

    @property
    def rate(self):
        return sum(self.rates)

    @property
    def fairness(self):
        return min(self.rates) / max(self.rates)


def use_resources(pipe, open_source, load, begin, end):
    """Sends the uses a second, and the longest wait, between `begin` and `end`."""

    def call(acquire):
        uses = longest = 0
        while (asked := time.monotonic()) < end:
            with acquire() as resource:
                if (granted := time.monotonic()) > begin:
                    uses += granted < end
                    longest = max(longest, granted - asked)
                resource.use()
            if load.pause:
                time.sleep(load.pause)
        return uses, longest

    with open_source() as source, ThreadPoolExecutor(load.threads) as threads:
        uses, waits = zip(*threads.map(call, [source.acquire] * load.threads), strict=True)
    pipe.send((sum(uses) / (end - begin), max(waits)))


def run_load(backend, open_source, loads, seconds=MEASURE):
    begin = time.monotonic() + SETTLE
    with ExitStack() as stack:
        work = [(open_source, load, begin, begin + seconds) for load in loads]
        children = [stack.enter_context(process(use_resources, *each)) for each in work]
        time.sleep(begin - time.monotonic())
        creates = backend.creates.value
        time.sleep(seconds)
        creates = backend.creates.value - creates
        rates, waits = zip(*(pipe.recv() for _, pipe in children), strict=True)
    is_even = all(load == loads[0] for load in loads)
    return Outcome(rates, waits, creates / seconds, backend.most.value, is_even)


def with_pools(loads, seconds=MEASURE, **options):
    backend = Backend()
    return run_load(backend, partial(backend.pool, **options), loads, seconds)


class Semaphore(ExitStack):
    """Keeps to the limit without a pool: it connects for each use."""

    def __init__(self, backend, limit):
        super().__init__()
        self.backend, self.permits = backend, forking.Semaphore(limit)

    @contextmanager
    def acquire(self):
        with self.permits:
            resource = self.backend.create()
            yield resource
            self.backend.destroy(resource)


def compare(title, peer_name, peer, outcomes, judge):
    begin_table(
        title,
        "Limited by | Uses a second | Throughput | Fairness | Longest wait | Creates a second | "
        "Most resources | Target",
    )
    for name, each in {peer_name: peer, **outcomes}.items():
        print_row(
            name,
            f"{each.rate:.0f}",
            f"{each.rate / peer.rate:.2f}x",
            f"{each.fairness:.2f}" if each.is_even else "",
            f"{max(each.longest_waits) * 1000:.0f} ms",
            f"{each.creates:.1f}",
            str(each.most),
            "" if each is peer else "; ".join(judge(each)),
        )


def measure_scarce(stores):
    loads = [Load(threads=4)] * 8
    backend = Backend()
    semaphore = Semaphore(backend, 4)
    peer = run_load(backend, lambda: semaphore, loads)
    # A process is served for a tenure at a time, so fairness shows only over many of those.
    compare(
        "8 processes of 4 busy threads, on a limit of 4",
        "A semaphore, and a create for each use",
        peer,
        {each.name: with_pools(loads, 6, max_size=4, global_cap=each.cap(4)) for each in stores},
        lambda ours: (
            verdict(ours.rate / peer.rate, at_least=4),
            verdict(ours.fairness, "", at_least=0.8),
            verdict(ours.most, "", at_most=4),
        ),
    )


def measure_busy(stores):
    loads = [Load(threads=4)] * 8
    peer = with_pools(loads, max_size=2)
    compare(
        "8 processes of 4 busy threads, on a limit of 16",
        "A fixed split",
        peer,
        {each.name: with_pools(loads, max_size=4, global_cap=each.cap(16)) for each in stores},
        lambda ours: (
            verdict(ours.rate / peer.rate, at_least=0.95),
            verdict(ours.creates, " creates", at_most=0),
            verdict(ours.most, "", at_most=16),
        ),
    )


def measure_slow_parts(stores):
    loads = [Load(threads=8)] * 2
    for part, times in ("first use", {"first_use": 0.2}), ("destroy", {"destroy": 0.2}):

        def run(times=times, **options):
            backend = Backend(create=0.001, **times)
            return run_load(backend, partial(backend.pool, **options), loads, 6)

        peer = run(max_size=2)
        compare(
            f"2 processes of 8 busy threads, on a limit of 4. A create takes 1 ms, a {part} 200 ms",
            "A fixed split",
            peer,
            {each.name: run(max_size=8, global_cap=each.cap(4)) for each in stores},
            lambda ours, peer=peer: (
                verdict(ours.rate / peer.rate, at_least=0.9),
                verdict(ours.most, "", at_most=4),
            ),
        )


def measure_uneven(stores):
    loads = [Load(threads=16)] + ([Load(threads=1, pause=0.2)] * 7)
    peer = with_pools(loads, max_size=2)
    compare(
        "One process of 16 busy threads, and 7 with a use every 200 ms, on a limit of 16",
        "A fixed split",
        peer,
        {each.name: with_pools(loads, max_size=16, global_cap=each.cap(16)) for each in stores},
        lambda ours: (
            verdict(ours.rate / peer.rate, at_least=4),
            verdict(ours.most, "", at_most=16),
        ),
    )


def lease_on_request(pipe, backend, options):
    """Sends when each lease was asked for, and when its resource's create began."""
    with backend.pool(**options) as pool:
        while True:
            hold = pipe.recv()
            asked = time.monotonic()
            with pool.acquire() as resource:
                time.sleep(hold)
            pipe.send((asked, resource.began))


def handover_times(backend, **options):
    """Three processes take turns at one permit."""
    spans = []
    with ExitStack() as stack:
        members = [
            stack.enter_context(process(lease_on_request, backend, options)) for _ in range(3)
        ]
        for turn in range(63):
            _, pipe = members[turn % len(members)]
            pipe.send(USE)
            asked, began = pipe.recv()
            spans.append((began - asked) * 1000)
            # After the longer pause, the holder no longer expects to be asked.
            time.sleep(0.2 if turn % 6 == 0 else 0.03)
    return spans[len(members) :]


def percentiles(spans):
    return f"{median(spans):.1f} ms", f"{quantiles(spans, n=20)[-1]:.1f} ms"


def measure_handover(stores):
    begin_table(
        "From an acquire to the start of its create, when the only permit is idle elsewhere",
        "Store | Median | 95th percentile | Most resources | Target",
    )
    peer = handover_times(Backend(), max_uses=1)
    print_row("No cap, and nothing idle", *percentiles(peer), "", "")
    for store in stores:
        backend = Backend()
        spans = handover_times(backend, global_cap=store.cap(1))
        target = verdict(quantiles(spans, n=20)[-1], " ms", at_most=store.handover_target)
        print_row(store.name, *percentiles(spans), str(backend.most.value), target)


def hold_for_ever(pipe, cap):
    with Backend().pool(global_cap=cap) as pool, pool.acquire():
        pipe.send("holding")
        threading.Event().wait()


def measure_kill(stores):
    begin_table(
        f"From kill -9 of the only holder to the start of a waiter's create, with ttl={TTL}",
        "Store | Median | Longest | Target",
    )
    for store in stores:
        cap, spans = store.cap(1, ttl=TTL), []
        with process(lease_on_request, Backend(), {"global_cap": cap}) as (_, waiter):
            for turn in range(5):
                with process(hold_for_ever, cap) as (holder, pipe):
                    pipe.recv()
                    waiter.send(0)
                    time.sleep(0.1 + (turn / 100))
                    killed = time.monotonic()
                    holder.kill()
                    spans.append((waiter.recv()[1] - killed) * 1000)
        target = verdict(max(spans), " ms", at_most=store.recovery_target)
        print_row(store.name, f"{median(spans):.0f} ms", f"{max(spans):.0f} ms", target)


def lease_rate(pool):
    def batch():
        for _ in range(1000):
            with pool.acquire():
                pass
        return 1000

    return run_threads(batch, 1, seconds=0.05).rate


def measure_lease(stores):
    begin_table(
        "An uncontended lease, in microseconds. A member makes two heartbeats a second anyway",
        "Store | With a cap | With none | Throughput | Leases | Calls to the store | "
        "Calls in as long a rest | Target",
    )
    for store in stores:
        with anypool.Pool(object, global_cap=store.cap(4)) as ours, anypool.Pool(object) as plain:
            rates = interleave(partial(lease_rate, ours), partial(lease_rate, plain))
            before, leases = store.calls(), ours.stats().acquired
            began = time.monotonic()
            for _ in range(20):
                lease_rate(ours)
            in_use, leases = store.calls() - before, ours.stats().acquired - leases
            time.sleep(time.monotonic() - began)
            at_rest = store.calls() - before - in_use
        times = ratio(*rates)
        targets = verdict(times, at_least=0.95), verdict(in_use, " calls", at_most=at_rest + 1)
        figures = (*map(microseconds, rates), f"{times:.2f}x", f"{leases:,}", in_use, at_rest)
        print_row(store.name, *map(str, figures), "; ".join(targets))


def join_on_request(pipe, cap):
    pools = []
    while True:
        pools += [anypool.Pool(object, global_cap=cap) for _ in range(pipe.recv() - len(pools))]
        for pool in pools:
            pool.wait_ready()
        while len(cap.holders()) < len(pools) + 1:
            time.sleep(0.05)
        pipe.send("joined")


def time_of(action):
    """In milliseconds, with a rest before each try, so that no other exchange is under way."""
    spans = []
    for _ in range(15):
        time.sleep(0.02)
        began = time.perf_counter()
        action()
        spans.append((time.perf_counter() - began) * 1000)
    return median(spans)


def measure_members(stores):
    begin_table(
        "The cost of an exchange, by the number of members, in milliseconds",
        "Store | Members | A create, with a free permit | With no cap | Reading every row | "
        "The server's part of that",
    )
    for store in stores:
        cap = store.cap(4)
        with (
            process(join_on_request, cap) as (_, others),
            anypool.Pool(object, global_cap=cap, max_uses=1) as ours,
            anypool.Pool(object, max_uses=1) as plain,
        ):
            ours.acquire().release()
            for members in (10, 100, 300):
                others.send(members - 1)
                others.recv()
                actions = lambda: ours.acquire().release(), lambda: plain.acquire().release()
                figures = [f"{time_of(action):.2f}" for action in (*actions, cap.holders)]
                print_row(store.name, str(members), *figures, store.own_time_for(cap.holders))


async def create_for(key):
    return []


async def drop(resource):
    pass


async def use_key(pool, key):
    async with pool.acquire(key, 120):
        pass


async def filled_pool(keys, **options):
    pool = anypool.AsyncKeyedPool(create_for, drop, **options)
    await asyncio.gather(*(use_key(pool, key) for key in keys))
    return pool


def add_keys(pipe, cap, count, evicts, is_busy=False):
    """Fills a pool. Then it sends the CPU time of a new key when asked, or adds keys for ever."""

    async def run():
        keys = itertools.count(10**9 * is_busy)
        size = count if evicts else 2 * count
        pool = await filled_pool(itertools.islice(keys, count), max_size=size, global_cap=cap)
        pipe.send("full")
        while is_busy:
            await use_key(pool, next(keys))
            await asyncio.sleep(USE)
        while pipe.recv():
            began = time.process_time()
            for key in itertools.islice(keys, 50):
                await use_key(pool, key)
            pipe.send((time.process_time() - began) / 50 * 1000)

    asyncio.run(run())


def cost_of_one_more_key(store, evicts, has_rival):
    """In each round, at 1,000 keys and at 10,000."""

    def cost(pipe):
        pipe.send("measure")
        return pipe.recv()

    with ExitStack() as stack:

        def start(*arguments):
            _, pipe = stack.enter_context(process(add_keys, *arguments))
            pipe.recv()
            return pipe

        contestants = []
        for count in 1000, 10_000:
            cap = store and store.cap(100_000, per_key=2)
            contestants.append(partial(cost, start(cap, count, evicts)))
            if has_rival:
                start(cap, count, True, True)
        return interleave(*contestants)


def measure_keys(stores):
    begin_table(
        "One more key, in milliseconds of its process's CPU time",
        "Store | Pool | At 1,000 keys | At 10,000 | Ratio | Target",
    )
    cases = {
        "has room": (False, False),
        "is full, and evicts": (True, False),
        "has room, beside a busy member with as many keys": (False, True),
    }
    for store in None, *stores:
        for case, (evicts, has_rival) in cases.items():
            if store or not has_rival:
                few, many = cost_of_one_more_key(store, evicts, has_rival)
                times = ratio(many, few)
                figures = f"{median(few):.2f}", f"{median(many):.2f}", f"{times:.2f}x"
                target = verdict(times, at_most=2) if store else ""
                print_row(store.name if store else "No cap", case, *figures, target)


async def traffic_with_warm_leases(store, spares):
    """In kB a second, first with no leases and then with them."""

    async def traffic(keys):
        before, began = store.traffic(), time.monotonic()
        while time.monotonic() < began + 5:
            if keys:
                await use_key(pool, next(keys))
            await asyncio.sleep(USE)
        return (store.traffic() - before) / (time.monotonic() - began) / 1000

    options = {"max_size": 6000, "spares": spares, "global_cap": store.cap(2000)}
    async with await filled_pool(range(2000), **options) as pool:
        await asyncio.sleep(SETTLE)
        return await traffic(None), await traffic(itertools.cycle(pool.keys()))


def measure_traffic(stores):
    begin_table(
        "What a member with 2,000 keys on a limit of 2,000 sends to the store, in kB a second",
        "Store | Spares | At rest | With a warm lease every 5 ms | Ratio | Target",
    )
    for store, spares in itertools.product(stores, [0, 1]):
        at_rest, in_use = asyncio.run(traffic_with_warm_leases(store, spares))
        # Either span may have one heartbeat more than the other, of ten.
        target = verdict(in_use / at_rest, at_most=1.15)
        figures = f"{at_rest:.0f}", f"{in_use:.0f}", f"{in_use / at_rest:.2f}x"
        print_row(store.name, str(spares), *figures, target)


MEASUREMENTS = {
    "lease": measure_lease,
    "handover": measure_handover,
    "scarce": measure_scarce,
    "busy": measure_busy,
    "slow": measure_slow_parts,
    "uneven": measure_uneven,
    "kill": measure_kill,
    "members": measure_members,
    "keys": measure_keys,
    "traffic": measure_traffic,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, Redis() as server:
        for name in sys.argv[1:] or MEASUREMENTS:
            MEASUREMENTS[name]([Directory(folder), Server(server.url)])
