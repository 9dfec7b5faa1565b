"""Processes that share items and their rests, in both stores."""

import math

import pytest
from cap_scene import BRIEFLY, NAME
from support import wait_until

import anypool

HOUR = 3600


def wait_until_resting(member, keys):
    wait_until(lambda: member.ask("resting") == list(keys))


def test_a_caller_gets_whichever_item_is_free_or_idle_in_another_process(scene):
    first, second, third = (scene.item_member("ab", per_key=1) for _ in range(3))
    (taken,), (other,) = first.take_items(), second.take_items()
    assert {taken, other} == {"a", "b"}
    second.release()
    assert third.take_items() == [other]
    assert scene.backend.peak_per_key == 1


def test_a_timeout_names_the_processes_that_hold_the_items(scene):
    holders = [scene.item_member(item, per_key=1) for item in "abc"]
    assert [holder.take_items() for holder in holders] == [["a"], ["b"], ["c"]]
    message = scene.item_member("abc", per_key=1).take_items(timeout=BRIEFLY, among=["a", "c"])
    assert message.startswith("PoolTimeout")
    assert [f"pid {holder.pid}" in message for holder in holders] == [True, False, True]


def test_the_longest_waiter_goes_first(scene):
    holder, *waiters = (scene.item_member("a", per_key=1) for _ in range(4))
    holder.take_items()
    for waiter in waiters:
        waiter.begin_take_items()
        scene.wait_until_waiting(waiter)
    for before, waiter in zip([holder, *waiters], waiters, strict=False):
        before.release()
        assert waiter.answer() == ["a"]


def test_a_waiter_holds_up_nobody_whom_another_item_could_serve(scene):
    holder, waiter, later = (scene.item_member(items, per_key=1) for items in ("a", "ab", "ab"))
    holder.take_items()
    waiter.begin_take_items(among=["a"])
    scene.wait_until_waiting(waiter)
    assert later.take_items() == ["b"]
    holder.release()
    assert waiter.answer() == ["a"]


def test_later_single_leases_do_not_starve_a_request_for_two(scene):
    first, second, pair = (scene.item_member("ab", per_key=1) for _ in range(3))
    first.take_items(), second.take_items()
    pair.begin_take_items(2)
    scene.wait_until_waiting(pair)
    first.release()
    # Until its process has heard of the request, it may lend the item again.
    wait_until(lambda: scene.holders()[pair.pid][0] == 1)
    assert first.take_items(timeout=BRIEFLY).startswith("PoolTimeout")
    second.release()
    assert pair.answer() == ["a", "b"]


def test_a_preferred_item_that_is_busy_elsewhere_is_passed_over(scene):
    holder, caller = (scene.item_member("abc", per_key=1) for _ in range(2))
    assert holder.take_items(among=["c"]) == ["c"]
    assert caller.take_items(prefer="c") in (["a"], ["b"])


def test_mixed_requests_with_different_lists_all_end_and_no_item_is_held_twice(scene):
    members = [scene.item_member(items, per_key=1) for items in ("abc", "abc", "ab", "bcd", "cd")]
    for member in members:
        member.send("work_on_items", rounds=25)
    assert [member.answer() for member in members] == [None] * 5
    assert scene.backend.peak_per_key == 1
    assert scene.backend.admitted >= 5 * 25


def test_a_killed_holders_items_come_back(scene):
    holder = scene.item_member("ab", per_key=1, ttl=0.3)
    holder.take_items(2)
    waiter = scene.item_member("ab", per_key=1)
    waiter.begin_take_items(2)
    scene.wait_until_waiting(waiter)
    holder.kill()
    assert waiter.answer() == ["a", "b"]


def test_an_item_is_not_held_twice_when_the_store_loses_everything(scene):
    holder, newcomer = (scene.item_member("a", per_key=1) for _ in range(2))
    holder.take_items()
    scene.store.lose_everything()
    assert newcomer.take_items(timeout=1.5) != ["a"]
    holder.release()
    assert (newcomer.take_items(), scene.backend.peak_per_key) == (["a"], 1)


def test_without_limits_all_use_an_item_at_once(scene):
    assert [scene.item_member("a").take_items() for _ in range(3)] == [["a"]] * 3
    holders = anypool.GlobalCap(NAME, store=scene.store.address).holders()
    assert [holder.limit for holder in holders] == [None] * 3


def test_a_rest_reaches_the_others_and_invalidate_ends_it_for_all(scene):
    first, second = (scene.item_member("ab").call("start") for _ in range(2))
    first.call("rest", "a", math.inf)
    wait_until_resting(second, "a")
    assert "rest" in second.take_items(among=["a"])
    second.call("invalidate", "a")
    wait_until_resting(first, "")
    assert (first.take_items(among=["a"]), scene.store.rests()) == (["a"], [])


def test_a_rest_outlasts_a_process_that_only_set_it(scene):
    scene.item_member("ab").call("rest", "a", HOUR).exit()
    newcomer = scene.item_member("ab")
    assert newcomer.take_items(prefer="a") == ["b"]
    scene.item_member("a").call("invalidate", "a").exit()
    wait_until_resting(newcomer, "")


def test_a_keyed_pool_shares_the_rest_of_a_key_that_it_has_not_used(scene):
    scene.item_member("a").call("rest", "a", HOUR).exit()
    keyed = scene.member(None)
    assert "rest" in keyed.take("a")
    scene.member(None).call("invalidate", "a").exit()
    wait_until(lambda: keyed.take("a", BRIEFLY) == "ok")


def test_a_shorter_rest_does_not_cut_another_members_short(scene):
    scene.item_member("ab").call("rest", "a", HOUR).exit()
    scene.item_member("ab").call("rest", "a", 0.001).exit()
    assert "rest" in scene.item_member("ab").take_items(among=["a"])


def test_rests_that_have_ended_leave_nothing_in_the_store(scene):
    member = scene.item_member("ab").call("rest", "a", 0.3).call("rest", "b", HOUR)
    wait_until(lambda: len(scene.store.rests()) == 2)
    wait_until(lambda: member.take_items(among=["a"]) == ["a"])
    wait_until(lambda: len(scene.store.rests()) == 1)


def test_a_rest_is_written_again_after_the_store_has_lost_everything(scene):
    member = scene.item_member("ab").call("rest", "a", HOUR)
    before = wait_until(scene.store.rests)
    member.take_items()
    scene.store.lose_everything()
    wait_until(lambda: scene.store.rests() == before)
    assert member.ask("resting") == ["a"]


def test_c_and_python_share_items_and_rests(scene):
    python = scene.item_member("abc", per_key=1)
    in_c = scene.c_member(None, per_key=1, items="abc")
    assert python.take_items(2, among=["a", "b"]) == ["a", "b"]
    assert in_c.take("*") == "ok"
    assert f"pid {python.pid}" in in_c.take("*", BRIEFLY)
    in_c.release()
    assert python.take_items() == ["c"]
    assert in_c.ask(f"rest b {HOUR * 1000}") == "ok"
    wait_until_resting(python, "b")
    python.call("rest", "a", HOUR)
    wait_until(lambda: "rest" in in_c.take("a", BRIEFLY))
    assert scene.backend.peak_per_key == 1


def test_an_item_that_other_processes_could_not_know_is_refused(tmp_path):
    cap = anypool.GlobalCap(NAME, store=tmp_path)
    with pytest.raises(TypeError, match=r"in a pool of items with a global_cap.*not of float"):
        anypool.ItemPool([1.5], global_cap=cap)
    with anypool.ItemPool({"half": 1.5}, global_cap=cap) as pool, pool.acquire() as item:
        assert item == 1.5
