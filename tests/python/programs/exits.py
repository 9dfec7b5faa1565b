"""Scenarios for test_exit.py. None closes its pools."""

import atexit
import itertools
import random
import sys
import threading
import time

from kit import Recorded, failure_of, main, start_borrowers
from support import ONE_CREATE, fill, use, wait_for_stats

before_import = []
atexit.register(lambda: [handler() for handler in before_import])

import anypool  # noqa: E402 (the handler above is to run after the package's own)

kept = []


def make_pool(create=Recorded, **options):
    kept.append(anypool.Pool(create, **ONE_CREATE | options))
    return kept[-1]


def never_return(*_):
    threading.Event().wait()


def idle(ending="return"):
    fill(make_pool(), 3)
    if ending == "exit":
        sys.exit()


def dropped_at_the_last_moment():
    fill(anypool.Pool(Recorded, max_size=3), 3)


def leases_out():
    pool = make_pool()
    kept.append(pool.acquire())
    fill(pool, 2)
    # The exit handler's deadline would show here, and no slowness of the machine's can.
    anypool._host.at_exit._EXIT_TIMEOUT = 3600


def threads_that_are_slow_to_end():
    class SlowToFree:
        def __del__(self):
            time.sleep(0.05)

    def create():
        local.value = SlowToFree()
        return Recorded()

    def check():
        assert not [thread for thread in workers if thread.is_alive()]

    local = threading.local()
    fill(make_pool(create), 3)
    workers = [thread for thread in threading.enumerate() if thread.daemon]
    before_import.append(check)
    anypool._host.at_exit._EXIT_TIMEOUT = 3600


def stuck_callbacks():
    def create_then_hang():
        return Recorded() if next(creations) == 0 else never_return()

    creations = itertools.count()
    creating = make_pool(create_then_hang, min_idle=2, max_creating=2)
    creating.start()
    wait_for_stats(creating, idle=1, creating=1)

    validating = make_pool(object, destroy=id, validate=never_return, validate_after=0)
    use(validating)
    assert isinstance(failure_of(validating.acquire, 0), anypool.PoolTimeout)

    use(make_pool(on_event=never_return))
    for _ in range(20):
        use(make_pool(object, destroy=never_return))
    idle()


def one_destroy_is_stuck():
    def destroy(resource):
        if next(destroys) == 0:
            never_return()
        resource.close()

    destroys = itertools.count()
    pool = make_pool(destroy=destroy)
    fill(pool, 3)
    # It is the workers that this is about, and not the deadline.
    before_import.append(lambda: wait_for_stats(pool, destroyed=2))
    anypool._host.at_exit._EXIT_TIMEOUT = 0


def daemons_waiting():
    pool = make_pool(max_size=1)
    kept.append(pool.acquire())
    waiters = [threading.Thread(target=pool.acquire, args=(None,), daemon=True) for _ in range(3)]
    for waiter in waiters:
        waiter.start()
        before_import.append(waiter.join)
    wait_for_stats(pool, waiting=3)


def at_a_random_moment(seed):
    busy = make_pool(
        max_size=2, max_creating=2, validate=Recorded.use, validate_after=0, eviction_interval=0.001
    )
    start_borrowers(busy, 4, daemon=True)
    time.sleep(random.Random(seed).uniform(0, 0.02))
    make_pool(min_idle=2, max_creating=2).start()


def used_to_the_end():
    def after_main_thread():
        threading.main_thread().join()
        use(pool).use()

    pool = make_pool()
    use(pool)
    threading.Thread(target=after_main_thread).start()
    atexit.register(lambda: use(pool).use())


def early_exit_handler():
    def handler():
        assert type(failure_of(pool.acquire)) is anypool.PoolClosed

    pool = make_pool()
    use(pool)
    before_import.append(handler)


class LastWords:
    """Calls a pool while the interpreter is being taken down."""

    def __init__(self, pool, method):
        self.pool, self.method = pool, method
        self.lease = pool.acquire() if method == "close" else None
        self.witness = Recorded()

    def __del__(self):
        assert sys.is_finalizing()
        if self.method == "close":
            assert self.pool.close(None) is False
        else:
            assert isinstance(failure_of(self.pool.acquire, None), anypool.PoolClosed)
        self.witness.close()


def last_words(method):
    kept.append(LastWords(anypool.Pool(object, id), method))


if __name__ == "__main__":
    main(globals())
