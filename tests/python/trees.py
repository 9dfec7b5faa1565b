"""A tool whose helpers try to outlive it, and ways to see whether they have. Linux only."""

import ctypes
import os
from pathlib import Path

from support import wait_until

NOBODY = 65534
PR_SET_DUMPABLE = 4

# It prints its own pid, and those of a plain helper, one with a session of its own, and one that
# has also lost its parent. The first two hold its stdout. It echoes, and outlasts its stdin.
TOOL_WITH_HELPERS = [
    "/bin/sh",
    "-c",
    """
    sleep 600 & plain=$!
    setsid sleep 600 & leader=$!
    orphan=$(setsid sleep 600 >/dev/null & echo $!)
    echo $$ $plain $leader $orphan ready
    while read line; do echo "$line"; done
    exec sleep 600
    """,
]


def wait_for_sessions(line):
    """The four pids in the tool's first line, once the helpers have left its session."""
    pids = [int(word) for word in line.split()[:4]]
    wait_until(lambda: all(os.getsid(pid) == pid for pid in pids[2:]))
    return pids


def status_of(pid):
    """The fields of /proc/PID/stat from the state on, or None."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_running(pid):
    return (status_of(pid) or "Z")[0] != "Z"


def parent_of(pid):
    return int(status_of(pid)[1])


def drop_privileges():
    """Root becomes nobody, who may not be able to reach the checkout by any path."""
    from anypool.process import _posix

    if os.getuid() == 0:
        _posix.WATCHDOG = f"/proc/{os.getpid()}/fd/{os.open(_posix.WATCHDOG, os.O_RDONLY)}"
        os.chdir("/")
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1)  # or else /proc/PID/fd stays root's
