"""What both stores promise, with real processes. The backend counts their resources."""

import socket
import subprocess
import sys
import textwrap

import pytest
from cap_scene import BRIEFLY, NAME
from support import PATIENCE, in_thread, use, wait_until

import anypool

TTL = 1


def refusal(member, key="a"):
    outcome = member.take(key, BRIEFLY)
    assert outcome != "ok"
    return outcome


def test_an_idle_resource_gives_way_and_a_lent_one_does_not(scene):
    holder, waiter = scene.member(1).hold("a"), scene.member(1)
    waiter.begin_take()
    scene.wait_until_waiting(waiter)
    assert scene.holders() == {holder.pid: (1, 0), waiter.pid: (0, 1)}
    holder.release()
    assert waiter.answer() == "ok"
    assert f"1 by {socket.gethostname()} pid {waiter.pid}" in refusal(holder)
    assert (scene.backend.peak, holder.warnings(), waiter.warnings()) == (1, [], [])


def test_a_killed_members_permits_come_back(scene):
    holder, waiter = scene.member(2, ttl=TTL).hold("a", "b"), scene.member(2)
    waiter.begin_take()
    scene.wait_until_waiting(waiter)
    holder.kill()
    assert waiter.answer() == "ok"
    assert waiter.take("b") == "ok"
    assert list(scene.holders()) == [waiter.pid]
    assert (scene.backend.peak, waiter.warnings()) == (2, [])


def test_a_member_that_exits_without_closing_frees_its_permits_without_a_ttl(scene):
    holder = scene.member(2, ttl=3600).hold("a", "b")
    holder.release()
    holder.exit()
    assert scene.holders() == {}
    assert scene.store.rows() == {}


def test_a_member_that_exits_with_a_lease_frees_its_permit(scene):
    scene.member(1, ttl=TTL).hold("a").exit()
    assert scene.member(1).take() == "ok"


def test_a_child_keeps_none_of_a_dead_parents_permits(scene):
    parent = scene.member(2, ttl=TTL).hold("a", "a")
    busy_child, idle_child = parent.fork(), parent.fork()
    refusal(busy_child)
    parent.kill()
    busy_child.hold("a", "a")
    assert not idle_child.has_ended()
    assert parent.pid not in scene.holders()
    assert scene.backend.peak == 2


@pytest.mark.parametrize("end", ["close", "exit", "kill"])
def test_a_child_frees_none_of_a_live_parents_permits(scene, end):
    parent = scene.member(1).hold("a")
    children = [parent.fork(), parent.fork()]
    assert children[0].take(timeout=0) != "ok"
    scene.wait_until_waiting(children[0])
    for child in children:
        child.ask(end) if end == "close" else getattr(child, end)()
    assert scene.holders()[parent.pid] == (1, 0)
    other = scene.member(1)
    refusal(other)
    parent.release()
    assert other.take() == "ok"


def test_a_stopped_holder_keeps_its_permits_and_holds_up_nobody(scene):
    stopped = scene.member(2).hold("a")
    stopped.release()
    stopped.stop()
    first, second = scene.member(2).hold("a"), scene.member(2)
    refusal(second)
    first.release()
    assert second.take() == "ok"
    stopped.resume()
    assert first.take() == "ok"
    assert scene.backend.peak == 2


def test_a_stopped_waiter_loses_its_turn(scene):
    holder, stopped, later = scene.member(1).hold("a"), scene.member(1), scene.member(1)
    for waiter in stopped, later:
        waiter.begin_take()
        scene.wait_until_waiting(waiter)
    stopped.stop()
    holder.release()
    assert later.answer() == "ok"
    stopped.resume()
    later.release()
    assert stopped.answer() == "ok"
    assert scene.backend.peak == 1


