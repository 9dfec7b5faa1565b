"""A state machine drives a real pool, and a plain model of the rules says what must come of it."""

import threading
import time
from collections import Counter

import pytest
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from machines import run_machine
from model import Model, of_key
from processes import soak
from support import PATIENCE, destroyed_by, wait_for_stats

from anypool import KeyedPool, Pool, PoolClosed, PoolTimeout
from anypool.testing import FakeFactory, ManualClock

NEVER = float("inf")
KEYS = ["a", "b", None]


# Time moves in tens of seconds, so a lifetime's jitter, at most 5 s here, never decides anything.
def spans(*values):
    return st.sampled_from([*values, NEVER])


LIMITS = st.fixed_dictionaries(
    {
        "idle_timeout": spans(0, 20, 50),
        "hard_idle_timeout": spans(30, 60),
        "keepalive_interval": spans(10, 30),
        "validate_after": spans(0, 20),
        "max_lifetime": spans(40, 100),
        "eviction_interval": spans(10, 30),
        "max_shares": st.sampled_from([1, 1, 2, 3]),
        "max_uses": st.sampled_from([1, 3, 10**9]),
    }
)
# The model ignores this option: where a callback runs must not change what comes of it.
INLINE = st.sets(st.sampled_from(["create", "validate", "destroy"]))
ENDINGS = {"release": None, "failed reset": None, "error": KeyError(), "interrupt": TimeoutError()}


class Machine(RuleBasedStateMachine):
    """The rules that are the same with keys and without."""

    pool = None

    @initialize(data=st.data(), limits=LIMITS)
    def open(self, data, limits):
        options = limits | data.draw(self.sizes) | data.draw(self.own_options)
        # With shares, the model would not know which of two equally busy resources is joined.
        options["spread"] = options["max_shares"] == 1 and data.draw(st.booleans())
        options["inline"] = data.draw(INLINE)
        self.model = Model(options)
        self.factory, self.clock, self.leases = FakeFactory(), ManualClock(), []
        self.may_create = threading.Event()
        self.may_create.set()
        self.pool = self.pool_type(
            self.create,
            self.factory.destroy,
            self.factory.validate,
            self.factory.reset,
            clock=self.clock,
            max_creating=1,
            fail_fast=False,
            max_backoff=0.001,
            **options,
        )
        self.pool.start()

    def create(self, key=None):
        """Either a check or a refill may serve a waiter. Letting the check win makes it certain."""
        wait_for_stats(self.pool, validating=0)
        self.may_create.wait(PATIENCE)  # an inline destroy leaves a gap between two checks
        resource = self.factory.create()
        resource.key = key
        return resource

    def is_open(self):
        return not self.model.closed

    @precondition(is_open)
    @rule(data=st.data())
    def acquire(self, data):
        for key in data.draw(st.lists(self.keys, min_size=1, max_size=4)):
            if self.model.may_race(key):
                continue
            if expected := self.model.acquire(key):
                if expected.number <= len(self.factory.created):
                    self.may_create.clear()
                began = time.monotonic()
                lease = self.borrow(key, PATIENCE)
                self.may_create.set()
                self.leases.append((lease, expected))
                # The model has no slow calls. If the machine stalled, a check may have become one.
                assume(time.monotonic() - began < 1)
                assert (lease.resource.number, lease.resource.key) == (expected.number, key)
            else:
                with pytest.raises(PoolTimeout):
                    self.borrow(key, 0)
            self.agrees_with_the_model()

    @precondition(lambda self: self.model.closed)
    @rule(data=st.data())
    def acquire_when_closed(self, data):
        with pytest.raises(PoolClosed):
            self.borrow(data.draw(self.keys), 0)

    @precondition(lambda self: self.leases)
    @rule(data=st.data(), ending=st.sampled_from([*ENDINGS, "discard"]))
    def end_lease(self, data, ending):
        self.end(data.draw(st.integers(0, len(self.leases) - 1)), ending)

    @precondition(lambda self: self.leases)
    @rule()
    def release_all(self):
        while self.leases:
            self.end(0, "release")
            self.agrees_with_the_model()

    def end(self, position, ending):
        lease, resource = self.leases.pop(position)
        if ending == "discard":
            lease.discard()
        elif ending == "failed reset" and self.model.would_reset(resource):
            self.factory.fail_next("reset")
        error = ENDINGS.get(ending)
        lease.__exit__(error and type(error), error, None)
        self.model.end_lease(resource, ending)

    @rule(seconds=st.sampled_from([10, 20, 50]))
    def advance(self, seconds):
        self.clock.advance(seconds)
        self.model.advance(seconds)

    @precondition(is_open)
    @rule()
    def evict(self):
        self.pool.evict()
        self.model.run_pass()

    @precondition(is_open)
    @rule(data=st.data())
    def resize(self, data):
        sizes = data.draw(self.sizes)
        self.pool.resize(**sizes)
        self.model.resize(**sizes)

    @precondition(is_open)
    @rule()
    def invalidate(self):
        self.pool.invalidate()
        self.model.retire(self.model.held, "invalidated")

    def killable(self):
        """Those for which the model can tell whether their death will be found out."""
        return [each for each in self.model.held if each.suspect is not None]

    @precondition(killable)
    @rule(data=st.data())
    def kill(self, data):
        resource = data.draw(st.sampled_from(self.killable()))
        resource.alive = False
        self.factory.kill(self.factory.created[resource.number - 1])

    @precondition(is_open)
    @rule(callback=st.sampled_from(["create", "destroy"]))
    def fail_next(self, callback):
        self.factory.fail_next(callback)
        self.model.failures_to_come += callback == "create"

    # Not at once, or most runs would be spent on a closed pool.
    @precondition(lambda self: self.model.now >= 100)
    @rule()
    def close(self):
        closed = self.pool.close(0 if self.leases else PATIENCE)
        self.model.closed = True
        self.model.retire(self.model.held, "closed")
        assert closed == (not self.leases)

    @invariant()
    def agrees_with_the_model(self):
        model = self.model
        model.refill()
        wait_for_stats(
            self.pool,
            size=len(model.held),
            idle=len(model.idle),
            in_use=len(model.lent),
            created=model.created,
            create_failures=model.create_failures,
        )
        assert sorted(each.number for each in self.factory.destroyed) == sorted(model.destroyed)
        assert destroyed_by(self.pool) == Counter(model.destroyed.values())

    def teardown(self):
        if self.pool:
            for lease, _ in self.leases:
                lease.release()
            assert self.pool.close(PATIENCE)
            assert Counter(self.factory.destroyed) == Counter(self.factory.created)


