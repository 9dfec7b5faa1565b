"""What the monitor says of a global cap."""

import io
import os
import socket

import pytest
from capped import broken_cap, new_cap, rival
from support import PATIENCE, in_thread, queue_waiter, use, wait_until
from test_monitor_keys import health, shown

import anypool
from anypool._reporting import health as _health


def health_with(words, pool):
    """The monitor knows the cap as of the pool's last exchange with the store."""
    return wait_until(lambda: words in (found := health(pool)) and found)


def test_a_pool_that_has_not_joined_shows_only_the_cap(tmp_path):
    pool, plain = rival(new_cap(tmp_path, 3), "unused"), anypool.Pool(object)
    counts = dict.fromkeys(["members", "held", "waiting", "own_held", "own_waiting"], 0)
    cap = {"name": "orders", "limit": 3, "trouble": None, "holders": []}
    assert shown(pool)["global_cap"] == cap | counts
    assert health(pool) == "ok: It has not been used yet."
    assert shown(plain)["global_cap"] is None


def test_a_cap_without_a_limit_shows_none_and_is_never_full(tmp_path):
    with rival(new_cap(tmp_path, None)) as pool:
        assert shown(pool)["global_cap"]["limit"] is None
        with pool.acquire():
            holders = wait_until(lambda: shown(pool)["global_cap"]["holders"])
            assert [shown(pool)["global_cap"]["limit"], holders[0]["limit"]] == [None, None]
            assert health(pool) == "ok: All is well: 1 of 8 in use."


def test_a_full_cap_is_blamed_and_its_holders_are_listed(tmp_path):
    cap = new_cap(tmp_path, 3)
    with rival(cap) as other, rival(cap, "own", max_waiters=1) as pool:
        with other.acquire(), other.acquire(), pool.acquire():
            waiter = queue_waiter(pool)
            message = health_with("cap is full", pool)
            holders = shown(pool)["global_cap"]["holders"]
        waiter.result(PATIENCE).release()
        assert health(pool) == "ok: All is well: 0 of 8 in use."
    assert message.startswith(
        "warning: Its global cap is full: 3 of 3 permits held, 1 by this pool; 1 waiting"
    )
    here = {"host": socket.gethostname(), "pid": os.getpid(), "limit": 3}
    assert holders == [
        here | {"pool": "rival", "held": 2, "waiting": 0, "own": False},
        here | {"pool": "own", "held": 1, "waiting": 1, "own": True},
    ]


def test_the_pools_own_size_is_blamed_before_the_cap(tmp_path):
    with rival(new_cap(tmp_path, 1), "small", max_size=1) as pool:
        with pool.acquire():
            waiter = queue_waiter(pool)
            assert health(pool).startswith("warning: It is too small for this load")
        waiter.result(PATIENCE).release()


def test_per_key_is_blamed_for_a_long_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(_health, "_SLOW", 0.01)
    with anypool.KeyedPool(io.StringIO, global_cap=new_cap(tmp_path, 5, per_key=1)) as pool:
        with pool.acquire("a"):
            waiter = in_thread(pool.acquire, "a", PATIENCE)
            health_with("warning: A key is at its global cap's per_key: 1 of 5 permits", pool)
        waiter.result(PATIENCE).release()


def test_a_failing_store_is_blamed(tmp_path):
    trouble = f"its store {tmp_path / 'file'} cannot be used"
    with rival(broken_cap(tmp_path), "closed") as pool:
        with pytest.raises(anypool.PoolError):
            pool.acquire()
        assert health(pool).startswith(f"critical: Its global cap grants no permits: {trouble}")
        assert shown(pool)["global_cap"]["trouble"].startswith(trouble)
    with rival(broken_cap(tmp_path, fail_open=True), "open") as pool:
        use(pool)
        health_with(f"warning: Its global cap is not being enforced: {trouble}", pool)


def test_leases_beyond_a_lowered_limit_are_reported(tmp_path):
    new = rival(new_cap(tmp_path, 1), "new", min_idle=1)
    with rival(new_cap(tmp_path, 2)) as old, old.acquire(), old.acquire(), new:
        health_with("warning: Its global cap is exceeded: 2 of 1 permits held", new)


def test_pools_that_keep_handing_a_permit_over_are_thrashing(tmp_path):
    cap = new_cap(tmp_path, 1)
    with rival(cap) as other, rival(cap, "own") as pool:
        for _ in range(11):
            use(other)
            use(pool)
        health_with("warning: Its global cap is thrashing: 10 of the last 11 leases", pool)


def test_keys_that_thrash_under_the_cap_are_not_told_to_raise_max_size(tmp_path):
    with anypool.KeyedPool(io.StringIO, global_cap=new_cap(tmp_path, 1)) as pool:
        for key in "ab" * 6:
            pool.acquire(key, PATIENCE).release()
        health_with("Set a longer tenure, or raise its global cap's limit.", pool)
