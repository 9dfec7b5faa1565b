"""Scenarios for test_embedding.py: what a server that embeds Python does to the process."""

import _testcapi
import os
import signal
import sysconfig
import threading
import time

from c_fork import fork_from_c
from kit import Recorded, failure_of, main
from support import PATIENCE, use

import anypool

APPLICATION = """
import contextlib, warnings
import anypool

warnings.simplefilter("ignore", ResourceWarning)
pool = anypool.Pool(object, id)
ended, still_lent = pool.acquire(), pool.acquire()
ended.release()
still_entered = anypool.Pool.from_context(contextlib.nullcontext).acquire()
assert type(ended) is anypool.Lease
assert pool.leases()[0].holder == "thread 'MainThread'", pool.leases()
try:
    ended.resource
except anypool.PoolError:
    pass
"""

FREE_THREADED = sysconfig.get_config_var("Py_GIL_DISABLED")
REFUSED = """
import unittest
with unittest.TestCase().assertRaisesRegex(ImportError, "does not support loading in subinterp"):
    import anypool
"""


def second_interpreters():
    with anypool.Pool(Recorded) as pool:
        for _ in range(3):
            assert _testcapi.run_in_subinterp(REFUSED if FREE_THREADED else APPLICATION) == 0
            lease = pool.acquire()
            assert pool.leases()[0].holder == "thread 'MainThread'"
            lease.release()
            assert type(failure_of(getattr, lease, "resource")) is anypool.PoolError


def in_child_forked_from_c(function):
    if not (pid := fork_from_c()):
        signal.alarm(PATIENCE // 3)
        os._exit(failure_of(function) is not None)
    assert os.waitpid(pid, 0)[1] == 0


def pool_after_a_fork_from_c():
    def child():
        with pool.acquire(PATIENCE) as resource:
            resource.use()
            assert pool.leases()[0].holder == "thread 'MainThread'"
        assert pool.close(PATIENCE)

    with anypool.Pool(Recorded) as pool:
        use(pool)
        pool.evict()
        in_child_forked_from_c(child)


def fork_from_c_while_a_worker_wants_the_gil():
    def create():
        began.set()
        end = time.monotonic() + 0.1
        while time.monotonic() < end:
            pass
        return Recorded()

    began = threading.Event()
    pool = anypool.Pool(create, min_idle=1, max_size=1)
    pool.start()
    began.wait()
    in_child_forked_from_c(lambda: (use(pool), pool.close(PATIENCE)))
    assert pool.close(PATIENCE)


def closing_thread_bound_after_a_fork_from_c():
    began, may_end = threading.Event(), threading.Event()
    bound = anypool.ThreadBound(object, lambda _: (began.set(), may_end.wait()))
    closer = threading.Thread(target=bound.close)
    closer.start()
    began.wait()
    in_child_forked_from_c(bound.close)
    may_end.set()
    closer.join()


if __name__ == "__main__":
    main(globals())
