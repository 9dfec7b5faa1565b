"""A type checker infers what an AsyncPool lends and what a ThreadBound returns."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import asyncio
import sqlite3
from typing import assert_type

from anypool import AsyncLease, AsyncPool, Pool, ThreadBound

async def connect() -> bytes:
    return b""

async def check(resource: bytes) -> bool:
    return True

def count(connection: sqlite3.Connection, table: str) -> int:
    return 0

async def main() -> None:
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


def test_mypy_infers_the_types_and_finds_the_mistakes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    package = Path(__file__).parents[2] / "python"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nstrict = true\nmypy_path = {package}\n")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
