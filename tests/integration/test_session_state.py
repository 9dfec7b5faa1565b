"""A release puts a PostgreSQL session back as connecting left it, with every driver."""

import socket
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from socketserver import ThreadingUnixStreamServer

import pytest
from drivers import DRIVERS
from servers import CONSOLE_USER, PORT, USER, PgBouncer
from support import PATIENCE, destroyed_by, fill, in_thread, of_kind

import anypool.dbapi
import anypool.pq

ADAPTERS = ["pq", *DRIVERS]

# For each kind of state: what makes it, and what shows it.
STATE = {
    "role": ("SET ROLE reader", "SELECT current_user::text"),
    "setting": ("SET search_path = elsewhere", "SHOW search_path"),
    "tracked setting": ("SET TimeZone = 'Asia/Tokyo'", "SHOW TimeZone"),
    "custom setting": (
        "SELECT set_config('app.tenant', 'acme', false)",
        "SELECT coalesce(current_setting('app.tenant', true), '')",
    ),
    "read only": ("SET default_transaction_read_only = on", "SHOW transaction_read_only"),
    "temporary table": (
        "CREATE TEMPORARY TABLE secrets (text text)",
        "SELECT (to_regclass('pg_temp.secrets') IS NULL)::text",
    ),
    "advisory lock": (
        "SELECT pg_advisory_lock(-7), pg_advisory_lock_shared(1, 2)",
        "SELECT count(*)::text FROM pg_locks WHERE locktype = 'advisory'",
    ),
    "listen": ("LISTEN news", "SELECT count(*)::text FROM pg_listening_channels()"),
    "cursor": (
        "DECLARE held CURSOR WITH HOLD FOR SELECT 1",
        "SELECT count(*)::text FROM pg_cursors WHERE name = 'held'",
    ),
}


@pytest.fixture(scope="module", autouse=True)
def _reader(postgres):
    postgres.sql(f"CREATE ROLE reader; GRANT reader TO {USER}")


def run(connection, sql, *, commit=True):
    """Returns the first value, if there is one."""
    if isinstance(connection, anypool.pq.Connection):
        rows = connection.execute(sql if commit else f"BEGIN; {sql}")
    else:
        with closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            rows = cursor.fetchall() if cursor.description else []
        if commit:
            connection.commit()
    return rows[0][0] if rows else None


def ask(pool, sql):
    with pool.acquire(PATIENCE) as connection:
        return run(connection, sql)


@pytest.fixture(params=ADAPTERS)
def adapter(request):
    return request.param


@pytest.fixture
def make(adapter, postgres):
    def connect(address, sql, autocommit):
        connection = DRIVERS[adapter](address)
        connection.autocommit = autocommit
        if sql:
            run(connection, sql)
        return connection

    def make(address=postgres.address, sql=None, autocommit=False, **options):
        options = {"max_size": 1} | options
        if adapter == "pq":
            return pools.enter_context(anypool.pq.pool(address, connect_sql=sql, **options))
        pool = anypool.dbapi.pool(partial(connect, address, sql, autocommit), **options)
        return pools.enter_context(pool)

    with ExitStack() as pools:
        yield make


def check_that_no_state_passes(pool):
    for kind, (change, show) in STATE.items():
        for ending in "SELECT 1", "SELECT 1 / 0", None:
            before = ask(pool, show)
            with pool.acquire(PATIENCE) as connection:
                run(connection, change)
                assert run(connection, show) != before, kind
                with suppress(Exception):
                    assert ending
                    run(connection, ending, commit=False)
            assert ask(pool, show) == before, kind
    assert (pool.stats().created, destroyed_by(pool)) == (1, {})


@pytest.mark.parametrize("autocommit", [False, True])
def test_no_state_passes_from_one_borrower_to_the_next(make, autocommit):
    check_that_no_state_passes(make(autocommit=autocommit))


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_nor_does_it_behind_pgbouncer(make, postgres, mode):
    with PgBouncer(postgres, mode) as bouncer, make(bouncer.address) as pool:
        check_that_no_state_passes(pool)


def test_with_reset_session_off_it_does(make):
    pool = make(reset_session=False)
    ask(pool, "SET ROLE reader")
    assert ask(pool, "SELECT current_user::text") == "reader"


@pytest.mark.parametrize("kind", [kind for kind in STATE if kind != "cursor"])
def test_what_connecting_set_up_stays(make, kind):
    change, show = STATE[kind]
    pool = make(sql=change)
    expected = ask(pool, show)
    undo = "RESET ALL; RESET ROLE; UNLISTEN *; SELECT pg_advisory_unlock_all()"
    with pool.acquire() as connection:
        for statement in undo.split("; "):
            run(connection, statement)
    assert (ask(pool, show), pool.stats().created) == (expected, 1)
    pool.close(PATIENCE)
    assert ask(make(), show) != expected


