"""AnyPool with PostgreSQL: restarts, forks and async engines."""

import asyncio
import gc
import threading
import time
from functools import partial

import asyncpg
import psycopg
import pytest
import sqlalchemy
from async_support import until
from outage import restart_under_load, sessions, wait_for_sessions
from processes import running
from psycopg_support import terminate
from servers import DATABASE, USER
from sqlalchemy import AsyncAdaptedQueuePool, event, exc, text
from sqlalchemy.ext.asyncio import create_async_engine
from support import PATIENCE, wait_until

import anypool
from anypool.sqlalchemy import AnyPool

SESSION = text("SELECT pg_backend_pid()")


def url(postgres, driver="psycopg"):
    return f"postgresql+{driver}://{USER}:{postgres.password}@/{DATABASE}?host={postgres.folder}"


def session(engine):
    with engine.connect() as connection:
        return connection.scalar(SESSION)


async def async_session(engine):
    async with engine.connect() as connection:
        return await connection.scalar(SESSION)


@pytest.fixture(autouse=True)
def _no_session_is_left(postgres):
    yield
    wait_for_sessions(postgres, 0)


@pytest.mark.parametrize(
    ("pre_ping", "options"), [(False, {}), (True, {}), (False, {"fail_fast": False})]
)
def test_it_survives_a_restart_and_its_idle_connections_then_go(
    postgres, anypool_clock, pre_ping, options
):
    poolclass = AnyPool.with_options(idle_timeout=60, clock=anypool_clock, **options)
    engine = sqlalchemy.create_engine(
        url(postgres), poolclass=poolclass, pool_pre_ping=pre_ping, pool_size=4, max_overflow=0
    )
    failures = restart_under_load(
        postgres, engine.pool, partial(session, engine), exc.OperationalError
    )
    if options:  # callers wait for the server, so none fails to connect
        assert len(failures) <= 4
    assert 0 < sessions(postgres) <= 4
    anypool_clock.advance(60)
    assert engine.pool.checkedout() == engine.pool.checkedin() == 0


@pytest.mark.parametrize("fail_fast", [True, False])
def test_a_server_that_ends_each_session_at_once_is_retried_with_back_off(postgres, fail_fast):
    logins = []

    def connect():
        connection = psycopg.connect(postgres.address)
        logins.append(time.monotonic())
        terminate(postgres, connection.info.backend_pid)
        return connection

    poolclass = AnyPool.with_options(
        min_idle=1, fail_fast=fail_fast, acquire_timeout=PATIENCE if fail_fast else 0
    )
    engine = sqlalchemy.create_engine(url(postgres), creator=connect, poolclass=poolclass)
    with pytest.raises(exc.OperationalError if fail_fast else exc.TimeoutError):
        engine.connect()
    wait_until(lambda: len(logins) >= 5)
    assert logins[4] - logins[3] >= 0.3  # the fourth pause is 400 ms, less a quarter at most
    with pytest.raises(exc.SQLAlchemyError) as caught:
        engine.connect()
    assert isinstance(caught.value.__cause__, psycopg.OperationalError | exc.OperationalError)
    engine.dispose()


FORKING = """
import gc, os, sys
from contextlib import ExitStack
from c_fork import fork_from_c
from sqlalchemy import create_engine, text
from anypool.sqlalchemy import AnyPool

def sessions():
    with ExitStack() as stack:
        held = [stack.enter_context(engine.connect()) for _ in range(2)]
        return {connection.scalar(text("SELECT pg_backend_pid()")) for connection in held}

engine = create_engine(sys.argv[1], poolclass=AnyPool, pool_size=2)
fork = {"python": os.fork, "c": fork_from_c}[sys.argv[2]]
parents = sessions()
for step in (int, engine.dispose, lambda: engine.dispose(close=False)):
    if (child := fork()) == 0:
        step()
        gc.collect()
        own = sessions()
        failed = own & parents or sessions() != own or engine.pool.checkedout()
        # After a fork from C, the interpreter cannot exit in the usual way.
        (sys.exit if fork is os.fork else os._exit)(bool(failed))
    assert os.waitpid(child, 0)[1] == 0
    assert sessions() == parents
"""


@pytest.mark.parametrize("fork", ["python", "c"])
def test_a_forked_child_has_its_own_connections_whether_or_not_it_disposes(postgres, fork):
    command = "-Wignore::DeprecationWarning", "-c", FORKING, url(postgres), fork
    with running(*command) as (process, _):
        assert process.wait(3 * PATIENCE) == 0


@pytest.fixture
def anyio_backend():
    return "asyncio", {"debug": True}


@pytest.fixture(params=["asyncpg", "psycopg"])
async def make_async(request, postgres):
    engines = []

    def make(poolclass=AnyPool, **arguments):
        address = url(postgres, request.param)
        engines.append(create_async_engine(address, poolclass=poolclass, **arguments))
        return engines[-1]

    yield make
    for engine in engines:
        await engine.dispose()


@pytest.mark.anyio
@pytest.mark.parametrize("poolclass", [AnyPool, AsyncAdaptedQueuePool])
async def test_an_async_engine_keeps_its_sizes_timeout_and_events(make_async, poolclass):
    engine = make_async(poolclass, pool_size=1, max_overflow=1, pool_timeout=0.01)
    heard = []
    for name in ("connect", "close"):
        event.listen(engine.sync_engine, name, lambda *_, name=name: heard.append(name))
    async with engine.connect(), engine.connect() as returned_first:
        kept = await returned_first.scalar(SESSION)
        with pytest.raises(exc.TimeoutError):
            await engine.connect()
    assert await async_session(engine) == kept
    await engine.dispose()
    assert heard == ["connect", "connect", "close", "close"]


