"""Owners of a tool that has helpers. Each prints the tool's first line, and waits for its cue."""

import ctypes
import os
import resource
import signal
import sys
from contextlib import suppress

from footprint import descriptors
from kit import failure_of, main
from trees import TOOL_WITH_HELPERS, drop_privileges, is_running

import anypool.process
from anypool.process import Process

PRINT_BLOCKED_SIGNALS = "import signal; print(signal.pthread_sigmask(signal.SIG_BLOCK, []))"


def lease_a_tool():
    drop_privileges()
    assert os.getuid() != 0
    pool = anypool.process.pool(TOOL_WITH_HELPERS)
    lease = pool.acquire()
    line = lease.resource.stdout.readline()
    print(line, end="", flush=True)
    input()
    return pool, lease, [int(word) for word in line.split()[:4]]


def ends_it(how):
    pool, lease, pids = lease_a_tool()
    tool = lease.resource
    if how == "close":
        tool.close(0.01)
    elif how == "timeout":
        with suppress(TimeoutError):
            tool.ask("hello", until="never", timeout=0.01)
    elif how == "death":
        os.kill(tool.pid, signal.SIGKILL)
        error = failure_of(lambda: tool.ask("hello", until="never", timeout=None))
        assert isinstance(error, ChildProcessError)
    else:
        lease.discard()
        assert pool.close(None)
    assert not any(map(is_running, pids))
    lease.discard()


def exits():
    global kept
    kept = lease_a_tool()


def is_killed(fork):
    _kept = lease_a_tool()
    if fork != "no fork" and (os.fork() if fork == "fork" else fork_from_c()) == 0:
        sys.stdin.read()
        os._exit(0)
    print("waiting", flush=True)
    signal.pause()


def fork_from_c():
    """No hook runs, so the child keeps every descriptor open."""
    child = ctypes.PyDLL(None).fork()
    if child == 0:
        os.read(0, 1)
        os._exit(0)
    return child


def has_a_child_that_exits():
    with Process("cat") as cat:
        if os.fork() == 0:
            assert not cat.is_alive()
            assert "forked" in str(failure_of(cat.ask, "from the child"))
            sys.exit()
        assert os.wait()[1] == 0
        assert cat.ask("still here") == "still here"


def has_a_child_that_stays():
    reading, writing = os.pipe()
    with Process("cat") as cat:
        if os.fork() == 0:
            os.close(writing)
            os._exit(len(os.read(reading, 1)))
        assert cat.communicate("all of it") == "all of it"


def works():
    with Process(["sh", "-c", "read line; echo $line; echo sorry >&2; exit 3"]) as tool:
        assert tool.ask("hello") == "hello"
        assert "status 3 before it wrote '\\n'; its stderr ended with 'sorry'" in str(
            failure_of(tool.ask, "again")
        )


def ignores_sigchld():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    works()


def blocks_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    works()
    with Process([sys.executable, "-ISc", PRINT_BLOCKED_SIGNALS]) as tool:
        assert tool.communicate() == "set()\n"


def has_high_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
    while os.dup(0) < 1100:
        pass
    works()


def has_no_standard_streams():
    os.closerange(0, 3)
    works()


def runs_out_of_descriptors():
    before = descriptors()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for spare in range(9):
        resource.setrlimit(resource.RLIMIT_NOFILE, (len(before) + spare, hard))
        assert "Too many open files" in str(failure_of(Process, "cat"))
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    works()
    assert descriptors() == before


main(globals())
