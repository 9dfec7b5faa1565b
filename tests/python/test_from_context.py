"""`from_context` with plain managers, in every kind of pool and in a ThreadBound."""

import contextvars
import gc
import io
import pickle
import threading
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
from any_kind import KINDS, AnyKind
from processes import run
from support import ONE_CREATE, PATIENCE, destroyed_by, of_kind, use, wait_until

from anypool import AsyncPool, CreateError, KeyedPool, Pool, ThreadBound
from anypool.testing import override

variable = contextvars.ContextVar("variable")


@contextmanager
def recorded(*_):
    record = SimpleNamespace(entered_on=threading.current_thread(), left_on=None)
    token = variable.set(record)
    yield record  # an exception that was thrown in here would skip the rest
    variable.reset(token)  # it raises in any other context
    record.left_on = threading.current_thread()


@asynccontextmanager
async def async_manager():
    yield


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def make(request, events):
    pools = []

    def make(open=recorded, **options):
        options = ONE_CREATE | {"on_event": events.append} | options
        pools.append(AnyKind(request.param, open, from_context=True, **options))
        return pools[-1]

    yield make
    for pool in pools:
        pool.end()


def test_one_thread_enters_and_leaves_with_the_same_variables_and_then_ends(make, events):
    pool = make()
    record = pool.use()
    assert (pool.use(), record.left_on) == (record, None)
    assert pool.close()
    assert record.left_on is record.entered_on is not threading.current_thread()
    assert not record.left_on.is_alive()
    assert of_kind(events, "warning") == []


def test_a_borrowers_error_is_not_thrown_into_the_manager(make):
    record = make().raise_in_block(KeyError())
    wait_until(lambda: record.left_on)


@pytest.mark.parametrize("inline", [None, "validate"])
def test_validate_and_reset_are_given_the_resource(make, inline):
    checked, cleaned = [], []
    pool = make(validate=checked.append, reset=cleaned.append, validate_after=0, inline=inline)
    records = [pool.use() for _ in range(3)]
    assert cleaned == records
    assert checked == records[1:]


def test_an_error_in_entering_is_the_creates_and_leaves_no_thread(make):
    threads = []

    @contextmanager
    def refused():
        threads.append(threading.current_thread())
        raise ConnectionRefusedError
        yield

    with pytest.raises(CreateError) as caught:
        make(refused).use()
    assert type(caught.value.__cause__) is ConnectionRefusedError
    assert not threads[0].is_alive()


def test_an_error_in_leaving_is_reported_and_frees_the_place(make, events):
    @contextmanager
    def clumsy():
        yield
        raise OSError("cannot log out")

    pool = make(clumsy, max_size=1)
    pool.raise_in_block(KeyError())
    pool.use()
    [warning] = wait_until(lambda: of_kind(events, "warning"))
    assert "destroy failed: OSError: cannot log out" in warning.message


def test_an_open_that_gives_no_manager_fails_the_create_by_name(make):
    with pytest.raises(CreateError, match="what open returns must be a context manager, not list"):
        make(list).use()


@pytest.mark.parametrize("name", ["create", "destroy"])
def test_inline_cannot_name_entering_or_leaving(make, name):
    with pytest.raises(ValueError, match="with from_context, inline cannot name"):
        make(inline=[name])


def test_there_is_no_destroy(make):
    with pytest.raises(TypeError, match="from_context takes no destroy"):
        make(destroy=print)


def test_managers_that_give_the_same_object_are_not_confused():
    left = []

    @contextmanager
    def tunnel(port):
        yield
        left.append(port)

    with KeyedPool.from_context(tunnel) as pool:
        leases = {port: pool.acquire(port) for port in (1, 2, 3)}
        assert leases[2].resource is None
        leases.pop(2).discard()
        assert wait_until(lambda: left) == [2]
        for lease in leases.values():
            lease.release()
    assert sorted(left) == [1, 2, 3]


def test_an_entry_that_is_written_off_is_left_when_it_ends():
    go_on, left = threading.Event(), threading.Event()

    @contextmanager
    def slow():
        go_on.wait(PATIENCE)
        yield
        left.set()

    pool = Pool.from_context(slow, callback_timeout=0.01, max_size=1)
    with pytest.raises(CreateError, match="written off"):
        use(pool)
    go_on.set()
    assert pool.close(PATIENCE)
    assert left.is_set()


