"""A job object lets no descendant outlive a `Process` or its owner."""

import _winapi
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pytest
from support import PATIENCE

from anypool.process import Process

# It prints its own pid, and those of a plain helper, a detached one, and one that has lost its
# parent. The first holds its stdout.
TOOL_WITH_HELPERS = """
import os, subprocess, sys, time

SLEEP = [sys.executable, "-ISc", "import time; time.sleep(600)"]
LAUNCH = f"import subprocess as s; print(s.Popen({SLEEP}, stdout=s.DEVNULL).pid)"
plain = subprocess.Popen(SLEEP, stdout=sys.stdout).pid
detached = subprocess.Popen(SLEEP, creationflags=subprocess.DETACHED_PROCESS).pid
launcher = subprocess.Popen([sys.executable, "-ISc", LAUNCH], stdout=subprocess.PIPE)
print(os.getpid(), plain, detached, int(launcher.stdout.readline()), flush=True)
if sys.stdin.readline() == "die\\n":
    os._exit(3)
time.sleep(600)
"""
TOOL = [sys.executable, "-ISc", TOOL_WITH_HELPERS]
OWNER = """
import sys, anypool.process

lease = anypool.process.pool(sys.argv[1:]).acquire()
print(lease.resource.stdout.readline(), end="", flush=True)
sys.stdin.read()
"""


@contextmanager
def all_end(line):
    handles = [_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(pid)) for pid in line.split()]
    assert [_winapi.WaitForSingleObject(each, 0) for each in handles] == [_winapi.WAIT_TIMEOUT] * 4
    yield
    for handle in handles:
        assert _winapi.WaitForSingleObject(handle, PATIENCE * 1000) == _winapi.WAIT_OBJECT_0
        _winapi.CloseHandle(handle)


def test_none_outlives_a_close():
    with Process(TOOL) as tool, all_end(tool.stdout.readline()):
        tool.close(0)


@pytest.mark.parametrize(
    ("line", "timeout", "error"), [("wait", 0.05, TimeoutError), ("die", None, ChildProcessError)]
)
def test_none_outlives_a_failed_request(line, timeout, error):
    with Process(TOOL) as tool, all_end(tool.stdout.readline()), pytest.raises(error):
        tool.ask(line, timeout=timeout)


@pytest.mark.parametrize("ending", ["exits", "is killed"])
def test_none_outlives_the_owner(ending):
    with (
        subprocess.Popen([sys.executable, "-c", OWNER, *TOOL], stdin=PIPE, stdout=PIPE) as owner,
        all_end(owner.stdout.readline()),
    ):
        owner.stdin.close() if ending == "exits" else owner.kill()
