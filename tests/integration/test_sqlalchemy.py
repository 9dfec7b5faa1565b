"""AnyPool with SQLite. A test that takes `make` runs on QueuePool too, to show that they agree."""

import contextvars
import gc
import logging
import sqlite3
import subprocess
import sys
import threading
import weakref
from contextlib import ExitStack, suppress
from functools import partial

import pytest
import sqlalchemy
from sqlalchemy import QueuePool, event, exc, text
from sqlalchemy.orm import Session
from support import (
    PATIENCE,
    destroyed_by,
    in_thread,
    of_kind,
    run_together,
    wait_for_stats,
    wait_until,
)
from test_docs import examples, promised_output, run

from anypool.sqlalchemy import AnyPool

EVENTS = "first_connect connect checkout reset checkin invalidate soft_invalidate close detach"


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/db"


@pytest.fixture
def make_engine(url):
    with ExitStack() as engines:

        def make(poolclass, **arguments):
            engine = sqlalchemy.create_engine(url, poolclass=poolclass, **arguments)
            engines.callback(engine.dispose)
            return engine

        yield make


@pytest.fixture(params=[AnyPool, QueuePool])
def make(request, make_engine):
    return partial(make_engine, request.param)


@pytest.fixture
def with_options(make_engine, anypool_clock):
    def make(arguments=(), **options):
        return make_engine(AnyPool.with_options(clock=anypool_clock, **options), **dict(arguments))

    return make


def use(engine):
    """Returns the driver's connection."""
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT 42")) == 42
        return connection.connection.dbapi_connection


def fill(engine, count):
    with ExitStack() as stack:
        held = [stack.enter_context(engine.connect()) for _ in range(count)]
        return [connection.connection.dbapi_connection for connection in held]


def is_open(connection):
    try:
        return bool(connection.cursor())
    except sqlite3.ProgrammingError:
        return False


def gauges(engine):
    pool = engine.pool
    return pool.size(), pool.checkedin(), pool.checkedout(), pool.overflow()


def listen(engine, names=f"{EVENTS} close_detached"):
    heard = []
    for name in names.split():
        event.listen(engine, name, lambda *_, name=name: heard.append(name))
    return heard


def test_a_connection_is_reused_and_nothing_is_opened_before_the_first_use(make):
    engine = make()
    heard = listen(engine)
    assert (gauges(engine), engine.pool.timeout()) == ((5, 0, 0, -5), 30)
    assert use(engine) is use(engine)
    assert heard == ["first_connect", "connect", *["checkout", "reset", "checkin"] * 2]


def test_the_orm_commits_and_the_rest_is_rolled_back(make):
    engine = make()
    with Session(engine) as session, session.begin():
        session.execute(text("CREATE TABLE notes AS SELECT 'kept' AS note"))
    raw = engine.raw_connection()
    raw.execute("INSERT INTO notes VALUES ('forgotten')")
    raw.close()
    with Session(engine) as session:
        assert session.scalars(text("SELECT note FROM notes")).all() == ["kept"]


def test_overflow_is_closed_as_it_is_returned(make):
    engine = make(pool_size=2, max_overflow=2)
    held = [engine.raw_connection() for _ in range(4)]
    connections = [proxy.dbapi_connection for proxy in held]
    seen = [gauges(engine)]
    for proxy in held:
        proxy.close()
        seen.append(gauges(engine))
    assert seen == [(2, 0, 4, 2), (2, 1, 3, 2), (2, 2, 2, 2), (2, 2, 1, 1), (2, 2, 0, 0)]
    assert list(map(is_open, connections)) == [True, True, False, False]


@pytest.mark.parametrize(("sizes", "kept"), [((0, 0), 20), ((3, -1), 3), ((-1, -1), 20)])
def test_either_size_can_turn_the_cap_off(make, sizes, kept):
    engine = make(pool_size=sizes[0], max_overflow=sizes[1])
    assert sum(map(is_open, fill(engine, 20))) == kept


def test_a_negative_pool_size_keeps_every_connection_and_lowers_the_cap(make):
    engine = make(pool_size=-1, max_overflow=4, pool_timeout=0)
    engine.dispose()  # so that this shows the size to be kept
    assert sum(map(is_open, fill(engine, 3))) == 3
    assert gauges(engine) == (-1, 3, 0, 4)
    with pytest.raises(exc.TimeoutError):
        fill(engine, 4)


