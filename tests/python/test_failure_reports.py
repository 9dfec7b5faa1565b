"""What a callback's error shows, and what it keeps alive."""

import gc
import pickle
import traceback
import weakref
from contextlib import suppress

import pytest
from support import PATIENCE, in_thread, wait_until

from anypool import CreateError, PoolTimeout, monitor

SECRET = "hunter2"
REQUEST = {"REQUEST_METHOD": "GET", "PATH_INFO": "/", "QUERY_STRING": "format=json"}


class Model:
    def __init__(self):
        self.layers = {"first": b""}


class Holding(Exception):
    def __init__(self, model):
        super().__init__("the load failed", model)
        self.model, self.status = model, 503


def in_a_closure(model):
    return sum(len(model.layers[name]) for name in ["first", "second"])


def in_an_attribute(model):
    return model.processor  # AttributeError.obj


def in_the_arguments(model):
    raise Holding(model)


def in_a_cause(model):
    raise RuntimeError from Holding(model)


def in_a_group(model):
    raise ExceptionGroup("several", [Holding(model)])


@pytest.mark.parametrize("inline", [(), "create"])
@pytest.mark.parametrize(
    "fail", [in_a_closure, in_an_attribute, in_the_arguments, in_a_cause, in_a_group]
)
def test_once_its_waiters_are_told_a_failed_create_keeps_nothing_alive(make_any, fail, inline):
    def load():
        loaded.add(model := Model())
        fail(model)

    loaded = weakref.WeakSet()
    pool = make_any(load, inline=inline, on_event=None)
    with suppress(CreateError):
        pool.use()
    pool.evict()
    assert pool.stats().create_failures == 1
    wait_until(lambda: gc.collect() >= 0 and not loaded)


def test_a_waiter_gets_the_error_itself_and_a_later_caller_a_copy(make_any):
    def load():
        raise error

    error = Holding(Model())
    pool = make_any(load, fail_fast_on=Holding, max_backoff=3600)
    with pytest.raises(CreateError) as first:
        pool.use()
    with pytest.raises(CreateError) as later:
        pool.use()
    copy = later.value.__cause__
    assert first.value.__cause__ is error
    assert (type(copy), str(copy), copy.status) == (Holding, str(error), 503)
    assert not hasattr(copy, "model")
    assert "in load\n    raise error" in "".join(traceback.format_exception(later.value))


def test_a_copy_of_a_standard_error_has_its_details_and_pickles(make_any, factory):
    factory.fail_next("create", FileNotFoundError(2, "No such file", "model.onnx"))
    pool = make_any(fail_fast_on=OSError, max_backoff=3600)
    for _ in range(2):
        with pytest.raises(CreateError) as caught:
            pool.use()
        cause = pickle.loads(pickle.dumps(caught.value.__cause__))
        assert (type(cause), cause.errno, cause.filename) == (FileNotFoundError, 2, "model.onnx")


def test_fail_fast_on_and_the_message_look_inside_a_group(make_any, factory):
    errors = ExceptionGroup("in a TaskGroup", [ValueError("bad port"), PermissionError()])
    factory.fail_next("create", errors)
    pool = make_any(fail_fast=False, fail_fast_on=PermissionError, max_backoff=3600)
    with pytest.raises(CreateError, match="ValueError: bad port"):
        pool.use()


@pytest.mark.parametrize("callback", ["create", "validate", "reset", "destroy"])
def test_a_password_in_a_callbacks_error_is_shown_nowhere(
    make_any, factory, events, caplog, callback
):
    caplog.set_level("DEBUG", "anypool")
    pool = make_any(validate=factory.validate, reset=factory.reset, validate_after=0)
    factory.fail_next(callback, OSError(f"cannot reach postgresql://app:{SECRET}@db/shop"))
    raised = ""
    try:
        pool.use()
        pool.raise_in_block(KeyboardInterrupt())
    except CreateError as error:
        raised = str(error)
    pool.evict()
    page = b"".join(monitor.wsgi_app(REQUEST, lambda *_: None)).decode()
    messages = " ".join(event.message for event in events)
    for shown in caplog.text, messages, page:
        assert "postgresql://app:***@db/shop" in shown
    assert SECRET not in caplog.text + messages + page + raised


def test_nor_is_it_shown_if_a_long_error_is_cut_inside_it(make_any, factory):
    password = "-".join([SECRET] * 500)
    factory.fail_next("create", OSError(f"cannot log in as app:{password}@db"))
    pool = make_any()
    with pytest.raises(CreateError, match=r"app:\*\*\*@db"):
        pool.use()


def test_nor_is_it_shown_in_a_timeouts_message(make_any, factory):
    factory.fail_next("create", OSError(f"host=db password={SECRET}"), times=10_000)
    pool = make_any(fail_fast=False)
    waiter = in_thread(pool.use)  # or a keyed pool would forget the key and its error
    wait_until(lambda: pool.stats().create_failures)
    with pytest.raises(PoolTimeout, match=r"last creation error: OSError: host=db password=\*\*\*"):
        pool.use(timeout=0)
    factory.heal()
    waiter.result(PATIENCE)
