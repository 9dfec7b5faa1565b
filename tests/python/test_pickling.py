"""A pool pickles as its configuration, and is one pool in each process."""

import asyncio
import copy
import gc
import io
import pickle
import subprocess
import sys
import threading
import weakref
from datetime import timedelta
from typing import TypeVar

import pytest
from pickle_samples import Greetings
from processes import START_METHODS, run
from support import PATIENCE, counts, run_together, use

import anypool
from anypool import AsyncKeyedPool, AsyncPool, KeyedPool, Pool, _pickling

T = TypeVar("T")
KINDS = [Pool, KeyedPool, AsyncPool, AsyncKeyedPool]


def close(pool):
    closing = pool.close(PATIENCE)
    assert asyncio.run(closing) if asyncio.iscoroutine(closing) else closing


@pytest.fixture(autouse=True)
def _close_what_was_unpickled():
    yield
    for pool in list(_pickling._kept.values()):
        close(pool)
    assert _pickling._kept == {}


def pickle_only(pool, protocol=None):
    """A pickle whose pool is gone, as it is in another process."""
    data = pickle.dumps(pool, protocol)
    close(pool)
    return data


def elsewhere(pool):
    return pickle.loads(pickle_only(pool))


async def borrow(pool):
    """From any kind of pool."""
    lease = pool.acquire(*["key"] * isinstance(pool, KeyedPool | AsyncKeyedPool))
    if isinstance(lease, anypool.Lease):
        with lease as resource:
            return resource
    async with pool, lease as resource:
        return resource


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_comes_back_as_itself_and_lends(kind, protocol):
    original = kind(io.StringIO, max_size=3)
    pool = pickle.loads(pickle_only(original, protocol))
    assert (type(pool), pool.name, pool.stats().max_size) == (kind, original.name, 3)
    assert isinstance(asyncio.run(borrow(pool)), io.StringIO)


@pytest.mark.parametrize("kind", KINDS)
def test_where_the_pool_lives_its_pickle_gives_that_pool(kind):
    pool = kind(io.StringIO)
    assert pickle.loads(pickle.dumps(pool)) is pool


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_is_the_pool_itself_even_if_it_would_not_pickle(kind):
    pool = kind(lambda *key: io.StringIO())
    assert copy.copy(pool) is pool
    assert copy.deepcopy({"pool": pool})["pool"] is pool


def test_two_pools_with_one_config_and_name_stay_two():
    first, second = (elsewhere(Pool(io.StringIO, name="twin")) for _ in range(2))
    assert first is not second


NAMES_ELSEWHERE = """
import pickle, sys, anypool
own = [anypool.Pool(list) for _ in range(int(sys.argv[1]))]
loaded = pickle.loads(sys.stdin.buffer.read())
print(*(pool.name for pool in (*own, *loaded, anypool.Pool(list))))
"""
PICKLER = """
import pickle, sys, anypool
pools = [anypool.Pool(list) for _ in range(3)]
sys.stdout.buffer.write(pickle.dumps([pools[0], pools[2], anypool.Pool(list, name="pool-1")]))
"""


@pytest.mark.parametrize(
    ("own", "numbers"), [(0, [1, 3, 1, 4]), (1, [1, 2, 3, 1, 4]), (3, [1, 2, 3, 4, 5, 1, 6])]
)
def test_an_unnamed_pool_keeps_its_number_unless_the_process_has_used_it(own, numbers):
    """The last but one was given its name, so it keeps that name."""
    data = subprocess.check_output([sys.executable, "-c", PICKLER])
    names = subprocess.check_output([sys.executable, "-c", NAMES_ELSEWHERE, str(own)], input=data)
    assert names.decode().split() == [f"pool-{number}" for number in numbers]


def test_it_arrives_empty_and_unstarted_with_the_limits_it_had_been_given_last():
    original = Pool(io.StringIO, max_size=2)
    use(original)
    original.resize(min_idle=3, max_size=5)
    expected = {"size": 0, "acquired": 0, "min_idle": 3, "max_size": 5}
    assert counts(elsewhere(original), *expected) == expected


