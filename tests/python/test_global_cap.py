"""GlobalCap as a Python program sees it. The pools of one process stand for many processes."""

import asyncio
import copy
import dataclasses
import enum
import io
import multiprocessing
import os
import pickle
import re
import socket
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
from async_support import until
from capped import broken_cap, holdings, new_cap, rival, wait_for_holdings, waiting_for_permits
from support import (
    ONE_CREATE,
    PATIENCE,
    destroyed_by,
    fill,
    in_thread,
    queue_waiter,
    run_together,
    use,
    wait_until,
)

import anypool
import anypool.dbapi
from anypool import GlobalCap, KeyedPool, PoolError, PoolTimeout
from anypool._cap.global_cap import encode_key
from anypool.testing import override


@pytest.fixture
def cap(tmp_path):
    return new_cap(tmp_path, 1)


def keyed(cap, name="keyed", **options):
    return KeyedPool(lambda key: io.StringIO(), name=name, global_cap=cap, **ONE_CREATE | options)


def timeout_naming(words, acquire):
    """A message says what the pool has heard from the store, which a short wait may precede."""

    def attempt():
        with pytest.raises(PoolTimeout) as caught:
            acquire(0.02)
        return words in str(caught.value) and str(caught.value)

    return wait_until(attempt)


# --- Arguments ---


async def limit_of_async(key):
    return 1


class Client:
    def execute_command(self, *words):
        raise AssertionError("a cap connects to nothing until it is used")

    pubsub = execute_command


class AsyncClient(Client):
    async def execute_command(self, *words):
        pass


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"name": b"db"}, TypeError, "name must be a string, not bytes"),
        ({"limit": "40"}, TypeError, "limit must be an integer or None, not str"),
        ({"limit": True}, TypeError, "limit must be an integer or None, not bool"),
        ({"limit": 0}, ValueError, "limit must be from 1 to 1000000, not 0"),
        ({"limit": 10**30}, ValueError, "limit must be from 1 to 1000000"),
        ({"per_key": 0}, ValueError, "per_key must be from 1 to 1000000, not 0"),
        ({"per_key": 10**30}, ValueError, "per_key must be from 1"),
        ({"per_key": -(10**30)}, ValueError, "per_key must be from 1"),
        ({"per_key": {"a": 1}}, TypeError, "per_key must be an integer or a function, not dict"),
        ({"per_key": lambda: 1}, TypeError, "per_key must take one argument, the key"),
        ({"per_key": limit_of_async}, TypeError, "per_key must be a plain function"),
        ({"ttl": 0}, ValueError, "ttl must be from 100 ms to a day"),
        ({"ttl": timedelta(days=2)}, ValueError, "ttl must be from 100 ms to a day"),
        ({"ttl": None}, TypeError, "ttl must be a number of seconds or a timedelta"),
        ({"fail_open": "no"}, TypeError, "fail_open must be True or False, not str"),
        ({"store": 6379}, TypeError, "store must be a directory, a URL, or a redis-py"),
        ({"store": " "}, ValueError, "store must not be empty"),
        ({"store": "a\0b"}, ValueError, "NUL"),
        ({"store": "cache:6379"}, ValueError, "store looks like an address"),
        ({"store": "http://cache"}, ValueError, "does not begin with redis://"),
        ({"store": AsyncClient()}, TypeError, "store must be a synchronous client"),
    ],
)
def test_a_bad_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        GlobalCap(**{"name": "db", "limit": 4} | arguments)


@pytest.mark.parametrize("store", ["redis:/:Secret@cache", "redis//:Secret@cache", ":Secret@cache"])
def test_a_mistyped_url_is_not_taken_for_a_directory_or_quoted(store):
    with pytest.raises(ValueError, match="looks like an address") as caught:
        GlobalCap("db", 4, store=store)
    assert "Secret" not in str(caught.value)


MAY_NOT_BE_DIRECTORIES = {
    "looks like an address": [
        *("REDIS_URL=redis://:Secret@cache", "redis ://cache", Path("redis://:Secret@cache/0")),
        *("/srv/redis:/cache", ":6379", "[::1]", "10.0.0.7", Path("10.0.0.7"), Path("localhost")),
        *("cache", "cache.internal/0", "None"),
    ],
    "begins or ends with": ['"redis://:Secret@cache"', "\ufeffredis://cache", " /caps", "/caps\n"],
    "has not been expanded": ["${REDIS_URL}", "$HOME/caps", Path("%TEMP%/caps"), "{{ store }}"],
}