FUNCTIONS = """
CREATE OR REPLACE FUNCTION log_in(who text) RETURNS text LANGUAGE sql
    AS $$ SELECT set_config('app.user', who, false) $$;
CREATE OR REPLACE FUNCTION standard(who text) RETURNS text
    RETURN set_config('app.user', who, false);
CREATE OR REPLACE FUNCTION indirect(who text) RETURNS text LANGUAGE plpgsql
    AS $$ BEGIN RETURN log_in(who); END $$
"""


@pytest.mark.parametrize("function", ["log_in", "standard", "indirect"])
def test_a_custom_setting_that_a_function_makes_at_connect_stays(make, postgres, function):
    with DRIVERS["psycopg"](postgres.address) as setup:
        setup.execute(FUNCTIONS)
    pool = make(sql=f"SELECT {function}('Zoë O''Neil')")
    ask(pool, "SELECT log_in('another')")
    assert ask(pool, "SELECT current_setting('app.user')") == "Zoë O'Neil"


def test_a_setting_whose_name_is_computed_is_refused_until_the_sql_names_it(make):
    computed, show = "SELECT set_config('app.' || 'tenant', '7', false)", "SHOW app.tenant"
    with pytest.raises(anypool.CreateError, match=r"computed name.*reset_session"):
        ask(make(sql=computed), show)
    for pool in make(sql=f"{computed} -- app.tenant"), make(sql=computed, reset_session=False):
        assert [ask(pool, show), ask(pool, show)] == ["7", "7"]


def test_the_last_value_of_a_sequence_is_forgotten(make):
    pool = make()
    ask(pool, "CREATE SEQUENCE IF NOT EXISTS ids")
    ask(pool, "SELECT nextval('ids')")
    with pytest.raises(Exception, match="lastval is not yet defined"):
        ask(pool, "SELECT lastval()")


@pytest.mark.parametrize("adapter", ["psycopg2", "pg8000"])
def test_only_the_notifications_that_connecting_asked_for_pass_on(make, adapter):
    pool = make(sql='LISTEN "For All"')
    with pool.acquire() as connection:
        for sql in "LISTEN own", "NOTIFY own", 'NOTIFY "For All"', "DROP TABLE IF EXISTS absent":
            run(connection, sql)
        assert connection.notices
    unread = connection.notifies if adapter == "psycopg2" else connection.notifications
    assert ([each[1] for each in unread], list(connection.notices)) == (["For All"], [])


@pytest.mark.parametrize("adapter", ["psycopg"])
def test_psycopg_forgets_a_borrowers_handlers_and_its_plans_for_temporary_tables(make):
    pool, notices = make(), []
    for kind in "int", "text":
        with pool.acquire() as connection:
            connection.add_notice_handler(notices.append)
            run(connection, f"CREATE TEMPORARY TABLE own (value {kind})")
            for _ in range(7):
                run(connection, "SELECT * FROM own")
    ask(pool, "DROP TABLE IF EXISTS absent")
    assert (notices, pool.stats().created) == ([], 1)


def test_a_temporary_table_from_connecting_is_emptied_and_newer_ones_are_dropped(make):
    pool = make(sql="CREATE TEMPORARY TABLE scratch (n int)")
    ask(pool, "INSERT INTO scratch VALUES (1)")
    assert ask(pool, "SELECT count(*)::text FROM scratch") == "0"
    ask(pool, "CREATE TEMPORARY TABLE newer (id serial PRIMARY KEY)")
    assert ask(pool, "SELECT to_regclass('pg_temp.newer')::text") is None
    assert pool.stats().created == 1


def test_a_session_that_cannot_be_put_back_is_replaced(make):
    pool = make(sql="CREATE TEMPORARY TABLE scratch (n int)")
    ask(pool, "DISCARD TEMP")
    assert ask(pool, "SELECT count(*)::text FROM scratch") == "0"
    assert pool.stats().created == 2


def test_prepared_statements_stay(make):
    pool = make()
    ask(pool, "PREPARE answer AS SELECT 'kept'")
    with pool.acquire() as connection:
        run(connection, "SELECT 1", commit=False)
    assert (
        ask(pool, "SELECT count(*)::text FROM pg_prepared_statements WHERE name = 'answer'") == "1"
    )


