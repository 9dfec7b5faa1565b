"""`from_context` with async managers, which hold task groups and cancel scopes open."""

import asyncio
import contextvars
import gc
import threading
import weakref
from contextlib import asynccontextmanager, suppress

import anyio
import pytest
from async_support import Pause, fill, until, until_stats, use
from support import ONE_CREATE, PATIENCE, destroyed_by, of_kind, threads_of

from anypool import AsyncKeyedPool, AsyncPool, CreateError, PoolClosed

variable = contextvars.ContextVar("variable")


class Session:
    """Its `pump` runs in the manager's task group, and fails once `failure` is set."""

    def __init__(self):
        self.failure = asyncio.Event()
        self.state = "entering"

    async def pump(self):
        await self.failure.wait()
        raise ConnectionResetError("the server has gone")


class Sessions(list):
    """All that `open` has made. anyio and the variable both raise if another task leaves."""

    entering = leaving = None

    @asynccontextmanager
    async def open(self, *_):
        self.append(session := Session())
        token = variable.set(session)
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(session.pump)
                if self.entering:
                    await self.entering(session)
                session.state = "open"
                yield session
                session.state = "leaving"
                if self.leaving:
                    await self.leaving(session)
                group.cancel_scope.cancel()
        finally:
            variable.reset(token)
            session.state = "left" if session.state == "leaving" else "aborted"

    @property
    def states(self):
        return [session.state for session in self]


async def hang(_):
    await asyncio.Event().wait()


async def until_cancelled(_):
    with suppress(asyncio.CancelledError):
        await hang(_)


@pytest.fixture
def sessions():
    return Sessions()


@pytest.fixture
async def make(sessions, events):
    """Each pool must close, and leave no task and no error for the loop."""
    pools, loop_errors = [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: loop_errors.append(error))

    async def record(event):
        events.append(event)

    def make(open=sessions.open, kind=AsyncPool, **options):
        pools.append(kind.from_context(open, **ONE_CREATE | {"on_event": record} | options))
        return pools[-1]

    yield make
    for pool in pools:
        assert await pool.close(PATIENCE), pool.stats()
    assert [task for task in asyncio.all_tasks() if task.get_name().endswith("-context")] == []
    assert loop_errors == []


