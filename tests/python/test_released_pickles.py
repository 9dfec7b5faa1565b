"""What the release pickled still loads and works. test_pq_python.py covers the pq pool."""

import asyncio
import io
import pickle
import subprocess
import sys

import pickle_samples
import pytest
from pickle_samples import CAP, ERRORS, EVENT, EVERY_OPTION, HOLDER, LEASE_INFO, Greetings, load
from support import PATIENCE, use, wait_until

import anypool
from anypool._errors import ClosedByExit


def test_a_pool():
    with load("Pool") as pool:
        assert (type(pool), pool.name, pool.stats().max_size) == (anypool.Pool, "sample", 3)
        assert use(pool).getvalue() == ""


def test_a_keyed_pool():
    with load("KeyedPool") as pool, pool.acquire("a") as resource, pool.acquire("a"):
        assert (type(pool), resource.getvalue()) == (anypool.KeyedPool, "a")
        with pytest.raises(anypool.PoolTimeout):
            pool.acquire("a", 0.01)


def test_a_keyed_pool_with_a_budget_and_limits_for_a_key():
    with load("key-limits") as pool:
        now = pool.stats("abc")
        assert (now.idle, now.max_size, now.weight, now.max_weight) == (2, 3, 6, 9)


@pytest.mark.parametrize(("kind", "key"), [("AsyncPool", ()), ("AsyncKeyedPool", ("a",))])
def test_an_async_pool(kind, key):
    async def borrow():
        async with load(kind) as pool, pool.acquire(*key) as resource:
            return type(pool), resource.getvalue()

    assert asyncio.run(borrow()) == (getattr(anypool, kind), "".join(key))


def test_an_item_pool():
    with load("ItemPool") as pool, pool.acquire_many(2) as items, pool.acquire(0, among=["b"]) as b:
        assert (type(pool), sorted(items), b) == (anypool.ItemPool, [1, 2], 2)


def test_an_async_item_pool():
    async def borrow():
        async with load("AsyncItemPool") as pool:
            return await pool.run(io.StringIO.getvalue), pool.stats("a").max_size

    assert asyncio.run(borrow()) == ("a", 2)


def test_a_pool_of_context_managers():
    with load("from-context") as pool, pool.acquire("a") as resource:
        assert resource == "a"


def test_a_pool_of_processes():
    """No program has the same name on every system, so it gets only as far as looking for one."""
    with load("process") as pool, pytest.raises(anypool.CreateError) as caught:
        pool.acquire()
    assert caught.value.__cause__.filename == "no-such-program"


def test_a_pool_with_a_global_cap_and_a_holder():
    pool = load("global-cap")  # it is not started, since its store is not the test's own
    cap = pool._host.config.options["global_cap"]
    pool.close()
    assert (type(cap), cap._arguments, load("Holder")) == (anypool.GlobalCap, CAP, HOLDER)


@pytest.mark.parametrize("loads", ["loads", "_loads"])
@pytest.mark.parametrize(
    ("module", "name"),
    [("_base", "pools"), ("_common.pool", "pools"), ("_common.global_cap", "Holder")],
)
def test_a_name_that_has_moved_loads_before_anypool_has_been_imported(loads, module, name):
    data = f"canypool.{module}\n{name}\n.".encode()
    code = f"import pickle; print(pickle.{loads}({data!r}).__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [name]


def test_a_subclass_with_state():
    with load("subclass") as pool:
        assert (type(pool), use(pool).getvalue()) == (Greetings, "hello!")


def test_a_pool_with_every_option():
    with load("every-option") as pool:
        assert pool._host.config.options == EVERY_OPTION
        pool.resize(max_size=1)
        with pool.acquire() as resource:
            resource.append("left over")
        assert use(pool) is resource
        assert resource == []
        wait_until(lambda: "created" in [event.kind for event in pickle_samples.events])


@pytest.mark.parametrize(("name", "query"), [("dbapi", "SELECT 1"), ("dbapi-query", "SELECT 2")])
def test_a_dbapi_pool(name, query):
    statements = []
    with load(name) as pool:
        pool.resize(max_size=1)
        with pool.acquire(PATIENCE) as connection:
            connection.set_trace_callback(statements.append)
        assert use(pool) is connection
    assert query in statements


def test_stats():
    stats = load("Stats")
    assert (type(stats), stats.in_use, stats.max_size) == (anypool.Stats, 1, 2)
    assert stats.destroyed_by["idle"] == 0
    assert pickle.loads(pickle.dumps(stats)) == stats


def test_an_event_and_a_lease_info():
    assert (load("Event"), load("LeaseInfo")) == (EVENT, LEASE_INFO)


@pytest.mark.parametrize("kind", [*(getattr(anypool, name) for name in ERRORS), ClosedByExit])
def test_an_error(kind):
    error = load(kind.__name__)
    assert (type(error), str(error)) == (kind, "the message")
