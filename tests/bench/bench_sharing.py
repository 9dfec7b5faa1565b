"""How keys and callers share a pool: weights, tenure and head starts."""

import random
import threading
import time
from collections import OrderedDict, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import mean

from harness import begin_table, print_row, verdict

import anypool

AUTO_TENURE_IN_CREATES = 10


class Backend:
    """Weighs from outside the pool. A resource counts until its destroy has ended."""

    def __init__(self, create_time, weights):
        self.create_time = create_time
        self.weights = weights
        self.lock = threading.Lock()
        self.create_times = []
        self.weight = self.most_weight = 0

    def create(self, key):
        began = time.monotonic()
        with self.lock:
            self.weight += self.weights[key]
            self.most_weight = max(self.most_weight, self.weight)
        time.sleep(self.create_time)
        self.create_times.append(time.monotonic() - began)
        return key

    def destroy(self, key):
        time.sleep(self.create_time / 100)
        with self.lock:
            self.weight -= self.weights[key]

    def pool(self, **options):
        return anypool.KeyedPool(self.create, self.destroy, **options)

    def weighted_pool(self, budget, **options):
        return self.pool(weight=self.weights.get, max_weight=budget, max_size=budget, **options)

    @property
    def auto_tenure(self):
        return AUTO_TENURE_IN_CREATES * mean(self.create_times)


def run_callers(callers, seconds, hold):
    """Runs a thread for each (name, acquire, pause). Returns the waits and turns a second by name.

    A wait that is under way at the end counts as a wait, so that starvation shows, but not as a
    turn.
    """
    deadline = time.monotonic() + seconds

    def call(acquire, pause):
        waits, turns = [], 0
        time.sleep(pause)
        while (began := time.monotonic()) < deadline:
            with acquire():
                waits.append(time.monotonic() - began)
                time.sleep(hold)
            turns += time.monotonic() < deadline
            if pause:
                time.sleep(pause)
        return waits, turns

    with ThreadPoolExecutor(len(callers)) as threads:
        results = [(name, threads.submit(call, *rest)) for name, *rest in callers]
    waits, rates = defaultdict(list), defaultdict(float)
    for name, result in results:
        own_waits, turns = result.result()
        waits[name] += own_waits
        rates[name] += turns / seconds
    return waits, rates


def lru_loads(order, weights, budget):
    cache, loads = OrderedDict(), 0
    for key in order:
        if key not in cache:
            loads += 1
            cache[key] = weights[key]
        cache.move_to_end(key)
        while sum(cache.values()) > budget:
            cache.popitem(last=False)
    return loads


def measure_cache():
    begin_table(
        "One caller, 600 uses of 1 ms in a Zipf order, with a 5 ms create",
        "Keys | Loads, exact LRU | Loads | Over LRU | Most of the budget used | Target",
    )
    generator = random.Random(0)
    for count, budget in (7, 450), (40, 2000):
        weights = {key: generator.randint(21, 310) for key in range(count)}
        order = generator.choices(range(count), [1 / (key + 1) for key in weights], k=600)
        backend = Backend(0.005, weights)
        with backend.weighted_pool(budget) as pool:
            for key in order:
                with pool.acquire(key):
                    time.sleep(0.001)
        loads, peer = len(backend.create_times), lru_loads(order, weights, budget)
        used = backend.most_weight / budget
        print_row(
            f"{count} that weigh {sum(weights.values())}, in a budget of {budget}",
            str(peer),
            str(loads),
            f"{loads / peer:.2f}x",
            f"{used:.0%}",
            f"{verdict(loads / peer, at_most=1.1)}; {verdict(used, at_most=1)}",
        )


def three_keys(threads, weighted, tenure, seconds):
    """Returns the turns a second, the longest wait in auto tenures, and the most resources."""
    backend = Backend(0.1, dict.fromkeys("abc", 1))
    options = {"tenure": tenure}
    pool = backend.weighted_pool(2, **options) if weighted else backend.pool(max_size=2, **options)
    with pool:
        callers = [("all", partial(pool.acquire, key), 0) for key in "abc" * threads]
        waits, rates = run_callers(callers, seconds, hold=0.005)
    return rates["all"], max(waits["all"]) / backend.auto_tenure, backend.most_weight


def side_by_side(*arguments, pools=8):
    """The longest wait depends on the order in which the threads queue, so one pool is too few."""
    with ThreadPoolExecutor(pools) as threads:
        return zip(*threads.map(lambda _: three_keys(*arguments), range(pools)), strict=True)


