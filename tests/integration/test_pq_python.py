"""anypool.pq against a real PostgreSQL. The adapter's own rules are tested in c/."""

import copy
import enum
import logging
import pickle
import sys
import threading
import uuid
from contextlib import ExitStack, suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pickle_samples
import pytest
from processes import running
from servers import PASSWORD, USER, PgBouncer
from support import (
    PATIENCE,
    destroyed_by,
    fill,
    in_thread,
    of_kind,
    run_together,
    threads_of,
    wait_for_stats,
    wait_until,
)
from test_docs import examples, promised_output, run

import anypool
import anypool.pq
from anypool.pq import Error
from anypool.testing import ManualClock, override

PROGRAM = Path(__file__).parent / "programs" / "pq_lives.py"
SESSIONS = f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{USER}'"


@pytest.fixture
def make_pool(postgres):
    """Each pool must close with nothing left, and no thread."""
    pools = []

    def make(conninfo=None, **options):
        pools.append(anypool.pq.pool(conninfo or postgres.address, **options))
        return pools[-1]

    yield make
    for pool in pools:
        assert pool.close(PATIENCE)
        assert threads_of(pool) == []


@pytest.fixture
def connection(make_pool):
    with make_pool().acquire() as connection:
        yield connection


def query(pool, sql="SELECT 1", params=()):
    with pool.acquire(PATIENCE) as connection:
        return connection.execute(sql, params)


def backend_of(pool):
    return int(query(pool, "SELECT pg_backend_pid()")[0][0])


def failure_of(connection, sql, params=()):
    with pytest.raises(Error) as caught:
        connection.execute(sql, params)
    return caught.value


def play(postgres, scenario):
    """The program makes its own assertions, and must end well and in silence."""
    with running("-W", "error", PROGRAM, scenario, postgres.address):
        pass
    wait_until(lambda: postgres.sql(SESSIONS) == "0")


def wait_for_sleepers(postgres, count):
    wait_until(lambda: postgres.sql(f"{SESSIONS} AND wait_event = 'PgSleep'") == str(count))


def test_inline_callbacks_connect_check_and_disconnect(postgres, make_pool):
    pool = make_pool(max_size=1, validate_after=0, inline=["create", "validate", "destroy"])
    [first] = {backend_of(pool) for _ in range(20)}
    postgres.sql(f"SELECT pg_terminate_backend({first})")
    wait_until(lambda: postgres.sql(f"{SESSIONS} AND pid = {first}") == "0")
    assert backend_of(pool) != first
    pool.acquire().discard()
    assert (pool.stats().size, destroyed_by(pool)) == (0, {"invalid": 1, "discarded": 1})


def test_rows_are_tuples_of_text_or_none(connection):
    assert connection.execute("VALUES (1, 'né', NULL), (2, '', true)") == [
        ("1", "né", None),
        ("2", "", "t"),
    ]
    assert connection.execute("SELECT 1 WHERE false") == []
    assert connection.execute("") == []


class Level(enum.IntEnum):
    HIGH = 3


def test_each_kind_of_param_arrives_as_its_value(connection):
    for value, kind, text in [
        (None, "text", None),
        ("'; DROP TABLE x; -- $2 \\ 🐘", "text", "'; DROP TABLE x; -- $2 \\ 🐘"),
        (False, "bool", "f"),
        (-(2**70), "numeric", str(-(2**70))),
        (Level.HIGH, "int", "3"),
        (0.1, "float8", "0.1"),
        (float("-inf"), "float8", "-Infinity"),
        (Decimal("1.50"), "numeric", "1.50"),
        (b"\0\xff", "bytea", "\\x00ff"),
        (memoryview(b""), "bytea", "\\x"),
        (uuid.UUID(int=1), "uuid", str(uuid.UUID(int=1))),
        (date(2024, 2, 29), "date", "2024-02-29"),
        (datetime(2024, 2, 29, 1, 2), "timestamp", "2024-02-29 01:02:00"),
    ]:
        assert connection.execute(f"SELECT $1::{kind}", [value]) == [(text,)]


def test_a_param_is_never_part_of_the_sql(connection):
    sql = "SELECT current_query(), $1"
    assert connection.execute(sql, ("x",)) == [(sql, "x")]


def test_more_than_a_socket_holds_goes_both_ways(connection):
    text = "é" * 2_000_000
    assert connection.execute("SELECT $1", (text,)) == [(text,)]


