"""The helpers that the tests of AsyncPool share."""

import asyncio
import sys
import time
from asyncio.proactor_events import BaseProactorEventLoop
from asyncio.selector_events import BaseSelectorEventLoop
from collections import defaultdict, deque

from support import ONE_CREATE, PATIENCE, counts

from anypool import AsyncPool

CALLBACKS = ("create", "destroy", "validate", "reset")


def _keep_wakeups(loop_class):
    """Wine refuses a send that may not block while another thread's send is under way. asyncio
    takes that for a full buffer, and so `call_soon_threadsafe` can leave the loop asleep. With a
    timeout on the socket, Python sends again.
    """
    make_self_pipe = loop_class._make_self_pipe

    def make_patient_self_pipe(loop):
        make_self_pipe(loop)
        loop._csock.settimeout(PATIENCE)

    loop_class._make_self_pipe = make_patient_self_pipe


if sys.platform == "win32":
    _keep_wakeups(BaseProactorEventLoop)
    _keep_wakeups(BaseSelectorEventLoop)


class Pause:
    """Holds one call of a callback until `resume`."""

    def __init__(self):
        self._reached = asyncio.Event()
        self._resumed = asyncio.Event()

    async def reached(self):
        await asyncio.wait_for(self._reached.wait(), PATIENCE)

    def resume(self):
        self._resumed.set()

    async def hold(self):
        self._reached.set()
        await self._resumed.wait()


class AsyncBackend:
    """A FakeFactory's callbacks as async functions, each of which goes round the loop."""

    def __init__(self, factory):
        self.factory = factory
        self._coming = defaultdict(deque)
        self._pauses = []

    def pool(self, **options):
        return AsyncPool(
            **{name: self._callback(name) for name in CALLBACKS} | ONE_CREATE | options
        )

    def pause_next(self, callback):
        pause = Pause()
        self._coming[callback].append(pause)
        self._pauses.append(pause)
        return pause

    def heal(self):
        self.factory.heal()
        for pause in self._pauses:
            pause.resume()

    def _callback(self, name):
        async def callback(*resource):
            coming = self._coming[name]
            await (coming.popleft().hold() if coming else asyncio.sleep(0))
            return getattr(self.factory, name)(*resource)

        return callback


async def until(condition):
    """Polls until `condition()` is true."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.001)


async def until_stats(pool, **expected):
    await until(lambda: counts(pool, *expected) == expected)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def use(pool, timeout=PATIENCE):
    """Borrows a resource, gives it back, and returns it."""
    async with pool.acquire(timeout) as resource:
        return resource


async def fill(pool, count):
    """Leaves `count` resources idle, and returns them, the longest idle first."""
    leases = [await pool.acquire(PATIENCE) for _ in range(count)]
    resources = [lease.resource for lease in leases]
    for lease in leases:
        await lease.release()
    return resources


async def queue_user(pool, timeout=PATIENCE):
    """Starts `use` in a task, and returns that once it is in the queue."""
    waiting = pool.stats().waiting
    task = asyncio.create_task(use(pool, timeout))
    await asyncio.sleep(0)
    assert pool.stats().waiting == waiting + 1
    return task


async def assert_full_capacity(pool):
    size = pool.stats().max_size
    assert len(set(await fill(pool, size))) == size
    assert counts(pool, "in_use", "waiting", "leaks") == {"in_use": 0, "waiting": 0, "leaks": 0}
