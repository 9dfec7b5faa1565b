"""Runs the scenarios in programs/, and reads what became of their resources."""

import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter, namedtuple
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import PATIENCE

HERE = Path(__file__).parent
SOAKING = os.environ.get("ANYPOOL_SOAK") == "1"
SOAK_PATIENCE = 3600 if SOAKING else 3 * PATIENCE
START_METHODS = [
    pytest.param("fork", marks=pytest.mark.needs("fork")),
    pytest.param("forkserver", marks=pytest.mark.needs("fork")),
    "spawn",
]


def soak(*, short, long):
    """Marks a test that has a long form. It takes the one number or the other as `amount`."""

    def mark(test):
        test = pytest.mark.parametrize("amount", [long if SOAKING else short])(test)
        return pytest.mark.soak(pytest.mark.timeout(SOAK_PATIENCE + PATIENCE)(test))

    return mark


Process = namedtuple("Process", "pid tag")


class Ledger:
    """The resources of a program and its children, each as (the Process that made it, a number)."""

    def __init__(self):
        self.entries = []

    def read(self, folder):
        for line in "".join(path.read_text() for path in folder.iterdir()).splitlines():
            kind, pid, tag, maker_pid, maker_tag, number = line.split()
            resource = Process(int(maker_pid), maker_tag), int(number)
            self.entries.append((kind, Process(int(pid), tag), resource))

    def __getitem__(self, event):
        return [resource for kind, _, resource in self.entries if kind == event]

    def makers(self):
        return {maker for maker, _ in self["made"]}

    def survivors(self):
        return set(self["made"]) - set(self["destroyed"])

    def check(self):
        """Only its maker may touch a resource, and nothing happens to one twice."""
        for (kind, actor, (maker, number)), times in Counter(self.entries).items():
            assert (actor, times) == (maker, 1), f"{actor} {kind} {maker}'s {number} {times} times"


@contextmanager
def running(*arguments, patience=PATIENCE, stdin=subprocess.DEVNULL):
    """Yields a Python process, which must then end well and in silence, and a ledger.

    The ledger is filled in when the process has ended.
    """
    with tempfile.TemporaryDirectory() as folder:
        ledger, record, output = Ledger(), Path(folder, "ledger"), Path(folder, "output")
        record.mkdir()
        with output.open("w") as sink:
            process = subprocess.Popen(
                [sys.executable, "-X", "faulthandler", *map(str, arguments)],
                cwd=HERE / "programs",
                env=_environment(record),
                stdin=stdin,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
        try:
            yield process, ledger
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
        finally:
            _abort_if_running(process)
        assert (process.returncode, output.read_text()) == (0, ""), output.read_text()
        ledger.read(record)
        ledger.check()


def _environment(record):
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    return os.environ | {"LEDGER": str(record), "PYTHONPATH": path}


def _abort_if_running(process):
    """At this signal, it and its children print where each of their threads is."""
    if process.poll() is None:
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGABRT)
        else:
            process.kill()
        process.wait()


def run(program, scenario, *arguments, patience=PATIENCE):
    """Calls one function of a program in a process of its own, and returns the ledger."""
    command = ("-W", "error", f"{program}.py", scenario, *arguments)
    with running(*command, patience=patience) as (_, ledger):
        return ledger