def measure_three_keys():
    begin_table(
        'Three busy keys in two places, with a 0.1 s create and 5 ms uses, and tenure="auto"',
        "Threads for each key | Leases a second, tenure=0 | Leases a second | Throughput | "
        "Longest wait in each of 8 pools, in tenures | Most resources | Target",
    )
    for threads, weighted in (1, False), (4, False), (4, True):
        peer_rates, _, peer_sizes = side_by_side(threads, weighted, 0, 1.5)
        rates, longest, sizes = side_by_side(threads, weighted, "auto", 4.5)
        rate, peer_rate = mean(rates), mean(peer_rates)
        tenures, most = max(longest), max(sizes + peer_sizes)
        verdicts = (
            verdict(rate / peer_rate, at_least=5),
            verdict(tenures, " tenures", at_most=1.5),
            verdict(most, "", at_most=2),
        )
        print_row(
            f"{threads}, with weights" if weighted else str(threads),
            f"{peer_rate:.0f}",
            f"{rate:.0f}",
            f"{rate / peer_rate:.1f}x",
            f"{min(longest):.2f} to {tenures:.2f}",
            str(most),
            "; ".join(verdicts),
        )


def heavy_key(light_keys, tenure, seconds):
    """Returns the backend, the heavy key's waits and the light keys' turns a second."""
    backend = Backend(0.02, dict.fromkeys(range(light_keys), 1) | {"heavy": 8})
    with backend.weighted_pool(10, tenure=tenure) as pool:
        callers = [("light", partial(pool.acquire, key), 0) for key in range(light_keys)]
        callers.append(("heavy", partial(pool.acquire, "heavy"), 0.15))
        waits, rates = run_callers(callers, seconds, hold=0.005)
    return backend, waits["heavy"], rates["light"]


def measure_heavy_key():
    begin_table(
        "A key of weight 8 among busy keys of weight 1, in a budget of 10, with a 20 ms create",
        "Light keys | Light leases a second, tenure=0 | Light leases a second | Heavy leases | "
        "Longest heavy wait, tenure=0 | Longest heavy wait | Most weight | Target",
    )
    for light_keys in 10, 20:
        peer, peer_waits, peer_rate = heavy_key(light_keys, 0, seconds=1)
        backend, waits, rate = heavy_key(light_keys, "auto", seconds=3.5)
        tenures = max(waits) / backend.auto_tenure
        most = max(backend.most_weight, peer.most_weight)
        print_row(
            str(light_keys),
            f"{peer_rate:.0f}",
            f"{rate:.0f}",
            str(len(waits)),
            f"{max(peer_waits) * 1000:.0f} ms",
            f"{max(waits) * 1000:.0f} ms, or {tenures:.2f} tenures",
            str(most),
            f"{verdict(tenures, ' tenures', at_most=3)}; {verdict(most, '', at_most=10)}",
        )


def behind_batch(head_start):
    """Returns the backend, the urgent caller's mean wait and the batch's turns a second."""
    backend = Backend(0, {None: 1})
    with anypool.Pool(partial(backend.create, None), backend.destroy, max_size=2) as pool:
        urgent = ("urgent", partial(pool.acquire, head_start=head_start), 0.2)
        waits, rates = run_callers([("batch", pool.acquire, 0)] * 30 + [urgent], 3, hold=0.01)
    return backend, mean(waits["urgent"]), rates["batch"]


def measure_head_start():
    begin_table(
        "One caller beside 30 batch threads on two resources, in 10 ms uses, with head_start=1",
        "Mean wait, without | Mean wait | Shorter by | Batch leases a second, without | "
        "Batch leases a second | Most resources | Target",
    )
    peer, peer_wait, peer_rate = behind_batch(0)
    backend, wait, rate = behind_batch(1)
    most = max(backend.most_weight, peer.most_weight)
    verdicts = (
        verdict(peer_wait / wait, at_least=6),
        verdict(rate / peer_rate, at_least=0.95),
        verdict(most, "", at_most=2),
    )
    print_row(
        f"{peer_wait * 1000:.1f} ms",
        f"{wait * 1000:.1f} ms",
        f"{peer_wait / wait:.0f}x",
        f"{peer_rate:.0f}",
        f"{rate:.0f}",
        str(most),
        "; ".join(verdicts),
    )


if __name__ == "__main__":
    measure_cache()
    measure_three_keys()
    measure_heavy_key()
    measure_head_start()
