"""What `from_context` adds to a lease, and to a create with its destroy, beside a plain pool."""

import asyncio
import time
from contextlib import asynccontextmanager, contextmanager
from functools import partial

from harness import begin_table, interleave, microseconds, print_row, ratio

from anypool import AsyncPool, Pool

LOADS = {"a lease": (100_000, {}), "a create and a destroy": (200, {"max_uses": 1})}


@contextmanager
def manager():
    yield object()


@asynccontextmanager
async def async_manager():
    yield object()


async def nothing(*_):
    return object()


def rate(make, turns):
    with make() as pool:
        began = time.perf_counter()
        for _ in range(turns):
            with pool.acquire():
                pass
        return turns / (time.perf_counter() - began)


def async_rate(make, turns):
    async def borrow():
        async with make() as pool:
            began = time.perf_counter()
            for _ in range(turns):
                async with pool.acquire():
                    pass
            return turns / (time.perf_counter() - began)

    return asyncio.run(borrow())


KINDS = {
    "Pool": (rate, partial(Pool.from_context, manager), partial(Pool, object, id)),
    "AsyncPool": (
        async_rate,
        partial(AsyncPool.from_context, async_manager),
        partial(AsyncPool, nothing, nothing),
    ),
}

if __name__ == "__main__":
    begin_table("from_context, in microseconds", "Load | from_context | Plain | Over plain")
    for kind, (measure, *makers) in KINDS.items():
        for load, (turns, options) in LOADS.items():
            ours, plain = interleave(
                *(partial(measure, partial(make, max_size=1, **options), turns) for make in makers)
            )
            times = f"{ratio(plain, ours):.2f}x"
            print_row(f"`{kind}`, {load}", microseconds(ours), microseconds(plain), times)
