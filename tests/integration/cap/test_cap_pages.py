"""A member with more keys than its row lists, with real processes."""

from pathlib import Path

from cap_scene import BRIEFLY, NAME
from support import wait_until

import anypool

MIDDLE, LAST = "middle", "last"
KEYS = [*range(200), MIDDLE, *range(200, 298), LAST]
"""Taken in this order, they fill the row and one page, and begin another."""
COUNTED_KEYS = list(map(str, KEYS))
ROOMY = {"max_size": 1000, "per_key": 1}
LIMIT = len(KEYS) + 2


def member(scene, **cap):
    return scene.member(LIMIT, **ROOMY, **cap)


def holder_of_all(scene, **cap):
    holder = member(scene, **cap).hold_many(KEYS)
    assert len(scene.pages_of(holder)) == 2
    return holder


def wait_until_whole(scene, holder):
    wait_until(lambda: scene.holders().get(holder.pid) == (len(KEYS), 0))


def test_keys_in_pages_count_towards_both_limits_and_give_way(scene):
    holder, other = member(scene).hold_many(COUNTED_KEYS), member(scene)
    cap = anypool.GlobalCap(NAME, 1, store=scene.store.address)
    assert [(each.pid, each.held) for each in cap.holders() if each.held] == [(holder.pid, 300)]
    assert other.take(LAST, BRIEFLY) != "ok"
    other.hold("one", "two")
    assert f"pid {holder.pid}" in other.take("three", BRIEFLY)
    assert sorted(other.ask("holders")) == sorted([holder.pid, other.pid])
    holder.release()
    other.hold(MIDDLE, LAST, "three")
    assert (scene.backend.peak, scene.backend.peak_per_key) == (LIMIT, 1)
    holder.ask("close")
    assert list(scene.store.rows()) == [scene.id_of(other)]
    assert holder.warnings() == other.warnings() == []


def test_a_killed_members_pages_go_with_its_row(scene):
    holder, waiter = holder_of_all(scene, ttl=0.5), member(scene)
    waiter.begin_take(LAST)
    scene.wait_until_waiting(waiter)
    holder.kill()
    assert waiter.answer() == "ok"
    assert list(scene.store.rows()) == [scene.id_of(waiter)]


def test_nothing_is_granted_until_a_deleted_page_is_back(scene):
    holder, newcomer = holder_of_all(scene), member(scene)
    first, last = scene.pages_of(holder)
    holder.stop()
    scene.store.delete_row(first)
    # This outlasts the pause that follows any loss.
    assert newcomer.take(MIDDLE, 1.2 if scene.store.is_server else 0.5) != "ok"
    holder.resume()
    holder.wait_for_warning("has lost")
    wait_until_whole(scene, holder)
    scene.store.delete_row(last)
    wait_until(lambda: last in scene.store.rows())
    assert (scene.holders()[holder.pid], scene.backend.peak_per_key) == ((len(KEYS), 0), 1)


def test_every_page_is_back_with_the_row_when_the_store_loses_everything(scene):
    holder = holder_of_all(scene)
    scene.store.lose_everything()
    member(scene).hold("another")
    assert scene.holders()[holder.pid] == (len(KEYS), 0)


def test_a_damaged_page_is_written_again(scene):
    holder = holder_of_all(scene)
    page = scene.pages_of(holder)[0]
    scene.store.overwrite_row(page, b"nonsense")
    wait_until(lambda: scene.store.rows()[page].startswith(b"anypool 1\n"))
    wait_until_whole(scene, holder)


def test_pages_count_although_their_row_is_deleted(in_directory):
    holder = holder_of_all(in_directory)
    holder.stop()
    in_directory.store.delete_row(in_directory.id_of(holder))
    assert in_directory.holders() == {holder.pid: (len(KEYS) - 128, 0)}
    holder.kill()
    assert (in_directory.holders(), in_directory.store.rows()) == ({}, {})


def test_pages_that_are_moved_out_of_their_holders_sight_still_count(in_directory):
    holder = holder_of_all(in_directory)
    moved = Path(in_directory.store.address).rename(in_directory.folder / "moved")
    holder.wait_for_warning("has lost")
    holder.hold("another")
    cap = anypool.GlobalCap(NAME, 1, store=moved)
    assert [each.held for each in cap.holders()] == [len(KEYS) + 1]


def test_pages_expire_at_the_same_time_as_their_row(on_server):
    store = on_server.store
    holder_of_all(on_server, ttl=0.4)

    def ends():
        (end,) = {
            end for _, end in store.client.zrange(store.key("expiries"), 0, -1, withscores=True)
        }
        return end

    first = ends()
    wait_until(lambda: ends() > first)


def test_a_member_whose_row_has_expired_writes_every_page_with_it(on_server):
    store, relay = on_server.store, on_server.relay()
    holder = holder_of_all(on_server, store=relay.url, ttl=0.3)
    relay.cut()
    other = member(on_server, ttl=0.3).hold("another")
    wait_until(lambda: list(store.rows()) == [on_server.id_of(other)])
    relay.mend()
    assert wait_until(lambda: on_server.holders().get(holder.pid)) == (len(KEYS), 0)


def test_the_others_restore_the_pages_of_a_member_that_is_cut_off(on_server):
    relay = on_server.relay()
    absent = holder_of_all(on_server, store=relay.url)
    present = member(on_server).hold("another")
    relay.cut()
    on_server.store.lose_everything()
    present.wait_for_warning("has lost")
    wait_until_whole(on_server, absent)


def test_a_new_primary_waits_for_a_page_that_it_has_not_heard_of(on_server):
    store, relay = on_server.store, on_server.relay()
    holder = holder_of_all(on_server, store=relay.url)
    old = store.promote_replica()
    holder.hold("late")
    newcomer = member(on_server)
    newcomer.begin_take("another")
    on_server.wait_until_waiting(newcomer)
    relay.leads_to = store.server
    old.stop()
    assert newcomer.answer() == "ok"
    assert on_server.holders()[holder.pid] == (len(KEYS) + 1, 0)
