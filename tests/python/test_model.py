"""A state machine drives a real pool, and a plain model of the rules says what must come of it."""

from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from processes import SOAKING, soak
from support import PATIENCE, destroyed_by, wait_for_stats

from anypool import Pool, PoolClosed, PoolTimeout
from anypool.testing import FakeFactory, ManualClock

NEVER = float("inf")


@dataclass
class Resource:
    number: int
    born: int
    used: int
    trusted: int
    uses: int = 0
    alive: bool = True
    doom: str | None = None
    doubted: bool | None = False
    """None if its check raced with another's failure, so that either is right."""


class Model:
    """The pool's rules for one caller, with all work done at once."""

    def __init__(self, options):
        vars(self).update(options)
        self.now = 0
        self.next_pass = self.eviction_interval
        self.closed = False
        self.idle, self.lent = [], []
        self.created = self.create_failures = self.failures_to_come = 0
        self.destroyed = {}

    def create(self):
        self.create_failures += self.failures_to_come
        self.failures_to_come = 0
        self.created += 1
        return Resource(self.created, born=self.now, used=self.now, trusted=self.now)

    def destroy(self, resource, reason):
        if resource in self.idle:
            self.idle.remove(resource)
        self.destroyed[resource.number] = reason
        if reason in ("invalid", "discarded"):
            for other in self.idle:
                other.doubted = True

    def refill(self):
        while not self.closed and len(self.idle + self.lent) < self.min_idle:
            self.idle.append(self.create())

    def expiry(self, resource):
        if self.now - resource.used > self.hard_idle_timeout:
            return "hard_idle"
        return "lifetime" if self.now - resource.born >= self.max_lifetime else None

    def acquire(self):
        while self.idle:
            resource = self.idle[-1]
            checked = resource.doubted or self.now - resource.trusted >= self.validate_after
            if reason := self.expiry(resource):
                self.destroy(resource, reason)
            elif checked and not resource.alive:
                self.destroy(resource, "invalid")
            else:
                break
        resource = self.idle.pop() if self.idle else self.create()
        resource.uses += 1
        self.lent.append(resource)
        return resource

    def end_lease(self, resource, ending):
        self.lent.remove(resource)
        resource.used = resource.trusted = self.now
        resource.doubted = ending == "error"
        reasons = [
            ending in ("discard", "interrupt") and "discarded",
            (ending == "failed reset" or not resource.alive) and "invalid",
            resource.doom,
            len(self.idle + self.lent) >= self.max_size and "surplus",
            resource.uses >= self.max_uses and "uses",
            self.expiry(resource),
        ]
        if reason := next(filter(None, reasons), None):
            self.destroy(resource, reason)
        else:
            self.idle.append(resource)

    def run_pass(self):
        surplus, checked = len(self.idle) - self.min_idle, []
        for position, resource in enumerate(self.idle.copy()):
            if position < surplus and self.now - resource.used >= self.idle_timeout:
                self.destroy(resource, "idle")
            elif reason := self.expiry(resource):
                self.destroy(resource, reason)
            elif self.now - resource.trusted >= self.keepalive_interval:
                checked.append(resource)
        dead = [resource for resource in checked if not resource.alive]
        for resource in dead:
            self.destroy(resource, "invalid")
        for resource in checked:
            resource.trusted, resource.doubted = self.now, None if dead else False

    def advance(self, seconds):
        self.now += seconds
        if self.now >= self.next_pass:
            self.next_pass = self.now + self.eviction_interval
            self.run_pass()

    def resize(self, min_idle, max_size):
        self.min_idle, self.max_size = min_idle, max_size
        while self.idle and len(self.idle + self.lent) > max_size:
            self.destroy(self.idle[0], "surplus")

    def retire_all(self, reason):
        while self.idle:
            self.destroy(self.idle[0], reason)
        for resource in self.lent:
            resource.doom = resource.doom or reason


# Time moves in tens of seconds, so a lifetime's jitter, at most 5 s here, never decides anything.
def spans(*values):
    return st.sampled_from([*values, NEVER])