@pytest.mark.parametrize("message", MAY_NOT_BE_DIRECTORIES)
def test_text_that_may_not_mean_a_directory_is_refused(message):
    for store in MAY_NOT_BE_DIRECTORIES[message]:
        with pytest.raises(ValueError, match=message) as caught:
            GlobalCap("db", 4, store=store)
        assert "Secret" not in str(caught.value)


@pytest.mark.skipif(os.name == "nt", reason="Windows guesses another user's home")
def test_an_unknown_home_is_a_value_error():
    with pytest.raises(ValueError, match="home directory is not known"):
        GlobalCap("db", 4, store="~no-such-user/caps")


def test_a_cap_pickles_whatever_the_working_directory_is_called(tmp_path, monkeypatch):
    (tmp_path / "$work").mkdir()
    monkeypatch.chdir(tmp_path / "$work")
    cap = GlobalCap("db", 4, store="./caps")
    assert repr(pickle.loads(pickle.dumps(cap))) == repr(cap)


def test_a_pool_refuses_what_makes_no_sense(tmp_path):
    with pytest.raises(TypeError, match=r"global_cap must be an anypool\.GlobalCap, not int"):
        anypool.Pool(object, global_cap=40)
    with pytest.raises(ValueError, match="a global_cap with per_key is only for a keyed pool"):
        rival(GlobalCap("db", 4, store=tmp_path, per_key=2))


def test_nothing_touches_the_store_until_a_pool_is_used(tmp_path):
    cap = GlobalCap("db", 4, store=(store := tmp_path / "new"))
    rival(cap).close()
    assert (cap.name, cap.limit, repr(cap)) == ("db", 4, f"<GlobalCap 'db': 4 in {store}>")
    assert list(tmp_path.iterdir()) == cap.holders() == []


