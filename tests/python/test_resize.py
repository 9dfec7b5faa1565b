"""The arguments of `resize`. tests/c/test_control.c holds the rules."""

import pytest
from support import PATIENCE, counts, queue_waiter


def test_what_is_not_given_stays(make_pool):
    pool = make_pool(min_idle=1, max_size=4)
    pool.resize(max_size=6)
    assert counts(pool, "min_idle", "max_size") == {"min_idle": 1, "max_size": 6}
    pool.resize(min_idle=2)
    assert counts(pool, "min_idle", "max_size") == {"min_idle": 2, "max_size": 6}


@pytest.mark.parametrize(
    ("sizes", "error", "name"),
    [
        ({"max_size": 0}, ValueError, "max_size"),
        ({"max_size": 2**32 + 4}, ValueError, "max_size"),
        ({"max_size": -(2**63)}, ValueError, "max_size"),
        ({"max_size": 1}, ValueError, "min_idle"),
        ({"min_idle": 5}, ValueError, "min_idle"),
        ({"min_idle": -1, "max_size": 9}, ValueError, "min_idle"),
        ({"min_idle": 1, "max_size": 2.0}, TypeError, "max_size"),
    ],
)
def test_a_bad_size_is_refused_by_name_and_changes_nothing(sizes, error, name, make_pool):
    pool = make_pool(min_idle=2, max_size=4)
    with pytest.raises(error, match=f"^{name} must"):
        pool.resize(**sizes)
    assert counts(pool, "min_idle", "max_size") == {"min_idle": 2, "max_size": 4}


def test_a_higher_cap_serves_those_who_wait(make_pool):
    pool = make_pool(max_size=1)
    with pool.acquire():
        waiter = queue_waiter(pool)
        pool.resize(max_size=2)
        with waiter.result(PATIENCE) as resource:
            assert resource.number == 2