SIZES = st.lists(st.integers(0, 5), min_size=2, max_size=2).map(sorted).filter(any)
LIMITS = st.fixed_dictionaries(
    {
        "idle_timeout": spans(0, 20, 50),
        "hard_idle_timeout": spans(30, 60),
        "keepalive_interval": spans(10, 30),
        "validate_after": spans(0, 20),
        "max_lifetime": spans(40, 100),
        "eviction_interval": spans(10, 30),
        "max_uses": st.sampled_from([1, 3, 10**9]),
    }
)
ENDINGS = {"release": None, "failed reset": None, "error": KeyError(), "interrupt": TimeoutError()}


class PoolMachine(RuleBasedStateMachine):
    pool = None

    @initialize(sizes=SIZES, limits=LIMITS)
    def open(self, sizes, limits):
        options = limits | {"min_idle": sizes[0], "max_size": sizes[1]}
        self.model = Model(options)
        self.factory, self.clock, self.leases = FakeFactory(), ManualClock(), {}
        self.pool = Pool(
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

    def create(self):
        """Either a check or a refill may serve a waiter. Letting the check win makes it certain."""
        wait_for_stats(self.pool, validating=0)
        return self.factory.create()

    def is_open(self):
        return not self.model.closed

    def has_room(self):
        return self.is_open() and len(self.leases) < self.model.max_size

    @precondition(has_room)
    @rule(count=st.integers(1, 3))
    def acquire(self, count):
        for _ in range(min(count, self.model.max_size - len(self.leases))):
            lease = self.pool.acquire(PATIENCE)
            self.leases[lease.resource.number] = lease
            assert lease.resource.number == self.model.acquire().number
            self.agrees_with_the_model()

    @precondition(lambda self: not self.has_room())
    @rule()
    def acquire_in_vain(self):
        with pytest.raises(PoolTimeout if self.is_open() else PoolClosed):
            self.pool.acquire(0)

    @precondition(lambda self: self.leases)
    @rule(data=st.data(), ending=st.sampled_from([*ENDINGS, "discard"]))
    def end_lease(self, data, ending):
        self.end(data.draw(st.sampled_from(self.model.lent)), ending)

    @precondition(lambda self: self.leases)
    @rule()
    def release_all(self):
        for resource in self.model.lent.copy():
            self.end(resource, "release")
            self.agrees_with_the_model()

    def end(self, resource, ending):
        lease = self.leases.pop(resource.number)
        if ending == "discard":
            lease.discard()
        elif ending == "failed reset":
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
    @rule(sizes=SIZES)
    def resize(self, sizes):
        self.pool.resize(min_idle=sizes[0], max_size=sizes[1])
        self.model.resize(*sizes)

    @precondition(is_open)
    @rule()
    def invalidate(self):
        self.pool.invalidate()
        self.model.retire_all("invalidated")

    def killable(self):
        """Those for which the model can tell whether their death will be found out."""
        return [each for each in self.model.idle + self.model.lent if each.doubted is not None]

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
        self.model.retire_all("closed")
        assert closed == (not self.leases)

    @invariant()
    def agrees_with_the_model(self):
        model = self.model
        model.refill()
        wait_for_stats(
            self.pool,
            size=len(model.idle + model.lent),
            idle=len(model.idle),
            in_use=len(model.lent),
            created=model.created,
            create_failures=model.create_failures,
        )
        assert sorted(each.number for each in self.factory.destroyed) == sorted(model.destroyed)
        assert destroyed_by(self.pool) == Counter(model.destroyed.values())

    def teardown(self):
        if self.pool:
            for lease in self.leases.values():
                lease.release()
            assert self.pool.close(PATIENCE)
            assert Counter(self.factory.destroyed) == Counter(self.factory.created)


@soak(short=200, long=20_000)
def test_the_pool_does_what_the_model_does(amount):
    run_state_machine_as_test(
        PoolMachine,
        settings=settings(
            max_examples=amount,
            stateful_step_count=40,
            derandomize=not SOAKING,
            database=None,
            deadline=None,
            print_blob=True,
            suppress_health_check=[HealthCheck.too_slow],
        ),
    )
