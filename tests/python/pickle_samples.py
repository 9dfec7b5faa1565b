"""One of every kind of thing that pickles. `write` saves their pickles.

The pickles in tests/data/released-pickles name this module's functions and classes, so keep those.
"""

import contextlib
import io
import pickle
import sqlite3
from datetime import timedelta
from functools import partial
from pathlib import Path

import anypool
from anypool._cap.global_cap import Holder

FOLDER = Path(__file__).parents[1] / "data/released-pickles"

CAP = {"name": "sample", "limit": 40, "store": None, "per_key": len, "ttl": 5, "fail_open": True}
HOLDER = Holder(host="web-1", pid=7, pool="db", held=3, waiting=1, limit=40)
ERRORS = ["PoolError", "PoolTimeout", "PoolClosed", "TooManyWaiters", "CreateError"]
EVENT = anypool.Event(kind="destroyed", pool="db", message="it was idle", reason="idle")
LEASE_INFO = anypool.LeaseInfo(holder="thread 'main'", held=1.5, site="app.py:7", overdue=True)

events = []


def record(event):
    events.append(event)


def is_empty(resource):
    return resource == []


EVERY_OPTION = {
    "name": "every option",
    "min_idle": 1,
    "max_size": 3,
    "acquire_timeout": timedelta(seconds=20),
    "max_waiters": 4,
    "idle_timeout": 100,
    "hard_idle_timeout": 200.5,
    "eviction_interval": "auto",
    "keepalive_interval": 50,
    "validate_after": 0,
    "max_lifetime": timedelta(hours=1),
    "max_uses": 1000,
    "max_creating": 2,
    "fail_fast": True,
    "max_backoff": 1,
    "callback_timeout": 30,
    "leak_timeout": 60,
    "max_shares": 2,
    "on_event": record,
    "discard_on": (KeyError, OSError),
    "discard_on_interrupt": False,
}


class Greetings(anypool.Pool[io.StringIO]):
    __slots__ = ("word",)

    def __init__(self, word, mark):
        super().__init__(self.make)
        self.word, self.mark = word, mark

    def make(self):
        return io.StringIO(self.word + self.mark)


def load(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def samples():
    from anypool import _errors, dbapi, pq, process

    with anypool.Pool(io.StringIO, max_size=2) as pool, pool.acquire():
        stats = pool.stats()
    connect = partial(sqlite3.connect, ":memory:", check_same_thread=False)
    weighted = anypool.KeyedPool(io.StringIO, name="sample", weight=len, max_weight=9, tenure=1)
    weighted.set_key_limits("abc", min_idle=2, max_size=3)
    return {
        "key-limits": weighted,
        "global-cap": anypool.KeyedPool(io.StringIO, global_cap=anypool.GlobalCap(**CAP)),
        "Holder": HOLDER,
        "Pool": anypool.Pool(io.StringIO, name="sample", max_size=3),
        "AsyncPool": anypool.AsyncPool(io.StringIO, name="sample", max_size=3),
        "KeyedPool": anypool.KeyedPool(io.StringIO, name="sample", max_size=3, max_per_key=2),
        "AsyncKeyedPool": anypool.AsyncKeyedPool(io.StringIO, name="sample", max_size=3),
        "ItemPool": anypool.ItemPool({"a": 1, "b": 2}, name="sample", max_shares=2),
        "AsyncItemPool": anypool.AsyncItemPool(["a"], io.StringIO, name="sample", max_per_key=2),
        "from-context": anypool.KeyedPool.from_context(contextlib.nullcontext, name="sample"),
        "process": process.pool(["no-such-program"], name="sample", max_memory=10**9),
        "subclass": Greetings("hello", "!"),
        "every-option": anypool.Pool(list, id, is_empty, list.clear, **EVERY_OPTION),
        "dbapi": dbapi.pool(connect, validate_after=0),
        "dbapi-query": dbapi.pool(connect, validation_query="SELECT 2", validate_after=0),
        "pq": pq.pool(connect_sql="SET application_name = 'pickled'"),
        "Stats": stats,
        "Event": EVENT,
        "LeaseInfo": LEASE_INFO,
        **{name: getattr(_errors, name)("the message") for name in [*ERRORS, "ClosedByExit"]},
    }


def write():
    """Leaves the pickles of earlier releases as they are."""
    for name, sample in samples().items():
        if not (path := FOLDER / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps(sample))
