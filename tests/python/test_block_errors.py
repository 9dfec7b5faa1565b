"""What becomes of a resource when an exception leaves its `with` block."""

import asyncio
import subprocess

import pytest
from support import destroyed_by, raise_in_block

from anypool import PoolTimeout


def is_discarded_by(error, pool):
    resource = raise_in_block(pool, error)
    pool.evict()
    assert resource.alive == (destroyed_by(pool) == {})
    return destroyed_by(pool) == {"discarded": 1}


@pytest.mark.parametrize(
    "discard_on", [OSError, (ValueError, OSError), lambda error: getattr(error, "errno", None)]
)
def test_discard_on_picks_the_errors_that_destroy_the_resource(discard_on, make_pool):
    assert is_discarded_by(BrokenPipeError(32, "gone"), make_pool(discard_on=discard_on))
    assert not is_discarded_by(KeyError(), make_pool(discard_on=discard_on))


def test_a_discard_on_that_raises_is_logged_and_taken_as_yes(make_pool, caplog):
    pool = make_pool(discard_on=lambda error: error.sqlstate)
    assert is_discarded_by(KeyError(), pool)
    assert "discard_on failed" in caplog.text
    assert "sqlstate" in caplog.text


INTERRUPTIONS = [
    TimeoutError(),
    subprocess.TimeoutExpired("cat", 1),
    KeyboardInterrupt(),
    SystemExit(),
    asyncio.CancelledError(),
]


@pytest.mark.parametrize("error", INTERRUPTIONS, ids=type)
def test_an_interruption_destroys_the_resource_unless_that_is_turned_off(error, make_pool):
    assert is_discarded_by(error, make_pool())
    assert not is_discarded_by(error, make_pool(discard_on_interrupt=False))
    assert is_discarded_by(error, make_pool(discard_on_interrupt=False, discard_on=type(error)))


@pytest.mark.parametrize("error", [PoolTimeout(), GeneratorExit(), OSError()], ids=type)
def test_other_errors_are_no_interruption(error, make_pool):
    assert not is_discarded_by(error, make_pool())


def test_a_failed_reset_does_not_hide_the_error_from_the_block(make_pool, factory):
    pool = make_pool()
    factory.fail_next("reset")
    raise_in_block(pool, KeyError())
    pool.evict()
    assert destroyed_by(pool) == {"invalid": 1}