@pytest.mark.anyio
class TestOnALoop:
    async def test_one_task_enters_and_leaves_and_no_thread_is_needed(self, make, sessions, events):
        pool = make()
        assert await fill(pool, 2) == sessions
        assert threads_of(pool) == []
        assert await pool.close(PATIENCE)
        assert (sessions.states, of_kind(events, "warning")) == (["left", "left"], [])

    async def test_a_borrowers_cancellation_does_not_reach_the_manager(self, make, sessions):
        pool = make()
        with anyio.CancelScope() as scope:
            async with pool.acquire():
                scope.cancel()
                await hang(None)
        await until(lambda: sessions.states == ["left"])

    async def test_an_idle_resource_whose_group_fails_is_retired_and_reported(self, make, events):
        pool = make(kind=AsyncKeyedPool)
        async with pool.acquire("ann") as anns, pool.acquire("bob") as bobs:
            pass
        bobs.failure.set()
        await until_stats(pool, size=1)
        [warning] = await until_warned(events)
        assert "a resource ended early: ConnectionResetError: the server has" in warning.message
        assert (warning.key, type(warning.error)) == ("bob", ExceptionGroup)
        assert (anns.state, destroyed_by(pool)) == ("open", {"invalid": 1})

    @pytest.mark.parametrize("shares", [1, 2])
    async def test_a_lent_one_is_retired_on_its_return_and_its_borrower_goes_on(
        self, make, events, shares
    ):
        pool = make(max_shares=shares)
        await use(pool)  # so that the next lease can come from the cache
        async with pool.acquire() as session:
            session.failure.set()
            await until_warned(events)
            assert (pool.stats().in_use, asyncio.current_task().cancelling()) == (1, 0)
            assert await use(pool) is not session
        await until(lambda: destroyed_by(pool) == {"invalid": 1})
        assert len(of_kind(events, "warning")) == 1

    async def test_it_is_not_lent_while_its_manager_is_still_cleaning_up(self, make, sessions):
        cleaning = Pause()

        @asynccontextmanager
        async def slow_to_clean_up():
            async with sessions.open() as session:
                try:
                    yield session
                finally:
                    with anyio.CancelScope(shield=True):
                        await cleaning.hold()

        pool = make(slow_to_clean_up)
        (broken := await use(pool)).failure.set()
        await cleaning.reached()
        assert await use(pool) is not broken
        cleaning.resume()

    @pytest.mark.parametrize("turns", range(6))
    async def test_a_failure_just_after_entering_is_never_missed(self, make, sessions, turns):
        async def fail_soon(session):
            def count_down(left):
                if left:
                    loop.call_soon(count_down, left - 1)
                else:
                    session.failure.set()

            sessions.entering = None
            count_down(turns)

        loop, sessions.entering = asyncio.get_running_loop(), fail_soon
        pool = make(min_idle=1)
        await pool.start()
        await until(lambda: sessions.states == ["aborted", "open"])
        await until_stats(pool, size=1, idle=1)

    async def test_refills_back_off_while_resources_end_unused(self, make, sessions):
        pool = make(min_idle=1)
        await pool.start()
        while not pool.stats().backing_off:
            assert len(sessions) < 10
            await until_stats(pool, idle=1, size=1)
            (session := sessions[-1]).failure.set()
            await until(lambda: session.state == "aborted")
        await use(pool)
        assert not pool.stats().backing_off

    async def test_a_manager_that_cancels_its_own_block_is_retired(self, make, events):
        pool = make(anyio.CancelScope)  # a plain manager, which only a task can make or enter
        (await use(pool)).cancel()
        [warning] = await until_warned(events)
        assert "the context manager's task was cancelled" in warning.message
        await until_stats(pool, size=0)

    async def test_a_failure_in_entering_is_the_creates(self, make, sessions):
        async def refuse(session):
            session.failure.set()
            await hang(session)

        sessions.entering = refuse
        with pytest.raises(CreateError, match="the server has gone"):
            await use(make())

    async def test_a_failure_in_leaving_is_the_destroys(self, make, sessions, events):
        async def fail(_):
            raise OSError("cannot log out")

        pool, sessions.leaving = make(), fail
        await use(pool)
        assert await pool.close(PATIENCE)
        [warning] = await until_warned(events)
        assert "destroy failed: OSError: cannot log out" in warning.message

    @pytest.mark.parametrize(("entering", "state"), [(hang, "aborted"), (until_cancelled, "left")])
    @pytest.mark.parametrize("through_lambda", [False, True])
    async def test_close_cancels_entering(self, make, sessions, entering, state, through_lambda):
        sessions.entering = entering
        pool = make((lambda: sessions.open()) if through_lambda else sessions.open)
        waiter = asyncio.create_task(use(pool))
        await until(lambda: sessions)
        assert await pool.close(PATIENCE)
        assert (sessions.states, pool.stats().create_failures) == ([state], 0)
        with pytest.raises(PoolClosed):
            await waiter

    async def test_callback_timeout_cancels_entering(self, make, sessions):
        sessions.entering = hang
        with pytest.raises(CreateError, match="written off"):
            await use(make(callback_timeout=0.01))
        await until(lambda: sessions.states == ["aborted"])

    async def test_callback_timeout_cancels_leaving(self, make, sessions):
        pool, sessions.leaving = make(callback_timeout=0.2, fail_fast=False), hang
        await use(pool)
        assert await pool.close(PATIENCE)

    async def test_a_lambda_that_needs_the_loop_is_called_on_it(self, make):
        async with make(lambda: anyio.create_task_group()).acquire() as group:
            group.start_soon((pause := Pause()).hold)
            await pause.reached()
            pause.resume()

    async def test_a_lambda_that_may_block_is_not(self, make):
        pool = make(lambda: giving(threading.current_thread()))
        assert await use(pool) is not threading.current_thread()

    async def test_a_resource_is_freed_when_it_is_destroyed_with_no_collection(
        self, make, sessions
    ):
        @asynccontextmanager
        async def simple():
            yield Session()

        pool = make(simple, max_uses=1)
        gc.disable()
        try:
            reference = weakref.ref(await use(pool))
            await until_stats(pool, size=0)
            assert reference() is None
        finally:
            gc.enable()


