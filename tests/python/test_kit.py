"""anypool.testing: FakeFactory, ManualClock, override and no_leaks."""

import contextlib
import math
import time
from datetime import timedelta

import pytest
from support import PATIENCE, counts, destroyed_by, in_thread, use

from anypool import PoolTimeout
from anypool.testing import Call, ManualClock, no_leaks, override


def test_a_fake_factory_records_every_call(factory):
    with factory.pool(max_size=1, validate_after=0) as pool:
        resource = use(pool)
        pool.acquire().discard()
    assert factory.calls == [
        Call("create", None),
        Call("reset", resource),
        Call("validate", resource),
        Call("destroy", resource),
    ]
    assert factory.created == factory.destroyed == [resource]


def test_a_fake_factorys_peak_leaves_out_failed_creations(factory):
    first = factory.create()
    factory.fail_next("create")
    with pytest.raises(ConnectionError, match="fake create failed"):
        factory.create()
    factory.create()
    factory.destroy(first)
    assert factory.create().number == 3
    assert factory.peak == 2


def test_faults_queue_up_for_their_own_callback(factory):
    factory.fail_next("validate", KeyError(), times=2)
    factory.fail_next("validate")
    resource = factory.create()
    for kind in (KeyError, KeyError, ConnectionError):
        with pytest.raises(kind):
            factory.validate(resource)
    assert factory.validate(resource)


def test_a_stall_takes_real_time_and_succeeds(factory):
    factory.stall_next("create", timedelta(milliseconds=20))
    began = time.perf_counter()  # on Windows, `monotonic` is too coarse
    assert factory.create().alive
    assert time.perf_counter() - began >= 0.02


@pytest.mark.parametrize("duration", [-1, math.inf])
def test_a_stall_that_cannot_be_slept_is_refused(duration, factory):
    with pytest.raises(ValueError, match=r"^duration must"):
        factory.stall_next("create", duration)


def test_a_hang_holds_one_call_until_it_is_resumed(factory):
    with factory.hang_next("create") as hang:
        with pytest.raises(AssertionError, match="has not been called"):
            hang.wait(0)
        held = in_thread(factory.create)
        hang.wait()
        assert factory.create().number == 1
    assert held.result(PATIENCE).number == 2


def test_heal_forgets_faults_and_resumes_hangs(factory):
    hang = factory.hang_next("create")
    factory.fail_next("create")
    held = in_thread(factory.create)
    hang.wait()
    factory.heal()
    assert held.result(PATIENCE).alive
    assert factory.create().alive


def test_kill_takes_those_named_or_else_all_that_exist(factory):
    first, second = factory.create(), factory.create()
    factory.kill(first)
    assert [factory.validate(first), factory.validate(second)] == [False, True]
    with pytest.raises(ConnectionError, match="fake resource 1 is dead"):
        factory.reset(first)
    factory.kill()
    assert [second.alive, factory.create().alive] == [False, True]


def test_an_error_that_is_no_exception_is_refused(factory):
    with pytest.raises(TypeError, match="error must be an exception, not str"):
        factory.fail_next("create", "boom")


def test_a_misspelt_callback_is_refused(factory):
    with pytest.raises(ValueError, match="one of create, destroy, validate, reset, not 'close'"):
        factory.fail_next("close")


def test_a_manual_clock_starts_at_0_and_is_exact_to_the_millisecond():
    clock = ManualClock()
    assert clock.now == 0
    for _ in range(1000):
        clock.advance(0.001)
    clock.advance(timedelta(minutes=1))
    assert clock.now == 61


@pytest.mark.parametrize("step", [-1, math.nan, math.inf, "1", None])
def test_a_bad_step_is_refused_and_leaves_the_clock(step, clock):
    with pytest.raises((ValueError, TypeError), match=r"^seconds must"):
        clock.advance(step)
    assert clock.now == 0


def test_advance_runs_one_pass_in_each_pool_where_one_is_due(make_pool, clock):
    due, also_due, later = pools = [
        make_pool(idle_timeout=1, eviction_interval=interval) for interval in (5, 10, 11)
    ]
    for pool in pools:
        use(pool)
    clock.advance(10)
    assert (due.stats().size, also_due.stats().size, later.stats().size) == (0, 0, 1)


def test_a_pool_whose_pass_times_out_does_not_cost_the_others_theirs(make_pool, factory, clock):
    before = make_pool(idle_timeout=1)
    stuck = make_pool(min_idle=1, acquire_timeout=0.01)
    after = make_pool(idle_timeout=1)
    use(before)
    use(after)
    with factory.hang_next("create"):
        stuck.start()
        with pytest.raises(PoolTimeout, match=stuck.name):
            clock.advance(60)
    assert destroyed_by(before) == destroyed_by(after) == {"idle": 1}


# Each override names its pools, to leave alone any that other tests have left to the collector.