def test_psycopgs_own_prepared_statements_go_on_working(postgres):
    with anypool.dbapi.pool(partial(DRIVERS["psycopg"], postgres.address), max_size=1) as pool:
        for number in range(20):
            with pool.acquire() as connection:
                assert connection.execute("SELECT %s::int", [number]).fetchone() == (number,)
        assert ask(pool, "SELECT count(*) FROM pg_prepared_statements") == 1


def test_behind_pgbouncer_another_clients_state_is_not_taken_for_the_connections_own(
    make, postgres
):
    with PgBouncer(postgres) as bouncer:
        with make(bouncer.address, reset_session=False) as careless:
            ask(careless, "SET search_path = elsewhere")
            ask(careless, "SET ROLE reader")
        with make(bouncer.address) as pool:
            ask(pool, "SELECT 1")
            assert ask(pool, "SELECT current_user || current_setting('search_path')") == (
                f'{USER}"$user", public'
            )


def test_a_server_that_refuses_part_of_the_restoring_keeps_its_connections(make, postgres):
    postgres.sql("REVOKE EXECUTE ON FUNCTION pg_advisory_unlock_all FROM PUBLIC")
    pool = make(f"{postgres.address} dbname=postgres")
    assert len({ask(pool, "SELECT pg_backend_pid()") for _ in range(3)}) == 1


@pytest.mark.parametrize("adapter", ["psycopg", "psycopg2"])
def test_a_server_that_only_speaks_the_protocol_keeps_its_connections(make, postgres):
    with PgBouncer(postgres) as bouncer:
        console = f"{bouncer.address} dbname=pgbouncer user={CONSOLE_USER}"
        with make(console, autocommit=True) as pool:
            for _ in range(3):
                assert ask(pool, "SHOW VERSION").startswith("PgBouncer")
            assert pool.stats().created == 1


@contextmanager
def counting_proxy(postgres, folder):
    """Yields a list that grows each time a client begins to send."""

    def relay(source, target, note):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                note()
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def note_request():
        if answered.is_set():
            answered.clear()
            turns.append(None)

    def serve(client, *_):
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(str(postgres.folder / name))
            answers = in_thread(relay, server, client, answered.set)
            relay(client, server, note_request)
            answers.result(PATIENCE)

    name, turns, answered = f".s.PGSQL.{PORT}", [], threading.Event()
    with ThreadingUnixStreamServer(str(folder / name), serve) as proxy:
        in_thread(proxy.serve_forever, 0.01)
        try:
            yield turns
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("commit", [True, False], ids=["idle", "in a transaction"])
def test_a_release_takes_one_round_trip(make, adapter, postgres, tmp_path, commit):
    with counting_proxy(postgres, tmp_path) as turns, make(postgres.conninfo(tmp_path)) as pool:
        with pool.acquire() as connection:
            run(connection, "SELECT 1", commit=commit)
            turns.clear()
        # Only psycopg2's own rollback() tells it that the transaction which it began has ended.
        assert len(turns) == (2 if adapter == "psycopg2" and not commit else 1)


@pytest.mark.parametrize("adapter", DRIVERS)
@pytest.mark.parametrize("reset_session", ["auto", False])
def test_the_first_write_that_a_clean_exit_rolls_back_gives_a_warning(make, reset_session):
    def warnings_after(sql):
        with pool.acquire() as connection:
            run(connection, sql, commit=False)
        pool.evict()
        return [event.message for event in of_kind(events, "warning")]

    events = []
    pool = make(on_event=events.append, reset_session=reset_session)
    assert warnings_after("SELECT 1") == []
    [warning] = warnings_after("CREATE TABLE forgotten ()")
    assert "call commit()" in warning
    assert warnings_after("CREATE TABLE forgotten ()") == [warning]


@pytest.mark.parametrize("adapter", DRIVERS)
def test_after_the_users_own_reset_the_transaction_and_the_session_are_still_put_back(make):
    pool = make(reset=lambda connection: None)
    with pool.acquire() as connection:
        run(connection, "SET ROLE reader")
        run(connection, "CREATE TEMPORARY TABLE forgotten ()", commit=False)
    assert ask(pool, "SELECT concat(current_user, to_regclass('pg_temp.forgotten'))") == USER


@pytest.mark.parametrize("adapter", DRIVERS)
def test_every_connection_keeps_its_own_custom_settings(make):
    pool = make(sql="SELECT set_config('app.session', pg_backend_pid()::text, false)", max_size=3)
    fill(pool, 3)
    with ExitStack() as leases:
        for _ in range(3):
            connection = leases.enter_context(pool.acquire())
            assert run(connection, "SELECT current_setting('app.session')::int = pg_backend_pid()")
