"""Pools of SQLite connections and of subprocesses."""

import asyncio
import multiprocessing
import signal
import sqlite3
import subprocess
import sys
import time
from functools import partial

import pytest
from support import PATIENCE, fill, of_kind, run_together, use

from anypool import AsyncPool, CreateError, Pool, ThreadBound

CAT = [sys.executable, "-uSc", "import sys; sys.stdout.writelines(sys.stdin)"]


@pytest.fixture
def connections(tmp_path):
    def connect():
        connection = sqlite3.connect(tmp_path / "db", timeout=PATIENCE, check_same_thread=False)
        connection.execute("pragma synchronous = off")
        connection.execute("create table if not exists visits (visitor)")
        return connection

    def ping(connection):
        return connection.execute("select 1").fetchone()

    with Pool(connect, None, ping, sqlite3.Connection.rollback, max_size=3) as pool:
        yield pool


def count_visits(pool):
    with pool.acquire() as connection:
        return connection.execute("select count(*) from visits").fetchone()[0]


def test_threads_share_a_few_connections(connections):
    def visit(number):
        for _ in range(10):
            with connections.acquire() as connection, connection:
                connection.execute("insert into visits values (?)", [number])

    run_together(8, visit)
    assert count_visits(connections) == 80
    assert connections.stats().created <= 3


def test_reset_rolls_back_what_a_borrower_left_open(connections):
    with connections.acquire() as connection:
        connection.execute("insert into visits values (1)")
    assert count_visits(connections) == 0


def test_a_connection_that_its_borrower_closed_is_replaced(connections):
    with connections.acquire() as connection:
        connection.close()
    assert count_visits(connections) == 0


def test_closing_the_pool_closes_its_connections(connections):
    connection = use(connections)
    assert connections.close(PATIENCE)
    with pytest.raises(sqlite3.ProgrammingError, match="closed database"):
        connection.execute("select 1")


def test_a_wrong_path_shows_as_the_drivers_own_error(tmp_path):
    with (
        pytest.raises(CreateError, match=r"sqlite3\.OperationalError: unable to open"),
        Pool(lambda: sqlite3.connect(tmp_path / "missing" / "db"), min_idle=1),
    ):
        pass


@pytest.fixture
def echoers():
    def spawn():
        return subprocess.Popen(CAT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def stop(process):
        with process:
            process.terminate()
            process.wait(PATIENCE)

    with Pool(
        spawn, stop, lambda process: process.poll() is None, max_size=2, validate_after=0
    ) as pool:
        yield pool


def echo(pool, word):
    with pool.acquire() as process:
        process.stdin.write(f"{word}\n".encode())
        return process.stdout.readline().decode().strip()


def test_each_borrower_of_a_subprocess_reads_its_own_reply(echoers):
    replies = run_together(6, lambda number: {echo(echoers, number) for _ in range(20)})
    assert replies == [{str(number)} for number in range(6)]


def test_a_subprocess_that_was_killed_is_replaced(echoers):
    process = use(echoers)
    process.kill()
    process.wait(PATIENCE)
    assert echo(echoers, "still here") == "still here"


@pytest.mark.needs("signals")
def test_a_subprocess_made_by_a_worker_heeds_sigterm(echoers):
    processes = fill(echoers, 2)
    assert echoers.close(PATIENCE)
    assert [process.returncode for process in processes] == [-signal.SIGTERM] * 2


def start_popen():
    return subprocess.Popen(CAT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def start_multiprocessing():
    process = multiprocessing.get_context("spawn").Process(target=time.sleep, args=[3600])
    process.start()
    return process


def test_with_no_destroy_a_subprocess_is_killed_and_a_warning_says_so(make_any, events):
    pool = make_any(start_popen, None)
    processes = [pool.raise_in_block(KeyError()), pool.use()]
    assert pool.close()
    assert all(process.returncode and process.stdout.closed for process in processes)
    [warning] = of_kind(events, "warning")
    assert "destroy" in warning.message


def test_so_is_a_process_of_multiprocessing():
    with Pool(start_multiprocessing) as pool:
        process = use(pool)
        assert process in multiprocessing.active_children()
    assert process not in multiprocessing.active_children()


def test_so_is_a_process_of_asyncio_when_its_loop_ends():
    async def borrow():
        async with pool.acquire() as process:
            return process

    pool = AsyncPool(partial(asyncio.create_subprocess_exec, *CAT, stdin=subprocess.PIPE))
    assert asyncio.run(borrow()).returncode


def test_so_is_a_subprocess_in_a_thread_bound():
    with ThreadBound(start_popen) as bound:
        process = bound.call(lambda process: process)
    assert process.returncode
