"""Set-up for every Python test."""

import signal
import sys

import pytest

pytest.register_assert_rewrite("transactions")


WINDOWS, ALL_BUT_LINUX = {"win32"}, {"win32", "darwin"}
LACKING = {
    "fork": (WINDOWS, "Windows has no fork"),
    "signals": (WINDOWS, "Windows has no POSIX signals to aim at a thread, a timer or a child"),
    "rlimit": (WINDOWS, "Windows has no setrlimit"),
    "adapters": (WINDOWS, "the libpq and libffi adapters need POSIX"),
    "cc": (WINDOWS, "Windows has no cc"),
    "address limit": (ALL_BUT_LINUX, "only Linux enforces a small RLIMIT_AS"),
    "subreaper": (ALL_BUT_LINUX, "only on Linux can the watchdog adopt a program's orphans"),
    "thread states": (ALL_BUT_LINUX, "only Linux says which threads are asleep"),
}
"""What `pytest.mark.needs` may name, with the systems that lack it and the reason."""


def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("needs"):
            systems, reason = LACKING[mark.args[0]]
            item.add_marker(pytest.mark.skipif(sys.platform in systems, reason=reason))


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(feature): is skipped on a system that lacks it")
    # A shell script starts a background job with these two signals ignored, and subprocesses
    # inherit that. Tests use both to stop or interrupt the programs that they start.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGQUIT") and signal.getsignal(signal.SIGQUIT) == signal.SIG_IGN:
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)