class PoolMachine(Machine):
    pool_type = Pool
    keys = st.none()
    own_options = st.fixed_dictionaries({"spares": st.sampled_from([0, 0, 1, 2])})
    sizes = (
        st.lists(st.integers(0, 5), min_size=2, max_size=2)
        .filter(any)
        .map(lambda pair: {"min_idle": min(pair), "max_size": max(pair)})
    )

    def borrow(self, _, timeout):
        return self.pool.acquire(timeout)


class KeyedPoolMachine(Machine):
    pool_type = KeyedPool
    keys = st.sampled_from(KEYS)
    own_options = st.fixed_dictionaries({"max_per_key": st.sampled_from([1, 2, 5])})
    sizes = st.fixed_dictionaries({"max_size": st.integers(1, 5)})

    def borrow(self, key, timeout):
        return self.pool.acquire(key, timeout)

    @precondition(Machine.is_open)
    @rule(key=keys)
    def invalidate_a_key(self, key):
        self.pool.invalidate(key)
        self.model.retire(of_key(self.model.held, key), "invalidated")

    @invariant()
    def agrees_with_the_model(self):
        super().agrees_with_the_model()
        for key in KEYS:
            stats = self.pool.stats(key)
            assert stats.idle == len(of_key(self.model.idle, key))
            assert stats.in_use == len(of_key(self.model.lent, key))


@soak(short=150, long=5_000)
@pytest.mark.parametrize("machine", [PoolMachine, KeyedPoolMachine])
def test_the_pool_does_what_the_model_does(machine, amount):
    run_machine(machine, amount)
