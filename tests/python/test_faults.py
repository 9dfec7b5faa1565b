"""Ways in which other pools have failed their users."""

import gc
import itertools
import sys

import pytest
from support import (
    PATIENCE,
    destroyed_by,
    raise_in_block,
    use,
)

from anypool import Pool


def test_a_dead_resource_in_constant_use_is_replaced_after_one_error(factory, clock):
    errors = 0
    with Pool(factory.create, factory.destroy, factory.validate, clock=clock) as pool:
        factory.kill(use(pool))
        for _ in range(10):
            clock.advance(0.01)
            try:
                with pool.acquire() as resource:
                    resource.use()
            except ConnectionError:
                errors += 1
    assert errors == 1


def test_nobody_reads_the_reply_to_a_borrower_who_timed_out(make_pool):
    pool = make_pool(max_size=1)
    in_mid_conversation = raise_in_block(pool, TimeoutError())
    assert use(pool) is not in_mid_conversation
    assert destroyed_by(pool) == {"discarded": 1}


def test_an_ordinary_error_in_the_block_keeps_the_resource(make_pool):
    pool = make_pool(max_size=1)
    assert raise_in_block(pool, KeyError()) is use(pool)


@pytest.mark.parametrize("step", range(1, 30))
def test_the_collector_may_finalise_a_lease_at_any_step_of_an_acquire(step, make_pool):
    pool = make_pool(max_size=1)
    cycles = [[pool.acquire()]]
    cycles[0].append(cycles[0])
    steps = itertools.count(1)

    def collect_in_time(*_):
        if next(steps) == step:
            cycles.clear()
            gc.collect()

    def acquire_step_by_step():
        sys.setprofile(collect_in_time)
        try:
            return pool.acquire(PATIENCE)
        finally:
            sys.setprofile(None)

    with pytest.warns(ResourceWarning), acquire_step_by_step() as resource:
        assert resource.number == 2
