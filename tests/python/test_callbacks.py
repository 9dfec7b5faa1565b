"""Callbacks that raise, never return, or call back into their pool."""

import contextlib
import io
import threading
from concurrent.futures import Future

import pytest
from support import (
    PATIENCE,
    logged_by,
    of_kind,
    use,
    wait_until,
)

from anypool import CreateError, Pool, PoolClosed, PoolTimeout


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Proxy(Exception):
    """Like the errors of some HTTP clients, which look every attribute up in the response."""

    def __getattr__(self, name):
        raise KeyError(name)


ERRORS = [OSError, StopIteration, MemoryError, Unprintable, Proxy]
WORKER_ERRORS = [*ERRORS, SystemExit, KeyboardInterrupt]


@pytest.mark.parametrize("kind", WORKER_ERRORS)
def test_whatever_create_raises_is_the_cause(kind, make_pool, factory):
    factory.fail_next("create", error := kind())
    with pytest.raises(CreateError, match=kind.__name__) as caught:
        make_pool().acquire()
    assert caught.value.__cause__ is error


@pytest.mark.parametrize(
    ("callback", "event", "kind"),
    [
        *[("validate", "validation_failed", kind) for kind in WORKER_ERRORS],
        *[("destroy", "warning", kind) for kind in WORKER_ERRORS],
        *[("reset", "warning", kind) for kind in ERRORS],
    ],
)
def test_another_callbacks_error_is_reported_and_frees_the_place(
    callback, event, kind, make_pool, factory, events
):
    pool = make_pool(max_size=1, validate_after=0, max_uses=1 if callback == "destroy" else None)
    factory.fail_next(callback, error := kind())
    assert use(pool) is not use(pool)
    pool.evict()
    (reported,) = of_kind(events, event)
    assert reported.error is error
    assert f"{callback} failed" in reported.message


def test_an_interrupt_in_reset_reaches_the_caller_and_destroys_the_resource(make_pool, factory):
    pool = make_pool(max_size=1)
    factory.fail_next("reset", KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        use(pool)
    assert use(pool).number == 2


@pytest.mark.parametrize("callback", ["create", "destroy", "validate", "reset"])
def test_a_callback_that_returns_a_coroutine_has_failed(callback, factory, events):
    async def never_awaited():
        pass

    callbacks = {
        "create": factory.create,
        "destroy": factory.destroy,
        callback: lambda *_: never_awaited(),
    }
    with (
        Pool(**callbacks, validate_after=0, on_event=events.append) as pool,
        contextlib.suppress(CreateError),
    ):
        use(pool)
        use(pool)
    assert {str(event.error) for event in events if event.error} == {
        "the callback returned a coroutine, which a Pool cannot await: use AsyncPool"
    }


def test_the_default_destroy_calls_close():
    with Pool(io.StringIO) as pool:
        resource = use(pool)
        assert not resource.closed
    assert resource.closed


def test_a_given_destroy_replaces_close():
    with Pool(io.StringIO, lambda _: None) as pool:
        resource = use(pool)
    assert not resource.closed


def test_resources_without_close_bring_one_warning(caplog):
    with Pool(object, min_idle=8) as pool:
        pass
    (record,) = logged_by(pool, caplog.records)
    assert "have no close()" in record.message


def test_a_stuck_call_keeps_its_place_by_default(make_pool, factory):
    pool = make_pool(max_size=1)
    factory.hang_next("create")

    def is_suggested():
        with pytest.raises(PoolTimeout, match="1 creating") as caught:
            pool.acquire(0.05)
        return "callback_timeout would free its place" in str(caught.value)

    wait_until(is_suggested)


def calling_back(factory, callback, action):
    """A pool whose `callback` does `action(pool)` the first time, and a Future of how that went."""
    outcome, first_time = Future(), threading.Lock()
    usual = getattr(factory, callback, lambda _: None)

    def reentrant(*arguments):
        if first_time.acquire(blocking=False):
            try:
                outcome.set_result(action(pool))
            except Exception as error:
                outcome.set_exception(error)
        return usual(*arguments)

    callbacks = {"create": factory.create, "destroy": factory.destroy, callback: reentrant}
    pool = Pool(**callbacks, max_size=1, validate_after=0, max_uses=2)
    with contextlib.suppress(PoolClosed):
        use(pool)
        use(pool)
    return pool, outcome


CALLBACKS = ["create", "destroy", "validate", "reset", "on_event"]


@pytest.mark.parametrize("callback", CALLBACKS)
def test_a_callback_may_use_its_pool(callback, factory):
    def do_everything(pool):
        pool.resize(max_size=4)
        pool.wait_ready()
        pool.evict()
        pool.acquire().discard()
        return pool.stats().max_size

    pool, outcome = calling_back(factory, callback, do_everything)
    assert outcome.result(PATIENCE) == 4
    assert pool.close(PATIENCE)


@pytest.mark.parametrize("callback", CALLBACKS)
def test_close_does_not_wait_for_the_callback_that_calls_it(callback, factory):
    pool, outcome = calling_back(factory, callback, lambda pool: pool.close(None))
    assert outcome.result(PATIENCE) is (callback == "on_event")
    assert pool.close(PATIENCE)
    assert len(factory.destroyed) == len(factory.created)
