"""Pool under gevent. Its monkey-patching cannot be undone, so each test is a process."""

import subprocess
import sys
import textwrap

import pytest
from support import PATIENCE

PRELUDE = """
{}
import logging, os, gevent
from anypool.testing import FakeFactory

logging.getLogger("anypool").setLevel(logging.ERROR)
factory = FakeFactory()

def wait_for_waiters(count):
    while pool.stats().waiting != count:
        gevent.sleep(0.001)
"""
PATCH = "from gevent import monkey; monkey.patch_all()"
ORDERS = {"patched first": f"{PATCH}; import anypool", "imported first": f"import anypool; {PATCH}"}


@pytest.fixture(params=ORDERS)
def run(request):
    def run(code):
        program = PRELUDE.format(ORDERS[request.param]) + textwrap.dedent(code)
        done = subprocess.run(
            [sys.executable, "-Wignore", "-c", program],
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


def test_thousands_of_greenlets_wait_on_one_thread_and_are_served_in_order(run):
    output = run("""
        def borrow(number):
            with pool.acquire(None) as resource:
                assert resource not in held
                held.add(resource)
                served.append(number)
                gevent.sleep(0)
                held.remove(resource)

        held, served = set(), []
        with factory.pool(max_size=1) as pool:
            with pool.acquire():
                greenlets = [gevent.spawn(borrow, number) for number in range(5000)]
                wait_for_waiters(5000)
                threads = len(os.listdir("/proc/self/task"))
            gevent.joinall(greenlets, raise_error=True)
        print(threads, served == list(range(5000)), factory.destroyed == factory.created)
    """)
    assert output == "2 True True"  # the second thread is the evictor


def test_an_inline_callback_runs_on_its_greenlet_and_may_be_timed_out_there(run):
    output = run("""
        def create():
            makers.append(gevent.getcurrent())
            gevent.sleep(60 if len(makers) == 1 else 0)
            return factory.create()

        def borrow(patience):
            with gevent.Timeout(patience, False), pool.acquire(None):
                return pool.leases()[0].holder == f"thread {threading.current_thread().name!r}"

        import threading
        makers = []
        options = {"max_size": 1, "leak_timeout": 60, "inline": "create"}
        with anypool.Pool(create, factory.destroy, **options) as pool:
            greenlets = [gevent.spawn(borrow, patience) for patience in (0.2, None)]
            gevent.joinall(greenlets, raise_error=True)
        print([each.value for each in greenlets], makers == greenlets, pool.stats().create_failures)
    """)
    assert output == "[None, True] True 0"


def test_greenlets_that_are_killed_or_time_out_lose_no_place(run):
    output = run("""
        def borrow():
            with gevent.Timeout(0.2, False), pool.acquire(None):
                gevent.sleep(60)

        with factory.pool(max_size=4) as pool:
            greenlets = [gevent.spawn(borrow) for _ in range(2000)]
            gevent.sleep(0)
            gevent.killall(greenlets[::2])
            gevent.joinall(greenlets, raise_error=True)
            with pool.acquire(), pool.acquire(), pool.acquire(), pool.acquire():
                print(pool.stats().in_use, pool.stats().waiting, pool.stats().leaks)
        print(factory.peak, len(factory.destroyed) == len(factory.created))
    """)
    assert output == "4 0 0\n4 True"


def test_a_timeout_tells_greenlets_apart(run):
    output = run("""
        def holds_one():
            try:
                pool.acquire(0.01)
            except anypool.PoolTimeout as error:
                return "already holds one" in str(error)

        with factory.pool(max_size=1) as pool, pool.acquire():
            print(holds_one(), gevent.spawn(holds_one).get())
    """)
    assert output == "True False"


def test_exit_destroys_what_is_idle_even_if_it_is_thread_bound(run):
    output = run("""
        pool = anypool.Pool(lambda: anypool.ThreadBound(lambda: "destroyed", print))
        with pool.acquire() as bound:
            print(bound.call(len))
    """)
    assert output == "9\ndestroyed"


def test_the_pools_greenlets_end_quietly_at_a_fork(run):
    output = run("""
        import contextlib, gevent.event

        def create():
            calls.append("began")
            may_end.wait()
            calls.append("ended")

        calls, may_end = [], gevent.event.Event()
        with anypool.Pool(create, id) as pool:
            with contextlib.suppress(anypool.PoolTimeout):
                pool.acquire(0)
            while not calls:
                gevent.sleep(0.001)
            child = os.fork()
            gevent.sleep(0)
            may_end.set()
            pool.acquire().release()
            if not child:
                print(calls, flush=True)
                os._exit(0)
            os.waitpid(child, 0)
    """)
    assert output == "['began', 'began', 'ended']"


def test_a_request_to_a_process_lets_other_greenlets_run(run):
    output = run("""
        import anypool.process

        def ask(request, **how):
            with pool.acquire() as cat:
                return cat.ask(request, **how)

        with anypool.process.pool("cat", max_size=3) as pool:
            with pool.acquire() as slow:
                stuck = gevent.spawn(slow.ask, "", until="never", timeout=None)
                requests = [str(number) * 100_000 for number in range(10)]
                answers = [each.get() for each in [gevent.spawn(ask, text) for text in requests]]
                stuck.kill()
                print(answers == requests, slow.is_alive())
    """)
    assert output == "True False"
