"""anypool.dbapi with SQLite, and with stand-ins for the drivers that differ from it."""

import pickle
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest
from support import PATIENCE, destroyed_by, fill, run_together, use, wait_for_stats

import anypool
import anypool.dbapi


@pytest.fixture
def connect(tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "db", check_same_thread=False, timeout=PATIENCE)
    with closing(connect()) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
    return connect


@pytest.fixture
def make(clock):
    with ExitStack() as pools:
        yield lambda *arguments, **options: pools.enter_context(
            anypool.dbapi.pool(*arguments, clock=clock, **options)
        )


def notes(pool):
    with pool.acquire() as connection:
        return [text for (text,) in connection.execute("SELECT text FROM notes")]


def test_what_was_committed_stays_and_the_rest_is_rolled_back(make, connect):
    pool = make(connect, max_size=1)
    with pool.acquire() as connection:
        connection.execute("INSERT INTO notes VALUES ('kept')")
        connection.commit()
        connection.execute("INSERT INTO notes VALUES ('forgotten')")
    assert not connection.in_transaction
    assert notes(pool) == ["kept"]


def test_an_error_in_a_statement_rolls_back_and_keeps_the_connection(make, connect):
    pool = make(connect)
    first = use(pool)
    with pytest.raises(sqlite3.OperationalError), pool.acquire() as connection:
        connection.execute("INSERT INTO notes VALUES ('half')").execute("SELECT no_such_column")
    assert (notes(pool), use(pool)) == ([], first)


def test_a_connection_that_is_lost_while_lent_is_discarded(make, connect):
    pool = make(connect)
    with pool.acquire() as connection:
        connection.close()
    assert notes(pool) == []
    wait_for_stats(pool, destroyed=1)
    assert destroyed_by(pool) == {"invalid": 1}


def test_a_connection_that_is_lost_while_idle_is_not_lent(make, connect, clock):
    pool = make(connect)
    use(pool).close()
    clock.advance(1)
    assert notes(pool) == []
    assert pool.stats().validation_failures == 1


def test_idle_connections_are_closed(make, connect, clock):
    pool = make(connect, idle_timeout=60)
    connections = fill(pool, 3)
    clock.advance(60)
    for connection in connections:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.cursor()


def test_threads_share_it(make, connect):
    pool = make(connect, max_size=2)

    def write(number):
        with pool.acquire(PATIENCE) as connection, connection:
            connection.execute("INSERT INTO notes VALUES (?)", [number])

    run_together(8, write)
    assert sorted(notes(pool)) == list(range(8))


@pytest.mark.parametrize(
    ("query", "expected"), [(None, "SELECT 1"), ("SELECT 1 FROM notes", "SELECT 1 FROM notes")]
)
def test_the_check_is_a_query_that_can_be_set(make, connect, clock, query, expected):
    pool, statements = make(connect, validation_query=query), []
    use(pool).set_trace_callback(statements.append)
    clock.advance(1)
    use(pool)
    assert (statements, pool.stats().created) == ([expected], 1)


def test_the_check_leaves_no_transaction_open(make, connect, clock):
    pool = make(connect, validation_query="INSERT INTO notes VALUES ('check')")
    use(pool)
    clock.advance(1)
    assert (notes(pool), pool.stats().created) == ([], 1)


def test_forgetting_check_same_thread_is_explained_at_the_first_acquire(make):
    pool = make(partial(sqlite3.connect, ":memory:"))
    with pytest.raises(anypool.CreateError, match=r"pass check_same_thread=False to sqlite3"):
        pool.acquire()


def test_a_failure_to_connect_is_the_drivers_own(make, tmp_path):
    pool = make(partial(sqlite3.connect, tmp_path / "no" / "such" / "folder"))
    with pytest.raises(anypool.CreateError) as caught:
        pool.acquire()
    assert isinstance(caught.value.__cause__, sqlite3.OperationalError)


def test_it_pickles_if_connect_does(connect):
    with anypool.dbapi.pool(connect, validation_query="SELECT 2", validate_after=0) as original:
        data = pickle.dumps(original)
    with pickle.loads(data) as pool:
        with pool.acquire() as connection:
            connection.execute("INSERT INTO notes VALUES ('forgotten')")
        assert (notes(pool), pool.stats().created) == ([], 1)


class Bare:
    """A connection to a database without transactions."""

    def __init__(self):
        self.calls = []

    def close(self):
        self.calls.append("close")


class Pinging(Bare):
    def ping(self):
        self.calls.append("ping")


class Reconnecting(Bare):
    def ping(self, reconnect=True):
        self.calls.append("reconnect" if reconnect else "ping")


class Refusing(Pinging):
    def rollback(self):
        raise sqlite3.NotSupportedError


@pytest.mark.parametrize("driver", [Pinging, Reconnecting, Refusing])
def test_a_drivers_own_ping_is_the_check_and_rollback_is_optional(make, clock, driver):
    pool = make(driver)
    use(pool)
    clock.advance(1)
    assert use(pool).calls == ["ping"]


@pytest.mark.parametrize(
    ("ping", "is_kept"), [({"up": True}.copy, True), (bool, False), (iter([]).__next__, False)]
)
def test_a_ping_written_in_c_fails_by_raising_or_by_a_false_value(make, clock, ping, is_kept):
    pool = make(Bare)
    first = use(pool)
    first.ping = ping
    clock.advance(1)
    assert (use(pool) is first) == is_kept


def test_a_query_that_is_given_comes_before_the_ping(make, connect, clock):
    class Connection(sqlite3.Connection):
        def ping(self):
            return False

    pool = make(partial(connect, factory=Connection), validation_query="SELECT 1")
    first = use(pool)
    clock.advance(1)
    assert use(pool) is first


def test_each_callback_can_be_replaced(make, clock):
    calls = []
    pool = make(
        Bare,
        **{
            name: lambda _, name=name: calls.append(name)
            for name in ("destroy", "validate", "reset")
        },
    )
    use(pool)
    clock.advance(1)
    pool.acquire().discard()
    pool.close(PATIENCE)
    assert calls == ["reset", "validate", "destroy"]


async def connect_async():
    return Bare()


@pytest.mark.parametrize(
    ("connect", "options", "error", "message"),
    [
        ("dbname=app", {}, TypeError, "connect must be a function that opens a .*, not str$"),
        (connect_async, {}, TypeError, "connect is an async function.*AsyncPool"),
        (Bare, {"validation_query": True}, TypeError, "validation_query must be a string"),
        (Bare, {"validation_query": " "}, ValueError, "validation_query must not be empty"),
        (Bare, {"validation_query": "SELECT 1", "validate": id}, TypeError, "not both"),
        (Bare, {"maxsize": 4}, TypeError, "did you mean 'max_size'"),
        (Bare, {"max_size": 0}, ValueError, "max_size"),
    ],
)
def test_bad_arguments_are_refused_by_name(connect, options, error, message):
    with pytest.raises(error, match=message):
        anypool.dbapi.pool(connect, **options)


def test_a_connection_in_place_of_connect_is_refused(connect):
    with closing(connect()) as connection, pytest.raises(TypeError, match="not Connection"):
        anypool.dbapi.pool(connection)


def test_no_driver_or_framework_is_imported_unasked():
    code = "import sys, anypool.dbapi; sys.exit(bool({'sqlite3', 'sqlalchemy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