def test_the_cap_holds_when_the_store_loses_everything(scene):
    holders = [scene.member(2).hold("a") for _ in range(2)]
    waiter = scene.member(2)
    waiter.begin_take()
    scene.wait_until_waiting(waiter)
    scene.store.lose_everything()
    newcomer = scene.member(2)
    newcomer.begin_take()
    for holder in holders:
        holder.wait_for_warning("its store has lost what it held")
    holders[0].release()
    wait_until(lambda: scene.holders().get(holders[0].pid, (0, 0))[0] == 0)
    holders[1].release()
    assert (waiter.answer(), newcomer.answer()) == ("ok", "ok")
    assert scene.backend.peak == 2


def test_the_lowest_limit_holds_and_the_excess_gives_way(scene):
    old = scene.member(3).hold("a", "a", "a")
    new = scene.member(2)
    refusal(new)
    for member in old, new:
        assert "on the limit, from 2 to 3" in member.wait_for_warning("disagree")
    old.release()
    new.hold("a", "a")
    assert scene.backend.count() == 2
    refusal(old)
    new.release()
    new.ask("close")
    old.hold("a", "a", "a")


def test_the_lowest_per_key_holds(scene):
    old = scene.member(4, per_key=2)
    scene.member(4, per_key=1).hold("a")
    refusal(old, "a")
    old.hold("b")
    refusal(old, "b")
    assert "on per_key, from 1 to 2" in old.wait_for_warning("disagree")
    assert (scene.backend.peak, scene.backend.peak_per_key) == (2, 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"anypool 1\nmember \xff\x00", "is damaged"),
        (b"anypool 2\nanything", "has format version 2, and this release reads only version 1"),
    ],
    ids=["damaged", "unknown version"],
)
def test_nothing_is_granted_beside_a_row_that_cannot_be_read(scene, text, complaint):
    holder, other = scene.member(2).hold("a"), scene.member(2, fail_open=True)
    holder.stop()
    member = scene.id_of(holder)

    def stays_spoiled():  # the holder's last request may still be on its way
        scene.store.overwrite_row(member, text)
        return scene.store.rows()[member].startswith(text)

    wait_until(stays_spoiled)
    other.begin_take(timeout=BRIEFLY)
    assert other.answer() != "ok"
    assert f"the row of member {member} {complaint}" in other.wait_for_warning("cannot be read")
    assert complaint in refusal(other)
    with pytest.raises(anypool.PoolError, match=complaint):
        scene.holders()
    holder.resume()
    assert other.take() == "ok"


def test_c_and_python_share_a_cap_and_its_limit_for_each_key(scene):
    c, python = scene.c_member(3, per_key=2), scene.member(3, per_key=2)
    c.hold("é", "é")
    assert f"pid {c.pid}" in refusal(python, "é")
    python.hold("b")
    assert f"pid {python.pid}" in refusal(c, "b")
    c.release()
    python.hold("é", "é")
    refusal(c, "é")
    python.release()
    c.hold("b", "b")
    assert (scene.backend.peak, scene.backend.peak_per_key) == (3, 2)


HOSTILE_NAMES = ["", "../..", "/etc/passwd", "a\0b", "a\0c", "}{*", "\r\nFLUSHALL\r\n", "%n%s"]
HOSTILE_NAMES += ["']) redis.call('FLUSHALL') --", "x" * 100_000, "x" * 100_001, "\udcff☃"]


def test_any_text_names_a_cap_of_its_own_and_a_pool(scene):
    caps = [anypool.GlobalCap(name, 1, store=scene.store.address) for name in HOSTILE_NAMES]
    name = "a pool %41 ☃"
    pools = [
        scene.enter_context(anypool.Pool(object, id, global_cap=cap, name=name)) for cap in caps
    ]
    for first_use in [in_thread(use, pool) for pool in pools]:  # so that their pauses overlap
        first_use.result(PATIENCE)
    for cap in caps:
        assert [(holder.pool, holder.held) for holder in cap.holders()] == [(name, 1)]
    if scene.store.is_server:
        names = [key.decode() for key in scene.store.client.keys("*")]
    else:
        names = [path.name for path in scene.store.folder.parent.iterdir()]
    assert len({each[8:41].strip("{") for each in names}) == len(caps) + 1
    assert all(each.startswith("anypool") and len(each) <= 51 for each in names)