@pytest.mark.parametrize("max_size", [2, 9])
def test_a_resized_keyed_pool_keeps_its_cap_for_each_key(max_size):
    original = KeyedPool(io.StringIO, max_size=4, max_per_key=3, max_waiters=0)
    original.resize(max_size=max_size)
    pool = elsewhere(original)
    leases = [pool.acquire("key") for _ in range(min(max_size, 3))]
    with pytest.raises(anypool.TooManyWaiters):
        pool.acquire("key")
    for lease in leases:
        lease.release()


def test_callbacks_and_options_travel():
    original = Pool(
        list, id, reset=list.clear, discard_on=KeyError, acquire_timeout=timedelta(0), max_size=1
    )
    pool = elsewhere(original)
    with pool.acquire(PATIENCE) as resource:
        resource.append("left over")
        with pytest.raises(anypool.PoolTimeout):
            pool.acquire()
    assert resource == []
    with pytest.raises(KeyError), pool.acquire(PATIENCE):
        raise KeyError
    assert use(pool) is not resource


def test_it_is_kept_between_tasks_until_it_is_closed():
    data = pickle_only(Pool(io.StringIO))
    resource = use(pickle.loads(data))
    kept = weakref.ref(pickle.loads(data))
    gc.collect()
    assert use(pickle.loads(data)) is resource
    close(kept())
    assert resource.closed
    assert kept() is None


def test_it_is_kept_even_if_the_process_had_it_before_and_lets_go():
    pool = Pool(io.StringIO)
    resource, data = use(pool), pickle.dumps(pool)
    pickle.loads(data)
    del pool
    gc.collect()
    assert use(pickle.loads(data)) is resource


def test_pickling_alone_does_not_keep_it():
    pool = Pool(io.StringIO)
    pickle.dumps(pool)
    dropped = weakref.ref(pool)
    del pool
    assert dropped() is None


def test_after_a_close_the_next_pickle_gives_a_new_pool():
    closed = Pool(io.StringIO)
    closed.close()
    pool = pickle.loads(pickle.dumps(closed))
    assert (closed.closed, pool.closed) == (True, False)
    closed.close()
    assert pickle.loads(pickle.dumps(closed)) is pool


def test_an_async_pool_whose_loop_has_ended_is_found_again_for_the_next():
    data = pickle_only(AsyncPool(io.StringIO))
    first = pickle.loads(data)
    asyncio.run(first.start())
    second = pickle.loads(data)
    assert second is first
    assert isinstance(asyncio.run(borrow(second)), io.StringIO)


class Meeting:
    """Holds each thread in the middle of unpickling until all have got there."""

    barrier = threading.Barrier(4)

    def __reduce__(self):
        return Meeting.attend, ()

    @staticmethod
    def attend():
        Meeting.barrier.wait(PATIENCE)


def test_threads_that_unpickle_at_once_get_one_pool():
    original = Pool(io.StringIO, max_size=1)
    original.meeting = Meeting()
    data = pickle_only(original)
    resources = run_together(Meeting.barrier.parties, lambda _: use(pickle.loads(data)))
    assert len(set(resources)) == 1


def test_an_unpickling_that_fails_does_not_spoil_the_next(monkeypatch):
    data = pickle_only(Pool(io.StringIO, discard_on=close))
    with monkeypatch.context() as patch:
        patch.delitem(globals(), "close")
        with pytest.raises(AttributeError, match="close"):
            pickle.loads(data)
    assert isinstance(use(pickle.loads(data)), io.StringIO)


def test_a_subclass_keeps_its_attributes_and_may_use_its_own_methods_as_callbacks():
    pool = elsewhere(Greetings("hello", "!"))
    assert type(pool) is Greetings
    assert use(pool).getvalue() == "hello!"


def test_a_later_pickle_changes_nothing_in_the_pool():
    data = pickle_only(Greetings("hello", "!"))
    pool = pickle.loads(data)
    pool.mark = "?"
    pool.resize(max_size=1)
    pickle.loads(data)
    assert (pool.mark, pool.stats().max_size) == ("?", 1)