@pytest.mark.parametrize("timeout", [0, 0.001, 0.05])
def test_only_a_full_pool_times_out_and_the_error_is_sqlalchemys(make, timeout):
    engine = make(pool_size=1, max_overflow=1, pool_timeout=timeout)
    for _ in range(3):
        with engine.connect(), engine.connect(), pytest.raises(exc.TimeoutError) as caught:
            engine.connect()
        assert caught.value.code == "3o7r"


@pytest.mark.parametrize("timeout", [PATIENCE, None])
def test_threads_share_it_within_the_cap(make, timeout):
    engine = make(pool_size=2, max_overflow=1, pool_timeout=timeout)
    held = set()

    def work(_):
        for _ in range(30):
            with engine.connect() as connection:
                own = connection.connection.dbapi_connection
                assert own not in held
                held.add(own)
                assert connection.scalar(text("SELECT 42")) == 42
                assert len(held) <= 3
                held.remove(own)

    run_together(8, work)
    assert engine.pool.checkedout() == 0
    assert engine.pool.checkedin() <= 2


def test_a_failure_to_connect_is_the_drivers_error_and_costs_no_place(make):
    engine = make(pool_size=1, max_overflow=0)

    @event.listens_for(engine, "do_connect")
    def refuse(*_):
        raise sqlite3.OperationalError("refused")

    for _ in range(3):
        with pytest.raises(exc.OperationalError, match="refused"):
            engine.connect()
        assert gauges(engine) == (1, 0, 0, -1)
    event.remove(engine, "do_connect", refuse)
    assert is_open(use(engine))


def test_the_caller_connects_in_its_own_context(make):
    engine, token, seen = make(), contextvars.ContextVar("token"), []
    event.listen(engine, "connect", lambda *_: seen.append((token.get(), threading.get_ident())))
    token.set("mine")
    use(engine)
    assert seen == [("mine", threading.get_ident())]


def test_pool_recycle_replaces_an_old_connection(make):
    engine = make(pool_recycle=3600)
    with engine.connect() as connection:
        record = connection.connection._connection_record
    first = use(engine)
    record.starttime -= 3601
    assert (use(engine) is first, is_open(first)) == (False, False)


@pytest.mark.parametrize("pre_ping", [True, False])
def test_a_dead_connection_is_caught_only_by_pre_ping_and_condemns_the_rest(make, pre_ping):
    engine = make(pool_pre_ping=pre_ping)
    for connection in fill(engine, 3):
        connection.close()
    if not pre_ping:
        with pytest.raises(exc.ProgrammingError) as caught:
            use(engine)
        assert caught.value.connection_invalidated
    assert all(map(is_open, fill(engine, 3)))


@pytest.mark.parametrize("soft", [False, True])
def test_invalidate_replaces_the_connection_and_keeps_the_record(make, soft):
    engine = make(pool_size=1, max_overflow=0)
    proxy = engine.raw_connection()
    first, heard = proxy.dbapi_connection, listen(engine, "invalidate soft_invalidate close")
    proxy.info["note"] = proxy.record_info["note"] = "old"
    proxy.invalidate(soft=soft)
    assert is_open(first) == soft
    proxy.close()
    with engine.connect() as connection:
        assert (connection.info, connection.connection.record_info) == ({}, {"note": "old"})
    assert heard == ["soft_invalidate" if soft else "invalidate", "close"]


def test_a_detached_connection_frees_its_place_and_outlives_the_pool(make):
    engine = make(pool_size=1, max_overflow=0)
    detached = engine.raw_connection()
    first, heard = detached.dbapi_connection, listen(engine, "detach close close_detached")
    detached.detach()
    assert use(engine) is not first
    engine.dispose()
    assert is_open(first)
    detached.close()
    assert (is_open(first), heard) == (False, ["detach", "close", "close_detached"])


def test_a_connection_that_is_only_dropped_is_returned(make):
    engine = make(pool_size=1, max_overflow=0)
    first = engine.raw_connection().dbapi_connection
    gc.collect()
    assert use(engine) is first


