"""What a type checker makes of the package."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import anypool

# Under --strict an ignore that is not needed is an error, so each stands for a refusal.
PROGRAM = """
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import assert_type

from anypool import ItemPool, KeyedPool, Lease, Pool, Stats, ThreadBound
from anypool.testing import FakeFactory, FakeResource, ManualClock, override

def connect() -> sqlite3.Connection:
    return sqlite3.connect(":memory:")

def takes_a_string(resource: str) -> None: ...

with Pool(connect, validate=lambda db: db.execute("select 1"), max_lifetime=timedelta(1)) as pool:
    assert_type(pool, Pool[sqlite3.Connection])
    assert_type(pool.acquire(), Lease[sqlite3.Connection])
    assert_type(pool.acquire(None).resource, sqlite3.Connection)
    assert_type(pool.stats(), Stats)
    assert_type(pool.close(), bool)
    with pool.acquire(timeout=5) as connection:
        assert_type(connection, sqlite3.Connection)

def dial(host: str) -> bytes:
    return b""

keyed = KeyedPool(dial, max_per_key=2)
assert_type(keyed.acquire("db", timeout=5), Lease[bytes])
keyed.acquire(5)  # type: ignore[arg-type]
KeyedPool(dial, min_idle=1)  # type: ignore[call-arg]

assert_type(FakeFactory().pool(clock=ManualClock(), fail_fast="auto"), Pool[FakeResource])

Pool(connect, maxsize=4)  # type: ignore[call-arg]
Pool(connect, max_size="4")  # type: ignore[arg-type]
Pool(connect, fail_fast="yes")  # type: ignore[arg-type]
Pool(connect, takes_a_string)  # type: ignore[misc]
Pool(connect, reset=lambda db: db.roll_back())  # type: ignore[attr-defined]
pool.acquire("5")  # type: ignore[arg-type]
pool.stats().size = 1  # type: ignore[misc]
override(maxsize=1)  # type: ignore[call-arg]
FakeFactory().fail_next("close")  # type: ignore[arg-type]

@contextmanager
def tunnel(host: str) -> Iterator[int]:
    yield 22

assert_type(Pool.from_context(lambda: tunnel("db"), lambda port: port + 1), Pool[int])
assert_type(Pool.from_context(connect, max_size=1), Pool[sqlite3.Connection])
assert_type(KeyedPool.from_context(tunnel, max_per_key=1), KeyedPool[str, int])
assert_type(ThreadBound.from_context(lambda: tunnel("db")), ThreadBound[int])
Pool.from_context(connect, destroy=print)  # type: ignore[call-arg]
Pool.from_context(lambda: 1)  # type: ignore[arg-type, return-value]

assert_type(ItemPool(["a", "b"], min_idle=1), ItemPool[str, str])
assert_type(ItemPool({"a": 1.5}).acquire(prefer="a"), Lease[float])
assert_type(ItemPool({1: "db"}, dial), ItemPool[int, bytes])
assert_type(ItemPool(["db"], dial).acquire_many(2, among=["db"]), Lease[list[bytes]])
assert_type(ItemPool(["db"], dial).run(bytes.hex, retry_on=OSError), str)
assert_type(ItemPool.from_context({1: "db"}, tunnel), ItemPool[int, int])
ItemPool(["a"]).acquire(among=[1])  # type: ignore[list-item]
ItemPool([1], dial)  # type: ignore[arg-type]
"""

ASYNC_PROGRAM = """
import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import assert_type

from anypool import AsyncItemPool, AsyncKeyedPool, AsyncLease, AsyncPool, Pool, ThreadBound

async def connect() -> bytes:
    return b""

async def check(resource: bytes) -> bool:
    return True

def count(connection: sqlite3.Connection, table: str) -> int:
    return 0

async def dial(host: str) -> bytes:
    return b""

@asynccontextmanager
async def session(user: str = "") -> AsyncIterator[bytes]:
    yield b""

assert_type(AsyncPool.from_context(session, validate=check), AsyncPool[bytes])
assert_type(AsyncPool.from_context(asyncio.TaskGroup), AsyncPool[asyncio.TaskGroup])
assert_type(AsyncPool.from_context(lambda: sqlite3.connect("")), AsyncPool[sqlite3.Connection])
assert_type(AsyncPool.from_context(lambda: nullcontext(1.5)), AsyncPool[float])
assert_type(AsyncKeyedPool.from_context(session), AsyncKeyedPool[str, bytes])

assert_type(AsyncItemPool.from_context(["ann"], session), AsyncItemPool[str, bytes])

async def main() -> None:
    assert_type(await AsyncItemPool(["a"]).run(dial), bytes)
    assert_type(await AsyncItemPool({1: "db"}, dial).acquire_many(2), AsyncLease[list[bytes]])
    assert_type(await AsyncKeyedPool(dial).acquire("db"), AsyncLease[bytes])
    assert_type(AsyncPool(connect, validate=check), AsyncPool[bytes])
    assert_type(AsyncPool(lambda: connect()), AsyncPool[bytes])
    assert_type(AsyncPool(lambda: 1.5), AsyncPool[float])
    async with AsyncPool(connect) as pool, pool.acquire(timeout=1) as resource:
        assert_type(resource, bytes)
        assert_type(await pool.acquire(), AsyncLease[bytes])
        assert_type((await asyncio.create_task(pool.acquire())).resource, bytes)
    AsyncPool(connect, max_size="4")  # type: ignore[call-overload]
    with pool.acquire():  # type: ignore[attr-defined]
        pass

with Pool(lambda: ThreadBound(lambda: sqlite3.connect(""))).acquire() as bound:
    assert_type(bound.call(count, table="users"), int)
    bound.call(count, 3)  # type: ignore[arg-type]
"""


@pytest.mark.parametrize("program", [PROGRAM, ASYNC_PROGRAM], ids=["threads", "async"])
def test_mypy_infers_the_resource_and_refuses_misuse(program, tmp_path):
    (tmp_path / "program.py").write_text(program)
    # mypy cannot follow the import hook of an editable install. On this path, it still insists on
    # py.typed.
    environment = os.environ | {"PYTHONPATH": str(Path(anypool.__file__).parents[1])}
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.stdout == "Success: no issues found in 1 source file\n", result.stderr
