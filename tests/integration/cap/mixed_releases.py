"""Real members of the last release share a cap with members of this one, as in a rolling deploy.

`make test-releases` builds that release and runs these. CI does not, since the build is slow.
"""

from functools import partial

import pytest
from cap_scene import BRIEFLY, HERE, origin
from support import wait_until
from test_cap_pages import COUNTED_KEYS, KEYS, LAST, ROOMY
from test_cap_soak import Soak, soak_both_stores

RELEASE = HERE.parents[2] / "build/last-release/python"
TTL = 1


@pytest.fixture(scope="module")
def old_process():
    with origin(PYTHONPATH=str(RELEASE)) as process:
        assert process.ask("package").startswith(str(RELEASE)), "run `make test-releases`"
        yield process


@pytest.fixture
def start(old_process):
    def start(scene, release, limit, **cap):
        return scene.member(limit, origin=old_process if release == "old" else None, **cap)

    return start


both_ways = pytest.mark.parametrize(("first", "second"), [("old", "new"), ("new", "old")])


@both_ways
def test_each_release_counts_the_others_permits_and_gives_way(scene, start, first, second):
    holder = start(scene, first, 3, per_key=2).hold("a", "a")
    other = start(scene, second, 3, per_key=2).hold("b")
    assert f"pid {holder.pid}" in other.take("a", BRIEFLY)
    assert sorted(other.ask("holders")) == sorted(holder.ask("holders"))
    holder.release()
    other.hold("a", "a")
    assert (scene.backend.peak, scene.backend.peak_per_key) == (3, 2)
    assert holder.warnings() == other.warnings() == []


@both_ways
def test_a_killed_members_permits_go_to_the_other_release(scene, start, first, second):
    start(scene, first, 1, ttl=0.3).hold("a").kill()
    assert start(scene, second, 1).take() == "ok"


@both_ways
def test_the_cap_holds_when_the_store_loses_everything(scene, start, first, second):
    holder, newcomer = start(scene, first, 1).hold("a"), start(scene, second, 1)
    scene.store.lose_everything()
    assert newcomer.take(timeout=1.5) != "ok"
    holder.release()
    assert (newcomer.take(), scene.backend.peak) == ("ok", 1)


def test_the_old_script_keeps_the_row_of_a_new_member_that_is_silent(on_server, start):
    holder = start(on_server, "new", 1, ttl=TTL).hold("a")
    holder.stop()
    assert start(on_server, "old", 1, ttl=TTL).take(timeout=3 * TTL) != "ok"


def test_an_old_member_that_is_silent_loses_its_permits_as_it_always_did(on_server, start):
    start(on_server, "old", 1, ttl=TTL).hold("a").stop()
    assert start(on_server, "new", 1).take(timeout=5 * TTL) == "ok"


def test_a_new_member_waits_for_an_old_one_after_a_planned_failover(on_server, start):
    relay = on_server.relay()
    earlier = start(on_server, "old", 1, store=relay.url)
    earlier.take(timeout=0)
    wait_until(on_server.store.rows)
    old = on_server.store.promote_replica()
    assert start(on_server, "new", 1).take(timeout=2) != "ok"
    relay.leads_to = on_server.store.server
    old.stop()
    assert start(on_server, "new", 1).take() == "ok"
    assert on_server.backend.peak == 1


def test_a_new_member_notices_the_deleted_row_of_an_old_one(in_directory, start):
    start(in_directory, "old", 2).hold("a").stop()
    (row,) = in_directory.store.folder.glob("*.row")
    start(in_directory, "new", 2).hold("a").stop()
    row.unlink()
    start(in_directory, "new", 2).take(timeout=0)
    wait_until(lambda: not (in_directory.store.folder / "ready").exists())


@both_ways
def test_each_release_counts_the_others_many_keys_and_gives_way(scene, start, first, second):
    holder = start(scene, first, len(KEYS) + 1, **ROOMY).hold_many(COUNTED_KEYS)
    other = start(scene, second, len(KEYS) + 1, **ROOMY)
    assert other.take(LAST, BRIEFLY) != "ok"
    other.hold("another")
    assert other.take("one more", BRIEFLY) != "ok"
    holder.release()
    other.hold(LAST, "one more")
    assert (scene.backend.peak, scene.backend.peak_per_key) == (len(KEYS) + 1, 1)
    holder.ask("close")
    assert other.ask("holders") == [other.pid]
    assert holder.warnings() == other.warnings() == []


def test_an_old_member_gets_the_keys_in_a_killed_members_pages(scene, start):
    start(scene, "new", 1000, ttl=0.2, **ROOMY).hold_many(KEYS).kill()
    old = start(scene, "old", 1000, **ROOMY).hold(LAST)
    assert old.ask("holders") == [old.pid]


@pytest.mark.parametrize("loss", ["a page", "everything"])
def test_an_old_member_keeps_to_the_limit_when_pages_are_lost(scene, start, loss):
    holder = start(scene, "new", 1000, **ROOMY).hold_many(KEYS)
    old = start(scene, "old", 1000, **ROOMY).hold("another")
    if loss == "a page":
        scene.store.delete_row(scene.pages_of(holder)[-1])
    else:
        scene.store.lose_everything()
    assert old.take(LAST, 2) != "ok"
    holder.release()
    assert (old.take(LAST), scene.backend.peak_per_key) == ("ok", 1)


def test_the_old_script_keeps_the_pages_of_a_new_member_that_is_silent(on_server, start):
    start(on_server, "new", 1000, ttl=TTL, **ROOMY).hold_many(KEYS).stop()
    assert start(on_server, "old", 1000, ttl=TTL, **ROOMY).take(LAST, 3 * TTL) != "ok"


def test_an_old_member_and_a_pool_of_items_give_way_to_each_other(scene, start):
    old = start(scene, "old", 10, per_key=1).hold("a", "b")
    new = scene.item_member("ab", per_key=1).call("rest", "a", 0.2)
    assert f"pid {old.pid}" in new.take_items(timeout=2 * BRIEFLY)
    old.release()
    assert new.take_items(2) == ["a", "b"]
    assert old.take("a", BRIEFLY) != "ok"
    new.call("rest", "b", 3600).release()
    old.hold("a", "b")
    assert scene.backend.peak_per_key == 1
    assert sorted(old.ask("holders")) == sorted([old.pid, new.pid])


def test_a_pool_of_items_with_no_limit_keeps_to_an_old_members(scene, start):
    old = start(scene, "old", 2).hold("a")
    new = scene.item_member("bc")
    assert len(new.take_items()) == 1
    assert new.take_items(timeout=BRIEFLY).startswith("PoolTimeout")
    assert old.take("d", BRIEFLY) != "ok"
    assert scene.backend.peak == 2


class MixedSoak(Soak):
    """Only the faults through which the last release held the cap."""

    def __init__(self, old_process, scene, seed):
        self.old_member = partial(scene.member, origin=old_process)
        super().__init__(scene, seed)

    def choose_kind(self):
        return self.old_member if self.random.random() < 0.5 else super().choose_kind()

    def faults(self):
        return [self.kill, self.fork, self.stop_briefly, self.lose_data, self.lower_the_limit]


def test_the_cap_holds_while_members_of_both_releases_come_and_go(first_process, old_process):
    soak_both_stores(first_process, partial(MixedSoak, old_process), 30)