BLOCKED_PROGRAMS = {
    "the GIL is held": "import ctypes; block = ctypes.PyDLL(None).read",
    "gevent": "import ctypes, gevent.monkey as m; m.patch_all(); block = ctypes.CDLL(None).read",
}
HOLD_AND_BLOCK = """
import anypool, sys
cap = anypool.GlobalCap(sys.argv[1], 1, store=sys.argv[2], ttl=1)
with anypool.Pool(object, id, global_cap=cap) as pool, pool.acquire():
    print(flush=True)
    block(0, ctypes.create_string_buffer(1), 1)
"""


@pytest.mark.parametrize("cause", BLOCKED_PROGRAMS)
def test_a_holder_keeps_its_permit_while_no_python_can_run(on_server, cause):
    store, program = on_server.store, BLOCKED_PROGRAMS[cause] + HOLD_AND_BLOCK
    command = [sys.executable, "-c", program, NAME, store.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        wait_until(lambda: store.client.zcount(store.key("renewals"), 0, store.now()))
        other = on_server.member(1)
        other.begin_take()
        on_server.wait_until_waiting(other)
        assert holder.pid in on_server.holders()
    assert (holder.returncode, other.answer()) == (0, "ok")


def test_a_forked_child_does_not_keep_its_parents_subscription(on_server):
    parent = on_server.member(1).hold("a")
    child = parent.fork()
    parent.kill()
    wait_until(lambda: not on_server.store.client.pubsub_channels())
    assert not child.has_ended()


FORK_UNDER_GEVENT = """
from gevent import monkey; monkey.patch_all()
import anypool, gevent, os, sys
cap = anypool.GlobalCap(sys.argv[1], 2, store=sys.argv[2])
with anypool.Pool(object, id, global_cap=cap) as pool:
    lease = pool.acquire()
    if os.fork():
        os._exit(0)
    gevent.sleep(0.01)
    with pool.acquire():
        print(os.getpid(), flush=True)
        sys.stdin.read()
"""


def test_nor_does_one_under_gevent_whose_greenlets_outlive_the_fork(on_server):
    command = [sys.executable, "-c", FORK_UNDER_GEVENT, NAME, on_server.store.address]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as parent:
        child = int(parent.stdout.readline())
        wait_until(lambda: len(on_server.store.client.pubsub_channels()) == 1)
        assert parent.communicate(timeout=PATIENCE) == ("", "")
    assert child not in on_server.holders()


PROGRAMS = {
    "asyncio": """
        import asyncio, anypool

        async def main():
            async with anypool.AsyncPool(object, id, global_cap=CAP) as pool:
                waiter = asyncio.ensure_future(pool.acquire(None))
                await asyncio.sleep(0.05)
                print("running", waiter.done(), flush=True)
                await (await waiter).release()

        asyncio.run(main())
    """,
    "gevent": """
        from gevent import monkey; monkey.patch_all()
        import gevent, anypool

        with anypool.Pool(object, id, global_cap=CAP) as pool:
            waiter = gevent.spawn(pool.acquire, None)
            gevent.sleep(0.05)
            print("running", waiter.ready(), flush=True)
            waiter.get().release()
    """,
}


@pytest.mark.parametrize("host", PROGRAMS)
def test_an_event_loop_runs_on_while_its_pool_waits_for_a_permit(scene, host):
    holder = scene.member(1).hold("a")
    cap = f"anypool.GlobalCap({NAME!r}, 1, store={scene.store.address!r})"
    command = [sys.executable, "-c", textwrap.dedent(PROGRAMS[host]).replace("CAP", cap)]
    process = scene.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    )
    scene.callback(process.kill)
    assert process.stdout.readline() == "running False\n"
    scene.wait_until_waiting(process)
    holder.release()
    assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == ("", 0)
    assert process.pid not in scene.holders()
    assert scene.backend.count() == 0
