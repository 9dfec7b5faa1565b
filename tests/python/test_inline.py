"""`inline` in the pools for threads: where callbacks run, and what becomes of their failures."""

import contextvars
import gc
import pickle
import sqlite3
import sys
import threading
import time
import weakref
from contextlib import suppress
from datetime import timedelta
from functools import partial

import cffi
import pytest
from support import (
    PATIENCE,
    calls_of,
    counts,
    destroyed_by,
    fill,
    in_thread,
    of_kind,
    queue_waiter,
    use,
    wait_for_stats,
    wait_until,
)

from anypool import CreateError, KeyedPool, Pool, PoolClosed, PoolTimeout, dbapi
from anypool._threads import waiting
from anypool.testing import override

ALL = ("create", "validate", "destroy")
request_id = contextvars.ContextVar("request_id", default=None)


class Witness:
    """Callbacks that note whether they ran on the test's thread."""

    def __init__(self):
        self._thread = threading.get_ident()
        self.here, self.elsewhere = [], []

    def callbacks(self):
        return {name: partial(self._call, name) for name in ALL}

    def _call(self, name, *_):
        (self.here if threading.get_ident() == self._thread else self.elsewhere).append(name)
        return object()


def warm_up(borrow):
    """So many leases in a row that nearly all of them take no lock."""
    for _ in range(100):
        borrow().release()


@pytest.mark.parametrize("inline", [None, (), *ALL, ["create", "destroy"], set(ALL)])
@pytest.mark.parametrize(("kind", "key"), [(Pool, ()), (KeyedPool, ("a",))])
def test_only_the_named_callbacks_run_on_the_caller(kind, key, inline):
    witness = Witness()
    with kind(**witness.callbacks(), max_size=1, validate_after=0, inline=inline) as pool:
        warm_up(partial(pool.acquire, *key))
        pool.acquire(*key).discard()
    named = {inline} if isinstance(inline, str) else set(inline or ())
    assert (set(witness.here), set(witness.elsewhere)) == (named, set(ALL) - named)
    assert sorted(witness.here + witness.elsewhere) == ["create", "destroy", *["validate"] * 100]


def test_work_that_no_caller_needs_stays_on_workers(clock):
    witness = Witness()
    options = {"min_idle": 1, "keepalive_interval": 10, "clock": clock, "inline": ALL}
    with Pool(**witness.callbacks(), **options) as pool:
        clock.advance(60)
        pool.invalidate()
        pool.evict()
        lease = pool.acquire()
        with pytest.warns(ResourceWarning, match="dropped"):
            del lease
    assert (witness.here, set(witness.elsewhere)) == ([], set(ALL))


@pytest.mark.parametrize("timeout", [0, 0.0, timedelta(0), ...])
def test_a_timeout_of_zero_runs_nothing(timeout):
    witness = Witness()
    options = {"max_size": 1, "validate_after": 0, "acquire_timeout": 0, "inline": ALL}
    with Pool(**witness.callbacks(), **options) as pool:
        with pytest.raises(PoolTimeout):
            pool.acquire(timeout)
        wait_for_stats(pool, idle=1)
        warm_up(partial(pool.acquire, PATIENCE))
        with pytest.raises(PoolTimeout):
            pool.acquire(timeout)
    assert witness.here == ["validate"] * 100


def test_a_release_destroys_a_used_up_resource_before_it_returns(make_pool, factory):
    pool = make_pool(max_uses=2, inline="destroy")
    assert [use(pool), *factory.destroyed] == factory.created
    assert [use(pool)] == factory.destroyed
    assert pool.stats().size == 0


def test_a_callback_sees_the_callers_context():
    seen = []

    def note(*_):
        seen.append(request_id.get())
        return object()

    def handle():
        request_id.set(7)
        use(pool)
        pool.acquire().discard()

    with Pool(note, note, note, max_size=1, validate_after=0, inline=ALL) as pool:
        contextvars.copy_context().run(handle)
    assert seen == [7, 7, 7]


def test_a_callback_may_use_its_own_pool():
    def create():
        sizes.append(pool.stats().size)
        return use(pool) if len(sizes) == 1 else object()

    sizes = []
    with Pool(create, lambda _: sizes.append(pool.stats().size), inline=ALL) as pool:
        pool.acquire().discard()
        assert sizes == [1, 2, 2]


