"""Scenarios for test_fork.py. A child leaves by sys.exit, so that it finalises all it can."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import weakref

from footprint import footprint
from kit import Recorded, failure_of, main, start_borrowers
from support import PATIENCE, counts, fill, use, wait_for_stats

import anypool

pool = anypool.Pool(Recorded, validate=Recorded.use, reset=Recorded.use, max_size=3)


def reap(child):
    assert os.waitpid(child, 0) == (child, 0)


def in_child(function, *arguments):
    if child := os.fork():
        reap(child)
    else:
        function(*arguments)
        sys.exit()


def use_every_place():
    for resource in fill(pool, 3):
        resource.use()


def start_afresh():
    assert counts(pool, "size", "waiting", "created") == {"size": 0, "waiting": 0, "created": 0}
    use_every_place()


def among_busy_threads(forks):
    stop = start_borrowers(pool, 4, daemon=True)
    with pool.acquire() as held:
        for _ in range(forks):
            in_child(start_afresh)
        held.use()
    stop()
    use_every_place()


def child_never_uses_the_pool():
    def look_and_let_go():
        global pool
        before = footprint()
        assert pool.stats().size == 0
        assert footprint() == before
        del pool
        gc.collect()

    use_every_place()
    in_child(look_and_let_go)
    use_every_place()


def inherited_lease(ending):
    def end():
        own = pool.acquire()
        if ending == "drop":
            leases.clear()
        else:
            getattr(leases[0], ending)()
        assert counts(pool, "size", "in_use", "leaks") == {"size": 1, "in_use": 1, "leaks": 0}
        own.release()

    leases = [pool.acquire()]
    in_child(end)
    leases[0].resource.use()
    leases[0].release()


def child_closes():
    def close():
        assert pool.close(0)

    with pool.acquire():
        in_child(close)
    use_every_place()


def limits_and_closure():
    def check_limits():
        assert counts(pool, "min_idle", "max_size") == {"min_idle": 1, "max_size": 5}

    def check_closed():
        assert isinstance(failure_of(pool.acquire), anypool.PoolClosed)

    pool.resize(min_idle=1, max_size=5)
    in_child(check_limits)
    pool.close()
    in_child(check_closed)


def key_limits():
    def check():
        keyed.wait_ready()
        assert (keyed.stats().weight, keyed.stats("a").max_size) == (6, 3)

    with anypool.KeyedPool(list, id, weight={"a": 3}.pop, max_weight=10) as keyed:
        keyed.set_key_limits("a", min_idle=2, max_size=3)
        check()
        in_child(check)


def items():
    def check():
        assert (gpus.keys(), gpus.stats("b").max_size) == (["b", "c"], 1)
        assert held.key == ["b"]
        held.release()
        with gpus.acquire_many(2) as both:
            assert sorted(both) == [2, 3]

    gpus = anypool.ItemPool({"a": 1})
    gpus.set_items({"b": 2, "c": 3})
    held = gpus.acquire_many(1, among=["b"])
    in_child(check)
    assert gpus.stats().in_use == 1
    check()


def generations(more):
    start_afresh()
    if more:
        in_child(generations, more - 1)
    use_every_place()


def child_threads_race():
    def race():
        stop = start_borrowers(pool, 8)
        use(pool)
        stop()
        assert [thread.name for thread in threading.enumerate()].count(f"{pool.name}-pump") == 1

    use_every_place()
    in_child(race)


def handler_forks_in_a_wait():
    def fork(*_):
        if child := os.fork():
            reap(child)
            leases.pop().release()

    def signal_the_waiter():
        wait_for_stats(pool, waiting=1)
        os.kill(parent, signal.SIGUSR1)

    parent = os.getpid()
    leases = [pool.acquire() for _ in range(3)]
    signal.signal(signal.SIGUSR1, fork)
    threading.Thread(target=signal_the_waiter, daemon=True).start()
    try:
        use(pool).use()
    except anypool.PoolError as error:
        if os.getpid() == parent or "began in the parent process" not in str(error):
            raise
        start_afresh()
    for lease in leases:
        lease.release()


def run_process(method, target):
    process = multiprocessing.get_context(method).Process(target=target)
    process.start()
    process.join(PATIENCE)
    assert process.exitcode == 0


def start_afresh_after_main_thread():
    def later():
        threading.main_thread().join()
        start_afresh()

    threading.Thread(target=later).start()


def with_multiprocessing(method, target="start_afresh"):
    stop = start_borrowers(pool, 4, daemon=True)
    use(pool)
    run_process(method, globals()[target])
    stop()
    use_every_place()


def resource_has_a_finalize():
    def note_child():
        if os.getpid() != parent:
            Recorded().close()

    parent = os.getpid()
    weakref.finalize(use(pool), note_child)
    in_child(gc.collect)


def create_forks():
    def create():
        run_process("fork", start_afresh)
        return Recorded()

    use_every_place()
    with anypool.Pool(create) as outer:
        use(outer).use()


def inline_callback_forks(callback):
    """The child carries on from inside the callback."""

    def fork_if(name):
        if name == callback and armed and armed.pop() and (child := os.fork()):
            reap(child)

    def create():
        fork_if("create")
        return Recorded() if os.getpid() == parent or told else None

    def destroy(resource):
        resource.close()
        fork_if("destroy")

    parent, armed, told = os.getpid(), [], []
    options = {"validate_after": 0, "inline": ["create", "validate", "destroy"]}
    with anypool.Pool(create, destroy, lambda _: fork_if("validate"), **options) as own:
        for _ in range(100 * (callback != "create")):
            use(own)
        armed.append(True)
        told.append(failure_of(lambda: own.acquire().discard()))
        in_acquire = os.getpid() != parent and callback != "destroy"
        assert "began in the parent process" in str(told[0]) if in_acquire else told == [None]
        use(own).use()


if __name__ == "__main__":
    main(globals())
