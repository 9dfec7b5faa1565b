"""Mixes the faults, in both stores at once, under members in C and Python that never rest."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

from cap_scene import STORES, Member, Scene
from processes import soak
from support import in_thread, wait_until

import anypool

LIMIT, PER_KEY, KEYS = 5, 2, ["a", "b", "c"]
MEMBERS = 6
TTL = 2


class Soak:
    """Each fault is a context manager. Inside it, a new member joins and the store is read."""

    def __init__(self, scene, seed):
        self.scene, self.store, self.backend = scene, scene.store, scene.backend
        self.random = random.Random(seed)
        self.relays = {}
        self.members = []
        for _ in range(MEMBERS):
            self.start()

    def start(self, limit=LIMIT):
        relay = self.scene.relay() if self.store.is_server else None
        address = relay.url if relay else self.store.address
        member = self.choose_kind()(limit, store=address, per_key=PER_KEY, ttl=TTL)
        self.relays[member] = relay
        self.members.append(member)
        self.set_to_work(member)
        return member

    def set_to_work(self, member):
        member.work(KEYS)

    def choose_kind(self):
        return self.scene.c_member if self.random.random() < 0.3 else self.scene.member

    def faults(self):
        faults = [self.kill, self.fork, self.stop_briefly, self.stop_for_long, self.lose_data]
        faults += [self.lower_the_limit, self.damage_a_row, self.delete_some]
        on_server = [self.cut_briefly, self.cut_for_long, self.fail_over]
        return faults + on_server if self.store.is_server else faults

    def run(self, seconds):
        history, deadline = [], time.monotonic() + seconds
        self.wait_until_all_are_served()
        while time.monotonic() < deadline:
            self.random.shuffle(self.members)
            while len(self.members) > MEMBERS:
                self.retire(self.members[-1])
            fault = self.random.choice(self.faults())
            history.append(fault.__name__)
            with fault(self.members[0]):
                for visit in self.random.sample([self.start, self.read], 2):
                    visit()
            self.wait_until_all_are_served()
            self.check(history)
        return Counter(history)

    def read(self):
        with suppress(anypool.PoolError):  # as beside a damaged row
            self.scene.holders()

    def check(self, history):
        peaks = (self.backend.peak, self.backend.peak_per_key)
        assert 0 < peaks[0] <= LIMIT, (peaks, history[-3:])
        assert peaks[1] <= PER_KEY, (peaks, history[-3:])

    def wait_until_all_are_served(self):
        for member, before in [(member, member.uses()) for member in self.members]:
            wait_until(lambda member=member, before=before: member.uses() > before + 2)

    def retire(self, member):
        member.kill()
        self.members.remove(member)
        if relay := self.relays.pop(member):
            relay.shutdown()
            relay.server_close()

    def wait_for_repair(self, member):
        """After a fault that may breach the cap on a server."""
        wait_until(lambda: member.pid in self.scene.holders())
        before = member.uses()
        wait_until(lambda: member.uses() > before + 2)

        def is_repaired():
            self.backend.forget_peaks()
            return self.backend.count() <= LIMIT and self.backend.most_for_one_key() <= PER_KEY

        time.sleep(0.5)  # for a create that had its permit before the fault
        wait_until(is_repaired)

    @contextmanager
    def kill(self, member):
        self.retire(member)
        yield

    @contextmanager
    def fork(self, member):
        if isinstance(member, Member):
            child = member.fork()
            self.set_to_work(child)
            self.members.append(child)
            self.relays[child], self.relays[member] = self.relays[member], None
            self.retire(member)
        yield

    @contextmanager
    def stop_briefly(self, member):
        member.stop()
        time.sleep(self.random.uniform(0, TTL / 4))
        yield
        member.resume()

    @contextmanager
    def stop_for_long(self, member):
        member.stop()
        time.sleep(TTL)
        yield
        time.sleep(0.5)
        member.resume()

    @contextmanager
    def cut_briefly(self, member):
        self.relays[member].cut()
        time.sleep(self.random.uniform(0, TTL / 4))
        yield
        self.relays[member].mend()

    @contextmanager
    def cut_for_long(self, member):
        self.relays[member].cut(silently=self.random.random() < 0.5)
        time.sleep(TTL)
        yield
        time.sleep(0.5)
        self.relays[member].mend()
        self.wait_for_repair(member)

    @contextmanager
    def lose_data(self, member):
        self.store.lose_everything()
        yield
        time.sleep(0.3)

    @contextmanager
    def delete_some(self, member):
        parts = self.store.parts()
        self.store.delete(*self.random.sample(parts, self.random.randint(1, len(parts))))
        yield

    @contextmanager
    def fail_over(self, member):
        """As planned: the old primary serves those who are connected for longer than a pause."""
        old = self.store.promote_replica()
        for relay in filter(None, self.relays.values()):
            relay.leads_to = self.store.server
        ends_at = time.monotonic() + 1.3
        yield
        time.sleep(max(ends_at - time.monotonic(), 0))
        old.stop()

    @contextmanager
    def lower_the_limit(self, member):
        newcomer = self.start(LIMIT - 2)
        yield
        wait_until(lambda: newcomer.uses() > 0 and self.backend.count() <= LIMIT - 2)
        self.retire(newcomer)

    @contextmanager
    def damage_a_row(self, member):
        with suppress(ValueError):  # it has no row just now
            self.store.overwrite_row(self.scene.id_of(member), self.random.randbytes(20))
        yield


class PagedSoak(Soak):
    """The keys that are contested are in pages, and only `per_key` binds."""

    def choose_kind(self):
        return lambda _, **cap: self.scene.member(100_000, max_size=1000, **cap)

    def set_to_work(self, member):
        member.work(KEYS[:2], fillers=150)

    def faults(self):
        return [each for each in super().faults() if each != self.lower_the_limit]


def soak_both_stores(first_process, new_soak, seconds):
    seed = random.randrange(2**32)
    print(f"seed {seed}")
    with ExitStack() as stack:
        scenes = [stack.enter_context(Scene(first_process)).use(kind) for kind in STORES]
        soaks = [new_soak(scene, seed) for scene in scenes]
        runs = [in_thread(each.run, seconds) for each in soaks]
        failures = [run.exception() for run in runs]
        for kind, each, run in zip(STORES, soaks, runs, strict=True):
            print(kind, each.backend.admitted, "creates,", run.result())
        assert failures == [None, None]


@soak(short=3, long=600)
def test_the_cap_holds_and_every_member_is_served_through_a_mix_of_faults(first_process, amount):
    soak_both_stores(first_process, Soak, amount)


@soak(short=1, long=120)
def test_keys_in_pages_keep_to_their_limit_through_a_mix_of_faults(first_process, amount):
    soak_both_stores(first_process, PagedSoak, amount)
