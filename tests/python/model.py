"""A pool's rules for one caller, written as plainly as they can be, with all work done at once.

A pool without keys has the one key None.
"""

from dataclasses import dataclass


@dataclass(eq=False)
class Resource:
    number: int
    key: object
    born: int
    used: int
    trusted: int
    uses: int = 0
    borrowers: int = 0
    alive: bool = True
    retire_reason: str | None = None
    suspect: bool | None = False
    """None if its check raced with another's failure, so that either is right."""


def of_key(resources, key):
    return [resource for resource in resources if resource.key == key]


class Model:
    def __init__(self, options):
        self.min_idle, self.spares, self.max_per_key = 0, 0, float("inf")
        vars(self).update(options)
        self.now = 0
        self.next_pass = self.eviction_interval
        self.closed = False
        self.idle, self.lent = [], []
        self.open = []
        """The lent that have room for another borrower, in the order in which they got it."""
        self.created = self.create_failures = self.failures_to_come = 0
        self.destroyed = {}

    @property
    def held(self):
        return self.idle + self.lent

    def create(self, key):
        self.create_failures += self.failures_to_come
        self.failures_to_come = 0
        self.created += 1
        return Resource(self.created, key, born=self.now, used=self.now, trusted=self.now)

    def destroy(self, resource, reason):
        if resource in self.idle:
            self.idle.remove(resource)
        self.destroyed[resource.number] = reason

    def suspect_idle(self, key):
        for resource in of_key(self.idle, key):
            resource.suspect = True

    def refill(self):
        wanted = min(max(self.min_idle, len(self.lent) + self.spares), self.max_size)
        while not self.closed and len(self.held) < wanted:
            self.idle.append(self.create(None))

    def is_too_old(self, resource):
        return self.now - resource.born >= self.max_lifetime and "lifetime"

    def expiry(self, resource):
        too_idle = self.now - resource.used > self.hard_idle_timeout
        return "hard_idle" if too_idle else self.is_too_old(resource)

    def wear(self, resource):
        used_up = resource.uses >= self.max_uses and "uses"
        return resource.retire_reason or used_up or self.is_too_old(resource)

    def acquire(self, key):
        """None if the caller would have to wait for a release."""
        resource = self.join(key) or self.take_idle(key) or self.make(key)
        resource = resource or self.join(key, suspect=True)
        if resource:
            if not resource.borrowers:
                self.lent.append(resource)
                resource.suspect = False
            resource.uses += 1
            self.count_borrowers(resource, 1)
        return resource

    def join(self, key, suspect=False):
        candidates = [each for each in of_key(self.open, key) if each.suspect == suspect]
        for resource in candidates:
            if not self.wear(resource):
                return resource
            resource.retire_reason = self.wear(resource)
            self.open.remove(resource)
        return None

    def may_race(self, key):
        """After a failed check, the other checks and a create race to serve the caller."""
        idle = of_key(self.idle, key)
        return len(idle) > 1 and not all(resource.alive for resource in idle)

    def take_idle(self, key):
        for resource in of_key(self.idle, key)[:: 1 if self.spread else -1]:
            checked = resource.suspect or self.now - resource.trusted >= self.validate_after
            if reason := self.expiry(resource):
                self.destroy(resource, reason)
            elif checked and not resource.alive:
                self.destroy(resource, "invalid")
                self.suspect_idle(key)
            else:
                self.idle.remove(resource)
                return resource
        return None

    def make(self, key):
        if len(of_key(self.held, key)) >= self.max_per_key:
            return None
        while self.idle and len(self.held) >= self.max_size:
            self.destroy(self.idle[0], "surplus")
        return self.create(key) if len(self.held) < self.max_size else None

    def count_borrowers(self, resource, change):
        resource.borrowers += change
        has_room = 0 < resource.borrowers < self.max_shares
        if has_room and resource not in self.open:
            self.open.append(resource)
        elif not has_room and resource in self.open:
            self.open.remove(resource)

    def would_reset(self, resource):
        return resource.borrowers == 1 and resource.retire_reason != "discarded"

    def end_lease(self, resource, ending):
        if ending in ("discard", "interrupt"):
            resource.retire_reason = "discarded"
            self.suspect_idle(resource.key)
        elif self.would_reset(resource) and (ending == "failed reset" or not resource.alive):
            resource.retire_reason = "invalid"
            self.suspect_idle(resource.key)
        resource.used = resource.trusted = self.now
        if ending == "error" and not resource.suspect:
            resource.suspect = True
            self.open = [each for each in self.open if each is not resource]
        self.count_borrowers(resource, -1)
        if resource.borrowers:
            return
        self.lent.remove(resource)
        staying = [each for each in self.held if each.retire_reason != "surplus"]
        if reason := self.wear(resource) or (len(staying) >= self.max_size and "surplus"):
            self.destroy(resource, reason)
        else:
            self.idle.append(resource)

    def run_pass(self):
        surplus, checked = len(self.idle) - max(self.min_idle, self.spares), []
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
            self.suspect_idle(resource.key)
        for resource in checked:
            resource.trusted = self.now
            resource.suspect = None if of_key(dead, resource.key) else False

    def advance(self, seconds):
        self.now += seconds
        if self.now >= self.next_pass:
            self.next_pass = self.now + self.eviction_interval
            self.run_pass()

    def resize(self, max_size, min_idle=0):
        self.min_idle, self.max_size = min_idle, max_size
        while self.idle and len(self.held) > max_size:
            self.destroy(self.idle[0], "surplus")
        if self.max_shares > 1:
            for resource in [each for each in self.lent if not each.retire_reason][max_size:]:
                resource.retire_reason = "surplus"

    def retire(self, resources, reason):
        for resource in resources:
            if resource in self.idle:
                self.destroy(resource, reason)
            else:
                resource.retire_reason = resource.retire_reason or reason