@pytest.mark.parametrize(
    ("sql", "params", "error", "message"),
    [
        ("SELECT $1", ("a\0b",), ValueError, r"\$1 must not contain a NUL"),
        ("SELECT 1\0; SELECT 2", (), ValueError, "sql must not contain a NUL"),
        ("SELECT $1", ("\udc80",), ValueError, r"\$1 has a lone surrogate"),
        ("SELECT $1, $2", (1, [2]), TypeError, r"\$2 must be None, .* not list"),
        ("SELECT $1", "x", TypeError, "params must be a tuple or a list"),
        ("SELECT $1", {"1": 1}, TypeError, "params must be a tuple or a list"),
        ("SELECT $1", [1] * 65536, ValueError, "at most 65535"),
        (b"SELECT 1", (), TypeError, "sql must be a string"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(connection, sql, params, error, message):
    with pytest.raises(error, match=message):
        connection.execute(sql, params)
    assert connection.execute("SELECT 1") == [("1",)]


def test_several_statements_need_no_params_and_give_the_last_rows(connection):
    assert connection.execute("SELECT 1; SELECT 2") == [("2",)]
    assert failure_of(connection, "SELECT 1; SELECT 1 / 0; SELECT 3").sqlstate == "22012"
    assert failure_of(connection, "SELECT $1; SELECT 2", [1]).sqlstate == "42601"


def test_an_error_has_the_sqlstate_and_the_details_but_not_the_sql(connection):
    connection.execute("CREATE TEMP TABLE once (n int PRIMARY KEY); INSERT INTO once VALUES (1)")
    error = pickle.loads(pickle.dumps(failure_of(connection, "INSERT INTO once VALUES (1)")))
    assert error.sqlstate == "23505"
    assert "duplicate key" in str(error)
    assert "\nDETAIL: Key (n)=(1)" in str(error)
    assert "hush" not in str(failure_of(connection, "SELECT 'hush' FROM nowhere"))


@pytest.mark.parametrize("sql", ["COPY (SELECT 1) TO STDOUT", "COPY notes FROM STDIN"])
def test_copy_is_refused_and_costs_only_its_connection(make_pool, sql):
    pool = make_pool(connect_sql="CREATE TEMP TABLE notes (body text)")
    with pool.acquire() as connection:
        assert failure_of(connection, sql).sqlstate == "0A000"
        with pytest.raises(anypool.PoolError, match="cut short"):
            connection.execute("SELECT 1")
    assert query(pool) == [("1",)]
    wait_until(lambda: destroyed_by(pool) == {"invalid": 1})


def test_a_binary_cursor_is_refused(connection):
    sql = "BEGIN; DECLARE c BINARY CURSOR FOR SELECT 1; FETCH c"
    assert "binary cursor" in str(failure_of(connection, sql))


def test_text_is_utf8_whatever_the_conninfo_says_and_is_never_garbled(make_pool, postgres):
    with make_pool(f"{postgres.address} client_encoding=LATIN1").acquire() as connection:
        assert connection.execute("SELECT chr(233), length($1)", ["é"]) == [("é", "1")]
        connection.execute("SET client_encoding = LATIN1")
        assert "client_encoding" in str(failure_of(connection, "SELECT chr(195) || chr(169)"))
        assert "client_encoding" in str(failure_of(connection, "SELECT $1", ["é"]))
        connection.execute("RESET client_encoding")
        assert connection.execute("SELECT 'é'") == [("é",)]


def test_notices_are_not_printed(connection, capfd):
    connection.execute("DO $$ BEGIN RAISE WARNING 'psst'; END $$")
    assert capfd.readouterr() == ("", "")


def test_a_release_rolls_back_and_can_reset_the_session(make_pool):
    pool = make_pool(connect_sql="SET work_mem = '5MB'", reset_session=True)
    first = backend_of(pool)
    query(pool, "SET work_mem = '6MB'")
    query(pool, "BEGIN; CREATE TABLE undone ()")
    assert query(pool, "SELECT to_regclass('undone'), current_setting('work_mem')") == [
        (None, "5MB")
    ]
    assert backend_of(pool) == first


@pytest.mark.parametrize("end", ["release", "discard"])
def test_a_connection_is_useless_after_its_lease(make_pool, end):
    pool = make_pool(max_size=1)
    lease = pool.acquire()
    stale = lease.resource
    getattr(lease, end)()
    with pool.acquire(), pytest.raises(anypool.PoolError, match="lease has ended"):
        stale.execute("SELECT 1")


def test_a_dropped_lease_takes_its_connection_with_it(make_pool):
    pool = make_pool()
    with pytest.warns(ResourceWarning):
        connection = pool.acquire().resource
    with pytest.raises(anypool.PoolError, match="lease has ended"):
        connection.execute("SELECT 1")
    wait_until(lambda: destroyed_by(pool) == {"leaked": 1})


def test_a_connection_cannot_be_made_or_copied(connection):
    for make in (anypool.pq.Connection, lambda: copy.copy(connection)):
        with pytest.raises(TypeError):
            make()


def test_a_query_bars_other_threads_and_ends_with_its_lease(make_pool, postgres):
    lease = make_pool().acquire()
    sleeper = in_thread(lease.resource.execute, "SELECT pg_sleep(600)")
    wait_for_sleepers(postgres, 1)
    with pytest.raises(anypool.PoolError, match="another thread's query"):
        lease.resource.execute("SELECT 1")
    lease.release()
    assert "lease has ended" in str(sleeper.exception(PATIENCE))
    wait_for_sleepers(postgres, 0)


def test_threads_that_race_for_one_connection_get_their_own_rows_or_an_error(make_pool):
    pool = make_pool(max_size=2)

    def race(lease, connection, number):
        with suppress(anypool.PoolError):
            for _ in range(5):
                assert connection.execute("SELECT $1", [number]) == [(str(number),)]
        lease.release()

    for _ in range(20):
        lease = pool.acquire()
        run_together(3, lambda number, mine=(lease, lease.resource): race(*mine, number))


def test_32_threads_stay_within_the_cap_which_then_falls_to_min_idle(make_pool, postgres):
    clock = ManualClock()
    pool = make_pool(max_size=4, min_idle=1, idle_timeout=60, max_uses=40, clock=clock)
    wait_until(lambda: postgres.sql(SESSIONS) == "0")
    seen = run_together(32, lambda _: max(int(query(pool, SESSIONS)[0][0]) for _ in range(10)))
    assert max(seen) <= 4
    fill(pool, 4)
    pool.evict()
    clock.advance(61)
    assert postgres.sql(SESSIONS) == "1"


@pytest.fixture(params=["direct", "pgbouncer"])
def address(request, postgres):
    with ExitStack() as stack:
        direct = request.param == "direct"
        yield (postgres if direct else stack.enter_context(PgBouncer(postgres))).address


@pytest.mark.parametrize("mishap", ["restart", "terminate"])
def test_a_borrower_sees_one_failure_at_most(make_pool, postgres, address, mishap):
    pool = make_pool(address, validate_after=None)
    fill(pool, 3)
    if mishap == "restart":
        postgres.restart()
    else:
        postgres.sql(SESSIONS.replace("*", "pg_terminate_backend(pid, 5000)"))
    failures = []
    for _ in range(6):
        try:
            query(pool)
        except Error as error:
            failures.append(error.sqlstate[:2])
    assert failures in ([], ["57"], ["08"])


def test_a_broken_connection_is_discarded_even_if_the_error_is_caught(make_pool):
    pool = make_pool()
    with pool.acquire() as connection:
        error = failure_of(connection, "SELECT pg_terminate_backend(pg_backend_pid())")
        assert error.sqlstate == "57P01"
        assert failure_of(connection, "SELECT 1").sqlstate == "08006"
    wait_until(lambda: destroyed_by(pool) == {"invalid": 1})


def test_a_frozen_backend_is_replaced(make_pool, postgres):
    events = []
    pool = make_pool(validate_after=0, command_timeout=0.5, on_event=events.append)
    postgres.freeze_backend(frozen := backend_of(pool))
    try:
        assert backend_of(pool) != frozen
    finally:
        postgres.thaw()
    pool.evict()
    assert "did not answer" in of_kind(events, "validation_failed")[0].message


def test_a_new_password_is_read_from_the_passfile(make_pool, postgres, tmp_path):
    passfile = tmp_path / "pgpass"
    passfile.touch(0o600)
    passfile.write_text(f"*:*:*:*:{PASSWORD}")
    pool = make_pool(postgres.address.replace(f"password={PASSWORD}", f"passfile={passfile}"))
    pool.acquire().discard()
    postgres.set_password("second")
    try:
        borrower = in_thread(query, pool)
        wait_until(lambda: pool.stats().create_failures)
        passfile.write_text("*:*:*:*:second")
        assert borrower.result(PATIENCE) == [("1",)]
    finally:
        postgres.set_password(PASSWORD)


def test_fail_fast_on_is_given_libpqs_message(make_pool, postgres):
    pool = make_pool(
        postgres.address.replace(PASSWORD, "wrong"),
        fail_fast=False,
        fail_fast_on=lambda error: "password authentication failed" in str(error),
        max_backoff=3600,
    )
    with pytest.raises(anypool.CreateError, match="password authentication failed"):
        pool.acquire(PATIENCE)


def test_a_refresh_gives_each_spare_a_new_session(make_pool):
    pool = make_pool(spares=1, max_size=1, max_surge=1)
    old = backend_of(pool)
    pool.refresh()
    wait_for_stats(pool, destroyed=1, idle=1)
    assert backend_of(pool) != old


def test_errors_have_libpqs_message_and_no_password(make_pool, postgres, caplog):
    pool = make_pool(postgres.address.replace(PASSWORD, "wrong-Secret"))
    with pytest.raises(anypool.CreateError, match="password authentication failed") as refused:
        pool.acquire()
    with pytest.raises(ValueError, match="percent-encoded") as malformed:
        anypool.pq.pool("postgresql://app:wrong-Secret%zz@/app")
    with pytest.raises(ValueError, match="surrogate") as unwritable:
        anypool.pq.pool("password=wrong-Secret\ud800")
    pool.close()
    assert "password authentication failed" in caplog.text
    shown = [refused.value, malformed.value, unwritable.value, unwritable.value.__context__, pool]
    assert "Secret" not in f"{shown}{caplog.text}"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"conninfo": None}, TypeError, "conninfo must be a string"),
        ({"conninfo": "a\0"}, ValueError, "conninfo must not contain a NUL"),
        ({"connect_sql": 1}, TypeError, "connect_sql must be a string"),
        ({"command_timeout": 0}, ValueError, "command_timeout must be more than zero"),
        ({"reset_session": "no"}, TypeError, "reset_session must be True, False or 'auto'"),
        ({"max_shares": 2}, ValueError, "max_shares must be 1"),
        ({"maxsize": 2}, TypeError, "did you mean 'max_size'"),
        ({"on_event": anypool.AsyncPool.close}, TypeError, "on_event is an async function"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        anypool.pq.pool(**options)


def test_events_reach_a_python_thread_which_may_use_the_pool(make_pool, caplog):
    seen = []

    def on_event(event):
        pool.evict()
        seen.append((event.kind, event.reason, threading.current_thread().name))

    caplog.set_level(logging.DEBUG, "anypool")
    pool = make_pool(name="db", on_event=on_event)
    assert isinstance(pool, anypool.Pool)
    assert threads_of(pool) == []
    pool.acquire().discard()
    wait_until(lambda: len(seen) == 2)
    assert seen == [("created", None, "db-worker"), ("destroyed", "discarded", "db-worker")]
    assert "pool 'db': created a resource" in caplog.messages


def test_a_stuck_handler_holds_up_no_borrower(make_pool):
    go_on = threading.Event()
    pool = make_pool(on_event=lambda _: go_on.wait(PATIENCE))
    fill(pool, 3)
    pool.invalidate()
    wait_for_stats(pool, destroyed=3)
    go_on.set()


def test_override_gives_it_other_options_for_a_while(make_pool):
    pool = make_pool()
    own = backend_of(pool)
    with override(only=pool.name, max_size=1), pool.acquire() as connection:
        assert connection.execute("SELECT pg_backend_pid()") != [(str(own),)]
        with pytest.raises(anypool.PoolTimeout, match="1 of 1 in use"):
            pool.acquire(0)
    assert backend_of(pool) == own


@pytest.mark.parametrize("scenario", ["ctrl_c", "fork", "collection", "pickle", "gevent"])
def test_in_a_process_of_its_own(postgres, scenario):
    before = postgres.log()
    play(postgres, scenario)
    assert "unexpected EOF" not in postgres.log().removeprefix(before)


def test_at_exit_the_idle_connections_say_goodbye(postgres):
    abandoned = "SELECT sum(sessions_abandoned) FROM pg_stat_database"
    wait_until(lambda: postgres.sql(SESSIONS) == "0")
    before = int(postgres.sql(abandoned))
    play(postgres, "exit")
    assert int(postgres.sql(abandoned)) - before <= 1  # the one that a daemon thread may hold


@pytest.mark.parametrize("code", examples("python", pages=["docs/reference/libpq.md"]))
def test_the_manuals_example(code, postgres, tmp_path):
    (tmp_path / "example.py").write_text(code)
    output = run(sys.executable, "-Werror", "example.py", postgres.address, cwd=tmp_path)
    assert output == promised_output(code)


def test_a_pool_that_the_release_pickled_connects(postgres, monkeypatch):
    for setting in postgres.address.replace("dbname=", "database=").split():
        name, value = setting.split("=")
        monkeypatch.setenv(f"PG{name.upper()}", value)
    with pickle_samples.load("pq") as pool, pool.acquire() as connection:
        assert connection.execute("SHOW application_name") == [("pickled",)]
