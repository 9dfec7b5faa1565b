"""How both hosts carry a pool of items. The choice of item and the other rules are tested in C."""

import asyncio
import gc
import logging
import math
import pickle
import traceback
import weakref
from contextlib import contextmanager
from datetime import timedelta

import pytest
from any_kind import AnyKind
from async_support import until_stats
from support import PATIENCE, counts, in_thread, wait_for_stats, wait_until

import anypool
from anypool import AsyncItemPool, ItemPool, PoolClosed, PoolError, PoolTimeout
from anypool._lowlevel import items_of
from anypool.testing import no_leaks, override


class Refused(Exception):
    """Its argument is for `rest_on` to return."""


def seconds_to_wait(error):
    return error.args[0] if isinstance(error, Refused) else None


def raising(error):
    def fail(*_):
        raise error

    return fail


def same(resource):
    return resource


class Either(AnyKind):
    """Lets one plain test run on both kinds of item pool."""

    _key = ()

    def __init__(self, pool):
        self.pool = pool
        self._start_loop_if_async()

    def call(self, target, method, *arguments, **named):
        return self._call(lambda: getattr(target, method)(*arguments, **named))

    def acquire(self, *arguments, **named):
        return self.call(self.pool, "acquire", *arguments, **named)

    def run(self, fn=same, **named):
        return self.call(self.pool, "run", fn, **named)

    def use_many(self, count, body=sorted, timeout=PATIENCE, **named):
        return self._in_block(lambda: self.pool.acquire_many(count, timeout, **named), body)