def test_a_close_listener_that_fails_costs_no_place(make):
    engine = make(pool_size=1, max_overflow=1)
    first, overflow = engine.raw_connection(), engine.raw_connection()
    left_open = overflow.dbapi_connection
    event.listen(engine, "close", lambda *_: 1 / 0, once=True)
    first.close()
    with pytest.raises(ZeroDivisionError):
        overflow.close()
    assert left_open not in fill(engine, 2)
    left_open.close()


def test_dispose_closes_the_idle_spares_the_lent_and_keeps_arguments_and_listeners(make):
    engine = make(pool_size=3, max_overflow=0, pool_timeout=0.01)
    heard, old = listen(engine, "connect close"), engine.pool
    with engine.connect() as lent:
        idle = fill(engine, 2)
        engine.dispose()
        assert not any(map(is_open, idle))
        assert lent.scalar(text("SELECT 42")) == 42
        assert (gauges(engine), engine.pool.timeout()) == ((3, 0, 0, -3), 0.01)
        with pytest.raises(exc.TimeoutError):
            fill(engine, 4)
        assert heard == ["connect"] * 3 + ["close"] * 2 + ["connect"] * 3
    old.dispose()


def test_a_pool_works_on_after_its_own_dispose(make):
    engine = make()
    first = use(engine)
    engine.pool.dispose()
    assert (is_open(first), is_open(use(engine))) == (False, True)


def test_dispose_without_close_leaves_the_connections_alone(make):
    engine = make()
    old, first = engine.pool, use(engine)
    engine.dispose(close=False)
    assert (use(engine) is first, is_open(first)) == (False, True)
    old.dispose()


def test_the_pool_that_dispose_left_alone_closes_nothing_as_it_goes(with_options, anypool_clock):
    engine = with_options(name="left", idle_timeout=60)
    heard, (cold, warm) = listen(engine, "close"), fill(engine, 2)
    anypool_clock.advance(30)
    used, old = use(engine), engine.pool
    engine.dispose(close=False)
    anypool_clock.advance(30)
    assert old.checkedin() == 1
    del old
    gc.collect()
    wait_until(lambda: not any(t.name.startswith("left-") for t in threading.enumerate()))
    assert (used in (cold, warm), is_open(cold), is_open(warm), heard) == (True, True, True, [])
    cold.close(), warm.close()


def test_a_pool_that_is_used_after_a_recreate_still_closes_its_own(with_options, anypool_clock):
    engine = with_options(idle_timeout=60)
    engine.pool.recreate()
    connection = use(engine)
    anypool_clock.advance(60)
    assert not is_open(connection)


def test_it_logs_under_sqlalchemy_pool(make, caplog):
    with caplog.at_level(logging.DEBUG, "sqlalchemy.pool"):
        use(make(pool_logging_name="orders"))
    [name] = {record.name for record in caplog.records if "checked out" in record.message}
    assert name.startswith("sqlalchemy.pool.")
    assert name.endswith("Pool.orders")


def test_it_can_be_configured_with_strings(url):
    config = {"url": url, "pool_size": "2", "max_overflow": "1", "pool_timeout": "7"}
    pool = sqlalchemy.engine_from_config(config, prefix="", poolclass=AnyPool).pool
    assert (pool.size(), pool.stats().max_size, pool.timeout()) == (2, 3, 7)


def test_it_can_be_built_by_hand(url):
    pool = AnyPool(partial(sqlite3.connect, ":memory:", check_same_thread=False), pool_size=1)
    engine = sqlalchemy.create_engine(url, pool=pool)
    first = use(engine)
    engine.dispose()
    assert not is_open(first)


def test_the_surplus_goes_cold_and_is_closed_with_its_event(with_options, anypool_clock):
    engine = with_options(idle_timeout=60, arguments={"pool_use_lifo": False})
    engine.dispose()  # so that this shows the options to be kept
    connections, heard = fill(engine, 3), listen(engine, "close")
    for _ in range(4):
        anypool_clock.advance(20)
        use(engine)
    assert (sum(map(is_open, connections)), heard) == (1, ["close"] * 2)
    anypool_clock.advance(60)
    assert gauges(engine) == (5, 0, 0, -5)
    assert sum(map(is_open, fill(engine, 6))) == 5


