"""The few helpers that the tests share."""

import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager

import pytest

PATIENCE = 90 if sys.platform == "win32" else 30  # under Wine, a process takes seconds to start
"""Seconds to wait for what must happen. Only a failing test waits this long."""

ONE_CREATE = {"max_creating": 1}
"""Options for a pool whose resources a test counts.

If there is room, a waiter gets another resource once its create or its check has run for a second
of real time, as any call does when the machine stalls. This option rules out the second create. A
test that needs to know which resource a check leads to leaves no room, with `max_size`.
"""


def wait_until(condition):
    """Polls until `condition()` is true, and returns what it gave."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.001)
    return value


def in_thread(function, *arguments, name=None):
    """Calls `function` on a new thread, and returns a Future."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


def run_together(count, function):
    """Calls `function(number)` on that many threads at once, and returns the results."""
    futures = [in_thread(function, number) for number in range(count)]
    return [future.result(PATIENCE) for future in futures]


def _refuse_thread(*_):
    raise RuntimeError("can't start new thread")


@contextmanager
def no_threads():
    """No machine has room for such a stack. On Windows, Python refuses to ask for one."""
    if sys.platform == "win32":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("_thread.start_new_thread", _refuse_thread)
            patch.setattr("threading.Thread.start", _refuse_thread)
            yield
        return
    previous = threading.stack_size(2**60)
    try:
        yield
    finally:
        threading.stack_size(previous)


def counts(pool, *names):
    """Some fields of one snapshot, by name."""
    stats = pool.stats()
    return {name: getattr(stats, name) for name in names}


def wait_for_stats(pool, **expected):
    """Waits for a snapshot in which these fields have these values."""
    deadline = time.monotonic() + PATIENCE
    while counts(pool, *expected) != expected:
        assert time.monotonic() < deadline, f"wanted {expected}, but have {pool.stats()}"
        time.sleep(0.001)


def destroyed_by(pool):
    """Only the reasons that have come up."""
    return {reason: count for reason, count in pool.stats().destroyed_by.items() if count}


def queue_waiter(pool, timeout=PATIENCE):
    """Starts an acquire on a new thread. Returns its Future once it is in the queue."""
    waiting = pool.stats().waiting
    future = in_thread(pool.acquire, timeout)
    wait_for_stats(pool, waiting=waiting + 1)
    return future


def use(pool, timeout=PATIENCE):
    """Borrows a resource, gives it back, and returns it."""
    with pool.acquire(timeout) as resource:
        return resource


def fill(pool, count):
    """Leaves `count` resources idle, and returns them, the longest idle first."""
    leases = [pool.acquire(PATIENCE) for _ in range(count)]
    resources = [lease.resource for lease in leases]
    for lease in leases:
        lease.release()
    return resources


def calls_of(factory, callback):
    """The resource that each call of one of a FakeFactory's callbacks was given."""
    return [call.resource for call in factory.calls if call.callback == callback]


def of_kind(events, kind):
    return [event for event in events if event.kind == kind]


def logged_by(pool, records):
    """Leaves out the log records of other pools, which the collector may be closing meanwhile."""
    return [record for record in records if record.message.startswith(f"pool {pool.name!r}")]


def raise_in_block(pool, error):
    """Lets `error` leave a lease's `with` block, and returns the resource."""
    with pytest.raises(type(error)) as caught, pool.acquire(PATIENCE) as resource:
        raise error
    assert caught.value is error
    return resource


def threads_of(pool):
    """The live Python threads that are named after the pool."""
    return [thread for thread in threading.enumerate() if thread.name.startswith(f"{pool.name}-")]
