"""The store on a server: members that go silent, lost data, and a failover."""

from itertools import combinations

import pytest
import redis
from cap_scene import BRIEFLY
from servers import SERVICE, Redis, Sentinel
from support import wait_until

import anypool

TTL = 1


def waiting_member(scene, limit, **cap):
    member = scene.member(limit, **cap)
    member.begin_take()
    scene.wait_until_waiting(member)
    return member


def wait_out_the_pause(store):
    """Returns once any waiter has had some chances to take a permit."""

    def time_since_pause():
        seconds, microseconds = store.client.time()
        paused_until = store.client.hget(store.key("meta"), "paused_until") or "inf"
        return seconds + microseconds / 1e6 - float(paused_until) / 1000

    wait_until(lambda: BRIEFLY < time_since_pause() < 3600)


@pytest.mark.parametrize("fault", ["stopped", "cut off"])
def test_a_breach_by_a_silent_holder_is_reported_and_repaired(on_server, fault):
    relay = on_server.relay()
    # A stopped member is still subscribed, so it lasts ten times as long.
    holder = on_server.member(1, store=relay.url, ttl=TTL / 10 if fault == "stopped" else TTL)
    holder.hold("a")
    holder.stop() if fault == "stopped" else relay.cut()
    other = on_server.member(1).hold("a")
    assert on_server.backend.count() == 2
    holder.resume() if fault == "stopped" else relay.mend()
    for member in holder, other:
        member.wait_for_warning("it is breached: its members hold 2 permits, and the limit is 1")
    holder.release()
    wait_until(lambda: on_server.backend.count() == 1)
    assert not [each for each in holder.warnings() if "has lost" in each]


@pytest.mark.parametrize("silently", [False, True], ids=["closed", "silent"])
def test_a_member_that_is_cut_off_keeps_what_it_has_and_creates_nothing(on_server, silently):
    relay = on_server.relay()
    member = on_server.member(2, store=relay.url).hold("a")
    relay.cut(silently=silently)
    member.release()
    assert member.take("a", 0) == "ok"
    wait_until(lambda: f"{relay.url} is unreachable" in member.take("a", BRIEFLY))
    member.wait_for_warning("is unreachable")
    assert on_server.backend.peak == 1
    relay.mend()
    assert member.take() == "ok"
    wait_until(lambda: on_server.store.client.pubsub_channels())


def test_with_fail_open_it_creates_up_to_max_size_and_gives_the_excess_back(on_server):
    relay = on_server.relay()
    member = on_server.member(2, store=relay.url, fail_open=True).hold("a")
    relay.cut()
    member.hold("a", "a", "a")
    assert member.take(timeout=0) != "ok"
    relay.mend()
    member.wait_for_warning("it is breached: its members hold 4 permits")
    member.release()
    wait_until(lambda: on_server.backend.count() == 2)


@pytest.mark.parametrize("snapshot", [False, True], ids=["empty", "from an old snapshot"])
def test_after_a_restart_the_others_restore_the_row_of_a_member_that_is_cut_off(
    on_server, snapshot
):
    store, relay = on_server.store, on_server.relay()
    absent = on_server.member(2, store=relay.url).hold("a")
    present, waiter = on_server.member(2).hold("a"), waiting_member(on_server, 2)
    relay.cut()
    absent.wait_for_warning("is unreachable")
    if snapshot:  # in which the row has long expired
        for member in present, waiter:
            member.stop()
        store.client.zadd(store.key("expiries"), {on_server.id_of(absent): 1})
        store.client.save()
    store.lose_everything()
    for member in present, waiter:
        member.resume()
    present.wait_for_warning("has lost")
    wait_out_the_pause(store)
    assert on_server.holders() == {absent.pid: (1, 0), present.pid: (1, 0), waiter.pid: (0, 1)}
    relay.mend()
    absent.release()
    assert (waiter.answer(), on_server.backend.peak) == ("ok", 2)


def test_any_one_key_may_be_deleted(on_server):
    store = on_server.store
    holder = on_server.member(1).hold("a")
    for name in "meta", "rows", "expiries", "changes":
        epoch = store.client.hget(store.key("meta"), "epoch")
        assert store.client.delete(store.key(name)) == 1
        wait_until(lambda: on_server.holders() == {holder.pid: (1, 0)})
        assert store.client.hget(store.key("meta"), "epoch") != epoch
        assert store.client.exists(store.key(name))


def is_paused(store):
    return int(store.client.hget(store.key("meta"), "paused_until") or 0) > store.now()


def end_the_pause(store):
    store.client.hset(store.key("meta"), "paused_until", 0)