def test_spares_are_connected_ahead(with_options):
    engine = with_options(spares=2)
    with engine.connect():
        wait_until(lambda: engine.pool.checkedin() == 2)


def test_a_successor_is_connected_before_max_lifetime(with_options, anypool_clock):
    engine = with_options(max_surge=1, max_lifetime=1000, idle_timeout=None)
    old = use(engine)
    anypool_clock.advance(949.9)
    wait_until(lambda: not is_open(old))
    assert engine.pool.checkedin() == 1


def test_waiters_are_served_in_order_even_across_a_dispose(with_options):
    engine, served = with_options(max_size=1), []
    pool, records = engine.pool, engine.pool._records

    def wait(number):
        proxy = pool.connect()
        served.append(number)
        proxy.close()

    with engine.connect():
        waiters = []
        for number in range(4):
            waiters.append(in_thread(wait, number))
            wait_for_stats(records, waiting=number + 1)
        del records
        engine.dispose()
    for waiter in waiters:
        waiter.result(PATIENCE)
    assert served == [0, 1, 2, 3]


def test_a_connection_returned_after_a_dispose_is_closed_and_no_thread_stays(with_options):
    engine = with_options(name="disposed", min_idle=2)
    with engine.connect() as connection:
        lent = connection.connection.dbapi_connection
        engine.dispose()
    wait_until(lambda: not any(t.name.startswith("disposed-") for t in threading.enumerate()))
    assert not is_open(lent)


def test_an_engine_that_is_only_dropped_closes_its_connections(url):
    engine = sqlalchemy.create_engine(url, poolclass=AnyPool)
    closed = threading.Event()
    event.listen(engine, "close", lambda *_: closed.set())
    connection, pool = use(engine), weakref.ref(engine.pool)
    del engine
    wait_until(lambda: gc.collect() and pool() is None)
    assert closed.wait(PATIENCE)
    wait_until(lambda: not is_open(connection))


def test_a_timeout_names_the_line_that_holds_the_connection(with_options):
    engine = with_options(
        {"pool_logging_name": "db", "pool_timeout": 0.01}, max_size=1, leak_timeout=9
    )
    with engine.connect(), pytest.raises(exc.TimeoutError) as caught:
        engine.connect()
    assert caught.match(r"pool 'db': .* 1 of 1 in use .* at test_sqlalchemy.py:\d+.* holds one")
    assert engine.pool.status() == "AnyPool 'db': 0 of 1 checked out, 1 idle, 0 waiting"


def test_too_many_waiters_is_a_timeout_too(with_options):
    engine = with_options(max_size=1, max_waiters=0)
    with engine.connect(), pytest.raises(exc.TimeoutError, match="max_waiters"):
        engine.connect()


def test_min_idle_is_opened_ahead_with_listeners_and_is_still_pre_pinged(with_options):
    engine = with_options({"pool_pre_ping": True}, min_idle=3)
    opened = []
    event.listen(engine, "connect", lambda connection, _: opened.append(connection))
    used = use(engine)
    wait_for_stats(engine.pool, idle=3)
    for connection in opened:
        if connection is not used:
            connection.close()
    with engine.connect(), engine.connect() as second:
        assert second.scalar(text("SELECT 42")) == 42


def test_when_workers_connect_their_errors_are_still_the_drivers(with_options):
    for options, error in [
        ({"fail_fast": True}, exc.OperationalError),
        ({"fail_fast": False, "acquire_timeout": 0.01}, exc.TimeoutError),
    ]:
        engine = with_options(**options)
        event.listen(engine, "do_connect", lambda *_: sqlite3.connect("/no/such/folder/db"))

        def has_cause(engine=engine, error=error):
            with pytest.raises(error) as caught:
                engine.connect()
            return isinstance(caught.value.__cause__, sqlite3.OperationalError)

        wait_until(has_cause)  # a timeout may come before the first failure


def test_when_workers_connect_they_also_replace_what_a_disconnect_condemned(with_options):
    engine, threads = with_options(name="db", fail_fast=False), set()
    for connection in fill(engine, 3):
        connection.close()
    event.listen(engine, "connect", lambda *_: threads.add(threading.current_thread().name))
    with pytest.raises(exc.ProgrammingError):
        use(engine)
    assert all(map(is_open, fill(engine, 3)))
    assert threads == {"db-worker"}


