"""Whether callers wait for a create, with and without spares and max_surge."""

import asyncio
import math
import random
import threading
import time
from dataclasses import dataclass
from statistics import quantiles

from harness import begin_table, print_row, run_threads, verdict
from playwright.async_api import async_playwright

import anypool

# A lease of a ready resource takes microseconds, so a longer wait was for a create.
A_WAIT = 0.02


@dataclass
class Resource:
    born: float
    uses: int = 0


class Backend:
    """Counts from outside the pool."""

    def __init__(self, create_time):
        self.create_time = create_time
        self.lock = threading.Lock()
        self.created = self.open = self.most_open = self.lent = self.most_lent = 0
        self.most_uses = self.oldest = 0
        self.waits = []

    def create(self):
        with self.lock:
            self.created += 1
            self.open += 1
            self.most_open = max(self.most_open, self.open)
        time.sleep(self.create_time)
        return Resource(time.monotonic())

    def destroy(self, _):
        with self.lock:
            self.open -= 1

    def pool(self, **options):
        return anypool.Pool(self.create, self.destroy, **options)

    def use(self, pool, hold):
        began = time.monotonic()
        with pool.acquire() as resource:
            with self.lock:
                now = time.monotonic()
                self.waits.append((began, now - began))
                resource.uses += 1
                self.lent += 1
                self.most_lent = max(self.most_lent, self.lent)
                self.most_uses = max(self.most_uses, resource.uses)
                self.oldest = max(self.oldest, now - resource.born)
            time.sleep(hold)
            with self.lock:
                self.lent -= 1
        return 1

    def waited_since(self, start):
        return [wait > A_WAIT for began, wait in self.waits if began >= start]


def poisson(rate, start, end):
    generator = random.Random(rate)
    while (start := start + generator.expovariate(rate)) < end:
        yield start


def single_use(arrivals, counted_from, spares):
    """Returns the percentage that waited, the most resources, and those left once it is quiet."""
    backend = Backend(create_time=0.2)
    options = {"max_size": 64, "max_creating": None, "max_uses": 1, "idle_timeout": 3}
    with backend.pool(spares=spares, **options) as pool:
        start, callers = time.monotonic(), []
        for arrival in arrivals:
            time.sleep(max(0, start + arrival - time.monotonic()))
            callers.append(threading.Thread(target=backend.use, args=(pool, 0.05)))
            callers[-1].start()
        for caller in callers:
            caller.join()
        time.sleep(4.5 if spares else 0.1)
        waited = backend.waited_since(start + counted_from)
        return 100 * sum(waited) / len(waited), backend.most_open, backend.open


def measure_spares():
    begin_table(
        'Single-use resources with a 0.2 s create, without and with spares="auto"',
        "Arrivals | Waited, without | Waited | Most resources, without | Most resources | "
        "Left when quiet | Target",
    )
    bursts = [2 * burst + 0.002 * caller for burst in range(6) for caller in range(10)]
    loads = [
        ("Poisson at 20 a second, after 4 s", list(poisson(20, 0, 16)), 4, True),
        (
            "A step from 2 to 20 a second, from the step",
            [*poisson(2, 0, 4), *poisson(20, 4, 10)],
            4,
            False,
        ),
        ("Ten every 2 s, after the first ten", bursts, 1, False),
    ]
    for name, arrivals, counted_from, judged in loads:
        cold, fewest, _ = single_use(arrivals, counted_from, 0)
        waited, most, left = single_use(arrivals, counted_from, "auto")
        verdicts = (
            verdict(waited, "%", at_most=5),
            verdict(most, "", at_most=25),
            verdict(left, "", at_most=0),
        )
        print_row(
            name,
            f"{cold:.0f}%",
            f"{waited:.1f}%",
            str(fewest),
            str(most),
            str(left),
            "; ".join(verdicts) * judged,
        )


def recycled(threads, seconds, hold, **options):
    """Returns the backend, the turns a second, and how many callers waited once it had filled."""
    backend = Backend(create_time=0.25)
    with backend.pool(min_idle=threads, max_size=threads, **options) as pool:
        rate = run_threads(lambda: backend.use(pool, hold), threads, seconds).rate
    return backend, rate, sum(backend.waited_since(0))


def measure_one_resource():
    begin_table(
        "One resource with a 0.25 s create, in 5 ms uses for 8 s, without and with max_surge=1",
        "Limit | Waits, without | Waits | Most of the limit reached | Creates over those needed | "
        "Target",
    )
    for name, limit in ("max_uses", 150), ("max_lifetime", 0.8):
        _, _, cold = recycled(1, 8, 0.005, **{name: limit})
        backend, _, waits = recycled(1, 8, 0.005, max_surge=1, **{name: limit})
        reached, total = (
            (backend.most_uses, len(backend.waits)) if name == "max_uses" else (backend.oldest, 8)
        )
        extra = backend.created / math.ceil(total / limit)
        verdicts = (
            verdict(waits, "", at_most=0),
            verdict(reached / limit, at_most=1),
            verdict(extra, at_most=2),
        )
        print_row(
            f"`{name}={limit}`",
            str(cold),
            str(waits),
            f"{reached / limit:.0%}",
            f"{extra:.2f}x",
            "; ".join(verdicts),
        )


def measure_four_workers():
    begin_table(
        "Four saturated workers with a 0.25 s create and 10 ms uses, for 8 s",
        "Options | Leases a second | Over no recycling | Most lent | Created | Target",
    )
    unlimited = None
    for options in {}, {"max_uses": 100}, {"max_uses": 100, "max_surge": 2}:
        backend, rate, _ = recycled(4, 8, 0.01, **options)
        unlimited = unlimited or rate
        verdicts = (
            verdict(rate / unlimited, at_least=0.95),
            verdict(backend.most_lent, "", at_most=4),
        )
        print_row(
            ", ".join(f"`{name}={value}`" for name, value in options.items()) or "No recycling",
            f"{rate:.0f}",
            f"{rate / unlimited:.2f}x",
            str(backend.most_lent),
            str(backend.created),
            "; ".join(verdicts) * ("max_surge" in options),
        )


async def render_pages(chromium, max_surge):
    """Returns each page's wait for the browser, and the number of launches."""

    async def launch():
        return await chromium.launch(executable_path="/usr/bin/chromium")

    waits = []
    options = {"min_idle": 1, "max_size": 1, "max_uses": 50, "max_surge": max_surge}
    async with anypool.AsyncPool(launch, **options) as browsers:
        for number in range(160):
            began = time.monotonic()
            async with browsers.acquire() as browser:
                waits.append(time.monotonic() - began)
                page = await browser.new_page()
                await page.set_content(f"<h1>{number}</h1>")
                await page.close()
    return waits, browsers.stats().created


async def measure_chromium():
    begin_table(
        "One Chromium, recycled every 50 pages, over 160 pages",
        "Options | 99th percentile wait | Longest wait | Launches",
    )
    async with async_playwright() as playwright:
        for max_surge in 0, 1:
            waits, launches = await render_pages(playwright.chromium, max_surge)
            p99 = quantiles(waits, n=100, method="inclusive")[-1]
            print_row(
                f"`max_surge={max_surge}`",
                f"{p99 * 1000:.1f} ms",
                f"{max(waits) * 1000:.1f} ms",
                str(launches),
            )


if __name__ == "__main__":
    measure_spares()
    measure_one_resource()
    measure_four_workers()
    asyncio.run(measure_chromium())
