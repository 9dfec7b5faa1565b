"""A service with a pool for each alert, which has that alert's trouble and is named after it."""

import threading
import time
from contextlib import suppress

import service_site

import anypool


def new_pool(name, create=object, **options):
    return anypool.Pool(create, id, name=name, **options)


def keep_borrowing(pool, hold=0.0, pause=0.0, timeout=None):
    def borrow():
        with suppress(anypool.PoolClosed):
            while True:
                with suppress(anypool.PoolTimeout, anypool.CreateError), pool.acquire(timeout):
                    time.sleep(hold)
                time.sleep(pause)

    threading.Thread(target=borrow, daemon=True).start()


keep_borrowing(new_pool("healthy"), pause=0.1)

failing = new_pool("PoolBackendFailing", lambda: 1 / 0, min_idle=1)
failing.start()

full = new_pool("PoolFailingCallers", max_size=1)
held = [full.acquire()]
keep_borrowing(full, pause=0.1, timeout=0)

small = new_pool("PoolTooSmall", max_size=1)
for _ in range(3):
    keep_borrowing(small, hold=0.1)

capped = new_pool("PoolLacksPermits", global_cap=anypool.GlobalCap("one", 1, store="./caps"))
keep_borrowing(capped, hold=3600, timeout=3600)

leaky = new_pool("PoolLeaking", leak_timeout=0.1)


def wsgi(environ, start_response):
    if environ["PATH_INFO"] == "/leak":
        held.append(leaky.acquire())
    return service_site.wsgi(environ, start_response)
