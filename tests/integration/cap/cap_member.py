"""A process with one pool under a global cap. It does what a test tells it, in lines of JSON.

Each resource is a connection to the test's backend, which counts them. Those for integer keys are
not, so that a test can quickly fill a member's row.
"""

import json
import logging
import os
import random
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import redis  # imported once, for every process that is forked from this one

import anypool

logging.getLogger("anypool").setLevel(logging.ERROR)  # a test asks a member for its warnings


class Member:
    def __init__(self):
        self.connections = set()
        self.forking = threading.Lock()
        """So that a child knows of every connection that it inherits."""
        self._start_afresh()

    def _start_afresh(self):
        self.leases, self.warnings, self.uses = [], [], 0

    def serve(self, address):
        self._call(address)
        while line := self.control.readline():
            name, arguments = json.loads(line)
            try:
                self._answer(getattr(self, name)(**arguments))
            except anypool.PoolError as error:
                self._answer(f"{type(error).__name__}: {error}")
        os._exit(0)  # the test has gone

    def _call(self, address):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            self.control = connection.makefile("rw")

    def _answer(self, value):
        print(json.dumps(value), file=self.control, flush=True)

    def _create(self, key):
        if isinstance(key, int):
            return key
        with self.forking:
            connection = socket.socket(socket.AF_UNIX)
            self.connections.add(connection)
        connection.connect(self.backend)
        connection.sendall(key.encode())
        connection.recv(1)  # the backend has counted it
        return connection

    def _destroy(self, connection):
        if isinstance(connection, int):
            return
        connection.shutdown(socket.SHUT_RDWR)  # a child may not have closed its copy yet
        connection.close()
        self.connections.discard(connection)

    def _note(self, event):
        if event.kind == "warning":
            self.warnings.append(event.message)

    # The rest are the test's commands.

    def fork(self, address):
        with self.forking:
            is_child = os.fork() == 0
        if is_child:
            for connection in self.connections:
                connection.close()
            self._start_afresh()
            self.control.close()
            self._call(address)
        return os.getpid()

    def become(self, user, groups):
        os.setgroups(groups)
        os.setgid(user)
        os.setuid(user)

    def describe(self, sentinel=None, **cap):
        if sentinel:
            port, service = sentinel
            watcher = redis.Sentinel([("127.0.0.1", port)], socket_timeout=1)
            cap["store"] = watcher.master_for(service)
        self.cap = anypool.GlobalCap(**cap)

    def open(self, backend, max_size):
        self.backend = backend
        self.pool = anypool.KeyedPool(
            self._create, self._destroy, max_size=max_size, global_cap=self.cap, on_event=self._note
        )

    def open_items(self, backend, items):
        """Nothing is created, so the backend counts each item's borrowers."""
        self.backend = backend
        self.pool = anypool.ItemPool(items, global_cap=self.cap, on_event=self._note)

    def take_items(self, count, timeout, among=None, prefer=None):
        with ExitStack() as lease:
            if count > 1:
                items = lease.enter_context(self.pool.acquire_many(count, timeout, among=among))
            else:
                items = [lease.enter_context(self.pool.acquire(timeout, among=among, prefer=prefer))]
            for item in items:
                lease.callback(self._destroy, self._create(item))
            self.leases.append(SimpleNamespace(release=lease.pop_all().close))
        return sorted(items)

    def work_on_items(self, rounds):
        for _ in range(rounds):
            among = random.sample(self.pool.keys(), random.randint(1, len(self.pool.keys())))
            self.take_items(random.randint(1, len(among)), None, among)
            time.sleep(random.uniform(0, 0.005))
            self.release()

    def call(self, method, arguments):
        getattr(self.pool, method)(*arguments)

    def resting(self):
        return [key for key in self.pool.keys() if self.pool.stats(key).resting]  # noqa: SIM118

    def take(self, key, timeout):
        self.leases.append(self.pool.acquire(key, timeout))
        return "ok"

    def take_each(self, keys, timeout, at_once=False):
        with ThreadPoolExecutor(50 if at_once else 1) as threads:
            self.leases += threads.map(lambda key: self.pool.acquire(key, timeout), keys)

    def release(self):
        while self.leases:
            self.leases.pop().release()

    def work(self, keys, fillers):
        """It first takes `fillers` keys that no other member has, and keeps them."""

        def fill_and_start():
            self.take_each([random.getrandbits(60) for _ in range(fillers)], None, at_once=True)
            threading.Thread(target=use_for_ever, daemon=True).start()
            use_for_ever()

        def use_for_ever():
            while True:
                with self.pool.acquire(random.choice(keys), None):
                    time.sleep(random.uniform(0, 0.02))
                self.uses += 1
                time.sleep(random.choice([0, 0, 0.01, 0.1]))

        threading.Thread(target=fill_and_start, daemon=True).start()

    def holders(self):
        return [holder.pid for holder in self.cap.holders()]

    def package(self):
        return anypool.__file__

    def read(self, attribute):
        return getattr(self, attribute)

    def close(self):
        self.pool.close()

    def exit(self):
        sys.exit()


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that a killed child leaves no zombie
    Member().serve(sys.argv[1])
