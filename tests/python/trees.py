"""A tool whose helpers try to outlive it, and ways to see whether they have."""

import os

import psutil
from support import wait_until

NOBODY = 65534

# It prints its own pid, and those of a plain helper, one with a session of its own, and one that
# has also lost its parent. The first two hold its stdout. It echoes, and outlasts its stdin.
# macOS has no setsid command, but it has Perl.
TOOL_WITH_HELPERS = [
    "/bin/sh",
    "-c",
    """
    detach() { exec perl -e 'use POSIX; setsid; exec @ARGV' "$@"; }
    sleep 600 & plain=$!
    detach sleep 600 & leader=$!
    orphan=$(detach sleep 600 >/dev/null & echo $!)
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


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def parent_of(pid):
    return psutil.Process(pid).ppid()


def drop_privileges():
    """Root becomes nobody, who may not be able to reach the checkout by an absolute path."""
    from anypool.process import _posix

    if os.getuid() == 0:
        os.chdir(_posix.WATCHDOG.parent)
        _posix.WATCHDOG = f"./{_posix.WATCHDOG.name}"
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