def test_override_reaches_a_pool_that_is_built_in_the_block(factory, clock):
    with override(only="app", clock=clock, max_size=1):
        pool = factory.pool(name="app", max_size=50)
        with pool.acquire(), pytest.raises(PoolTimeout, match="pool 'app'"):
            pool.acquire(0)
        clock.advance(timedelta(minutes=31))
        assert destroyed_by(pool) == {"idle": 1}
    assert pool.stats().max_size == 50


def test_override_lends_an_older_pool_other_resources_and_gives_its_own_back(make_pool):
    pool = make_pool(name="app")
    own = use(pool)
    with contextlib.suppress(KeyError), override(only="app", max_size=1):
        passing = use(pool)
        raise KeyError
    assert not passing.alive
    assert use(pool) is own


def test_a_lease_may_cross_either_edge_of_an_override(make_pool):
    pool = make_pool(name="app")
    earlier = pool.acquire()
    with override(only="app"):
        earlier.release()
        later = pool.acquire()
    with later as resource:
        assert resource.alive
    assert counts(pool, "size", "idle") == {"size": 1, "idle": 1}


def test_only_leaves_other_pools_alone(make_pool):
    older, _ = make_pool(name="other"), make_pool(name="app")
    with override(only="app", max_size=1):
        assert older.stats().max_size == make_pool().stats().max_size == 8


def test_an_override_ends_with_its_block(make_pool):
    with override(only="app", max_size=1):
        make_pool(name="app")
    assert make_pool(name="app").stats().max_size == 8


def test_an_only_that_matches_no_pool_warns_with_the_nearest_name(make_pool):
    make_pool(name="orders")
    complaint = "only='odrers'.* matched no pool.* nearest names are 'orders'"
    with pytest.warns(UserWarning, match=complaint) as caught, override(only="odrers"):
        pass
    assert caught[0].filename == __file__
    with pytest.raises(KeyError, match=complaint), override(only="odrers"):
        raise KeyError


def test_only_takes_a_name_and_not_the_pool(make_pool):
    with pytest.raises(TypeError, match="only must be a pool's name"), override(only=make_pool()):
        pass


@pytest.mark.parametrize(("times", "error"), [(-1, ValueError), ("2", TypeError)])
def test_a_bad_number_of_faults_is_refused(factory, times, error):
    with pytest.raises(error, match="times must be"):
        factory.fail_next("create", times=times)


def test_overrides_nest(make_pool):
    with override(only="app", min_idle=1, max_size=3):
        with override(only="app", max_size=2):
            pool = make_pool(name="app")
            assert counts(pool, "min_idle", "max_size") == {"min_idle": 1, "max_size": 2}
        assert pool.stats().max_size == 3


@pytest.mark.parametrize(("name", "size"), [("max_size", 1), ("min_idle", 20)])
def test_overriding_one_size_moves_the_other_out_of_its_way(name, size, make_pool):
    pool = make_pool(name="app", min_idle=4)
    with override(only="app", **{name: size}):
        assert counts(pool, "min_idle", "max_size") == {"min_idle": size, "max_size": size}


def test_a_pool_closed_before_or_during_an_override_stays_closed(make_pool):
    before, during = make_pool(name="app"), make_pool(name="app")
    resource = use(during)
    before.close()
    with override(only="app", max_size=1):
        assert before.closed
        during.close()
    assert during.closed
    assert not resource.alive


@pytest.mark.parametrize(("name", "error"), [("maxsize", TypeError), ("max_size", ValueError)])
def test_a_bad_override_is_refused_by_name_and_changes_nothing(name, error, make_pool):
    pool = make_pool(name="app")
    own = use(pool)
    with pytest.raises(error, match=name), override(only="app", **{name: 0}):
        pass
    assert use(pool) is own


def test_no_leaks_names_the_line_of_each_lease_that_is_still_out(make_pool):
    def borrow(pool):
        return stack.enter_context(pool.acquire())

    older = make_pool(name="older")
    with contextlib.ExitStack() as stack, pytest.raises(AssertionError) as caught, no_leaks():
        _ = use(older), borrow(older), borrow(make_pool(name="newer"))
    line = borrow.__code__.co_firstlineno + 1
    assert str(caught.value).splitlines() == [
        f"pool {name!r}: a lease taken by thread 'MainThread' at test_kit.py:{line} is still out"
        for name in ("older", "newer")
    ]


def test_no_leaks_reports_a_dropped_lease_though_its_pool_has_gone(factory):
    with (
        pytest.raises(AssertionError, match=r"test_kit\.py:\d+ was dropped"),
        no_leaks(),
        pytest.warns(ResourceWarning),
    ):
        factory.pool().acquire()


def test_no_leaks_does_not_blame_its_block_for_an_earlier_lease(make_pool):
    pool = make_pool(leak_timeout=1)
    with pool.acquire(), no_leaks():
        use(pool)
        assert pool.stats().in_use == 1


def test_no_leaks_does_not_hide_the_blocks_own_error(make_pool):
    with contextlib.ExitStack() as stack, pytest.raises(ZeroDivisionError), no_leaks():
        _ = stack.enter_context(make_pool().acquire()).number / 0
