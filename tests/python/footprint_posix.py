"""What footprint.py needs, on Linux and macOS."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import psutil

# An eventfd has no file type. Where there is none, the pool uses a pipe.
_WAKEUP_TYPE = 0 if psutil.LINUX else stat.S_IFIFO


def threads():
    return {thread.id for thread in psutil.Process().threads()}


def _types_of_descriptors():
    found = {}
    for entry in list(Path("/dev/fd").iterdir()):
        with suppress(OSError):  # it has been closed since, as the listing's own has
            found[int(entry.name)] = stat.S_IFMT(os.fstat(int(entry.name)).st_mode)
    return found


def descriptors():
    return set(_types_of_descriptors())


def wakeup_descriptors():
    return {number for number, kind in _types_of_descriptors().items() if kind == _WAKEUP_TYPE}


def memory():
    """The bytes that are mapped, and those that are resident."""
    usage = psutil.Process().memory_info()
    return usage.vms, usage.rss