@pytest.mark.parametrize("leases", [1, 100])
def test_a_close_from_inside_a_check_does_not_wait_for_that_check(leases):
    def validate(_):
        if closing:
            closed.append(pool.close(None))

    closing, closed = False, []
    pool = Pool(object, id, validate, validate_after=0, inline=ALL)
    for _ in range(leases):
        use(pool)
    closing = True
    with suppress(PoolClosed):
        use(pool)
    assert (closed, pool.close(PATIENCE)) == ([False], True)


def test_the_timeout_does_not_cut_a_create_short(monkeypatch):
    def create():
        monkeypatch.setattr(waiting, "perf_counter", lambda: time.perf_counter() + 2 * PATIENCE)
        return "late"

    with Pool(create, id, inline="create") as pool:
        assert use(pool, PATIENCE) == "late"


def test_a_failed_create_backs_off_and_is_the_cause(make_pool, factory):
    pool = make_pool(inline="create")
    factory.fail_next("create", error := OSError("no route"))
    with pytest.raises(CreateError) as caught:
        pool.acquire()
    assert caught.value.__cause__ is error
    assert counts(pool, "size", "create_failures") == {"size": 0, "create_failures": 1}


def test_the_error_of_a_create_leaves_alone_the_one_that_its_caller_is_handling(factory):
    def handle():
        payload = Payload()
        try:
            raise KeyError
        except KeyError:
            use(pool)
            assert sys.exception().__traceback__.tb_frame is sys._getframe()
        return weakref.ref(payload)

    class Payload:
        pass

    factory.fail_next("create", OSError)
    with factory.pool(fail_fast=False, max_backoff=0.001, inline="create") as pool:
        payload = handle()
        wait_until(lambda: gc.collect() >= 0 and payload() is None)


@pytest.mark.parametrize("leases", [1, 100])
@pytest.mark.parametrize("failure", ["false", "error"])
def test_a_resource_that_fails_its_check_is_replaced(make_pool, factory, events, failure, leases):
    pool = make_pool(max_size=1, validate_after=0, inline=ALL)
    *_, first = [use(pool) for _ in range(leases)]
    error = ConnectionError() if failure == "error" else None
    factory.fail_next("validate", error) if error else factory.kill()
    assert use(pool).number == 2
    assert factory.destroyed == [first]
    pool.evict()
    assert [event.error for event in of_kind(events, "validation_failed")] == [error]
    assert (destroyed_by(pool), pool.stats().acquired) == ({"invalid": 1}, leases + 1)


def test_a_failed_destroy_is_only_reported(make_pool, factory, events):
    pool = make_pool(inline="destroy")
    factory.fail_next("destroy", error := OSError())
    pool.acquire().discard()
    assert pool.stats().size == 0
    pool.evict()
    assert [event.error for event in of_kind(events, "warning")] == [error]


def test_a_coroutine_is_no_result(events):
    async def later(*_):
        pass

    with Pool(lambda: later(), inline="create") as pool, pytest.raises(CreateError, match="Async"):
        pool.acquire()
    options = {"validate_after": 0, "inline": "validate", "on_event": events.append}
    with Pool(object, id, lambda _: later(), **options) as pool:
        assert use(pool) is not use(pool)
    assert "use AsyncPool" in of_kind(events, "validation_failed")[0].message


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
class TestAnInterrupt:
    def test_in_create_causes_no_back_off(self, make_pool, factory, interrupt):
        pool = make_pool(max_size=1, inline=ALL)
        factory.fail_next("create", interrupt())
        with pytest.raises(interrupt):
            pool.acquire()
        assert counts(pool, "size", "create_failures") == {"size": 0, "create_failures": 0}
        assert use(pool).alive

    @pytest.mark.parametrize("leases", [1, 100])
    def test_in_validate_has_the_resource_destroyed(self, make_pool, factory, interrupt, leases):
        pool = make_pool(max_size=1, validate_after=0, inline=ALL)
        *_, first = [use(pool) for _ in range(leases)]
        factory.fail_next("validate", interrupt())
        with pytest.raises(interrupt):
            pool.acquire()
        assert use(pool).number == 2
        assert factory.destroyed == [first]

    @pytest.mark.parametrize("callback", ["reset", "destroy"])
    def test_in_a_release_frees_the_place(self, make_pool, factory, interrupt, callback):
        pool = make_pool(max_size=1, max_uses=1, inline=ALL)
        lease = pool.acquire()
        waiter = queue_waiter(pool)
        factory.fail_next(callback, interrupt())
        with pytest.raises(interrupt):
            lease.release()
        with waiter.result(PATIENCE) as resource:
            assert factory.created == [*calls_of(factory, "destroy"), resource]

    def test_in_fail_fast_on_reaches_the_caller(self, make_pool, factory, interrupt):
        def judge(_):
            raise interrupt

        factory.fail_next("create")
        with pytest.raises(interrupt):
            make_pool(fail_fast_on=judge, inline="create").acquire()


