"""anypool.dbapi with SQLite, and with stand-ins for the drivers that differ from it."""

import asyncio
import pickle
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest
from support import PATIENCE, destroyed_by, fill, run_together, use, wait_for_stats, wait_until
from transactions import TransactionTests

import anypool
import anypool.dbapi


@pytest.fixture
def connect(tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "db", check_same_thread=False, timeout=PATIENCE)
    with closing(connect()) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text NOT NULL)")
    return connect


@pytest.fixture
def make(clock):
    with ExitStack() as pools:
        yield lambda *arguments, **options: pools.enter_context(
            anypool.dbapi.pool(*arguments, clock=clock, **{"max_size": 1} | options)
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
    pool = make(connect, max_size=3, idle_timeout=60)
    connections = fill(pool, 3)
    clock.advance(60)
    for connection in connections:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.cursor()


def test_threads_share_the_pool(make, connect):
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


@pytest.mark.parametrize("check", [{"validation_query": "SELECT 2"}, {"validate": bool}])
def test_the_pool_pickles_if_connect_does(connect, check):
    with anypool.dbapi.pool(connect, max_size=1, validate_after=0, **check) as original:
        data = pickle.dumps(original)
    with pickle.loads(data) as pool:
        with pool.acquire() as connection:
            connection.execute("INSERT INTO notes VALUES ('forgotten')")
        assert (notes(pool), pool.stats().created) == ([], 1)


SQLITE_MODES = [("isolation_level", "IMMEDIATE", None)]
if sys.version_info >= (3, 12):
    SQLITE_MODES.append(("autocommit", False, True))


class TestSqlite(TransactionTests):
    @pytest.fixture(params=[False, True], ids=["manual", "autocommit"])
    def autocommit(self, request):
        return request.param

    @pytest.fixture(params=SQLITE_MODES, ids=lambda mode: mode[0])
    def settings(self, request):
        """The setting without autocommit, and the setting with it."""
        name, *values = request.param
        return [{name: value} for value in values]

    @pytest.fixture
    def connect(self, connect, settings, autocommit):
        return partial(connect, **settings[autocommit])

    @pytest.fixture
    def switch_mode(self, settings, autocommit):
        [(name, value)] = settings[not autocommit].items()
        return lambda connection: setattr(connection, name, value)

    def begin(self, connection):
        if not connection.in_transaction:
            super().begin(connection)

    def assert_idle(self, connection):
        # With autocommit=False, sqlite3 begins a transaction as soon as the last one ends.
        assert connection.in_transaction == (getattr(connection, "autocommit", None) is False)


def test_the_functions_that_released_pickles_name_restore_the_mode(connect):
    connection = pickle.loads(b"canypool.dbapi\n_open\n.")(connect)
    roll_back = pickle.loads(b"canypool.dbapi\n_roll_back\n.")
    with closing(connection):
        connection.isolation_level = None
        assert pickle.loads(b"canypool.dbapi\n_validate\n.")(None, roll_back, connection)
        assert connection.isolation_level == ""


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


class PyMySQL(Bare):
    """Like mysqlclient too. Each call that is recorded would be a round trip."""

    _autocommit = True

    def rollback(self):
        self.calls.append("rollback")

    def get_autocommit(self):
        return self._autocommit

    def autocommit(self, value):
        self.calls.append(f"set {value}")
        self._autocommit = value


class MySQLConnector(Bare):
    _autocommit = True
    cmd_query = None
    rollback = PyMySQL.rollback
    autocommit = property(lambda self: self.calls.append("get"), PyMySQL.autocommit)


class Pyodbc(Bare):
    _autocommit = True
    rollback = PyMySQL.rollback
    autocommit = property(PyMySQL.get_autocommit, PyMySQL.autocommit)


@pytest.mark.parametrize("driver", [PyMySQL, MySQLConnector, Pyodbc])
def test_the_mode_is_set_only_if_it_was_changed_and_after_the_rollback(make, driver):
    pool = make(driver)
    assert use(pool).calls == ["rollback"]
    with pool.acquire() as connection:
        connection._autocommit = False
    assert connection.calls == ["rollback", "rollback", "set True"]


def test_nothing_is_remembered_of_a_connection_that_has_been_collected():
    with anypool.dbapi.pool(Bare) as pool:
        key = id(use(pool))
        assert key in anypool.dbapi._opened
    wait_until(lambda: key not in anypool.dbapi._opened)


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
        (Bare, {"validate": "SELECT 1"}, TypeError, "validate must be callable"),
        (Bare, {"validate": lambda: True}, TypeError, "validate must take one argument"),
        (Bare, {"validate": asyncio.sleep}, TypeError, "validate.*AsyncPool"),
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
