"""What the monitor says of a keyed pool."""

import io
import json
import time
from contextlib import ExitStack

import pytest
from support import ONE_CREATE, PATIENCE, in_thread, wait_for_stats, wait_until

import anypool
from anypool._observing import journal
from anypool._reporting import report as _report
from anypool._reporting import turnover as _turnover


def create(key):
    if "bad" in str(key):
        raise ConnectionError("no route")
    return io.StringIO()


@pytest.fixture
def keyed(clock):
    with ExitStack() as pools:
        yield lambda **more: pools.enter_context(
            anypool.KeyedPool(create, clock=clock, **ONE_CREATE, **more)
        )


@pytest.fixture
def skip_a_minute(monkeypatch):
    """For the monitor, which keeps real time."""
    skipped = []
    for module in journal, _report, _turnover:
        monkeypatch.setattr(module, "monotonic", lambda: time.monotonic() + sum(skipped))
    return lambda: skipped.append(60)


def shown(pool):
    [entry] = [each for each in _report.report()["pools"] if each["name"] == pool.name]
    return json.loads(json.dumps(entry))


def health(pool):
    return "{level}: {message}".format(**shown(pool)["health"])


def settled_health(pool):
    pool.evict(PATIENCE)  # delivers the events
    return health(pool)


def use(pool, *keys):
    for key in keys:
        pool.acquire(key, PATIENCE).release()


def fail(pool, *keys):
    for key in keys:
        pool.set_key_limits(key, max_size=4)  # or the pool would soon forget the key
        with pytest.raises(anypool.CreateError):
            pool.acquire(key, PATIENCE)


def queue(pool, key):
    waiting = pool.stats().waiting
    future = in_thread(pool.acquire, key, PATIENCE)
    wait_for_stats(pool, waiting=waiting + 1)
    return future


def thrash(pool, turns=15):
    """Three keys take turns in two places. Each key always has a holder or a waiter."""
    keys = ["a", "b", "c"]
    leases = [pool.acquire(key, PATIENCE) for key in keys[:2]]
    waiter = queue(pool, "c")
    for turn in range(turns):
        next_waiter = queue(pool, keys[turn % 3])
        leases.pop(0).release()
        leases.append(waiter.result(PATIENCE))
        waiter = next_waiter
    for lease in leases:
        lease.release()
    waiter.result(PATIENCE).release()


def test_it_lists_the_failing_and_the_busiest_keys_by_number(keyed):
    pool = keyed(max_size=50, max_per_key=4)
    use(pool, *(f"secret {number}" for number in range(20)), "secret 7")
    pool.set_key_limits("secret 12", max_size=2)
    fail(pool, "bad secret")
    with pool.acquire("secret 12"):
        assert settled_health(pool) == (
            "critical: A key is failing: the last creation for key 21 failed."
        )
        entry = shown(pool)
    assert "secret" not in json.dumps(entry)
    listed = entry["keys"].pop("listed")
    assert (entry["keys"], len(listed)) == ({"known": 21, "failing": 1}, 6)
    names = "number", "text", "failing", "in_use", "max_size"
    assert [[key[name] for name in names] for key in listed[:3]] == [
        [21, None, True, 0, 4],
        [13, None, False, 1, 2],
        [8, None, False, 0, 4],
    ]


def test_failing_keys_are_named_even_when_another_key_has_since_succeeded(keyed):
    pool = keyed(describe_key=str)
    fail(pool, *(f"bad{number}" for number in range(4)))
    assert settled_health(pool) == (
        "critical: The backend is failing: the last creation failed for all 4 keys."
    )
    use(pool, "good")
    assert settled_health(pool) == (
        "critical: 4 of 5 keys are failing: key 'bad0', key 'bad1', key 'bad2' and 1 more."
    )


@pytest.mark.parametrize(
    ("others", "words"),
    [(["good"], "warning: A creation failed "), ([], "critical: It has no working key: the last ")],
)
def test_a_failed_key_that_was_forgotten_is_no_failing_backend(keyed, others, words):
    pool = keyed()
    use(pool, *others)
    with pytest.raises(anypool.CreateError):
        pool.acquire("bad", PATIENCE)
    wait_until(lambda: pool.keys() == others)
    assert settled_health(pool).startswith(words)


