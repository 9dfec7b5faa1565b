"""Whether other threads are running. Only on Linux does psutil take a thread's ID for a pid."""

import threading
from contextlib import suppress

import psutil


def other_threads():
    """Each other thread's state and its counts of context switches, which change if it runs."""
    found = {}
    for each in psutil.Process().threads():
        if each.id != threading.get_native_id():
            with suppress(psutil.NoSuchProcess):
                thread = psutil.Process(each.id)
                found[each.id] = thread.status(), thread.num_ctx_switches()
    return found


def others_are_asleep():
    """Whether no thread but the caller's is running."""
    return all(state == psutil.STATUS_SLEEPING for state, _ in other_threads().values())
