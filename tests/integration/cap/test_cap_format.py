"""Holds both stores to format 1, as docs/internals/formats.md gives it."""

import fcntl
import json
import re
import shutil
import time

import pytest
from cap_scene import BRIEFLY, HASH, HERE, NAME
from support import PATIENCE, wait_until

import anypool

RELEASED = HERE.parents[1] / "data/cap-format-1"
POOL = "orders 100% ☃"
KEYS = {"é": "é".encode(), b"\xff": b"\xff", 22: b"22", ("db", 22): b"2:db,2:22,"}


def siphash(key, data):
    """SipHash-1-3, apart from the core's."""
    constants = [b"somepseu", b"dorandom", b"lygenera", b"tedbytes"]
    v = [int.from_bytes(word) ^ key[index % 2] for index, word in enumerate(constants)]

    def rotate(word, bits):
        return (word << bits | word >> 64 - bits) % 2**64

    def mix():
        for a, b, bits, turn in (0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32):
            total = (v[a] + v[b]) % 2**64
            v[a], v[b] = rotate(total, turn), rotate(v[b], bits) ^ total

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for start in range(0, len(padded), 8):
        word = int.from_bytes(padded[start : start + 8], "little")
        v[3] ^= word
        mix()
        v[0] ^= word
    v[2] ^= 0xFF
    for _ in range(3):
        mix()
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def sealed(lines):
    return lines + b"end %016x\n" % siphash((0, 0), lines)


def revive(scene, sample=RELEASED):
    """Fills the store as it was, with its member alive."""
    store = scene.store
    if store.is_server:
        for key, fields in json.loads((sample / "server.json").read_text()).items():
            if key.endswith((":meta", ":rows")):
                store.client.hset(key, mapping=fields)
            else:
                store.client.zadd(key, fields)
        # Another server would wait for the member to report.
        store.client.hset(store.key("meta"), "server", store.client.info("server")["run_id"])
        ends = dict.fromkeys(store.rows(), store.now() + 600_000)
        store.client.zadd(store.key("expiries"), ends)
        store.client.zadd(store.key("renewals"), ends, xx=True)
    else:
        shutil.copytree(sample / store.folder.name, store.folder, dirs_exist_ok=True)
        store.folder.chmod(0o700)
        for row in store.folder.glob("*.row"):
            fcntl.flock(scene.enter_context(row.open()), fcntl.LOCK_EX)


def keyed_pool(scene, limit=5, **options):
    cap = anypool.GlobalCap(NAME, limit, per_key=1, store=scene.store.address)
    return scene.enter_context(anypool.KeyedPool(lambda key: [], global_cap=cap, **options))


def described(scene):
    holders = anypool.GlobalCap(NAME, 1, store=scene.store.address).holders()
    return [(each.host, each.pid, each.pool, each.held, each.limit) for each in holders]


def test_a_released_members_permits_count(scene):
    revive(scene)
    assert described(scene) == [("vm", 22544, POOL, 4, 5)]
    pool = keyed_pool(scene)
    pool.acquire("another", PATIENCE).discard()
    for key in KEYS:
        with pytest.raises(anypool.PoolTimeout, match="4 by vm pid 22544"):
            pool.acquire(key, BRIEFLY / 2)


def test_the_permits_in_a_stored_page_count(scene):
    revive(scene, RELEASED / "with-a-page")
    assert [each[2:] for each in described(scene)] == [("orders", 130, 200)]
    pool = keyed_pool(scene, 200)
    pool.acquire(130, PATIENCE).discard()
    with pytest.raises(anypool.PoolTimeout, match="130 by"):
        pool.acquire(129, BRIEFLY / 2)


def move_rests_an_hour_ahead(store):
    """The sample's have ended by now."""
    end = time.time_ns() + 3600 * 10**9
    if store.is_server:
        store.client.zadd(store.key("rests"), dict.fromkeys(store.rests(), end // 10**6))
    else:
        for rest in list(store.folder.glob("*.rest")):
            rest.rename(rest.with_name(re.sub(r"\.[\da-f]{16}\.", f".{end:016x}.", rest.name)))


def test_stored_items_choices_and_rests_count(scene):
    revive(scene, RELEASED / "with-items")
    move_rests_an_hour_ahead(scene.store)
    cap = anypool.GlobalCap(NAME, per_key=1, store=scene.store.address)
    holders = [(each.held, each.waiting, each.limit) for each in cap.holders()]
    assert holders == [(2, 0, None), (0, 1, None)]
    pool = scene.enter_context(anypool.ItemPool(list("abcd"), global_cap=cap))
    assert scene.enter_context(pool.acquire(PATIENCE)) == "d"
    assert [key for key in "abcd" if pool.stats(key).resting] == ["c"]
    with pytest.raises(anypool.PoolTimeout, match="2 by vm"):
        pool.acquire(BRIEFLY / 2)


def test_a_row_lists_the_checksum_of_a_page_that_has_the_next_id(scene):
    pool = keyed_pool(scene, 200, max_size=200)
    for key in range(129):
        scene.enter_context(pool.acquire(key, PATIENCE))
    member, page_id = sorted(scene.store.rows())
    assert (member[12:], page_id) == ("0001", member[:12] + "0002")

    def agree():
        rows = scene.store.rows()
        lines = rows[page_id].partition(b"end ")[0]
        assert lines.count(b"\nkey ") == 1
        return b"\npage %016x\nend " % siphash((0, 0), lines) in rows[member]

    wait_until(agree)


def test_what_a_later_release_may_add_to_a_row_is_skipped(scene):
    revive(scene)
    ((member, row),) = scene.store.rows().items()
    first, *lines = row[: row.index(b"end ")].splitlines()
    lines = [first, b"members 7", *(line + b" 7 more" for line in lines), b"keys 7", b""]
    scene.store.overwrite_row(member, sealed(b"\n".join(lines)))
    assert described(scene) == [("vm", 22544, POOL, 4, 5)]


def test_this_release_writes_what_the_docs_say(scene):
    assert f"{siphash((1, 0), NAME.encode()):016x}{siphash((2, 0), NAME.encode()):016x}" == HASH
    pool = keyed_pool(scene, name=POOL)
    for key in KEYS:
        scene.enter_context(pool.acquire(key, PATIENCE))
    ((member, row),) = scene.store.rows().items()
    lines = row[: row.index(b"\nend ") + 1]
    assert re.fullmatch(r"[\da-f]{16}", member)
    assert row.startswith(sealed(lines))

    page = (HERE.parents[2] / "docs/internals/formats.md").read_text()
    fields = {
        kind: re.findall(r"<(\w+)>", re.search(rf"^{kind} <.*", page, re.M)[0])
        for kind in ("member", "key")
    }
    first, *rest = map(str.split, lines.decode().splitlines())
    own, *keys = (dict(zip(fields[kind], words, strict=True)) for kind, *words in rest)
    assert first == ["anypool", "1"]
    assert (own["pool"], own["limit"], own["per_key"]) == ("orders%20100%25%20%e2%98%83", "5", "1")
    assert {key["hash"]: int(key["held"]) + int(key["claimed"]) for key in keys} == {
        f"{siphash((0, 0), encoded) | 1:016x}": 1 for encoded in KEYS.values()
    }
