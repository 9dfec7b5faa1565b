"""When a resource is checked before it is lent, and what counts as failing."""

import pytest
from support import calls_of, destroyed_by, fill, raise_in_block, use

from anypool import Pool


def test_validate_after_is_half_a_second_since_the_last_use(make_pool, factory, clock):
    pool = make_pool()
    resource = use(pool)
    for _ in range(2):
        clock.advance(0.499)
        use(pool)
    assert calls_of(factory, "validate") == []
    clock.advance(0.5)
    use(pool)
    assert calls_of(factory, "validate") == [resource]


def test_a_validate_after_of_zero_checks_all_but_a_fresh_resource(make_pool, factory):
    pool = make_pool(validate_after=0)
    for _ in range(4):
        use(pool)
    assert len(calls_of(factory, "validate")) == 3


def test_a_keepalive_check_spares_the_next_borrower_one(make_pool, factory, clock):
    pool = make_pool(keepalive_interval=10)
    resource = use(pool)
    clock.advance(10)
    assert use(pool, 0) is resource
    assert calls_of(factory, "validate") == [resource]


def test_a_resource_whose_block_raised_is_checked_once(make_pool, factory):
    pool = make_pool(validate_after=None)
    fill(pool, 2)
    doubted = raise_in_block(pool, KeyError())
    fill(pool, 2)
    fill(pool, 2)
    assert calls_of(factory, "validate") == [doubted]


def test_a_discard_has_the_idle_checked_but_not_the_lent(make_pool, factory):
    pool = make_pool(validate_after=None)
    with pool.acquire():
        lease = pool.acquire()
        idle = use(pool)
        lease.discard()
    fill(pool, 2)
    assert calls_of(factory, "validate") == [idle]


def test_a_failed_check_has_the_other_idle_checked(make_pool, factory):
    pool = make_pool(validate_after=None)
    colder, warmer = fill(pool, 2)
    factory.kill(raise_in_block(pool, KeyError()))
    with factory.hang_next("create"):  # or else a new one might be ready first
        assert use(pool) is colder
    assert calls_of(factory, "validate") == [warmer, colder]


@pytest.mark.parametrize(
    ("verdict", "passes"),
    [(None, True), (True, True), ((1,), True), (False, False), (0, False), ([], False)],
)
def test_a_false_verdict_other_than_none_fails(verdict, passes, factory):
    with Pool(factory.create, factory.destroy, lambda _: verdict, validate_after=0) as pool:
        assert (use(pool) is use(pool)) == passes


def test_a_verdict_that_has_no_truth_fails(factory):
    class Ambiguous:
        def __bool__(self):
            raise ValueError

    with Pool(factory.create, factory.destroy, lambda _: Ambiguous(), validate_after=0) as pool:
        assert use(pool) is not use(pool)


def test_a_failed_check_counts_as_invalid(make_pool, factory):
    pool = make_pool(validate_after=0, max_size=1)
    factory.kill(use(pool))
    use(pool)
    assert destroyed_by(pool) == {"invalid": 1}
    assert pool.stats().validation_failures == 1
