"""What footprint.py needs, as /proc tells it."""

import os
import re
import threading
from contextlib import suppress
from pathlib import Path


def threads():
    return {task.name for task in Path("/proc/self/task").iterdir()}


def descriptors():
    return {descriptor.name for descriptor in Path("/proc/self/fd").iterdir()}


def wakeup_descriptors():
    found = set()
    for name in descriptors():
        with suppress(FileNotFoundError):
            if "eventfd" in str(Path("/proc/self/fd", name).readlink()):
                found.add(name)
    return found


def other_threads():
    """Each other thread's state and its counts of context switches, which change if it runs."""
    found = {}
    for thread in threads() - {str(threading.get_native_id())}:
        with suppress(FileNotFoundError, ProcessLookupError):
            status = Path("/proc/self/task", thread, "status").read_text()
            found[thread] = re.findall(r"(?:State|ctxt_switches):\t(\w+)", status)
    return found


def others_are_asleep():
    """Whether no thread but the caller's is running."""
    return all(state == "S" for state, *_ in other_threads().values())


def memory():
    """The bytes that are mapped, and those that are resident."""
    mapped, resident = Path("/proc/self/statm").read_text().split()[:2]
    return int(mapped) * os.sysconf("SC_PAGESIZE"), int(resident) * os.sysconf("SC_PAGESIZE")