def test_a_connection_that_dies_in_the_dialects_first_queries_is_a_failed_create(with_options):
    engine = with_options(min_idle=1, fail_fast=True, acquire_timeout=PATIENCE)

    def initialize(connection):
        connection.connection.dbapi_connection.close()
        connection.exec_driver_sql("SELECT 1")

    engine.dialect.initialize = initialize
    with pytest.raises(exc.ProgrammingError, match="closed database"):
        engine.connect()


def notes(engine, count):
    """Each record's `record_info`."""
    with ExitStack() as stack:
        held = [stack.enter_context(engine.connect()) for _ in range(count)]
        return [connection.connection.record_info for connection in held]


@pytest.mark.parametrize("options", [{"max_creating": 1}, {"min_idle": 1}])
@pytest.mark.parametrize("how", ["invalidate", "detach"])
def test_record_info_outlives_a_connection_that_a_worker_replaces(with_options, options, how):
    engine, seen = with_options(**options), []
    proxy = engine.raw_connection()
    proxy.info["note"] = proxy.record_info["note"] = "old"
    event.listen(engine, "connect", lambda _, record: seen.append(dict(record.record_info)))
    getattr(proxy, how)()
    with engine.connect() as connection:
        assert (connection.info, connection.connection.record_info) == ({}, {"note": "old"})
    assert seen == [{"note": "old"}]
    proxy.close()


@pytest.mark.parametrize(
    "options", [{}, {"fail_fast": False}, {"validate_after": 10}, {"max_lifetime": 10}]
)
def test_each_record_info_outlives_the_loss_of_all_connections(
    with_options, anypool_clock, options
):
    engine = with_options(**options)
    for number, info in enumerate(notes(engine, 3)):
        info["number"] = number
    for connection in fill(engine, 3):
        connection.close()
    anypool_clock.advance(10)
    with suppress(exc.ProgrammingError):  # a disconnect, unless the pool finds out first
        use(engine)
    assert sorted(info["number"] for info in notes(engine, 3)) == [0, 1, 2]


def test_record_info_outlives_a_failure_to_reconnect(with_options):
    engine = with_options(fail_fast=False)
    proxy = engine.raw_connection()
    proxy.record_info["note"] = "old"
    event.listen(engine, "do_connect", lambda *_: 1 / 0, once=True)
    proxy.invalidate()
    assert notes(engine, 1) == [{"note": "old"}]
    assert engine.pool.stats().create_failures == 1


def test_record_info_ends_with_an_overflow_connection(make):
    engine = make(pool_size=1, max_overflow=1)
    for info in notes(engine, 2):
        info["note"] = "old"
    assert notes(engine, 2) == [{"note": "old"}, {}]


@pytest.mark.parametrize("options", [{}, {"min_idle": 1}])
def test_returning_overflow_has_no_idle_connection_pinged(with_options, options):
    engine, pinged = with_options({"pool_size": 2}, validate_after=10, **options), []
    engine.dialect.do_ping = lambda connection: not pinged.append(connection)
    assert sum(map(is_open, fill(engine, 4))) == 2
    fill(engine, 2)
    wait_for_stats(engine.pool, destroyed=2)
    assert (pinged, destroyed_by(engine.pool)) == ([], {"surplus": 2})


@pytest.mark.parametrize("option", ["validate_after", "keepalive_interval"])
def test_idle_connections_are_checked_if_an_option_asks(with_options, anypool_clock, option):
    events = []
    engine = with_options(on_event=events.append, **{option: 10})
    dead, alive = fill(engine, 2)
    dead.close()
    anypool_clock.advance(10)
    assert dead not in fill(engine, 2)
    assert alive.execute("SELECT 1").fetchall()
    wait_until(lambda: of_kind(events, "validation_failed"))
    assert all(map(is_open, fill(engine, 2)))