@pytest.mark.anyio
async def test_tasks_share_an_async_engine_and_it_needs_no_thread(make_async):
    engine = make_async(AnyPool.with_options(name="tasks"), pool_size=3, max_overflow=0)
    found = await asyncio.gather(*(async_session(engine) for _ in range(50)))
    assert len(set(found)) <= 3
    assert not any(thread.name.startswith("tasks-") for thread in threading.enumerate())


@pytest.mark.anyio
async def test_a_cancelled_waiter_or_query_costs_no_place(make_async):
    engine = make_async(pool_size=1, max_overflow=0)
    querying = asyncio.Event()

    async def query():
        async with engine.connect() as connection:
            querying.set()
            await connection.execute(text("SELECT pg_sleep(0.2)"))

    holder = asyncio.create_task(query())
    await querying.wait()
    doomed, patient = (asyncio.create_task(async_session(engine)) for _ in range(2))
    await until(lambda: engine.pool.stats().waiting == 2 or holder.done())
    doomed.cancel()
    holder.cancel()
    await asyncio.wait([doomed, holder])
    assert await patient
    assert engine.pool.checkedout() == 0


@pytest.mark.skipif(
    sqlalchemy.__version__ == "2.0.5",
    reason="with any pool, it fails to return a connection after asyncpg's InternalClientError",
)
@pytest.mark.anyio
@pytest.mark.parametrize("options", [{}, {"min_idle": 1, "keepalive_interval": 10}])
async def test_an_async_engine_survives_a_restart_and_its_idle_connections_then_go(
    make_async, postgres, anypool_clock, options
):
    poolclass = AnyPool.with_options(idle_timeout=60, clock=anypool_clock, **options)
    engine, loop = make_async(poolclass, pool_size=4, max_overflow=0), asyncio.get_running_loop()

    def query():
        return asyncio.run_coroutine_threadsafe(async_session(engine), loop).result(PATIENCE)

    # SQLAlchemy wraps only some of what asyncpg raises.
    errors = exc.DBAPIError, OSError, asyncpg.PostgresError, asyncpg.InternalClientError
    await asyncio.to_thread(restart_under_load, postgres, engine.pool, query, errors)
    await anypool_clock.advance_async(60)
    wait_for_sessions(postgres, options.get("min_idle", 0))
    assert await async_session(engine)


@pytest.mark.anyio
async def test_a_dropped_async_connection_frees_its_place_from_any_thread(postgres):
    address = url(postgres, "asyncpg")
    engine = create_async_engine(address, poolclass=AnyPool, pool_size=1, max_overflow=0)
    held = [await engine.raw_connection()]
    driver = held[0].driver_connection
    waiter = asyncio.create_task(async_session(engine))
    await until(lambda: engine.pool.stats().waiting)
    await driver.close()
    with pytest.warns(exc.SAWarning, match="garbage collector"):
        await asyncio.to_thread(lambda: (held.clear(), gc.collect()))
    assert await waiter
    await engine.dispose()


def test_an_async_engine_moves_to_another_loop_after_a_dispose(postgres):
    engine = create_async_engine(url(postgres, "asyncpg"), poolclass=AnyPool)
    with asyncio.Runner() as first, asyncio.Runner() as second:
        first.run(async_session(engine))
        with pytest.raises(anypool.PoolError, match="make a pool for each loop"):
            second.run(async_session(engine))
        first.run(engine.dispose())
        assert second.run(async_session(engine))
        second.run(engine.dispose())


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg"])
def test_an_async_engine_closes_its_connections_with_its_loop_and_serves_the_next(postgres, driver):
    engine = create_async_engine(url(postgres, driver), poolclass=AnyPool, pool_size=1)
    for _ in range(2):
        assert asyncio.run(async_session(engine))
        wait_for_sessions(postgres, 0)


@pytest.mark.anyio
@pytest.mark.parametrize("on_thread", [False, True])
async def test_plain_code_may_dispose_an_async_engine(make_async, postgres, on_thread):
    engine = make_async()
    first = await async_session(engine)
    if on_thread:
        await asyncio.to_thread(engine.sync_engine.dispose)
    else:
        engine.sync_engine.dispose()
    await until(lambda: not sessions(postgres))
    assert await async_session(engine) != first


@pytest.mark.anyio
@pytest.mark.parametrize("poolclass", [AnyPool, AsyncAdaptedQueuePool])
async def test_an_async_engine_takes_a_pool_that_was_built_by_hand(postgres, poolclass):
    def connect():
        return engine.dialect.connect(postgres.address)

    engine = create_async_engine(url(postgres), pool=poolclass(connect, 1, 0))
    for _ in range(2):
        found = await asyncio.gather(*(async_session(engine) for _ in range(3)))
        assert len(set(found)) == 1
        await engine.dispose()


@pytest.mark.skipif(sqlalchemy.__version__ == "2.0.5", reason="SQLAlchemy added this check later")
def test_a_pool_that_threads_have_used_is_refused_by_an_async_engine(postgres):
    pool = AnyPool(partial(psycopg.connect, postgres.address))
    pool.connect().close()
    with pytest.raises(exc.ArgumentError, match="AnyPool cannot be used with asyncio"):
        create_async_engine(url(postgres), pool=pool)
    pool.dispose()
