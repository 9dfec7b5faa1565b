"""How a lease ends, and what then becomes of its resource."""

import threading

import pytest
from support import PATIENCE, calls_of, counts, fill, in_thread, run_together, use

from anypool import Pool, PoolError


@pytest.mark.parametrize("second", ["release", "discard"])
@pytest.mark.parametrize("first", ["release", "discard"])
def test_whichever_ending_comes_second_does_nothing(first, second, make_pool, factory):
    pool = make_pool(max_size=1)
    lease = pool.acquire()
    getattr(lease, first)()
    with pool.acquire() as resource:
        calls = factory.calls
        getattr(lease, second)()
        assert factory.calls == calls
        assert counts(pool, "size", "in_use") == {"size": 1, "in_use": 1}
    assert resource.number == (1 if first == "release" else 2)


def test_of_racing_releases_only_one_counts(make_pool, factory):
    pool = make_pool(max_size=50)
    leases = [pool.acquire() for _ in range(50)]
    run_together(4, lambda _: [lease.release() for lease in leases])
    assert len(calls_of(factory, "reset")) == 50
    assert len(set(fill(pool, 50))) == 50


def test_an_ended_lease_has_no_resource(make_pool):
    with (lease := make_pool().acquire()) as resource:
        assert lease.resource is resource
    with pytest.raises(PoolError, match="the lease has ended"):
        _ = lease.resource
    with pytest.raises(PoolError, match="the lease has ended"), lease:
        pass


def test_reset_runs_on_whichever_thread_ends_the_lease(factory):
    threads = []
    with Pool(
        factory.create,
        factory.destroy,
        reset=lambda _: threads.append(threading.current_thread().name),
    ) as pool:
        in_thread(pool.acquire().release, name="other").result(PATIENCE)
        assert pool.stats().idle == 1
    assert threads == ["other"]


def test_a_false_result_from_reset_is_no_failure(factory):
    with Pool(factory.create, factory.destroy, reset=lambda _: False) as pool:
        assert use(pool) is use(pool)


def test_a_discard_skips_reset(make_pool, factory):
    make_pool().acquire().discard()
    assert calls_of(factory, "reset") == []


@pytest.mark.parametrize("resource", [None, False, 0, ()])
def test_a_resource_may_be_any_object(resource):
    destroyed = []
    with Pool(lambda: resource, destroyed.append, max_size=2) as pool:
        assert fill(pool, 2) == [resource, resource]
    assert destroyed == [resource, resource]
