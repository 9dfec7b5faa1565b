"""Options as users write them, right and wrong. What each one does is tested with its topic."""

import functools
import inspect
import math
import numbers
import re
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import wraps

import pytest
from support import counts, destroyed_by, use

from anypool import Pool

MAY_BE_ZERO = ["acquire_timeout", "idle_timeout", "validate_after"]
POSITIVE = [
    "hard_idle_timeout",
    "keepalive_interval",
    "max_lifetime",
    "max_backoff",
    "callback_timeout",
    "leak_timeout",
]
DURATIONS = [*MAY_BE_ZERO, *POSITIVE, "eviction_interval"]
LIMITS = ["max_waiters", "max_uses", "max_creating"]
COUNTS = ["max_size", "min_idle", *LIMITS]


class Integer:
    """Like numpy.int64: an integer that is no int."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


@numbers.Real.register
class Single:
    """Like numpy.float32: a real number that is no float."""

    def __init__(self, value):
        self.value = value

    def __float__(self):
        return float(self.value)


numbers.Integral.register(Integer)


async def coroutine_function(*_):
    pass


async def async_generator(*_):
    yield


class AsyncCallable:
    __call__ = coroutine_function


def every(names, values):
    return [(name, value) for name in names for value in values]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *every(MAY_BE_ZERO + POSITIVE, [-1, -1e-9, -math.inf, -(2**63), timedelta(seconds=-1)]),
        *every(POSITIVE, [0, timedelta(0)]),
        *every(DURATIONS, [math.nan, Decimal("NaN"), Decimal("sNaN")]),
        *every(COUNTS, [-1, -(2**63), -(2**32) + 1]),
        *every(["max_size", "max_uses", "max_creating"], [0]),
        *every(["max_size"], [1_000_001, 2**32 + 1, 10**30]),
        *every(["min_idle"], [9, 2**32]),
        *every(["name"], ["", "a\0b"]),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value, factory):
    with pytest.raises(ValueError, match=f"^{name} must"):
        factory.pool(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *every(DURATIONS, ["5", True, 1j, [1], ...]),
        *every(["idle_timeout"], ["auto", Single(timedelta(1))]),  # numpy.timedelta64 is like this
        *every(COUNTS, ["5", True, 2.0, math.inf, Integer([1, 2])]),  # and an array like this
        *every(["max_size", "min_idle", "fail_fast", "discard_on_interrupt"], [None]),
        *every(["fail_fast", "discard_on_interrupt"], [1, "yes"]),
        *every(["name", "clock", "on_event", "discard_on"], [5, b"bytes"]),
        *every(["discard_on"], [int, [OSError], (OSError, 5), OSError(), coroutine_function]),
    ],
)
def test_a_wrong_type_is_refused_by_name(name, value, factory):
    with pytest.raises(TypeError, match=f"^{name} must"):
        factory.pool(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("create", None), *every(["create", "destroy", "validate", "reset"], [5])]
)
def test_a_callback_must_be_callable(name, value):
    with pytest.raises(TypeError, match=f"^{name} must be callable"):
        Pool(**{"create": object, name: value})


@pytest.mark.parametrize("name", ["create", "destroy", "validate", "reset", "on_event"])
@pytest.mark.parametrize(
    "function",
    [coroutine_function, async_generator, functools.partial(coroutine_function), AsyncCallable()],
)
def test_an_async_callback_is_refused_by_name(name, function):
    with pytest.raises(TypeError, match=f"^{name} is an async function"):
        Pool(**{"create": object, name: function})


def test_keepalive_needs_validate():
    with pytest.raises(ValueError, match=r"^keepalive_interval needs a validate callback"):
        Pool(object, keepalive_interval=1)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("maxsize", "max_size"), ("timeout", "acquire_timeout"), ("max_idle", "idle_timeout")],
)
def test_a_misspelt_option_is_refused_with_a_hint(typed, meant):
    with pytest.raises(TypeError, match=f"unknown option '{typed}': did you mean '{meant}'"):
        Pool(object, **{typed: 1})


@pytest.mark.parametrize("name", ["destroy", "validate", "reset", "on_event"])
@pytest.mark.parametrize("callback", [lambda: None, lambda resource, more: None])
def test_a_callback_that_cannot_take_its_argument_is_refused(name, callback):
    with pytest.raises(TypeError, match=f"^{name} must take one argument"):
        Pool(object, **{name: callback})


def test_a_decorator_may_supply_a_callbacks_other_arguments():
    def note(resource, notes):
        notes.append(resource)

    notes = []
    with Pool(list, wraps(note)(lambda resource: note(resource, notes))) as pool:
        pool.acquire().release()
    assert notes == [[]]


def test_options_are_by_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        Pool(object, None, None, None, 4)


@pytest.mark.parametrize(
    "two_seconds", [2, 2.0, timedelta(seconds=2), Decimal(2), Fraction(2), Single(2), Integer(2)]
)
def test_a_duration_may_be_any_real_number_or_a_timedelta(two_seconds, make_pool, clock):
    pool = make_pool(idle_timeout=two_seconds, eviction_interval=0.001)
    use(pool)
    clock.advance(1.999)
    assert pool.stats().idle == 1
    clock.advance(0.001)
    assert pool.stats().idle == 0


@pytest.mark.parametrize(
    "off", [None, math.inf, timedelta.max, 10**400, Fraction(10**400)], ids=type
)
def test_none_or_an_endless_duration_turns_a_limit_off(off, make_pool, factory, clock):
    pool = make_pool(**dict.fromkeys(DURATIONS, off))
    resource = use(pool, off)
    clock.advance(timedelta(days=50 * 365))
    pool.evict()
    assert use(pool) is resource
    assert {call.callback for call in factory.calls} == {"create", "reset"}


def test_a_duration_under_a_millisecond_is_not_taken_for_zero(make_pool, clock):
    pool = make_pool(max_lifetime=1e-9)
    with pool.acquire():
        clock.advance(0.001)
    pool.evict()
    assert destroyed_by(pool) == {"lifetime": 1}


def test_a_count_may_be_any_integer(make_pool):
    pool = make_pool(**dict.fromkeys(COUNTS, Integer(3)))
    assert counts(pool, "min_idle", "max_size") == {"min_idle": 3, "max_size": 3}


def test_none_turns_a_count_off(make_pool):
    pool = make_pool(**dict.fromkeys(LIMITS))
    assert use(pool) is use(pool)


def test_the_sizes_default_to_0_and_8():
    assert counts(Pool(object), "min_idle", "max_size") == {"min_idle": 0, "max_size": 8}


def test_close_waits_five_seconds_by_default():
    assert inspect.signature(Pool.close).parameters["timeout"].default == 5


def test_the_largest_pool_works(make_pool):
    assert use(make_pool(max_size=1_000_000)).number == 1


def test_unnamed_pools_are_numbered():
    first, second = Pool(object).name, Pool(object, name=None).name
    assert re.fullmatch(r"pool-\d+", first)
    assert second != first


@pytest.mark.parametrize("name", ["db", "数据库", "100%s", "x" * 1000], ids=len)
def test_any_name_is_kept_as_given(name, make_pool, events):
    with make_pool(name=name) as pool:
        use(pool)
    assert {pool.name} == {event.pool for event in events} == {name}
    assert events[0].message.startswith(f"pool '{name[:50]}")


@pytest.mark.parametrize("method", ["acquire", "wait_ready", "evict", "close"])
@pytest.mark.parametrize(
    ("timeout", "error"),
    [(-1, ValueError), (math.nan, ValueError), ("1", TypeError), (True, TypeError)],
)
def test_a_bad_timeout_is_refused_even_with_no_need_to_wait(method, timeout, error, make_pool):
    pool = make_pool()
    use(pool)
    with pytest.raises(error, match=r"^timeout must"):
        getattr(pool, method)(timeout=timeout)
    assert pool.stats().idle == 1