def test_a_close_during_a_create_fails_the_caller_and_destroys_the_resource(make_pool, factory):
    pool = make_pool(inline=ALL)
    with factory.hang_next("create") as hang:
        caller = in_thread(use, pool)
        hang.wait()
        assert not pool.close(0)
    assert isinstance(caller.exception(PATIENCE), PoolClosed)
    wait_until(lambda: len(factory.destroyed) == 1)


def test_threads_that_run_their_own_callbacks_keep_to_the_cap(make_pool, factory):
    pool = make_pool(max_size=3, max_creating=3, max_uses=5, validate_after=0, inline=ALL)
    borrowers = [in_thread(lambda: [use(pool) for _ in range(200)]) for _ in range(8)]
    for borrower in borrowers:
        borrower.result(PATIENCE)
    assert factory.peak <= 3
    assert len(fill(pool, 3)) == 3


@pytest.mark.parametrize(
    ("inline", "error", "message"),
    [
        ("reset", ValueError, "'reset' only in an async pool"),
        ("on_event", ValueError, "inline must be 'create', .* not 'on_event'"),
        (["create", "check"], ValueError, "not 'check'"),
        ("create,destroy", ValueError, "a list of them"),
        (True, TypeError, "inline must be a callback's name, .* not bool"),
        (b"create", TypeError, "not bytes"),
        ({"create": False}, TypeError, "not dict"),
        ([len], TypeError, "each item of inline"),
    ],
)
def test_a_wrong_value_is_refused(inline, error, message):
    with pytest.raises(error, match=message):
        Pool(object, inline=inline)


def test_it_pickles_as_it_was_given():
    names = ["create"]
    with Pool(threading.get_ident, id, inline=names) as pool:
        names.clear()
        data = pickle.dumps(pool)
    with pickle.loads(data) as copy:
        assert (copy is pool, use(copy)) == (False, threading.get_ident())


def test_an_override_turns_it_on_and_off():
    own = threading.get_ident()
    with Pool(threading.get_ident, id) as plain:
        with override(inline=["create", "reset"]):  # a Pool has no use for the second
            assert use(plain) == own
        assert use(plain) != own
    with Pool(threading.get_ident, id, inline="create") as inline, override(inline=None):
        assert use(inline) != own


def test_a_dbapi_pool_connects_and_checks_on_the_caller():
    def connect():
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        connection.set_trace_callback(lambda sql: seen.append((sql, threading.get_ident())))
        seen.append(("connect", threading.get_ident()))
        return connection

    seen = []
    with dbapi.pool(connect, max_size=1, validate_after=0, inline=ALL) as pool:
        assert use(pool) is use(pool)
    steps = "connect", "PRAGMA database_list", "SELECT 1"
    assert seen == [(step, threading.get_ident()) for step in steps]


@pytest.mark.needs("adapters")
def test_a_factory_in_c_runs_on_the_caller():
    """Its handle is the thread that made it. The other callbacks store that in a thread-local."""
    from anypool import native

    ffi = cffi.FFI()
    ffi.cdef(f"""
        typedef unsigned {"long" if sys.platform == "darwin" else "int"} key_t;
        void *pthread_self(void), *pthread_getspecific(key_t);
        int pthread_key_create(key_t *, void *), pthread_setspecific(key_t, void *);
    """)
    libc, keys = ffi.dlopen(None), ffi.new("key_t[2]")
    assert [libc.pthread_key_create(keys + index, ffi.NULL) for index in (0, 1)] == [0, 0]
    validate, destroy = (native.Call(libc.pthread_setspecific, key, native.HANDLE) for key in keys)
    options = {"validate": validate, "destroy": destroy, "validate_after": 0, "inline": ALL}
    with native.pool(ffi, libc.pthread_self, **options) as pool:
        assert use(pool) == libc.pthread_self()
        for _ in range(100):
            libc.pthread_setspecific(keys[0], ffi.NULL)
            assert use(pool) == libc.pthread_getspecific(keys[0])
        pool.acquire().discard()
        assert libc.pthread_getspecific(keys[1]) == libc.pthread_self()
