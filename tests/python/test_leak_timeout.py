"""Leases that are held for too long."""

import inspect

import pytest
from support import of_kind, use

from anypool import PoolTimeout


def test_a_lease_held_past_leak_timeout_is_reported_once_and_left_alone(make_pool, clock, events):
    pool = make_pool(name="db", leak_timeout=10, eviction_interval=0.001)
    lease, line = pool.acquire(), inspect.currentframe().f_lineno
    with lease as resource:
        clock.advance(9.999)
        assert of_kind(events, "leak") == []
        clock.advance(0.001)
        clock.advance(100)
        assert [event.message for event in of_kind(events, "leak")] == [
            f"pool 'db': a lease has been held for 10.0 s, "
            f"by thread 'MainThread' at test_leak_timeout.py:{line}"
        ]
        with pytest.raises(PoolTimeout, match=rf"at test_leak_timeout\.py:{line}\)"):
            pool.acquire(0)
    assert use(pool).alive
    assert resource.alive
    assert pool.stats().leaks == 1


def test_leak_timeout_is_off_by_default(make_pool, clock):
    pool = make_pool()
    with pool.acquire():
        clock.advance(10**8)
    assert pool.stats().leaks == 0