@pytest.fixture(params=[ItemPool, AsyncItemPool], ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def make(kind, clock):
    """The first item in the list goes first. When the test ends, no lease may be left."""
    pools = []

    def make(*arguments, from_context=False, **options):
        options = {"clock": clock, "spread": False, "rest_on": seconds_to_wait} | options
        pools.append(Either((kind.from_context if from_context else kind)(*arguments, **options)))
        return pools[-1]

    with no_leaks():
        yield make
    for pool in pools:
        pool.end()


def test_items_take_turns_by_default_and_are_never_closed(kind):
    class Device:
        close = aclose = raising(AssertionError())

    devices, events = [Device(), Device()], []
    either = Either(kind(devices, on_event=events.append))
    assert {either.use(), either.use()} == set(devices)
    either.raise_in_block(TimeoutError())
    either.call(either.acquire(), "discard")
    assert either.use_many(2, set) == set(devices)
    either.end()
    assert [event for event in events if event.kind == "warning"] == []


@pytest.mark.parametrize("items", [["a", "b"], dict.fromkeys("ab").keys(), ("a", "b")], ids=type)
def test_any_iterable_gives_items_that_are_their_own_keys(make, items):
    assert make(items).pool.keys() == make(iter(items)).pool.keys() == ["a", "b"]


def test_a_mapping_gives_keys_to_items_that_need_not_be_hashable(make):
    checked, cleaned = [], []
    either = make({"a": [1]}, None, None, checked.append, cleaned.append, validate_after=0)
    lease = either.acquire()
    assert (lease.key, lease.resource) == ("a", [1])
    either.call(lease, "release")
    with pytest.raises(PoolError, match="has ended"):
        _ = lease.key
    assert either.use() == checked[-1] == cleaned[0] == [1]


def test_create_is_given_the_item_and_events_have_the_key(make):
    events, destroyed = [], []
    either = make({"a": 1}, lambda item: [item], destroyed.append, on_event=events.append)
    assert either.use() == [1]
    assert either.pool.stats("a").max_size == 8
    assert either.close()
    wait_until(lambda: events)
    assert (events[0].key, destroyed) == ("a", [[1]])


def test_a_create_error_is_the_cause(make):
    with pytest.raises(anypool.CreateError) as caught:
        make(["a", "b"], raising(ConnectionError("down"))).use()
    assert isinstance(caught.value.__cause__, ConnectionError)


def test_from_context_opens_the_item(make):
    left = []

    @contextmanager
    def tunnel(port):
        yield port + 1
        left.append(port)

    either = make({"a": 10, "b": 20}, tunnel, from_context=True)
    assert either.use_many(2) == [11, 21]
    assert either.close()
    assert sorted(left) == [10, 20]


def test_among_and_prefer_reach_the_core(make):
    either = make(["a", "b", "c"])
    leases = [either.acquire(among=iter(["gone", "c"])), either.acquire(prefer="b")]
    leases.append(either.acquire(among=None, prefer="b"))
    assert [lease.key for lease in leases] == ["c", "b", "a"]
    waiter = in_thread(lambda: either.acquire(PATIENCE, among=iter("b")))
    wait_for_stats(either, waiting=1)
    for lease in leases:
        either.call(lease, "release")
    assert waiter.result(PATIENCE).key == "b"
    either.call(waiter.result(), "release")


def test_a_lease_of_several_items_has_lists_and_ends_once(make):
    cleaned = []
    either = make({"a": 1, "b": 2, "c": 3}, reset=cleaned.append)
    lease = either.call(either.pool, "acquire_many", 2, among=["b", "c"])
    assert dict(zip(lease.key, lease.resource, strict=True)) == {"b": 2, "c": 3}
    assert either.pool.name in repr(lease)
    either.call(lease, "release")
    either.call(lease, "discard")
    assert (sorted(cleaned), either.stats().in_use, either.stats().failing) == ([2, 3], 0, 0)
    with pytest.raises(PoolError, match="has ended"):
        _ = lease.resource
    assert either.use_many(1) == [1]


@pytest.mark.parametrize("inline", [None, "destroy"])
def test_an_error_ends_every_part_of_a_lease(make, inline):
    destroyed = []
    either = make(["a", "b"], str.upper, destroyed.append, inline=inline)
    with pytest.raises(Refused):
        either.use_many(2, raising(Refused(5)))
    assert counts(either, "resting", "idle") == {"resting": 2, "idle": 2}
    either.pool.refresh()
    with pytest.raises(OSError, match="broken"):
        either.use_many(2, raising(OSError("broken")))
    wait_until(lambda: set(destroyed) == {"A", "B"})
    assert either.stats().in_use == 0


def test_an_interrupted_reset_still_ends_the_other_parts():
    with ItemPool(["a", "b"], reset=raising(KeyboardInterrupt())) as pool:
        lease = pool.acquire_many(2)
        with pytest.raises(KeyboardInterrupt):
            lease.release()
        assert pool.stats().in_use == 0


@pytest.mark.anyio
async def test_a_cancellation_at_any_moment_of_acquire_many_loses_nothing():
    async def pause(_):
        await asyncio.sleep(0)

    async def borrow(pool):
        async with pool.acquire_many(3):
            await asyncio.sleep(0)

    for inline in None, "reset":
        async with AsyncItemPool(["a", "b", "c"], reset=pause, inline=inline) as pool:
            for turns in range(PATIENCE * 1000):
                held = await pool.acquire()
                task = asyncio.create_task(borrow(pool))
                await until_stats(pool, waiting=1)
                releasing = asyncio.create_task(held.release())
                for _ in range(turns):
                    await asyncio.sleep(0)
                was_running = task.cancel()
                await asyncio.wait([task, releasing])
                await until_stats(pool, in_use=0, waiting=0)
                await borrow(pool)
                if not was_running:
                    break
            assert (turns > 3, pool.stats().leaks) == (True, 0)


@pytest.mark.parametrize(
    ("error", "resting", "failing"),
    [
        (OSError(), 0, 1),
        (KeyError(), 0, 0),
        (Refused(5), 1, 0),
        (Refused(timedelta(1)), 1, 0),
        (Refused(0), 0, 0),
        (KeyboardInterrupt(), 0, 0),
        (asyncio.CancelledError(), 0, 0),
        (ExceptionGroup("", [Refused(5), KeyError()]), 1, 0),
        (ExceptionGroup("", [OSError(), KeyError()]), 0, 1),
    ],
    ids=repr,
)
def test_the_core_hears_what_an_error_says_of_the_item(make, error, resting, failing):
    either = make(["a", "b"], keep_on=KeyError)
    either.raise_in_block(error)
    assert counts(either, "resting", "failing") == {"resting": resting, "failing": failing}


def test_an_item_that_cannot_be_destroyed_is_reset_however_its_lease_ends(make):
    cleaned = []
    either = make(["a"], reset=cleaned.append)
    either.raise_in_block(TimeoutError())
    either.call(either.acquire(), "discard")
    assert (cleaned, either.stats().failing) == (["a", "a"], 1)


@pytest.mark.parametrize(
    ("rest_on", "complaint"),
    [
        (lambda error: error.retry_after, "has no attribute 'retry_after'"),
        (lambda _: "3", "what rest_on returns must be a number of seconds or a timedelta, not str"),
        (lambda _: True, "not bool"),
        (lambda _: -1, "what rest_on returns must be zero or more, not -1"),
        (lambda _: math.nan, "what rest_on returns must not be NaN"),
    ],
)
def test_a_broken_rest_on_is_logged_and_hides_no_error(make, caplog, rest_on, complaint):
    either = make(["a"], rest_on=rest_on)
    with pytest.raises(Refused):
        either.run(raising(Refused(5)))
    [record] = [each for each in caplog.records if each.levelno == logging.ERROR]
    assert record.message.startswith("rest_on failed")
    assert complaint in str(record.exc_info[1])
    assert either.use() == "a"


def test_a_rest_follows_the_clock_and_one_that_outlasts_the_timeout_fails_at_once(make, clock):
    either = make(["a"])
    either.pool.rest("a", 10 * PATIENCE)
    either.pool.rest("unknown", 1)
    with pytest.raises(PoolTimeout, match="rest"):
        either.use(timeout=5 * PATIENCE)
    waiter = in_thread(either.use, same, None)
    wait_for_stats(either, waiting=1)
    clock.advance(10 * PATIENCE + 1)
    assert waiter.result(PATIENCE) == "a"
    either.pool.rest("a", math.inf)
    either.pool.invalidate("a")
    assert either.use() == "a"


@pytest.mark.parametrize("keyed", [False, True])
def test_a_waiter_whose_key_rests_before_it_runs_again_waits_on_and_keeps_its_turn(keyed, clock):
    async def main():
        if keyed:
            pool, key = anypool.AsyncKeyedPool(same, same, max_size=1, clock=clock), ["a"]
        else:
            pool, key = AsyncItemPool(["a"], clock=clock), []

        async def borrow(name):
            async with pool.acquire(*key):
                served.append(name)

        served = []
        async with pool:
            async with pool.acquire(*key):
                waiters = asyncio.gather(borrow("first"), borrow("second"))
                await until_stats(pool, waiting=2)
            pool.rest("a", 5)
            await until_stats(pool, waiting=2, in_use=0)
            await clock.advance_async(5)
            await waiters
            assert (served, pool.stats().acquired) == (["first", "second"], 3)

    asyncio.run(main())


def test_the_max_size_in_stats_is_the_most_that_the_items_can_have():
    with ItemPool(["a", "b"], same, same) as pool:
        assert pool.stats().max_size == 16
        pool.set_key_limits("a", max_size=1)
        assert pool.stats().max_size == 9
        pool.resize(max_size=5)
        assert pool.stats().max_size == 5
        pool.resize(max_size=100)
        assert pool.stats().max_size == 9
        pool.set_items(["a"])
        assert pool.stats().max_size == 1


def test_a_keyed_pool_has_rests_and_keys_too(make_any):
    if not hasattr(make_any().pool, "keys"):
        with pytest.raises(TypeError, match="rest_on is only for a keyed pool"):
            make_any(rest_on=seconds_to_wait)
        return
    keyed = make_any(rest_on=seconds_to_wait)
    lease = keyed._call(lambda: keyed.pool.acquire(("db", 1)))
    assert lease.key == ("db", 1)
    keyed._call(lease.release)
    keyed.raise_in_block(Refused(math.inf))
    keyed.pool.rest("new", 5)
    assert counts(keyed, "resting", "idle") == {"resting": 2, "idle": 2}
    with pytest.raises(PoolTimeout, match="rest"):
        keyed.use(timeout=5 * PATIENCE)


def test_a_lease_from_a_pool_without_keys_has_no_key(make_pool):
    with (lease := make_pool().acquire(PATIENCE)):
        assert not hasattr(lease, "key")


def test_run_waits_out_rests(make, clock):
    either, tried = make(["a", "b"]), []

    def ask(key):
        tried.append(key)
        if len(tried) < 3:
            raise Refused(len(tried))
        return key

    running = in_thread(lambda: either.run(ask, timeout=None))
    wait_for_stats(either, waiting=1)
    clock.advance(1.5)
    assert (running.result(PATIENCE), tried) == ("a", ["a", "b", "a"])


def test_run_keeps_its_place_in_the_queue(make, clock):
    either, order = make(["a", "b"]), []
    first, second = either.acquire(), either.acquire()

    def ask(key):
        order.append(f"run {key}")
        if key == "a":
            raise Refused(math.inf)

    early = in_thread(either.run, ask)
    wait_for_stats(either, waiting=1)
    wait_until(lambda: anypool._lowlevel.longest_wait(either.pool) > 0.05)
    late = in_thread(either.use, lambda key: order.append(f"late {key}"))
    wait_for_stats(either, waiting=2)
    either.call(first, "release")
    wait_for_stats(either, resting=1, waiting=2)
    either.call(second, "release")
    assert early.result(PATIENCE) is late.result(PATIENCE) is None
    assert order == ["run a", "run b", "late b"]


@pytest.mark.parametrize(
    ("error", "named", "keys"),
    [
        (OSError, {"retry_on": OSError}, "abc"),
        (OSError, {"retry_on": lambda _: True, "among": ["b", "c"], "prefer": "c"}, "cb"),
        (OSError, {"retry_on": KeyError}, "a"),
        (OSError, {}, "a"),
        (Refused, {}, "abc"),
        (Refused, {"timeout": 0}, "a"),
    ],
)
def test_run_gives_up_with_the_last_error(make, error, named, keys):
    tried = []

    def ask(key):
        tried.append(key)
        raise error(math.inf, key)

    with pytest.raises(error) as caught:
        make(["a", "b", "c"]).run(ask, **named)
    assert (tried, caught.value.args[1], caught.value.__context__) == ([*keys], keys[-1], None)


def test_run_raises_the_pools_error_if_it_never_had_an_item_or_the_pool_closes(make):
    either = make(["a", "b"])
    with pytest.raises(ValueError, match="among"):
        either.run(among=["gone"])

    def close(_):
        anypool._lowlevel.begin_close(either.pool)
        raise Refused(1)

    with pytest.raises(PoolClosed):
        either.run(close)


def test_only_an_async_pool_awaits_fn(make, kind):
    either = make(["a"])
    if kind is AsyncItemPool:
        assert either.run(lambda key: asyncio.sleep(0, key)) == "a"
    else:
        with pytest.raises(TypeError, match="AsyncItemPool"):
            either.run(lambda key: asyncio.sleep(0, key))


def test_set_items_serves_a_waiter_and_lets_go_of_what_has_left(make):
    class Device:
        pass

    either, device = make([]), Device()
    waiter = in_thread(either.use, type)
    wait_for_stats(either, waiting=1)
    either.pool.set_items([device])
    assert waiter.result(PATIENCE) is Device
    either.pool.set_key_limits(device, max_size=1)
    either.pool.set_items(["b"])
    device = weakref.ref(device)
    wait_until(lambda: device() is None)
    assert either.pool.keys() == ["b"]


def test_a_key_whose_item_changes_lends_the_new_one_and_resets_the_old(make):
    cleaned = []
    either = make({"a": "old"}, reset=cleaned.append)
    either.use(lambda _: either.pool.set_items({"a": "new"}))
    assert (either.use(), cleaned) == ("new", ["old", "new"])


def test_only_resources_of_an_item_that_has_changed_are_retired(make):
    either = make({"a": [1], "b": [2]}, list, id)
    kept = either.run(among=["a"])
    assert either.run(among=["b"]) == [2]
    either.pool.set_items({"a": [1], "b": [3]})
    assert either.run(among=["a"]) is kept
    assert either.run(among=["b"]) == [3]


def test_a_list_that_the_core_refuses_changes_nothing(make):
    either = make({"a": 1}, str, id, min_idle=1, max_size=1)
    with pytest.raises(ValueError, match="min_idle is for each item"):
        either.pool.set_items({"a": 2, "b": 3})
    assert (either.pool.keys(), either.use()) == (["a"], "1")


SECRET = "sk-hunter2"


@pytest.mark.parametrize(
    ("misuse", "error", "complaint"),
    [
        (lambda e: e.pool.set_items(SECRET), TypeError, "items must be .* not one string"),
        (lambda e: e.pool.set_items(3), TypeError, "items must be a list or a mapping, not int"),
        (lambda e: e.pool.set_items([SECRET, 1, SECRET]), ValueError, "items 1 and 3 are equal"),
        (lambda e: e.pool.set_items([1, [SECRET]]), TypeError, "item 2 must be hashable.* a dict"),
        (lambda e: e.acquire(among=SECRET), TypeError, "among must be .* not one string"),
        (lambda e: e.acquire(among=[[SECRET]]), TypeError, "key in among must be hashable"),
        (lambda e: e.acquire(among=[]), ValueError, "among"),
        (lambda e: e.acquire(among=[SECRET * 2]), ValueError, "among"),
        (lambda e: e.acquire(prefer=[SECRET]), TypeError, "prefer must be hashable"),
        (lambda e: e.acquire(SECRET), TypeError, "timeout must be a number"),
        (lambda e: e.acquire(key=SECRET), TypeError, "unexpected keyword argument 'key'"),
        (lambda e: e.use_many(0), ValueError, "count must be from 1"),
        (lambda e: e.use_many(2), ValueError, "2"),
        (lambda e: e.use_many(10**30), ValueError, "count must be from 1"),
        (lambda e: e.use_many(1.0), TypeError, "count must be an integer"),
        (lambda e: e.run(SECRET), TypeError, "fn must be a function"),
        (lambda e: e.run(retry_on=[OSError]), TypeError, "retry_on must be an exception class"),
        (lambda e: e.pool.resize(min_idle=1), ValueError, "change it with set_key_limits"),
        (lambda e: e.pool.rest(SECRET, -1), ValueError, "seconds must be zero or more"),
        (lambda e: e.pool.rest(SECRET, math.nan), ValueError, "seconds must not be NaN"),
        (lambda e: e.pool.rest(SECRET, None), TypeError, "seconds must be a number"),
        (lambda e: e.pool.rest([SECRET], 1), TypeError, "unhashable"),
    ],
)
def test_misuse_is_named_shows_no_key_and_loses_nothing(make, misuse, error, complaint):
    either = make([SECRET])
    with pytest.raises(error, match=complaint) as caught:
        misuse(either)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert (either.stats().failing, either.use(timeout=0)) == (0, SECRET)


@pytest.mark.parametrize(
    ("named", "error", "complaint"),
    [
        ({"items": "ab"}, TypeError, "not one string"),
        ({"destroy": print}, TypeError, "destroy needs a create"),
        ({"min_idle": -1}, ValueError, "min_idle must be"),
        ({"max_per_key": 2}, ValueError, "max_per_key"),
        ({"rest_on": Refused}, TypeError, "not an exception class"),
        ({"rest_on": 5}, TypeError, "rest_on must be callable"),
        ({"rest_on": lambda: 5}, TypeError, "rest_on must take one argument, the exception"),
        ({"rest_on": asyncio.sleep}, TypeError, "rest_on must be a plain function"),
    ],
)
def test_bad_arguments_are_refused_at_once(kind, named, error, complaint):
    with pytest.raises(error, match=complaint):
        kind(**{"items": ["a"]} | named)


def test_no_message_shows_a_key_or_an_item(make, caplog):
    caplog.set_level(logging.DEBUG, "anypool")
    either = make({SECRET: SECRET}, str, id, max_per_key=1)
    lease = either.acquire()
    with pytest.raises(PoolTimeout) as caught:
        either.acquire(0.001, among=[SECRET])
    shown = [caught.value, lease, either.pool, either.pool.leases(), items_of(either.pool, 1)]
    assert SECRET not in repr(shown)
    either.call(lease, "discard")
    wait_until(lambda: "discarded" in caplog.text)
    assert SECRET not in caplog.text


def test_items_of_lists_the_items_with_those_in_trouble_first(make, make_pool):
    either = make(["a", "b", "c"], describe_key=str.upper)
    either.pool.rest("c", math.inf)
    total, views = either.use(lambda _: items_of(either.pool, 10))
    assert (total, views[0]) == (3, ("A", 1, 1, 1, 1.0, 0, False, False))
    assert items_of(either.pool, 1) == (3, [("C", 3, 0, 0, 0, math.inf, False, False)])
    assert items_of(make_pool(), 1) is None
    assert either.close()
    items_of(either.pool, 1)


def test_a_pickle_has_the_present_items_and_limits(kind):
    pool = kind({"a": 1}, str, min_idle=1, spread=False)
    pool.set_items({"b": 2, "c": 3})
    pool.set_key_limits("c", max_size=3)
    data = pickle.dumps(pool)
    Either(pool).end()
    copy = Either(pickle.loads(data))
    assert (copy.pool is pool, copy.pool.keys(), copy.use_many(2)) == (
        False,
        ["b", "c"],
        ["2", "3"],
    )
    assert (copy.pool.stats("b").min_idle, copy.pool.stats("c").max_size) == (1, 3)
    copy.end()


@pytest.mark.parametrize("items", [[], ["a"]])
def test_a_pickle_has_room_for_more_items_than_its_pool_had(kind, items):
    data = pickle.dumps(pool := kind(items))
    Either(pool).end()
    copy = Either(pickle.loads(data))
    copy.pool.set_items(["a", "b", "c"])
    assert copy.use_many(3) == ["a", "b", "c"]
    copy.end()


@pytest.mark.parametrize("items", [[], ["a"]])
def test_an_override_leaves_room_for_more_items_than_the_pool_had(make, items):
    either = make(items)
    either.pool.resize(max_size=3)
    with override(max_shares=2):
        either.pool.set_items(["a", "b", "c", "d"])
        assert (either.use_many(3), either.stats().max_size) == (["a", "b", "c"], 3)


def test_the_next_event_loop_has_the_items_and_their_rests(recwarn):
    class Device:
        close = raising(AssertionError())

    pool = AsyncItemPool({"a": Device()}, spread=False)
    pool.set_items({"a": Device(), "b": Device(), "c": Device()})

    async def borrow():
        async with (lease := await pool.acquire()):
            pool.rest(lease.key, math.inf)
            return lease.key

    assert [asyncio.run(borrow()) for _ in range(3)] == ["a", "b", "c"]
    assert recwarn.list == []


def test_a_keys_rest_runs_on_between_event_loops(clock):
    pool = anypool.AsyncKeyedPool(str, id, clock=clock)
    pool.rest("short", 5)
    pool.rest("long", 500)
    asyncio.run(pool.start())
    clock.advance(6)
    assert (pool.stats("short").resting, pool.stats("long").resting) == (0, 1)


def test_an_override_gives_the_same_items_other_options(make):
    plain, made = make(["a", "b"]), make(["a", "b"], str.upper, id, min_idle=1)
    plain.pool.rest("a", 5)
    with override(max_shares=2, max_per_key=1, inline="create", rest_on=None):
        assert plain.use_many(2, lambda _: plain.stats().in_use) == 2
        assert (made.use_many(2), made.pool.stats("a").max_size) == (["A", "B"], 1)
        assert (make(["c"]).use(), made.pool.stats("a").min_idle) == ("c", 1)
    with override(max_size=1):
        assert (made.use(), made.pool.stats("a").min_idle) == ("A", 0)
    assert plain.use() == "b"


@pytest.mark.parametrize("is_used", [False, True])
def test_a_pool_that_is_dropped_lets_go_of_its_items(is_used):
    class Device:
        pass

    pool = ItemPool([device := Device()])
    if is_used:
        assert pool.run(same, prefer=device) is device
    device = weakref.ref(device)
    del pool
    wait_until(lambda: gc.collect() >= 0 and device() is None)
