"""What the monitor says of an item pool."""

import json
import math
from contextlib import ExitStack

import pytest
from support import PATIENCE, queue_waiter, use
from test_monitor_keys import create, health, settled_health, shown

import anypool

SECRETS = ["secret-a", "secret-b", "secret-c"]


@pytest.fixture
def items(clock):
    with ExitStack() as pools:
        yield lambda *given, **more: pools.enter_context(
            anypool.ItemPool(*given or [SECRETS], clock=clock, **more)
        )


def column(pool, field):
    return [item[field] for item in shown(pool)["items"]["listed"]]


def test_it_lists_the_items_with_their_states_and_shares_and_shows_no_secret(items):
    pool = items()
    for key in 0, 0, 1:
        pool.acquire(among=[SECRETS[key]]).release()
    pool.acquire(among=[SECRETS[2]]).discard()
    pool.rest(SECRETS[0], 30)
    pool.rest(SECRETS[1], math.inf)
    assert column(pool, "position") == [1, 2, 3]
    assert column(pool, "acquired") == [2, 1, 1]
    assert column(pool, "recent_fraction") == pytest.approx([0.5, 0.25, 0.25], abs=0.01)
    assert column(pool, "rests_for") == [30, None, 0]
    assert column(pool, "failing") == [False, False, True]
    assert (shown(pool)["kind"], shown(pool)["keys"]) == ("ItemPool", None)
    assert "secret" not in json.dumps(shown(pool), allow_nan=False)


def test_another_kind_of_pool_has_no_items():
    with anypool.KeyedPool(str) as pool:
        assert shown(pool)["items"] is None


def test_it_says_when_all_are_resting_and_for_how_long(items, clock):
    pool = items()
    use(pool)
    for key, seconds in zip(SECRETS, [math.inf, 40, 90], strict=True):
        assert health(pool).startswith("ok: All is well")
        pool.rest(key, seconds)
    assert health(pool) == "warning: All 3 items are resting, for another 40 s at least."
    with pytest.raises(anypool.PoolTimeout):
        pool.acquire(1)
    assert settled_health(pool).startswith("critical: All 3 items are resting")
    clock.advance(40)
    assert "resting" not in health(pool)
    pool.set_items(SECRETS[:1])
    assert health(pool) == "critical: Its only item is resting for good."


def test_of_many_items_it_lists_first_those_in_trouble(items):
    pool = items(range(1000))
    pool.rest(700, 5)
    assert shown(pool)["items"]["total"] == 1000
    assert len(column(pool, "position")) == 16
    assert 701 in column(pool, "position")
    for key in range(1000):
        pool.rest(key, 60)
    assert health(pool) == "warning: All 1,000 items are resting."


def test_it_names_failing_items_and_is_critical_only_when_all_are(items):
    pool = items(["good", "bad"], create, describe_key=str)
    with pytest.raises(anypool.CreateError):
        pool.acquire(among=["bad"])
    assert settled_health(pool) == "warning: 1 of 2 items is failing: item 'bad'."
    pool.acquire(among=["good"]).discard()
    assert settled_health(pool) == "critical: All 2 items are failing."


def test_it_says_why_callers_wait(items):
    pool = items()
    with pool.acquire(among=SECRETS[:1]):
        with pool.acquire(), pool.acquire():
            waiter = queue_waiter(pool)
            assert health(pool).startswith("warning: It is too small for this load: 3 of 3 in use")
            pool.rest(SECRETS[1], 60)
            pool.rest(SECRETS[2], 60)
        assert health(pool).startswith("warning: 2 of 3 items are resting; 1 waiting")
    waiter.result(PATIENCE).release()


def test_it_says_when_the_list_is_empty(items):
    pool = items()
    pool.set_items([])
    assert health(pool) == "warning: It has no items."