@pytest.mark.parametrize("wanted", [60, 50])
def test_callers_who_wait_for_the_budget_are_told_of_it(keyed, wanted):
    pool = keyed(weight=int, max_weight=100)
    with pool.acquire(60):
        assert health(pool) == "ok: All is well: 1 of 8 in use, weight 60 of 100."
        waiter = queue(pool, wanted)
        assert health(pool).startswith("warning: Its budget is full: weight 60 of 100 and 1 wait")
    waiter.result(PATIENCE).release()


def test_a_pool_at_both_limits_gives_both(keyed):
    pool = keyed(weight=int, max_weight=100, max_size=1)
    with pool.acquire(60):
        waiter = queue(pool, 50)
        assert "too small for this load: 1 of 1 in use, weight 60 of 100" in health(pool)
    waiter.result(PATIENCE).release()


def test_a_full_budget_that_turns_callers_away_is_not_well(keyed):
    pool = keyed(weight=int, max_weight=100, max_waiters=0)
    with pool.acquire(60):
        with pytest.raises(anypool.TooManyWaiters):
            pool.acquire(50)
        assert health(pool) == "warning: It is full, and max_waiters has turned 1 away."


def test_callers_who_wait_beside_a_pinned_idle_resource_are_told_of(keyed):
    pool = keyed(max_size=2)
    pool.set_key_limits("pinned", min_idle=1)
    wait_for_stats(pool, idle=1)
    with pool.acquire("a"):
        waiter = queue(pool, "b")
        assert health(pool).startswith("warning: It has no room for a key: 1 of 2 in use")
    waiter.result(PATIENCE).release()


def test_the_json_has_exact_weights_or_no_budget(keyed):
    pool = keyed(weight=int, max_weight=10**18)
    use(pool, 10**18 - 1)
    entry = shown(pool)
    assert entry["stats"]["weight"] == entry["keys"]["listed"][0]["weight"] == 10**18 - 1
    assert entry["stats"]["max_weight"] == 10**18
    assert shown(keyed())["stats"]["max_weight"] is None


@pytest.mark.parametrize(
    ("room", "limit"),
    [({"max_size": 2}, "max_size"), ({"weight": len, "max_weight": 2}, "max_weight")],
)
def test_three_busy_keys_in_two_places_thrash_until_they_stop(keyed, skip_a_minute, room, limit):
    pool = keyed(tenure=0, max_per_key=1, **room)
    thrash(pool)
    message = settled_health(pool)
    assert message.startswith("warning: It is thrashing: 16 of the last 18 leases evicted")
    assert message.endswith(f"Set a longer tenure, or raise {limit}.")
    skip_a_minute()
    assert health(pool).startswith("ok: All is well")


def test_keys_that_are_forgotten_between_their_turns_thrash_too(keyed):
    pool = keyed(max_size=2)
    for key in "abc" * 6:
        use(pool, key)
        pool.evict(PATIENCE)
    assert health(pool).startswith("warning: It is thrashing: 16 of the last 18 leases evicted")


def test_a_long_healthy_past_does_not_hide_thrashing(keyed):
    pool = keyed(max_size=2, max_per_key=1)
    use(pool, *["quiet"] * 500)
    assert settled_health(pool).startswith("ok: All is well")
    thrash(pool)
    assert "thrashing" in settled_health(pool)


def test_a_resize_is_not_thrashing(keyed):
    pool = keyed(max_size=20)
    use(pool, *range(20))
    assert settled_health(pool).startswith("ok: All is well")
    pool.resize(max_size=2)
    assert settled_health(pool).startswith("ok: All is well")


def test_cache_misses_are_not_thrashing(keyed):
    pool = keyed(max_size=2)
    for key in range(20):
        use(pool, *[key] * 10)
    assert settled_health(pool).startswith("ok: All is well")
    use(pool, *range(100, 120))
    assert settled_health(pool).startswith("ok: 20 of the last 20 leases evicted a resource.")