def test_eviction_leaves_the_manager(clock):
    with Pool.from_context(recorded, clock=clock, idle_timeout=60) as pool:
        record = use(pool)
        clock.advance(120)
        assert (record.left_on, destroyed_by(pool)) == (record.entered_on, {"idle": 1})


def test_a_pool_that_is_collected_leaves_its_managers():
    record = use(Pool.from_context(recorded))
    gc.collect()
    assert wait_until(lambda: record.left_on) is record.entered_on


def test_a_pickle_makes_a_pool_of_managers():
    with Pool.from_context(recorded) as pool:
        pickled = pickle.dumps(pool)
    with pickle.loads(pickled) as copy:
        record = use(copy)
    assert record.left_on is record.entered_on


def test_an_override_applies_except_where_it_would_enter_or_leave_inline():
    with Pool.from_context(recorded) as pool:
        with override(only=pool.name, max_uses=1, inline=["create", "destroy"]):
            records = use(pool), use(pool)
        assert records[0] is not records[1]
        assert all(record.left_on is record.entered_on for record in records)
        assert use(pool) is use(pool)


def test_a_thread_bound_enters_calls_and_leaves_on_its_thread():
    with pytest.raises(KeyError), ThreadBound.from_context(recorded) as bound:  # noqa: PT012
        record, thread = bound.call(lambda record: (record, threading.current_thread()))
        raise KeyError
    assert record.entered_on is record.left_on is thread is not threading.current_thread()


def undecorated():
    yield


async def undecorated_async():
    yield


async def returns_a_resource():
    pass


@pytest.mark.parametrize("kind", [*KINDS, ThreadBound])
@pytest.mark.parametrize(
    ("open", "message"),
    [
        (recorded(), "not the manager itself"),
        (async_manager(), "not the manager itself"),
        (io.StringIO(), "not the manager itself"),
        ("name", "open must be callable, not str"),
        (undecorated, "add @contextlib.contextmanager"),
        (undecorated_async, "add @contextlib.asynccontextmanager"),
        (returns_a_resource, "not a coroutine"),
    ],
)
def test_a_mistaken_open_is_refused_at_once(kind, open, message):
    with pytest.raises(TypeError, match=message):
        kind.from_context(open)


@pytest.mark.parametrize("kind", [*KINDS, ThreadBound])
@pytest.mark.parametrize("create", [recorded, async_manager, partial(recorded, 1)])
def test_a_managers_function_is_refused_as_a_create(kind, create):
    with pytest.raises(TypeError, match="pass it to from_context"):
        kind(create)


def test_a_class_that_is_also_a_manager_is_still_a_create():
    with Pool(nullcontext, id) as pool:
        assert type(use(pool)) is nullcontext


def test_an_async_manager_needs_an_async_pool():
    for kind in Pool, KeyedPool, ThreadBound:
        with pytest.raises(TypeError, match=r"use AsyncPool\.from_context"):
            kind.from_context(async_manager)
    with (
        Pool.from_context(lambda: async_manager()) as pool,
        pytest.raises(CreateError, match=r"use AsyncPool\.from_context"),
    ):
        use(pool)
    assert AsyncPool.from_context(async_manager).stats().size == 0


def test_exit_leaves_what_is_idle_or_thread_bound_and_not_what_is_lent():
    ledger = run("contexts", "exit_with_managers_open")
    assert (len(ledger["made"]), [number for _, number in ledger.survivors()]) == (4, [1])


@pytest.mark.needs("fork")
@pytest.mark.parametrize("scenario", ["fork_of_threads", "fork_with_a_loop"])
def test_a_forked_child_leaves_its_own_managers_and_never_its_parents(scenario):
    ledger = run("contexts", scenario)
    assert (len(ledger.makers()), ledger.survivors()) == (2, set())


def test_a_loop_that_is_only_closed_leaves_plain_managers_and_warns_of_the_rest():
    assert [number for _, number in run("contexts", "loop_that_is_only_closed").survivors()] == [2]
