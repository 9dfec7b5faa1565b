"""What the programs share. Each is run as `python PROGRAM.py FUNCTION [ARGUMENT...]`."""

import itertools
import logging
import os
import sys
import threading
import time
import warnings

from support import PATIENCE

warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
# A program must end in silence, and most give the pool cause for warnings.
logging.getLogger("anypool").addHandler(logging.NullHandler())


def main(scenarios):
    name, *arguments = sys.argv[1:]
    scenarios[name](*(int(word) if word.isdigit() else word for word in arguments))


def failure_of(function, *arguments):
    """What the call raises, if anything."""
    try:
        function(*arguments)
    except Exception as error:
        return error
    return None


def _open_ledger():
    """Each interpreter has its own file, since on Windows two that append can overwrite a line."""
    folder = os.environ.get("LEDGER")
    path = f"{folder}/{os.urandom(8).hex()}" if folder else os.devnull
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


class Recorded:
    """A resource that tells the ledger what happens to it, and in which process."""

    # Held here, because a module may have lost its globals by the time of __del__.
    _write, _getpid = os.write, os.getpid
    _ledger = _open_ledger()
    _numbers = itertools.count(1)
    _tag = None  # tells apart two processes that had the same pid, one after the other

    @classmethod
    def draw_tag(cls):
        cls._tag = os.urandom(8).hex()

    def __init__(self):
        self.maker, self.maker_tag, self.number = os.getpid(), self._tag, next(self._numbers)
        self.closed = False
        self._record("made")

    def _record(self, event):
        line = f"{event} {self._getpid()} {self._tag} {self.maker} {self.maker_tag} {self.number}\n"
        self._write(self._ledger, line.encode())

    def use(self):
        assert (self.maker, self.closed) == (os.getpid(), False)

    def close(self):
        self.closed = True
        self._record("destroyed")

    def __del__(self):
        if not self.closed:  # one that has been destroyed is no longer the pool's to keep
            self._record("finalised")


Recorded.draw_tag()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=Recorded.draw_tag)


class Backend:
    """Callbacks that check the pool's promises. They take no lock that an interrupt could leave
    held, and remember nothing that would look like a leak."""

    def __init__(self, cap):
        self.cap = cap
        self.open = set()
        self.broken_promises = []

    def create(self):
        resource = threading.Lock()
        self.open.add(resource)
        self.expect(len(self.open) <= self.cap, "the cap was passed")
        return resource

    def destroy(self, resource):
        self.inspect(resource)
        self.open.discard(resource)

    def inspect(self, resource):
        self.expect(resource in self.open, "a resource was used after it was destroyed")
        self.expect(not resource.locked(), "a resource had two holders")

    def expect(self, condition, complaint):
        if not condition:
            self.broken_promises.append(complaint)

    def close(self, pool):
        assert pool.close(PATIENCE), pool.stats()
        assert (self.open, self.broken_promises) == (set(), [])


def borrow_until(stop, pool):
    """Goes through every part of a lease's life, over and over."""
    for turn in itertools.count():
        if stop.is_set():
            return
        lease = pool.acquire(PATIENCE)
        time.sleep(0.0002)
        if turn % 8:
            lease.release()
        else:
            lease.discard()


def start_borrowers(pool, count, *, daemon=False):
    """Returns a function that stops them."""
    stop = threading.Event()
    threads = [
        threading.Thread(target=borrow_until, args=(stop, pool), daemon=daemon)
        for _ in range(count)
    ]
    for thread in threads:
        thread.start()

    def stop_all():
        stop.set()
        for thread in threads:
            thread.join()

    return stop_all