async def until_warned(events):
    await until(lambda: of_kind(events, "warning"))
    return of_kind(events, "warning")


@asynccontextmanager
async def giving(resource):
    yield resource


@pytest.fixture
def in_silence(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call")] == []


@pytest.mark.usefixtures("in_silence")
class TestAtTheEndOfTheLoop:
    def test_managers_are_left_with_no_refill_and_the_pool_serves_the_next(
        self, loop_module, sessions
    ):
        pool = AsyncPool.from_context(sessions.open, min_idle=2, max_size=2)
        for made in 2, 4:
            loop_module.run(pool.wait_ready())
            assert len(sessions) == made
            assert {*sessions.states} <= {"left", "aborted"}

    def test_a_cancelled_borrower_finishes_first_and_the_manager_is_left_as_usual(
        self, loop_module
    ):
        steps = []

        @asynccontextmanager
        async def connect():
            yield
            steps.append("left")

        async def borrow(pool):
            async with pool.acquire():
                steps.append("lent")
                await until_cancelled(None)
                await asyncio.sleep(0.02)
                steps.append("finished")

        async def main():
            task = asyncio.create_task(borrow(AsyncPool.from_context(connect)))
            await until(lambda: steps)
            return task

        loop_module.run(main())
        assert steps == ["lent", "finished", "left"]

    @pytest.mark.parametrize("entering", [hang, until_cancelled])
    def test_entering_is_cancelled(self, loop_module, sessions, entering):
        async def main():
            await pool.start()
            await until(lambda: sessions)

        sessions.entering = entering
        pool = AsyncPool.from_context(sessions.open, min_idle=1)
        loop_module.run(main())
        assert sessions.states in (["aborted"], ["left"])

    def test_a_manager_that_is_entered_during_the_end_is_left_by_its_task(
        self, loop_module, sessions
    ):
        async def last_words():
            await until_cancelled(None)
            await use(pool)

        async def main():
            task = asyncio.create_task(last_words())
            await asyncio.sleep(0)
            return task

        pool = AsyncPool.from_context(sessions.open)
        loop_module.run(main())
        assert sessions.states == ["left"]

    def test_a_pool_that_a_manager_started_is_emptied_too(self, loop_module, backend, factory):
        inner = backend.pool()
        outer = AsyncPool.from_context(lambda: inner.acquire())
        assert [loop_module.run(use(outer))] == factory.destroyed

    def test_neither_a_lease_nor_a_manager_that_hangs_holds_the_end_up_for_ever(
        self, monkeypatch, caplog
    ):
        @asynccontextmanager
        async def stubborn():
            yield
            await until_cancelled(None)
            steps.append("cancelled")
            await until_cancelled(None)
            steps.append("cancelled again")

        async def main():
            return await AsyncPool.from_context(stubborn).acquire()

        for name in "CLOSE_TIMEOUT", "CANCEL_AGAIN_AFTER":
            monkeypatch.setattr(f"anypool._asyncio.task_entry.{name}", 0.02)
        steps = []
        with pytest.warns(ResourceWarning, match="could not be destroyed"):
            lease = asyncio.run(main())
        lease._lease.release()
        assert steps == ["cancelled", "cancelled again"]
        caplog.clear()
