"""With no options set, each adapter recovers from PostgreSQL backends that have stopped answering.

The limits are real time, since the deadlines are on real sockets. The cases wait side by side.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import pytest
import sqlalchemy
from drivers import DRIVERS
from servers import Postgres
from support import PATIENCE
from test_sqlalchemy_postgres import session, url

import anypool.dbapi
import anypool.pq
import anypool.psycopg
from anypool.sqlalchemy import AnyPool

BACKEND = "SELECT pg_backend_pid()"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        server.sql("ALTER SYSTEM SET max_connections = 450")
        server.restart()
        yield server


def through_cursor(connection, sql):
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


# Each of these yields a function that gives a lease's block, and one that runs a query.


@contextmanager
def with_pq(postgres, size):
    with anypool.pq.pool(postgres.address, max_size=size) as pool:
        yield pool.acquire, lambda connection, sql: connection.execute(f"BEGIN; {sql}")


@contextmanager
def with_dbapi(driver, postgres, size):
    with anypool.dbapi.pool(partial(DRIVERS[driver], postgres.address), max_size=size) as pool:
        yield pool.acquire, through_cursor


@contextmanager
def with_drop_in(postgres, size, **options):
    with anypool.psycopg.ConnectionPool(
        postgres.address, min_size=0, max_size=size, **options
    ) as pool:
        yield pool.connection, through_cursor


@contextmanager
def with_sqlalchemy(postgres, size):
    engine = sqlalchemy.create_engine(
        url(postgres), poolclass=AnyPool, pool_pre_ping=True, pool_size=size, max_overflow=0
    )
    yield lambda: closing(engine.raw_connection()), through_cursor
    engine.dispose()


ADAPTERS = {
    "pq": with_pq,
    **{f"dbapi with {driver}": partial(with_dbapi, driver) for driver in DRIVERS},
    "psycopg drop-in": with_drop_in,
    "psycopg drop-in with check": partial(
        with_drop_in, check=anypool.psycopg.ConnectionPool.check_connection
    ),
    "AnyPool": with_sqlalchemy,
}


def freeze_idle(postgres, count, borrow, query):
    with ExitStack() as leases:
        connections = [leases.enter_context(borrow()) for _ in range(count)]
        backends = {int(query(connection, BACKEND)[0][0]) for connection in connections}
    assert len(backends) == count
    postgres.freeze_backends(backends)


def seconds_to_serve(borrow, query):
    began = time.monotonic()
    with borrow() as connection:
        waited = time.monotonic() - began
        assert query(connection, BACKEND)
    return waited


def measure(postgres, names, idle, size):
    with ExitStack() as pools, ThreadPoolExecutor(len(names)) as threads:
        opened = [pools.enter_context(ADAPTERS[name](postgres, size)) for name in names]
        pools.callback(postgres.thaw)
        for borrow, query in opened:
            freeze_idle(postgres, idle, borrow, query)
        time.sleep(1)  # until validate_after has passed
        waits = threads.map(lambda pair: seconds_to_serve(*pair), opened)
        return dict(zip(names, waits, strict=True))


@pytest.mark.parametrize(("room", "limit"), [(1, 2), (0, 8)], ids=["with room", "without"])
@pytest.mark.parametrize(
    ("idle", "names"),
    [(8, list(ADAPTERS)), (100, ["pq", "dbapi with psycopg", "psycopg drop-in", "AnyPool"])],
    ids=["8", "100"],
)
def test_a_caller_is_served_soon_however_many_idle_connections_are_frozen(
    postgres, idle, names, room, limit
):
    waits = measure(postgres, names, idle, idle + room)
    assert max(waits.values()) < limit, waits


def test_a_release_ends_though_its_backend_froze_in_the_lease(postgres):
    def release_frozen(name):
        with ADAPTERS[name](postgres, 1) as (borrow, query):
            with suppress(KeyError), borrow() as connection:
                [[frozen]] = query(connection, BACKEND)
                postgres.freeze_backends({int(frozen)})
                raise KeyError
            with borrow() as connection:
                return query(connection, BACKEND)[0][0] != frozen

    with ThreadPoolExecutor(len(ADAPTERS)) as threads:
        try:
            assert all(threads.map(release_frozen, ADAPTERS, timeout=PATIENCE))
        finally:
            postgres.thaw()


def test_a_pre_ping_that_gets_no_answer_leads_to_a_new_connection(postgres):
    poolclass = AnyPool.with_options(validate_after=None)
    engine = sqlalchemy.create_engine(url(postgres), poolclass=poolclass, pool_pre_ping=True)
    frozen = session(engine)
    postgres.freeze_backend(frozen)
    try:
        assert session(engine) != frozen
    finally:
        postgres.thaw()
        engine.dispose()
