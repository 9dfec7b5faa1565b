"""The `mcp` package's stdio sessions, which hold two task groups open, in `from_context` pools."""

import asyncio
import gc
import os
import selectors
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import uvloop
from async_support import until, until_stats
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client
from support import ONE_CREATE, PATIENCE, destroyed_by

from anypool import AsyncPool, CreateError, PoolClosed

SERVER = Path(__file__).parent / "programs/mcp_server.py"
on_each_loop = pytest.mark.parametrize("loop_module", [asyncio, uvloop], ids=["asyncio", "uvloop"])


class Servers:
    def __init__(self, folder):
        self._folder = folder

    def pool(self, *flags, **options):
        arguments = ["-S", str(SERVER), str(self._folder), *flags]
        server = StdioServerParameters(command=sys.executable, args=arguments)

        @asynccontextmanager
        async def connect():
            async with stdio_client(server, sys.stderr) as pipes, ClientSession(*pipes) as session:
                await session.initialize()
                yield session

        return AsyncPool.from_context(connect, ClientSession.send_ping, **ONE_CREATE | options)

    def started(self):
        return {int(path.name) for path in self._folder.iterdir()}

    def running(self):
        """Those that nobody has reaped count too."""
        return {pid for pid in self.started() if Path(f"/proc/{pid}").exists()}


@pytest.fixture
def servers(tmp_path, caplog):
    """A cancel-scope error would be in the log of the pool, or of asyncio."""
    servers = Servers(tmp_path)
    yield servers
    gc.collect()
    assert servers.started()
    assert servers.running() == set()
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert [message for message in logged if "written off" not in message] == []


async def pid_of(session):
    return int((await session.call_tool("pid")).content[0].text)


async def use(pool):
    async with pool.acquire(PATIENCE) as session:
        return await pid_of(session)


@on_each_loop
def test_a_cancelled_call_has_its_server_replaced(servers, loop_module):
    async def main():
        async with servers.pool(max_size=1) as pool:
            first = await use(pool)
            with pytest.raises(TimeoutError):
                async with pool.acquire() as session, asyncio.timeout(0.01):
                    await session.call_tool("hang")
            assert {await use(pool)} == servers.running() != {first}

    loop_module.run(main())


def test_eviction_stops_the_server(servers, anypool_clock):
    async def main():
        async with servers.pool(clock=anypool_clock, idle_timeout=60) as pool:
            assert await use(pool) == await use(pool)
            await anypool_clock.advance_async(120)
            assert (servers.running(), destroyed_by(pool)) == (set(), {"idle": 1})

    asyncio.run(main())


def test_a_server_that_dies_is_replaced_whether_it_is_idle_or_lent(servers):
    async def main():
        async with servers.pool(max_size=1, validate_after=0) as pool:
            os.kill(await use(pool), signal.SIGKILL)
            await until(lambda: not servers.running())
            with pytest.raises(MCPError, match="closed"):  # noqa: PT012
                async with pool.acquire() as session:
                    os.kill(await pid_of(session), signal.SIGKILL)
                    await session.call_tool("hang")
            assert {await use(pool)} == servers.running()
            assert destroyed_by(pool) == {"invalid": 1, "discarded": 1}

    asyncio.run(main())


def test_callback_timeout_ends_a_handshake_that_never_would(servers):
    async def main():
        async with servers.pool("--mute", callback_timeout=0.3) as pool:
            with pytest.raises(CreateError, match="written off"):
                await use(pool)
            await until(lambda: servers.started() and not servers.running())

    asyncio.run(main())


def test_so_does_close(servers):
    async def main():
        pool = servers.pool("--mute")
        waiter = asyncio.create_task(use(pool))
        await until(servers.started)
        assert await pool.close(PATIENCE)
        assert servers.running() == set()
        with pytest.raises(PoolClosed):
            await waiter

    asyncio.run(main())


@on_each_loop
def test_the_end_of_the_loop_stops_servers_that_are_idle_lent_or_in_their_handshake(
    servers, loop_module
):
    pool, mute = servers.pool(min_idle=2, max_size=2), servers.pool("--mute", min_idle=1)

    async def hang():
        async with pool.acquire() as session:
            await session.call_tool("hang")

    async def main():
        await mute.start()
        task = asyncio.create_task(hang())
        await until_stats(pool, idle=1, in_use=1)
        await until(lambda: len(servers.running()) == 3)
        return task

    for started in 3, 6:
        loop_module.run(main())
        assert (len(servers.started()), servers.running()) == (started, set())


def test_the_loop_sleeps_while_the_sessions_are_idle(servers):
    """A cancel scope that is left in the wrong task has anyio go round the loop for ever."""

    class Selector(selectors.DefaultSelector):
        turns = 0

        def select(self, timeout=None):
            self.turns += 1
            return super().select(timeout)

    async def main():
        async with servers.pool(min_idle=2, max_size=2, max_uses=1) as pool:
            await use(pool)
            await until_stats(pool, idle=2, destroyed=1)
            await pool.evict()
            before = selector.turns
            await asyncio.sleep(0.3)
            assert selector.turns - before < 30  # the pool's last steps, and its workers' leaving

    selector = Selector()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        runner.run(main())