def test_a_newcomer_waits_for_a_silent_holder_if_any_key_is_left_that_names_it(on_server):
    store = on_server.store
    holder = on_server.member(1).hold("a")
    others = [name for name in store.parts() if name not in ("rows", "rests")]
    for count in range(len(others)):
        for lost in combinations(others, count):
            holder.stop()
            store.delete("rows", *lost)
            if not on_server.holders():  # or else the holder's last request was still on its way
                end_the_pause(store)
                assert (on_server.holders(), is_paused(store)) == ({}, True), lost
            holder.resume()
            wait_until(lambda: on_server.holders() == {holder.pid: (1, 0)})
    end_the_pause(store)
    assert on_server.holders()
    assert not is_paused(store)


def make_overdue(store, member):
    """As if the ttl had passed, in which nobody wrote."""
    store.client.zadd(store.key("renewals"), {member: 1})
    store.client.hset(store.key("meta"), "written_at", 1)


@pytest.mark.parametrize("kind", ["member", "c_member"])
def test_a_silent_holder_keeps_its_permits_while_it_is_subscribed(on_server, kind):
    store = on_server.store
    holder = getattr(on_server, kind)(1).hold("a")
    holder.stop()
    member = on_server.id_of(holder)
    make_overdue(store, member)
    waiter = waiting_member(on_server, 1)
    assert on_server.holders() == {holder.pid: (1, 0), waiter.pid: (0, 1)}
    assert 10_000 < store.client.zscore(store.key("expiries"), member) - store.now() <= 200_000
    with store.client.pubsub() as onlooker:  # it must not pass for the holder
        onlooker.psubscribe("*")
        holder.kill()
        make_overdue(store, member)
        assert waiter.answer() == "ok"


def test_a_holder_stays_subscribed_while_the_server_refuses_its_writes(on_server):
    store = on_server.store
    holder = on_server.member(1).hold("a")
    store.client.config_set("maxmemory", 1)
    holder.wait_for_warning("is unreachable")
    holder.stop()
    store.client.config_set("maxmemory", 0)
    make_overdue(store, on_server.id_of(holder))
    assert on_server.holders() == {holder.pid: (1, 0)}


def test_holders_have_time_to_come_back_after_an_outage_that_outlasts_the_ttl(on_server):
    store, relay = on_server.store, on_server.relay()
    holder, newcomer = on_server.member(1, store=relay.url).hold("a"), on_server.member(1)
    relay.cut()
    holder.wait_for_warning("is unreachable")
    wait_until(lambda: not store.client.pubsub_channels())
    member, ended_at = on_server.id_of(holder), store.now()
    make_overdue(store, member)
    assert on_server.holders() == {}
    assert member in store.rows()  # a reader does not begin the pause
    newcomer.begin_take()
    wait_until(lambda: member not in store.rows())
    assert int(store.client.hget(store.key("meta"), "paused_until")) >= ended_at + 1000
    relay.mend()
    wait_until(lambda: on_server.holders().get(holder.pid) == (1, 0))
    holder.release()
    assert (newcomer.answer(), on_server.backend.peak) == ("ok", 1)


def test_a_clock_that_is_set_back_holds_nothing_up(on_server):
    store, hour = on_server.store, 3_600_000
    holder = on_server.member(1, ttl=0.2).hold("a")
    member = on_server.id_of(holder)
    holder.kill()
    wait_until(lambda: len(store.client.client_list()) == 1)
    for name in "written_at", "resumed_at":
        store.client.hincrby(store.key("meta"), name, hour)
    store.client.hset(store.key("meta"), "paused_until", store.now() + 2 * hour)
    for name in "expiries", "renewals":
        store.client.zincrby(store.key(name), hour, member)
    assert on_server.member(1).take() == "ok"


def test_the_keys_expire_a_month_after_their_last_use(on_server):
    store, month = on_server.store, 30 * 86400
    on_server.member(1).hold("a")
    keys = store.client.keys()
    assert len(keys) == len(store.parts()) - 1  # there are no rests
    for key in keys:
        store.client.expire(key, 600)
    wait_until(lambda: all(month - 600 < store.client.ttl(key) <= month for key in keys))