class Guarded(Pool):
    def __init__(self):
        super().__init__(io.StringIO, name="guarded")
        self.lock = threading.Lock()

    def __getstate__(self):
        return "arrived"

    def __setstate__(self, state):
        self.lock, self.note = threading.Lock(), f"{self.name} {state}"


def test_a_subclass_may_say_what_its_state_is():
    assert elsewhere(Guarded()).note == "guarded arrived"


class Client:
    def __init__(self):
        self.greeting = "hello"
        self.pool = Pool(self.connect)

    def connect(self):
        return io.StringIO(self.greeting)


@pytest.mark.parametrize("first", ["owner", "pool"])
def test_create_may_be_a_method_of_the_pools_owner(first):
    client = Client()
    data = pickle.dumps([client, client.pool] if first == "owner" else [client.pool, client])
    client.pool.close()
    one, other = pickle.loads(data)
    owner, pool = (one, other) if first == "owner" else (other, one)
    assert owner.pool is pool
    assert use(pool).getvalue() == "hello"


class Slotted(Pool[T]):
    __slots__ = ("word",)


@pytest.mark.parametrize("kind", [Pool, Slotted])
def test_a_type_argument_does_not_stand_in_the_way(kind):
    original = kind["io.StringIO"](io.StringIO)
    original.word = "hello"
    pool = elsewhere(original)
    assert (type(pool), pool.word) == (kind, "hello")


class Stateless(Guarded):
    def __getstate__(self):
        return None


def test_as_with_any_object_no_state_means_no_call_of_setstate():
    assert not hasattr(elsewhere(Stateless()), "note")


@pytest.mark.parametrize("callback", ["create", "destroy", "validate", "reset", "on_event"])
def test_a_callback_that_does_not_pickle_is_named_and_the_pool_works_on(callback):
    def local_function(*arguments):
        return io.StringIO()

    with Pool(**{"create": io.StringIO, callback: local_function}) as pool:
        with pytest.raises((pickle.PicklingError, AttributeError), match="local_function"):
            pickle.dumps(pool)
        assert isinstance(use(pool), io.StringIO)


def test_neither_a_manual_clock_nor_a_lease_pickles(make_pool, clock):
    with pytest.raises(TypeError, match="ManualClock"):
        pickle.dumps(Pool(io.StringIO, clock=clock))
    lease = make_pool().acquire()
    with lease, pytest.raises(TypeError, match="Lease"):
        pickle.dumps(lease)


def test_errors_and_stats_can_be_sent_back_from_a_task():
    with Pool(io.StringIO, max_size=1) as pool, pool.acquire():
        with pytest.raises(anypool.PoolTimeout) as caught:
            pool.acquire(0)
        stats = pool.stats()
    error, same_stats = pickle.loads(pickle.dumps((caught.value, stats)))
    assert (type(error), str(error), same_stats) == (anypool.PoolTimeout, str(caught.value), stats)


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("scenario", ["process_pool", "executor", "process_argument"])
def test_each_worker_has_one_pool_and_destroys_its_resources_at_exit(scenario, method):
    ledger = run("pickles", scenario, method)
    assert len(ledger["made"]) == len(ledger.makers()) > 1
    assert ledger.survivors() == set()


def test_a_pool_that_a_task_returns_is_the_senders_own():
    assert len(run("pickles", "there_and_back")["made"]) == 1


@pytest.mark.needs("fork")
def test_a_forked_child_knows_the_pool_that_it_inherited_in_a_pickle():
    ledger = run("pickles", "inherited_and_unpickled")
    assert (len(ledger.makers()), ledger.survivors()) == (2, set())


def test_tasks_may_each_run_and_close_an_async_pool_on_a_loop_of_their_own():
    ledger = run("pickles", "a_loop_for_each_task")
    assert (len(ledger["made"]), ledger.survivors()) == (3, set())
