"""What `on_event` and the log are told."""

import dataclasses
import logging
import subprocess
import sys
import threading
import time

import pytest
from support import PATIENCE, logged_by, of_kind, run_together, use, wait_for_stats, wait_until

from anypool import CreateError, PoolTimeout


@pytest.fixture
def eventful_pool(make_pool, factory, clock, caplog):
    """A closed pool, to which most kinds of thing have happened, one after another."""
    caplog.set_level(logging.DEBUG, "anypool")
    with make_pool(name="db", max_size=1, leak_timeout=10) as pool:
        factory.fail_next("create")
        with pytest.raises(CreateError):
            pool.acquire()
        pool.invalidate()
        with pool.acquire():
            clock.advance(10)
            with pytest.raises(PoolTimeout):
                pool.acquire(0)
        clock.advance(1)
        factory.fail_next("validate")
        factory.fail_next("reset")
        use(pool)
    return pool


@pytest.mark.usefixtures("eventful_pool")
def test_events_come_in_order_with_their_reasons_and_errors(events):
    assert [(event.kind, event.reason, event.error and str(event.error)) for event in events] == [
        ("create_failed", None, "fake create failed"),
        ("created", None, None),
        ("leak", None, None),
        ("timeout", None, None),
        ("validation_failed", None, "fake validate failed"),
        ("destroyed", "invalid", None),
        ("created", None, None),
        ("warning", None, "fake reset failed"),
        ("destroyed", "invalid", None),
    ]
    assert {event.pool for event in events} == {"db"}


def test_each_event_is_logged_at_the_level_of_its_kind(eventful_pool, events, caplog):
    levels = {
        "created": "DEBUG",
        "destroyed": "DEBUG",
        "timeout": "INFO",
        "validation_failed": "INFO",
    }
    assert [
        (record.name, record.levelname, record.message)
        for record in logged_by(eventful_pool, caplog.get_records("setup"))
    ] == [("anypool", levels.get(event.kind, "WARNING"), event.message) for event in events]


def test_an_event_is_frozen(make_pool, events):
    make_pool(min_idle=1).evict()
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[0].kind = "other"


def test_only_warnings_are_printed_where_logging_is_not_set_up():
    script = "import anypool\nwith anypool.Pool(object, min_idle=1): pass"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    [warning] = result.stderr.splitlines()
    assert b"its resources have no close()" in warning
    assert result.stdout == b""


def test_a_timeout_event_has_the_words_and_the_cause_of_the_exception(make_pool, factory, events):
    factory.fail_next("create", error := OSError(), times=1000)
    pool = make_pool(min_idle=1, fail_fast=False)
    pool.evict()
    with pytest.raises(PoolTimeout) as caught:
        pool.acquire(0)
    pool.evict()
    (event,) = of_kind(events, "timeout")
    assert (event.message, repr(event.error)) == (str(caught.value), repr(error))


def test_events_are_delivered_one_at_a_time(make_pool):
    steps = []

    def handle(_):
        steps.append("in")
        time.sleep(0.001)
        steps.append("out")

    with make_pool(on_event=handle) as pool:
        run_together(8, lambda _: pool.acquire().discard())
    assert steps == ["in", "out"] * 2 * pool.stats().created


def test_a_handler_that_raises_is_logged_and_called_again(make_pool, caplog):
    with make_pool(name="db", on_event=lambda event: {}[event.kind]) as pool:
        use(pool)
    assert [
        (record.message, record.exc_info[1].args) for record in logged_by(pool, caplog.records)
    ] == [
        ("pool 'db': on_event failed", ("created",)),
        ("pool 'db': on_event failed", ("destroyed",)),
    ]


def test_a_handler_that_exits_does_not_stop_the_events(make_pool, caplog):
    with make_pool(on_event=lambda event: sys.exit(event.kind)) as pool:
        use(pool)
    exits = [record.exc_info[1].code for record in logged_by(pool, caplog.records)]
    assert exits == ["created", "destroyed"]


@pytest.fixture
def unblock():
    """The handler of `blocked_pool` waits for this."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def blocked_pool(make_pool, events, unblock):
    """A pool of one, whose handler is stuck in its first event."""

    def handle(event):
        events.append(event)
        unblock.wait()

    pool = make_pool(max_size=1, on_event=handle)
    use(pool)
    wait_until(lambda: events)
    return pool


def test_a_stuck_handler_holds_up_evict_but_no_borrower(blocked_pool):
    blocked_pool.acquire().discard()
    assert use(blocked_pool).number == 2
    with pytest.raises(PoolTimeout, match="the event handler has not caught up"):
        blocked_pool.evict(0.01)


def test_a_stuck_handler_is_not_something_left_at_close(blocked_pool):
    blocked_pool.close(0)
    wait_for_stats(blocked_pool, size=0)
    assert blocked_pool.close(0.01) is True


def test_overflow_becomes_one_counted_warning_in_its_place(blocked_pool, events, unblock, factory):
    with blocked_pool.acquire():
        for _ in range(3000):
            with pytest.raises(PoolTimeout):
                blocked_pool.acquire(0)
        unblock.set()
        blocked_pool.evict()
        factory.fail_next("reset", error := OSError())
    blocked_pool.close(PATIENCE)

    _created, *timeouts, overflow, failed_reset, _destroyed = events
    assert {event.kind for event in timeouts} == {"timeout"}
    assert overflow.kind == "warning"
    assert f" {3000 - len(timeouts)} events were dropped" in overflow.message
    assert failed_reset.error is error


def test_with_no_handler_dropped_events_are_no_warning(make_pool, caplog):
    def hold_up(record):
        return unblock.wait(PATIENCE)

    unblock = threading.Event()
    caplog.set_level(logging.DEBUG, "anypool")
    caplog.handler.addFilter(hold_up)
    pool = make_pool(on_event=None, max_uses=1, inline=("create", "destroy"))
    for _ in range(1000):
        use(pool)
    unblock.set()
    pool.close(PATIENCE)
    caplog.handler.removeFilter(hold_up)
    levels = {it.levelname for it in logged_by(pool, caplog.records) if "dropped" in it.message}
    assert levels == {"DEBUG"}


def test_queued_events_keep_their_errors_however_many_are_dropped(
    blocked_pool, events, unblock, factory
):
    errors = [OSError(number) for number in range(2500)]
    for error in errors:
        factory.fail_next("reset", error)
        use(blocked_pool)
    unblock.set()
    blocked_pool.evict()
    reported = [event.error for event in events if "reset failed" in event.message]
    assert reported
    assert reported == errors[: len(reported)]