def test_every_way_to_write_a_directory_gives_the_same_cap(cap, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    spellings = Path("caps"), "./caps", "caps/", "~/caps"
    others = [GlobalCap("orders", 1, store=each) for each in spellings]
    monkeypatch.chdir("/")
    with rival(cap) as pool, pool.acquire():
        for other in others:
            wait_for_holdings(other, {"rival": 1})


def test_any_text_is_a_name_and_never_a_path(tmp_path):
    names = ["", "../up", "a\0b", "a\0c", "a", "\ud800", "é" * 999 + "1", "é" * 999 + "2"]
    caps = [GlobalCap(name, 1, store=tmp_path / "caps") for name in names]
    pools = [rival(cap) for cap in caps]
    leases = run_together(len(pools), lambda number: pools[number].acquire())
    assert [cap.name for cap in caps] == names
    assert [each.name for each in tmp_path.iterdir()] == ["caps"]
    for pool, lease in zip(pools, leases, strict=True):
        lease.release()
        pool.close()


# --- Each kind of pool ---


@pytest.mark.parametrize("key", [(), ("a",)], ids=["Pool", "KeyedPool"])
def test_a_pool_waits_for_a_permit_and_then_gives_way(cap, factory, events, key):
    kind = KeyedPool if key else anypool.Pool
    options = {"global_cap": cap, "on_event": events.append, "name": "own"}
    with kind(lambda *_: factory.create(), factory.destroy, **options) as pool, rival(cap) as other:
        with other.acquire():
            waiter = in_thread(pool.acquire, *key, PATIENCE)
            wait_until(lambda: waiting_for_permits(cap) == 1)
            assert factory.calls == []
        waiter.result(PATIENCE).release()
        with other.acquire():
            assert len(factory.destroyed) == 1
    assert destroyed_by(pool) == {"gave_way": 1}
    assert [(each.kind, each.reason) for each in events] == [
        ("created", None),
        ("destroyed", "gave_way"),
    ]
    assert cap.holders() == []


@pytest.mark.anyio
@pytest.mark.parametrize("key", [(), ("a",)], ids=["AsyncPool", "AsyncKeyedPool"])
async def test_an_async_pool_waits_for_a_permit_and_then_gives_way(cap, factory, key):
    async def create(*_):
        return factory.create()

    kind = anypool.AsyncKeyedPool if key else anypool.AsyncPool
    with rival(cap) as other:
        async with kind(create, factory.destroy, global_cap=cap) as pool:
            with other.acquire():
                waiter = asyncio.create_task(pool.acquire(*key, PATIENCE))
                await until(lambda: waiting_for_permits(cap) == 1)
                assert factory.calls == []
            async with await waiter:
                assert destroyed_by(other) == {"gave_way": 1}
            taking = in_thread(use, other)
            await until(taking.done)
            assert taking.result()
    assert destroyed_by(pool) == {"gave_way": 1}


def test_a_dbapi_pool_takes_a_cap(cap):
    connect = partial(sqlite3.connect, ":memory:", check_same_thread=False)
    with anypool.dbapi.pool(connect, global_cap=cap, tenure=0.01) as pool, rival(cap) as other:
        connection = use(pool)
        use(other)
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.execute("SELECT 1")


def test_a_dropped_pool_gives_its_permits_back(cap):
    use(rival(cap))
    wait_until(lambda: cap.holders() == [])


def test_a_pool_whose_loop_has_ended_keeps_no_permit(cap):
    pool = anypool.AsyncPool(io.StringIO, global_cap=cap)

    async def borrow():
        async with pool.acquire(PATIENCE):
            pass

    for _ in range(2):
        asyncio.run(borrow())
        wait_for_holdings(cap, {})


# --- Keys ---


class Partner(NamedTuple):
    host: str
    port: int | None


class Region(enum.StrEnum):
    EU = "eu"


@pytest.mark.parametrize(
    ("key", "encoded"),
    [
        (b"\0\xff", b"\0\xff"),
        ("né", b"n\xc3\xa9"),
        ("\ud800", b"\xed\xa0\x80"),
        (Region.EU, b"eu"),
        (-22, b"-22"),
        (True, b"1"),  # since it equals 1
        ((), b""),
        (Partner("db", 22), b"2:db,2:22,"),
        (("a", ("b", "")), b"1:a,7:1:b,0:,,"),
    ],
)
def test_a_key_has_the_documented_encoding(key, encoded):
    assert encode_key(key) == encoded


@pytest.mark.parametrize(("key", "kind"), [(1.5, "float"), (Partner("db", None), "NoneType")])
def test_only_per_key_needs_a_key_that_other_processes_can_know(tmp_path, key, kind):
    with keyed(new_cap(tmp_path, 2, per_key=1)) as pool:
        with pytest.raises(TypeError, match=f"with per_key, .* a key must be .* not of {kind}$"):
            pool.acquire(key)
        assert pool.keys() == []
    with keyed(new_cap(tmp_path, 2)) as pool, pool.acquire(key, PATIENCE):
        assert pool.keys() == [key]


def test_per_key_limits_each_key_in_all_pools_together(tmp_path):
    cap = new_cap(tmp_path, 9, per_key=2)
    with keyed(cap, "one") as one, keyed(cap, "two") as two:
        with one.acquire(("Secret", 22)), two.acquire((b"Secret", "22")), two.acquire("other"):
            message = timeout_naming("3 of 9 held", partial(one.acquire, ("Secret", 22)))
            waiter = in_thread(one.acquire, ("Secret", 22), PATIENCE)
            rows = [row.read_text() for row in tmp_path.rglob("*.row")]
        waiter.result(PATIENCE).release()
    assert "(per_key 2)" in message
    assert len(rows) == 2
    assert "Secret" not in message + "".join(rows)


def test_a_function_gives_each_key_its_limit_and_is_asked_once(tmp_path):
    asked = []
    cap = new_cap(tmp_path, 9, per_key=lambda key: asked.append(key) or len(key))
    with keyed(cap) as pool, pool.acquire("a"), pool.acquire("bb"), pool.acquire("bb"):
        for key in "a", "bb":
            timeout_naming(f"(per_key {len(key)})", partial(pool.acquire, key))
        assert pool.stats().size == 3
    assert asked == ["a", "bb"]


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        ("mistyped", KeyError, "mistyped"),
        ("zero", ValueError, "a key's per_key must be from 1 to 1000000, not 0"),
        ("none", TypeError, "a key's per_key must be an integer, not NoneType"),
    ],
)
def test_a_function_that_fails_costs_no_resource(tmp_path, key, error, message):
    cap = new_cap(tmp_path, 1, per_key={"good": 1, "zero": 0, "none": None}.__getitem__)
    with keyed(cap) as pool:
        pool.acquire("good").release()
        with pytest.raises(error, match=message):
            pool.acquire(key)
        assert (pool.keys(), pool.stats().idle) == (["good"], 1)


