"""anypool.psycopg under fork, Ctrl-C and exit, and as a user first meets it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from processes import running
from support import PATIENCE
from test_docs import examples, promised_output

HERE = Path(__file__).parent
PAGES = ["docs/guides/databases.md", "docs/reference/psycopg.md"]


def run(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )


@pytest.mark.parametrize(
    "scenario",
    [
        "fork_in_a_block",
        "fork_without_hooks",
        "fork_beside_a_loop",
        "interrupts",
        "exit_without_closing",
    ],
)
def test_scenario(postgres, scenario):
    command = "-Werror", HERE / "psycopg_programs.py", scenario, postgres.address
    with running(*command) as (process, _):
        assert process.wait(3 * PATIENCE) == 0


@pytest.mark.parametrize("code", examples("python", PAGES, having="DATABASE_URL"))
def test_an_example_in_the_docs_prints_what_it_says(postgres, code):
    result = run("-Werror", "-c", code, DATABASE_URL=postgres.address)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == promised_output(code)


@pytest.mark.parametrize(("extra", "missing"), [("psycopg", "psycopg_pool"), ("django", "django")])
def test_a_missing_library_names_the_extra(extra, missing):
    result = run("-c", f"import sys; sys.modules[{missing!r}] = None; import anypool.{extra}")
    assert result.stderr.endswith(
        f"needs {missing}: install anypool again with [{extra}] after the name of its wheel or "
        f"sdist, or, in a clone of anypool, run pip install '.[{extra}]'\n"
    )


def test_a_type_checker_knows_the_class_of_the_connections(tmp_path):
    program = """
from typing import assert_type
from psycopg import AsyncConnection, Connection
from psycopg.rows import DictRow, TupleRow
from anypool.psycopg import AsyncConnectionPool, ConnectionPool

assert_type(ConnectionPool().getconn(), Connection[TupleRow])
with ConnectionPool(connection_class=Connection[DictRow]) as pool, pool.connection() as connection:
    assert_type(connection, Connection[DictRow])
with ConnectionPool.with_options(leak_timeout=60)() as watched:
    assert_type(watched.getconn(), Connection[TupleRow])

async def main() -> None:
    async with AsyncConnectionPool(connection_class=AsyncConnection[DictRow]) as pool:
        assert_type(await pool.getconn(), AsyncConnection[DictRow])
"""
    options = "--strict", "--config-file=", f"--cache-dir={tmp_path}", "--follow-imports=silent"
    result = run("-m", "mypy", *options, "-c", program, MYPYPATH=str(HERE.parents[1] / "python"))
    assert result.returncode == 0, result.stdout
