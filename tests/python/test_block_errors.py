"""What becomes of a resource when an exception leaves its `with` block."""

import asyncio
import subprocess
import sys
from contextlib import aclosing
from functools import partial

import pytest
from support import PATIENCE, calls_of, destroyed_by, of_kind, raise_in_block, use, wait_for_stats

from anypool import Pool, PoolTimeout


@pytest.fixture
def make_any(make_any):
    """With no room for a second resource, a borrower waits for a check however slow it is."""
    return partial(make_any, max_size=1)


def is_discarded_by(error, pool):
    resource = pool.raise_in_block(error)
    wait_for_stats(pool, in_use=0)  # an async pool may reset in the background
    pool.evict()
    assert resource.alive == (destroyed_by(pool) == {})
    assert (pool.use() is resource) == resource.alive
    return destroyed_by(pool) == {"discarded": 1}


def group(*errors):
    return BaseExceptionGroup("several", [errors[0], BaseExceptionGroup("inner", errors[-1:])])


ORDINARY = [KeyError(), OSError(), PoolTimeout(), GeneratorExit(), group(KeyError(), OSError())]
INTERRUPTIONS = [
    TimeoutError(),
    subprocess.TimeoutExpired("cat", 1),
    KeyboardInterrupt(),
    SystemExit(),
    asyncio.CancelledError(),
    group(KeyError(), TimeoutError()),
]


@pytest.mark.parametrize("error", ORDINARY + INTERRUPTIONS, ids=type)
def test_by_default_any_error_destroys_the_resource(error, make_any, factory):
    assert is_discarded_by(error, make_any())
    assert is_discarded_by(error, make_any(validate=factory.validate))
    assert is_discarded_by(error, make_any(max_shares=2))


@pytest.mark.parametrize("error", ORDINARY, ids=type)
def test_an_ordinary_error_keeps_it_where_there_is_reason_to(error, make_any, factory):
    assert not is_discarded_by(error, make_any(reset=factory.reset))
    assert not is_discarded_by(error, make_any(max_shares=2, validate=factory.validate))
    assert not is_discarded_by(error, make_any(discard_on_interrupt=False))
    assert not is_discarded_by(error, make_any(discard_on=None))


@pytest.mark.parametrize("error", INTERRUPTIONS, ids=type)
def test_an_interruption_destroys_it_unless_that_is_turned_off(error, make_any, factory):
    assert is_discarded_by(error, make_any(reset=factory.reset))
    assert is_discarded_by(error, make_any(discard_on=None))
    assert not is_discarded_by(error, make_any(discard_on_interrupt=False))
    assert is_discarded_by(error, make_any(discard_on_interrupt=False, discard_on=type(error)))


FILTERS = [OSError, (ValueError, OSError), lambda error: getattr(error, "errno", None)]
GONE = BrokenPipeError(32, "gone")


@pytest.mark.parametrize("discard_on", FILTERS)
def test_discard_on_picks_the_errors_that_destroy_the_resource(discard_on, make_any):
    assert is_discarded_by(GONE, make_any(discard_on=discard_on))
    assert is_discarded_by(group(KeyError(), GONE), make_any(discard_on=discard_on))
    assert not is_discarded_by(KeyError(), make_any(discard_on=discard_on))


@pytest.mark.parametrize("keep_on", FILTERS)
def test_keep_on_picks_the_errors_that_are_harmless(keep_on, make_any):
    assert not is_discarded_by(GONE, make_any(keep_on=keep_on))
    assert not is_discarded_by(group(GONE, GONE), make_any(keep_on=keep_on))
    assert is_discarded_by(group(GONE, KeyError()), make_any(keep_on=keep_on))
    assert is_discarded_by(KeyError(), make_any(keep_on=keep_on))


def test_keep_on_outranks_the_other_options_and_asks_for_no_check(make_any, factory):
    pool = make_any(validate=factory.validate, keep_on=TimeoutError, discard_on=OSError)
    assert not is_discarded_by(TimeoutError(), pool)
    assert calls_of(factory, "validate") == []


@pytest.mark.parametrize("option", ["discard_on", "keep_on"])
def test_a_filter_that_raises_is_logged_and_the_resource_is_destroyed(option, make_any, caplog):
    assert is_discarded_by(KeyError(), make_any(**{option: lambda error: error.sqlstate}))
    assert f"{option} failed" in caplog.text
    assert "sqlstate" in caplog.text


def test_a_failed_reset_does_not_hide_the_error_from_the_block(make_pool, factory):
    pool = make_pool()
    factory.fail_next("reset")
    raise_in_block(pool, KeyError())
    pool.evict()
    assert destroyed_by(pool) == {"invalid": 1}


def test_ten_resources_lost_to_errors_in_a_minute_give_one_warning(make_any, clock, events):
    def lose(count):
        for _ in range(count):
            pool.raise_in_block(group(KeyError(), OSError()))
        pool.evict()
        return [event.message for event in of_kind(events, "warning")]

    pool = make_any()
    assert lose(9) == []
    clock.advance(61)
    assert lose(9) == []
    [warning] = lose(1)
    assert "KeyError" in warning
    assert "keep_on" in warning
    assert lose(20) == [warning]


def test_nobody_reads_the_reply_that_a_generator_left_behind():
    def spawn():
        cat = [sys.executable, "-uSc", "import sys; sys.stdout.writelines(sys.stdin)"]
        return subprocess.Popen(cat, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def echoes(*words):
        with pool.acquire(PATIENCE) as process:
            process.stdin.write(b"".join(word + b"\n" for word in words))
            for _ in words:
                yield process.stdout.readline().strip()

    with Pool(spawn, validate=lambda process: process.poll() is None, max_size=1) as pool:
        assert next(echoes(b"first", b"secret")) == b"first"
        assert list(echoes(b"mine")) == [b"mine"]
        assert use(pool) is use(pool)


@pytest.mark.anyio
async def test_an_async_generator_that_is_left_early_has_its_resource_destroyed(make_async_pool):
    async def rows():
        async with pool.acquire() as resource:
            yield resource

    pool = make_async_pool(reset=None)
    async with aclosing(rows()) as stream:
        resource = await anext(stream)
    await pool.evict()
    assert not resource.alive
