"""Leases that are held for too long."""

import contextlib
import inspect
import threading
import warnings

import pytest
from support import PATIENCE, in_thread, of_kind, use

from anypool import PoolTimeout
from anypool._binding import lib


def test_a_lease_held_past_leak_timeout_is_reported_with_its_line(make_pool, clock, events):
    pool = make_pool(name="db", max_size=1, leak_timeout=10)
    lease, line = pool.acquire(), inspect.currentframe().f_lineno
    with lease:
        clock.advance(10)
        assert [event.message for event in of_kind(events, "leak")] == [
            f"pool 'db': a lease has been held for 10.0 s, "
            f"by thread 'MainThread' at test_leak_timeout.py:{line}"
        ]
        with pytest.raises(PoolTimeout, match=rf"at test_leak_timeout\.py:{line}\)"):
            pool.acquire(0)


def test_leak_timeout_is_off_by_default(make_pool, clock):
    pool = make_pool()
    with pool.acquire():
        clock.advance(10**8)
    assert pool.stats().leaks == 0


def test_the_holder_is_named_as_it_was_when_it_borrowed(make_pool):
    def borrow():
        use(pool)
        threading.current_thread().name = "it's-7"
        lease = pool.acquire()
        threading.current_thread().name = "idle"
        return lease

    pool = make_pool(leak_timeout=60)
    with in_thread(borrow).result(PATIENCE):
        assert pool.leases()[0].holder == 'thread "it\'s-7"'


@pytest.mark.parametrize(
    ("module", "is_passed_over"),
    [
        ({"__name__": "django"}, True),
        ({"__name__": "sqlalchemy.pool"}, True),
        ({"__name__": "django_app"}, False),
        ({"__name__": "caf\udce9"}, False),
        ({"__name__": None}, False),
        ({}, False),
    ],
)
def test_the_site_is_the_first_line_outside_the_libraries(make_pool, module, is_passed_over):
    pool = make_pool(leak_timeout=60)
    code = compile("\n\npool.acquire()", "/srv/app/views.py", "eval")
    with contextlib.ExitStack() as stack:
        lease, line = eval(code, module | {"pool": pool}), inspect.currentframe().f_lineno
        stack.enter_context(lease)
        expected = f"test_leak_timeout.py:{line}" if is_passed_over else "views.py:3"
        assert pool.leases()[0].site == expected


def test_only_so_many_dropped_leases_are_remembered(make_pool):
    pool = make_pool(leak_timeout=60, inline="create")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        for _ in range(lib.ANP_MAX_QUEUED_EVENTS + 10):
            pool.acquire()
    assert len(pool._host.core.origins) == lib.ANP_MAX_QUEUED_EVENTS
