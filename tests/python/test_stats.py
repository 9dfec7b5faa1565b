"""The snapshot that `stats` gives."""

import dataclasses
import json
import math
import pickle
import time

import pytest
from support import PATIENCE, in_thread, queue_waiter, run_together, use

from anypool import PoolTimeout

STATES = ["idle", "in_use", "creating", "validating", "destroying"]


def test_a_new_pool_counts_nothing(make_pool):
    fields = dataclasses.asdict(make_pool(min_idle=2, max_size=3).stats())
    reasons = "idle hard_idle lifetime uses invalid discarded surplus invalidated leaked closed"
    assert fields.pop("destroyed_by") == dict.fromkeys(
        [*reasons.split(), "replaced", "gave_way"], 0
    )
    assert set(fields.pop("wait_histogram").values()) == {0}
    assert {name: value for name, value in fields.items() if value} == {
        "min_idle": 2,
        "max_size": 3,
    }


def test_waited_counts_acquires_that_queued_however_they_ended(make_pool):
    began = time.perf_counter()
    pool = make_pool(min_idle=1, max_size=1)
    pool.wait_ready()
    with pool.acquire():
        waiter = queue_waiter(pool)
        with pytest.raises(PoolTimeout):
            pool.acquire(0.02)
    waiter.result(PATIENCE).release()

    stats = pool.stats()
    assert (stats.acquired, stats.waited, stats.timeouts) == (2, 2, 1)
    assert 0.02 <= stats.wait_time <= 2 * (time.perf_counter() - began)
    assert sum(stats.wait_histogram.values()) == 2
    assert sum(count for bound, count in stats.wait_histogram.items() if bound >= 0.02) >= 1
    assert list(stats.wait_histogram) == sorted(stats.wait_histogram)
    assert max(stats.wait_histogram) == math.inf


def test_a_snapshot_of_a_busy_pool_is_consistent(make_pool):
    pool = make_pool(max_size=3, max_creating=3, max_uses=5, validate_after=0)
    borrowers = in_thread(run_together, 6, lambda _: [use(pool) for _ in range(50)])
    while True:
        stats = pool.stats()
        assert stats.size == sum(getattr(stats, state) for state in STATES) <= 3
        assert stats.size - stats.creating == stats.created - stats.destroyed
        assert stats.destroyed == sum(stats.destroyed_by.values())
        if borrowers.done():
            break
    borrowers.result()
    assert pool.stats().acquired == 300


def test_a_snapshot_cannot_be_changed(make_pool):
    stats = make_pool().stats()
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.size = 1
    with pytest.raises(TypeError, match="read-only"):
        stats.destroyed_by["idle"] = 1
    with pytest.raises(TypeError, match="read-only"):
        stats.wait_histogram.clear()


def test_a_snapshot_can_be_hashed_pickled_and_dumped(make_pool):
    pool = make_pool()
    use(pool)
    stats = pool.stats()
    assert {pickle.loads(pickle.dumps(stats))} == {stats}
    assert json.loads(json.dumps(dataclasses.asdict(stats)))["acquired"] == 1


def test_a_pool_shows_its_counts(make_pool):
    pool = make_pool(name="db")
    with pool.acquire():
        use(pool)
        assert repr(pool) == "<Pool 'db': 1 of 8 in use, 1 idle, 0 waiting>"
    pool.close()
    assert repr(pool) == "<Pool 'db' closed: 0 of 8 in use, 0 idle, 0 waiting>"
