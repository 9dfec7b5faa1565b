"""What the tests of anypool.psycopg and anypool.django share."""

import asyncio
from contextlib import asynccontextmanager
from inspect import isawaitable

import psycopg
from servers import USER

from anypool.psycopg import AsyncConnectionPool


async def done(outcome):
    """Lets one test drive either pool."""
    return await outcome if isawaitable(outcome) else outcome


def is_async(pool):
    return isinstance(pool, AsyncConnectionPool)


@asynccontextmanager
async def block(pool, **arguments):
    if is_async(pool):
        async with pool.connection(**arguments) as connection:
            yield connection
    else:
        with pool.connection(**arguments) as connection:
            yield connection


def in_background(pool, method, *arguments):
    """Calls one of the pool's methods in a task or on a thread, and returns a future."""
    call = getattr(pool, method)
    waiting = call(*arguments) if is_async(pool) else asyncio.to_thread(call, *arguments)
    return asyncio.ensure_future(waiting)


async def value(connection, query, *parameters):
    cursor = await done(connection.execute(query, parameters or None))
    return (await done(cursor.fetchone()))[0]


async def ask(pool, query="SELECT pg_backend_pid()"):
    async with block(pool) as connection:
        return await value(connection, query)


def statement(query):
    """A callback for either pool, which runs `query` in no transaction of its own making."""
    return lambda connection: connection.execute(query)


def sessions(postgres):
    """The server's own list of the application's sessions."""
    listed = postgres.sql(f"SELECT pid FROM pg_stat_activity WHERE usename = '{USER}'")
    return set(map(int, listed.split()))


def terminate(postgres, *pids):
    with psycopg.connect(postgres.address) as connection:
        for pid in pids:
            connection.execute("SELECT pg_terminate_backend(%s, 30000)", [pid])