def test_a_new_primary_grants_nothing_until_the_members_of_the_old_one_report(on_server):
    store, relay = on_server.store, on_server.relay()
    earlier = on_server.member(2, store=relay.url).hold("a")
    old = store.promote_replica()
    earlier.hold("a")  # which the new primary does not hear of
    assert on_server.holders() == {earlier.pid: (1, 0)}
    end_the_pause(store)
    later = waiting_member(on_server, 2)
    assert is_paused(store)
    relay.leads_to = store.server
    old.stop()
    wait_until(lambda: on_server.holders()[earlier.pid] == (2, 0))
    earlier.release()
    assert (later.answer(), on_server.backend.peak) == ("ok", 2)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["HSET", "meta", "format", 2], "it has format version 2, and this release reads only"),
        (["HSET", "meta", "format", "two"], "are damaged; deleting them is safe"),
        (["HSET", "meta", "version", "x"], "are damaged"),
        (["HSET", "meta", "epoch", "x"], "are damaged"),
        (["HDEL", "meta", "paused_until"], "are damaged"),
        (["SET", "meta", "x"], "are damaged"),
        (["SET", "rows", "x"], "are damaged"),
        (["SET", "changes", "x"], "are damaged"),
    ],
    ids=str,
)
def test_keys_that_cannot_be_read_are_an_error(on_server, command, complaint):
    store = on_server.store
    store.client.execute_command(command[0], store.key(command[1]), *command[2:])
    with pytest.raises(anypool.PoolError, match=complaint):
        on_server.holders()
    member = on_server.member(1, fail_open=True)
    wait_until(lambda: complaint in member.take(timeout=0.01))
    assert on_server.backend.peak == 0


def test_members_leave_an_old_primary_when_its_address_leads_to_the_new_one(on_server):
    relay, old = on_server.relay(), on_server.store
    members = [start(2, store=relay.url) for start in (on_server.member, on_server.c_member)]
    for member in members:
        member.hold("a")
    relay.leads_to = new = on_server.use("server").store.server
    old.client.replicaof("127.0.0.1", new.port)
    wait_until(lambda: on_server.holders() == {member.pid: (1, 0) for member in members})
    wait_until(lambda: len(on_server.store.client.pubsub_channels()) == len(members))
    wait_until(lambda: len(old.client.client_list("normal")) == 1)


def watched_replica(scene):
    """A replica of the store and a Sentinel, each with a client."""
    primary = scene.store.server
    scene.store.client.config_set("repl-diskless-sync-delay", 0)
    replica = scene.enter_context(Redis("--replicaof", "127.0.0.1", str(primary.port)))
    standby = scene.enter_context(redis.Redis(unix_socket_path=replica.address))
    wait_until(lambda: standby.info("replication")["master_link_status"] == "up")
    sentinel = scene.enter_context(Sentinel(primary))
    watcher = scene.enter_context(redis.Redis(unix_socket_path=sentinel.address))
    wait_until(
        lambda: (
            [each.get("master-link-status") for each in watcher.sentinel_slaves(SERVICE)] == ["ok"]
        )
    )
    return replica, standby, sentinel, watcher


def test_members_follow_a_planned_sentinel_failover_while_the_old_primary_runs_on(on_server):
    scene, old = on_server, on_server.store.client
    replica, standby, sentinel, watcher = watched_replica(scene)
    earlier, later = (scene.member(1, sentinel=[sentinel.port, SERVICE]) for _ in range(2))
    earlier.hold("a")
    # So that Sentinel cannot demote the old primary, or cut its clients.
    old.execute_command("ACL", "SETUSER", "default", "-replicaof", "-slaveof", "-client|kill")
    watcher.execute_command("SENTINEL", "FAILOVER", SERVICE)
    wait_until(lambda: watcher.sentinel_master(SERVICE)["port"] == replica.port)
    scene.store.address, scene.store.client = replica.url, standby
    later.begin_take()
    earlier.wait_for_warning("has lost")
    assert old.info("replication")["role"] == "master"
    earlier.release()
    assert (later.answer(), scene.backend.peak) == ("ok", 1)


def test_the_cap_holds_through_a_sentinel_failover(on_server):
    scene, primary = on_server, on_server.store.server
    replica, standby, sentinel, watcher = watched_replica(scene)
    first, second, waiter = (scene.member(2, sentinel=[sentinel.port, SERVICE]) for _ in range(3))
    first.hold("a")
    # The replica misses the second permit, as it may when a primary dies.
    scene.store.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
    scene.store.client.client_kill_filter(_type="slave")
    second.hold("a")
    waiter.begin_take()
    scene.wait_until_waiting(waiter)
    primary.stop()

    # Sentinel cuts the replica's clients as it promotes it, so the replica itself is not asked.
    wait_until(lambda: watcher.sentinel_master(SERVICE)["port"] == replica.port)
    scene.store.address, scene.store.client = replica.url, standby
    for holder in first, second:
        holder.wait_for_warning("has lost")
    wait_out_the_pause(scene.store)
    assert scene.holders() == {first.pid: (1, 0), second.pid: (1, 0), waiter.pid: (0, 1)}
    second.release()
    assert (waiter.answer(), scene.backend.peak) == ("ok", 2)