def test_a_check_that_hangs_does_not_stretch_pool_timeout(with_options, anypool_clock, monkeypatch):
    engine = with_options({"pool_timeout": 0.01}, max_size=1, validate_after=10)
    use(engine)
    monkeypatch.setattr("anypool.sqlalchemy._pool._RECORD_CREATE_TIMEOUT", 0.01)
    answer, before = threading.Event(), engine.pool.stats().timeouts
    engine.dialect.do_ping = lambda _: answer.wait(PATIENCE)
    anypool_clock.advance(10)
    with pytest.raises(exc.TimeoutError):
        engine.connect()
    answer.set()
    assert engine.pool.stats().timeouts == before + 1


def test_refills_back_off_while_new_connections_keep_failing_their_check(
    with_options, anypool_clock
):
    engine = with_options(min_idle=1, keepalive_interval=10)
    use(engine)
    engine.dialect.do_ping = lambda _: False

    def is_backing_off_after_a_keepalive():
        anypool_clock.advance(10)
        return engine.pool.stats().backing_off

    wait_until(is_backing_off_after_a_keepalive)
    assert engine.pool.stats().create_failures == 0


def test_a_check_leaves_no_transaction_open(with_options, anypool_clock):
    engine, statements = with_options(keepalive_interval=10), []
    use(engine).set_trace_callback(statements.append)
    engine.dialect.do_ping = lambda connection: bool(connection.execute("BEGIN"))
    anypool_clock.advance(10)
    assert statements == ["BEGIN", "ROLLBACK"]


def test_with_options_adds_to_a_subclass_and_leaves_its_base_alone(make_engine):
    class Own(AnyPool):
        pass

    pool = make_engine(Own.with_options(max_size=2).with_options(acquire_timeout=7)).pool
    assert (isinstance(pool, Own), pool.size(), pool.stats().max_size) == (True, 2, 2)
    assert (pool.timeout(), make_engine(Own).pool.stats().max_size) == (7, 15)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ({}, {"idle_timout": 1}, TypeError, "did you mean 'idle_timeout'"),
        ({}, {"pool_size": 1}, TypeError, "pool_size is an argument of create_engine"),
        ({}, {"idle_timeout": -1}, ValueError, "idle_timeout"),
        ({}, {"max_shares": 2}, TypeError, "max_shares is not for an AnyPool"),
        ({}, {"max_per_key": 2}, TypeError, "max_per_key is not for an AnyPool: it has no keys"),
        ({}, {"max_weight": 2}, TypeError, "max_weight is not for an AnyPool: it has no keys"),
        ({}, {"discard_on": OSError}, TypeError, "handle_error"),
        ({}, {"min_idle": 6}, ValueError, "min_idle must not exceed pool_size, which is 5"),
        ({}, {"max_size": 0}, ValueError, "max_size"),
        ({"pool_size": -1, "max_overflow": 1}, {}, ValueError, "allow no connection"),
        ({"pool_size": "5"}, {}, TypeError, "pool_size must be an integer"),
        ({"max_overflow": None}, {}, TypeError, "max_overflow must be an integer"),
        ({"pool_timeout": -1}, {}, ValueError, "pool_timeout must be zero or more"),
        ({"pool_timeout": "30"}, {}, TypeError, "pool_timeout must be a number"),
    ],
)
def test_bad_arguments_are_refused_by_name(with_options, arguments, options, error, message):
    with pytest.raises(error, match=message):
        with_options(arguments, **options)


def test_without_sqlalchemy_the_import_names_the_extra():
    code = "import sys; sys.modules['sqlalchemy'] = None; import anypool.sqlalchemy"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "pip install '.[sqlalchemy]'" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("code", examples("python", ["docs/guides/databases.md"], having="sqlite"))
def test_example_in_the_docs(code, tmp_path):
    assert run(sys.executable, "-Werror", "-c", code, cwd=tmp_path) == promised_output(code)


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///file:db?mode=memory&uri=true"])
def test_a_database_in_memory_is_never_evicted(anypool_clock, url):
    engine = sqlalchemy.create_engine(
        url,
        poolclass=AnyPool.with_options(clock=anypool_clock),
        connect_args={"check_same_thread": False},
    )
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE notes AS SELECT 'only copy'")
    anypool_clock.advance(30 * 24 * 3600)
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM notes").scalar() == "only copy"
    engine.dispose()