# --- Holders, messages and events ---


def test_holders_lists_each_pool_with_those_that_hold_most_first(tmp_path):
    cap, odd = new_cap(tmp_path, 3), "a b%20\n<é>"
    with rival(cap, "few") as few, rival(new_cap(tmp_path, 5), odd) as many:
        with few.acquire(), many.acquire(), many.acquire():
            waiter = queue_waiter(few)
            here = socket.gethostname(), os.getpid()
            expected = [(*here, odd, 2, 0, 5), (*here, "few", 1, 1, 3)]
            wait_until(lambda: list(map(dataclasses.astuple, cap.holders())) == expected)
            first = cap.holders()[0]
        waiter.result(PATIENCE).release()
    assert list(dataclasses.asdict(first)) == ["host", "pid", "pool", "held", "waiting", "limit"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.held = 0


def test_a_store_that_cannot_be_used_is_named_at_once(tmp_path, events):
    cap, named = broken_cap(tmp_path), re.escape(f"its store {tmp_path / 'file'} cannot be used")
    with closing(rival(cap, on_event=events.append, min_idle=1)) as pool:
        for call in pool.acquire, pool.wait_ready, cap.holders:
            with pytest.raises(PoolError, match=f"global cap 'orders': {named}") as caught:
                call()
            assert type(caught.value) is PoolError
    [warning] = events
    assert warning.kind == "warning"
    assert re.search(named, warning.message)


def test_with_fail_open_a_pool_does_without_its_store(tmp_path):
    with rival(broken_cap(tmp_path, fail_open=True), max_size=3) as pool:
        assert len(set(fill(pool, 3))) == 3


# --- Pickling and the testing kit ---


def holdings_in_a_lease(pool, cap):
    with pool.acquire():
        return os.getpid(), wait_until(lambda: [each.pid for each in cap.holders() if each.held])


def test_a_pickled_pool_shares_the_cap_from_another_process(cap):
    spawn = multiprocessing.get_context("spawn")
    with rival(cap, tenure=0.5) as pool, ProcessPoolExecutor(1, spawn) as worker:
        use(pool)
        pid, holders = worker.submit(holdings_in_a_lease, pool, cap).result(PATIENCE)
        assert (holders, destroyed_by(pool)) == ([pid], {"gave_way": 1})


def test_a_cap_pickles_with_all_its_arguments(tmp_path):
    cap = GlobalCap("db", 4, store=tmp_path, per_key=len, ttl=timedelta(hours=1), fail_open=True)
    assert pickle.loads(pickle.dumps(cap))._arguments == cap._arguments


def test_a_cap_without_a_limit_says_so_and_pickles(tmp_path):
    cap = pickle.loads(pickle.dumps(GlobalCap("api", store=tmp_path)))
    assert (cap.limit, repr(cap)) == (None, f"<GlobalCap 'api': no limit in {tmp_path}>")


def test_a_cap_with_a_client_copies_but_does_not_pickle():
    cap = GlobalCap("db", 4, store=Client())
    assert copy.copy(cap) is copy.deepcopy(cap) is cap
    for thing in cap, rival(cap):
        with pytest.raises(TypeError, match="given a client cannot be pickled: give it a URL"):
            pickle.dumps(thing)


def test_an_override_removes_the_cap_for_its_length(tmp_path):
    cap = broken_cap(tmp_path)
    with rival(cap, tenure=1) as earlier:
        with override(), keyed(cap) as later:
            assert len(fill(earlier, 3)) == 3
            later.acquire(1.5).release()
        with pytest.raises(PoolError, match="cannot be used"):
            earlier.acquire()


def test_an_override_may_give_a_cap(cap, tmp_path):
    with rival(broken_cap(tmp_path)) as pool:
        with override(only="rival", global_cap=cap), pool.acquire():
            wait_for_holdings(cap, {"rival": 1})
        assert holdings(cap) == {}
