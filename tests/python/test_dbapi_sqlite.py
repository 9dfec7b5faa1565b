"""anypool.dbapi loses no data of SQLite's, and passes nothing from one borrower to the next."""

import sqlite3
import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest
from support import fill, of_kind, raise_in_block, use

import anypool.dbapi

MODES = [{}, {"isolation_level": "IMMEDIATE"}] + [{"autocommit": False}] * (
    sys.version_info >= (3, 12)
)


@pytest.fixture
def make(clock, events):
    with ExitStack() as pools:

        def make(database, connect_options=None, **options):
            arguments = {"check_same_thread": False, "uri": True} | (connect_options or {})
            connect = partial(sqlite3.connect, database, **arguments)
            pool = anypool.dbapi.pool(connect, clock=clock, on_event=events.append, **options)
            return pools.enter_context(pool)

        yield make


@pytest.fixture(params=["WAL", "DELETE"])
def path(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.executescript(f"""
            PRAGMA journal_mode = {request.param};
            CREATE TABLE notes (text);
            INSERT INTO notes VALUES ('a'), ('b'), ('c');
        """)
    return tmp_path / "db"


def count(pool):
    with pool.acquire() as connection:
        return connection.execute("SELECT count(*) FROM notes").fetchone()[0]


IN_MEMORY = [
    ":memory:",
    "",
    "file::memory:",
    "file:shared?mode=memory&cache=shared",
    "file:/notes?vfs=memdb",
]


@pytest.mark.parametrize("database", IN_MEMORY)
def test_a_database_in_memory_outlasts_every_age_limit_and_an_interrupt(make, clock, database):
    pool = make(database, max_size=1)
    with pool.acquire() as connection:
        connection.executescript("CREATE TABLE notes (text); INSERT INTO notes VALUES ('only')")
    clock.advance(30 * 24 * 3600)
    assert count(pool) == 1
    raise_in_block(pool, KeyboardInterrupt())
    assert count(pool) == 1


def test_a_database_in_a_file_is_evicted_as_usual(make, path, clock):
    pool = make(path)
    use(pool)
    clock.advance(3600)
    assert pool.stats().size == 0


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_half_read_cursor_keeps_neither_its_snapshot_nor_its_lock(make, path, mode):
    pool = make(path, mode, max_size=1)
    with pool.acquire() as first:
        cursor = first.execute("SELECT text FROM notes")
        cursor.fetchone()
    with closing(sqlite3.connect(path, timeout=0)) as writer, writer:
        writer.execute("INSERT INTO notes VALUES ('d')")
    assert (count(pool), use(pool)) == (4, first)
    with pytest.raises(sqlite3.ProgrammingError, match="closed cursor"):
        cursor.fetchone()


def test_what_is_open_after_the_users_own_reset_is_rolled_back(make, path):
    def reset(connection):
        seen.append(connection.in_transaction)

    seen = []
    pool = make(path, max_size=1, reset=reset)
    with pool.acquire() as connection:
        connection.execute("INSERT INTO notes VALUES ('not committed')")
    assert seen == [True]
    assert count(pool) == 3


def test_the_users_own_reset_may_commit(make, path, events):
    pool = make(path, reset=sqlite3.Connection.commit)
    with pool.acquire() as connection:
        connection.execute("INSERT INTO notes VALUES ('committed')")
    pool.evict()
    assert (count(pool), of_kind(events, "warning")) == (4, [])


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_only_the_first_write_that_a_clean_exit_rolls_back_gives_a_warning(
    make, path, events, mode
):
    def warnings():
        pool.evict()
        return [event.message for event in of_kind(events, "warning")]

    pool = make(path, mode)
    count(pool)
    with pool.acquire() as connection:
        connection.execute("DELETE FROM notes WHERE text = 'a'")
        connection.commit()
    with pytest.raises(KeyError), pool.acquire() as connection:
        raise KeyError(connection.execute("DELETE FROM notes"))
    assert warnings() == []
    for _ in range(2):
        with pool.acquire() as connection:
            connection.execute("DELETE FROM notes")
    [warning] = warnings()
    assert "call commit()" in warning
    assert count(pool) == 2


def test_a_borrowers_row_factory_does_not_reach_the_next(make, path):
    pool = make(path)
    with pool.acquire() as connection:
        connection.row_factory, connection.text_factory = sqlite3.Row, bytes
    with pool.acquire() as connection:
        assert connection.execute("SELECT min(text) FROM notes").fetchone() == ("a",)


def test_what_connect_left_uncommitted_is_not_undone_by_the_first_release(path):
    def connect():
        connection = sqlite3.connect(path, check_same_thread=False)
        connection.execute("INSERT INTO notes VALUES ('connected')")
        return connection

    with anypool.dbapi.pool(connect, max_size=2) as pool:
        fill(pool, 2)
        assert count(pool) == 5


def test_an_authorizer_may_forbid_every_pragma(path):
    def connect():
        connection = sqlite3.connect(path, check_same_thread=False)
        connection.set_authorizer(lambda action, *_: action == sqlite3.SQLITE_PRAGMA)
        return connection

    with anypool.dbapi.pool(connect) as pool:
        assert count(pool) == 3
