"""The scenario for test_chaos.py: every fault at once, in rounds, with a census after each."""

import gc
import math
import random
import sys
import time
import warnings
from contextlib import suppress

from footprint import footprint, memory
from kit import Backend, main
from support import PATIENCE, in_thread, wait_for_stats, wait_until

import anypool

CAP = 6
ROUND = 0.25


def unreliable(callback, *, may_skip=True):
    def call(*arguments):
        if random.random() < 0.05:
            time.sleep(random.uniform(0, 0.005))
        fails = random.random() < 0.05
        result = None if fails and may_skip else callback(*arguments)
        if fails:
            raise ConnectionError
        return result

    return call


def make_pool(backend):
    return anypool.Pool(
        unreliable(backend.create),
        unreliable(backend.destroy, may_skip=False),
        unreliable(backend.inspect),
        unreliable(backend.inspect),
        on_event=unreliable(id),
        max_size=CAP,
        idle_timeout=0.02,
        max_lifetime=0.2,
        keepalive_interval=0.01,
        validate_after=0.002,
        max_backoff=0.05,
        max_waiters=4,
    )


def borrow(pool, backend):
    with pool.acquire(random.choice([0, 0.001, 1])) as resource:
        backend.inspect(resource)
        with resource:
            time.sleep(random.uniform(0, 0.001))
        if random.random() < 0.1:
            raise random.choice([ConnectionError, TimeoutError])


def abandon_a_pool(*_):
    backend = Backend(CAP)
    with suppress(anypool.PoolError, OSError):
        borrow(make_pool(backend), backend)
    return backend


ACTIONS = {
    borrow: 100,
    lambda pool, _: pool.acquire(0.01).discard(): 5,
    lambda pool, _: pool.acquire(0.01): 5,
    lambda pool, _: pool.resize(min_idle=random.randint(0, 1), max_size=random.randint(1, CAP)): 2,
    lambda pool, _: pool.invalidate(): 1,
    lambda pool, _: pool.evict(0.01): 1,
    abandon_a_pool: 1,
}


def act_until(deadline, pool, backend):
    """Returns the backends of the pools that it abandoned."""
    abandoned = []
    while time.monotonic() < deadline:
        [action] = random.choices(list(ACTIONS), list(ACTIONS.values()))
        with suppress(anypool.PoolError, OSError):
            if action is abandon_a_pool:
                abandoned.append(action())
            else:
                action(pool, backend)
    return abandoned


def one_round(pool, backend):
    deadline = time.monotonic() + ROUND
    actors = [in_thread(act_until, deadline, pool, backend) for _ in range(8)]
    abandoned = [other for actor in actors for other in actor.result(PATIENCE)]
    wait_for_stats(pool, in_use=0, waiting=0)
    wait_until(lambda: gc.collect() >= 0 and not any(other.open for other in abandoned))
    assert not any(each.broken_promises for each in [backend, *abandoned])


def play(seconds, pool, backend):
    """Returns the objects and the resident bytes that there are, once all is quiet again."""
    before = footprint()
    for _ in range(math.ceil(seconds / ROUND)):  # so that a stall costs one round at most
        one_round(pool, backend)
    pool.resize(min_idle=0)
    pool.invalidate()
    wait_until(lambda: gc.collect() >= 0 and footprint() <= before)
    return sys.getallocatedblocks(), memory()[1]


def for_seconds(seconds):
    warnings.simplefilter("ignore", ResourceWarning)
    before = footprint()
    backend = Backend(CAP)
    pool = make_pool(backend)
    pool.start()
    warm_objects, warm_bytes = play(seconds / 4, pool, backend)
    objects, resident = play(seconds * 3 / 4, pool, backend)
    # Room for caches and the last few errors. In the long form, a leak of one object in a hundred
    # leases would be well past it. Without the GIL, the count levels off at nearly 4,000.
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert objects - warm_objects < (2000 if has_gil else 5000)
    assert resident - warm_bytes < 16 * 2**20
    assert pool.stats().acquired > 0
    backend.close(pool)
    wait_until(lambda: footprint() <= before)


if __name__ == "__main__":
    main(globals())
