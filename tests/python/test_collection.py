"""Pools and leases that are only dropped give back all that they held."""

import contextvars
import gc
import threading
import warnings
import weakref

import pytest
from footprint import footprint
from processes import run
from support import ONE_CREATE, PATIENCE, destroyed_by, fill, queue_waiter, use, wait_until

import anypool


@pytest.fixture(autouse=True)
def _nothing_is_left():
    before = footprint()
    yield
    wait_until(lambda: footprint() <= before)


def collect_until(condition):
    """More than once, since a worker holds the callbacks for as long as it has a job."""
    wait_until(lambda: gc.collect() >= 0 and condition())


class Owner:
    """In a cycle with its pool, by way of the callbacks."""

    def __init__(self, factory):
        self.factory = factory
        self.pool = anypool.Pool(self.create, self.destroy, **ONE_CREATE)

    def create(self):
        return self.factory.create()

    def destroy(self, resource):
        self.factory.destroy(resource)


class Cycle:
    """Holds something until the collector runs."""

    def __init__(self, held):
        self.held, self.itself = held, self


def test_a_dropped_pool_destroys_its_idle_resources_without_the_collector(factory):
    gc.disable()
    try:
        fill(factory.pool(max_size=3), 3)
        wait_until(lambda: len(factory.destroyed) == 3)
    finally:
        gc.enable()


def test_a_pool_whose_callbacks_are_methods_of_its_owner_is_collected_with_it(factory):
    class Tracked(Owner):
        pass

    fill(Tracked(factory).pool, 3)
    collect_until(lambda: not any(type(found) is Tracked for found in gc.get_objects()))
    assert len(factory.destroyed) == 3


def test_the_traceback_of_a_failed_create_does_not_keep_the_owner(factory):
    owner = Owner(factory)
    use(owner.pool)
    factory.fail_next("create")
    fill(owner.pool, 2)
    del owner
    collect_until(lambda: len(factory.destroyed) == 2)


def test_the_context_of_the_first_caller_does_not_keep_the_owner(factory):
    def serve_request():
        current.set(Owner(factory))
        use(current.get().pool)

    current = contextvars.ContextVar("current")
    contextvars.Context().run(serve_request)
    collect_until(lambda: len(factory.destroyed) == 1)


def test_an_owner_may_close_its_pool_as_it_is_collected(factory):
    class Closing(Owner):
        def __del__(self):
            outcomes.append((self.pool.close(PATIENCE), len(factory.destroyed)))

    outcomes = []
    gc.disable()  # or it might run on one of the threads that close waits for
    try:
        fill(Closing(factory).pool, 3)
        collect_until(lambda: outcomes)
    finally:
        gc.enable()
    assert outcomes == [(True, 3)]


def test_a_lease_outlives_its_pool(factory):
    lease = factory.pool().acquire(PATIENCE)
    gc.collect()
    lease.resource.use()
    lease.release()
    wait_until(lambda: factory.destroyed == factory.created)


def test_what_is_being_created_for_a_dropped_pool_is_destroyed(factory):
    with factory.hang_next("create") as hang:
        pool = factory.pool(min_idle=1)
        pool.start()
        hang.wait()
        del pool
    wait_until(lambda: len(factory.destroyed) == 1)


def test_a_closed_pool_holds_no_resource():
    pool = anypool.Pool(threading.Event, threading.Event.set, threading.Event.clear)
    resources = [weakref.ref(resource) for resource in fill(pool, 3)]
    assert pool.close(PATIENCE)
    assert [resource() for resource in resources] == [None] * 3


@pytest.mark.parametrize("wrap", [lambda lease: lease, Cycle], ids=["alone", "in a cycle"])
def test_a_dropped_lease_warns_and_its_place_goes_to_a_waiter(make_pool, factory, wrap):
    def drop():
        held.clear()
        gc.collect()

    pool = make_pool(max_size=1)
    held = [wrap(pool.acquire(PATIENCE))]
    waiter = queue_waiter(pool)
    with pytest.warns(ResourceWarning, match="dropped without release"):
        drop()
    with waiter.result(PATIENCE) as resource:
        assert factory.created == [*factory.destroyed, resource]
    assert (pool.stats().leaks, destroyed_by(pool)) == (1, {"leaked": 1})


def test_the_collector_may_finalise_a_lease_at_any_point_of_an_acquire(make_pool):
    pool = make_pool(max_size=2, leak_timeout=60)
    thresholds = gc.get_threshold()
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        try:
            for allocations in range(1, 60):
                gc.collect(0)
                gc.set_threshold(allocations)
                Cycle(pool.acquire(PATIENCE))
                use(pool)
                gc.set_threshold(*thresholds)
                gc.collect()
        finally:
            gc.set_threshold(*thresholds)
        collect_until(lambda: destroyed_by(pool) == {"leaked": 59})


def test_no_path_through_the_binding_leaks_an_object_or_a_reference():
    run("references", "every_path")
