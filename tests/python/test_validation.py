"""When a resource is checked before it is lent, and what counts as failing."""

import pytest
from support import calls_of, raise_in_block, use

from anypool import Pool


def test_validate_after_is_in_seconds(make_pool, factory, clock):
    pool = make_pool(max_size=1, validate_after=10)
    resource = use(pool)
    for unused_for, checked in (9, []), (10, [resource]):
        clock.advance(unused_for)
        use(pool)
        assert calls_of(factory, "validate") == checked


def test_a_keepalive_check_spares_the_next_borrower_one(make_pool, factory, clock):
    pool = make_pool(max_size=1, keepalive_interval=10)
    resource = use(pool)
    clock.advance(10)
    assert use(pool, 0) is resource
    assert calls_of(factory, "validate") == [resource]


def test_a_resource_whose_block_raised_is_checked_once(make_pool, factory):
    pool = make_pool(max_size=1, validate_after=None)
    doubted = raise_in_block(pool, KeyError())
    use(pool)
    use(pool)
    assert calls_of(factory, "validate") == [doubted]


@pytest.mark.parametrize(
    ("verdict", "passes"),
    [(None, True), (True, True), ((1,), True), (False, False), (0, False), ([], False)],
)
def test_a_false_verdict_other_than_none_fails(verdict, passes, factory):
    with Pool(
        factory.create, factory.destroy, lambda _: verdict, max_size=1, validate_after=0
    ) as pool:
        assert (use(pool) is use(pool)) == passes


def test_a_verdict_that_has_no_truth_fails(factory):
    class Ambiguous:
        def __bool__(self):
            raise ValueError

    with Pool(factory.create, factory.destroy, lambda _: Ambiguous(), validate_after=0) as pool:
        assert use(pool) is not use(pool)
