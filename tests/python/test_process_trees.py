"""No descendant outlives a `Process` or its owner. tests/windows has the same for job objects."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import psutil
import pytest
from processes import HERE, run
from support import PATIENCE, wait_until
from trees import TOOL_WITH_HELPERS, is_running, parent_of, wait_for_sessions

from anypool.process import Process

pytestmark = pytest.mark.needs("fork")


@contextmanager
def nothing_left_of(pids):
    try:
        yield
        wait_until(lambda: not any(map(is_running, pids)))
    finally:
        for pid in filter(is_running, pids):
            os.kill(pid, signal.SIGKILL)


@contextmanager
def owning(*scenario):
    """Runs an owner that has no privileges. At the end, its tool and the helpers must be dead."""
    command = sys.executable, HERE / "programs/owners.py", *scenario
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE), *sys.path])}
    with subprocess.Popen(command, 0, stdin=PIPE, stdout=PIPE, env=env, process_group=0) as owner:
        pids = wait_for_sessions(owner.stdout.readline())
        with nothing_left_of([*pids, parent_of(pids[0])]):
            owner.stdin.write(b"\n")
            yield owner


@pytest.mark.parametrize("how", ["close", "discard", "timeout", "death"])
@pytest.mark.needs("subreaper")
def test_all_are_dead_by_the_time_that_the_call_returns(how):
    with owning("ends_it", how) as owner:
        assert owner.wait(PATIENCE) == 0


@pytest.mark.needs("subreaper")
def test_none_outlives_an_owner_that_exits_with_the_lease_out():
    with owning("exits") as owner:
        assert owner.wait(PATIENCE) == 0


@pytest.mark.parametrize("fork", ["no fork", "fork", "fork from C"])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
@pytest.mark.needs("subreaper")
def test_none_outlives_an_owner_that_is_killed(name, fork):
    with owning("is_killed", fork) as owner:
        assert owner.stdout.readline() == b"waiting\n"
        (os.killpg if fork == "no fork" else os.kill)(owner.pid, getattr(signal, name))


@pytest.mark.needs("subreaper")
def test_none_outlives_a_process_that_is_dropped():
    tool = Process(TOOL_WITH_HELPERS)
    pids = wait_for_sessions(tool.stdout.readline())
    with nothing_left_of(pids), pytest.warns(ResourceWarning):
        del tool


@pytest.mark.parametrize(
    "scenario",
    [
        "has_a_child_that_exits",
        "has_a_child_that_stays",
        "ignores_sigchld",
        "blocks_signals",
        "has_high_descriptors",
        "has_no_standard_streams",
        "runs_out_of_descriptors",
    ],
)
def test_a_process_works_for_an_owner_that(scenario):
    run("owners", scenario)


@pytest.mark.needs("subreaper")
def test_only_sigkill_ends_the_watchdog_and_then_the_program_dies_but_not_its_helpers():
    with Process(TOOL_WITH_HELPERS) as tool:
        _, *helpers = wait_for_sessions(tool.stdout.readline())
        watchdog = parent_of(tool.pid)
        with nothing_left_of([tool.pid, *helpers]):
            assert "sleep" not in " ".join(psutil.Process(watchdog).cmdline())
            for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
                os.kill(watchdog, number)
            assert tool.ask("hello") == "hello"
            os.kill(watchdog, signal.SIGKILL)
            with pytest.raises(ChildProcessError, match="signal 9"):
                tool.ask("hello", until="never", timeout=None)
            for pid in helpers:
                assert is_running(pid)
                os.kill(pid, signal.SIGKILL)


@pytest.mark.needs("subreaper")
def test_memory_counts_a_helper_that_has_lost_its_parent():
    from anypool.process._posix import memory_of_group  # which Windows cannot import

    hog = "import time; kept = b'x' * 50_000_000; print('ready', flush=True); time.sleep(600)"
    command = "sh", "-c", '("$0" -ISc "$1" &); cat', sys.executable, hog
    with Process(command, ready="ready") as tool:
        assert 50e6 < tool.memory() < 80e6
        assert 50e6 < memory_of_group(tool.pid) < 80e6  # the way that macOS has


def test_the_watchdog_for_macos_kills_the_programs_group(tmp_path, monkeypatch):
    source = HERE.parents[1] / "python/binding/watchdog/watchdog.c"
    subprocess.check_call(["cc", "-DANP_PLAIN_POSIX", source, "-o", tmp_path / "watchdog"])
    monkeypatch.setattr("anypool.process._posix.WATCHDOG", tmp_path / "watchdog")
    tool = Process(TOOL_WITH_HELPERS)
    pids = wait_for_sessions(tool.stdout.readline())
    with nothing_left_of(pids):
        tool.close(0)
        for pid in pids[2:]:  # these have left the group
            assert is_running(pid)
            os.kill(pid, signal.SIGKILL)
