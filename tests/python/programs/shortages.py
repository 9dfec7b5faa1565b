"""Scenarios for test_shortages.py, which starve the whole process."""

import _testcapi
import warnings

from footprint import memory
from kit import Recorded, failure_of, main
from support import threads_of, use, wait_until
from thread_states import others_are_asleep

import anypool


def start_under_limit(name, limit, complaint):
    import resource  # which Windows lacks

    kind = getattr(resource, name)
    pool = anypool.Pool(Recorded)
    limits = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, limits[1]))
    error = failure_of(pool.acquire)
    resource.setrlimit(kind, limits)
    assert isinstance(error, anypool.PoolError), error
    assert complaint in str(error), error
    use(pool).use()


def no_descriptor():
    start_under_limit("RLIMIT_NOFILE", 0, "cannot open a descriptor: Too many open files")


def no_room_for_the_evictor():
    mapped, _ = memory()
    start_under_limit("RLIMIT_AS", mapped + 2**20, "cannot start a thread: Resource")


def borrow_with_failing_allocation(pool, number):
    _testcapi.set_nomemory(number, number + 1)
    try:
        with pool.acquire():
            pass
    except (MemoryError, SystemError):  # which is how CPython reports some of its own
        return True
    finally:
        _testcapi.remove_mem_hooks()
    return False


def each_allocation():
    warnings.simplefilter("ignore", ResourceWarning)  # the with statement itself may fail
    pool = anypool.Pool(Recorded, max_size=1, leak_timeout=60)
    failures = 0
    for number in range(100):
        use(pool)
        # The failure is for this thread, so the notifier thread and the one worker must be idle.
        pool.evict()
        wait_until(lambda: len(threads_of(pool)) == 2 and others_are_asleep())
        failures += borrow_with_failing_allocation(pool, number)
        assert pool.stats().in_use == 0
    assert 0 < failures < 100


if __name__ == "__main__":
    main(globals())
