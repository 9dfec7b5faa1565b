"""What the process holds of the operating system's."""

import os
from contextlib import suppress
from pathlib import Path


def footprint():
    """Every thread, Python's or not, and every descriptor of the kind that a pool opens."""
    held = {f"thread {task.name}" for task in Path("/proc/self/task").iterdir()}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            if "eventfd" in str(descriptor.readlink()):
                held.add(f"descriptor {descriptor.name}")
    return held


def others_are_asleep():
    """Whether no thread but the caller's is running."""
    with suppress(FileNotFoundError, ProcessLookupError):
        tasks = Path("/proc/self/task").iterdir()
        return sum("State:\tS" not in (task / "status").read_text() for task in tasks) == 1
    return False


def memory():
    """The bytes that are mapped, and those that are resident."""
    mapped, resident = Path("/proc/self/statm").read_text().split()[:2]
    return int(mapped) * os.sysconf("SC_PAGESIZE"), int(resident) * os.sysconf("SC_PAGESIZE")
