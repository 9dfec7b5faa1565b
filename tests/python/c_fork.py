"""A fork of which Python is told nothing, as uWSGI's is by default.

Such a child runs no `os.register_at_fork` hook, and it inherits the GIL as it was. If another
thread was waiting for the GIL, or was inside the mutex that guards it, the child hangs.
"""

import ctypes
import os
import signal
import time

from support import PATIENCE
from thread_states import other_threads, others_are_asleep


def fork_from_c():
    """Like `os.fork`. The child goes on only if every other thread slept through the fork.

    That can be known only afterwards, since a timer may wake a thread at any moment. A thread that
    sleeps because it waits for the GIL does not pass: this thread gives up the GIL between its two
    looks, which wakes it.
    """
    fork = ctypes.PyDLL(None).fork
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        before = other_threads()
        time.sleep(0.001)
        if not others_are_asleep():
            continue
        reader, writer = os.pipe()
        with os.fdopen(reader, "rb", 0) as verdicts, os.fdopen(writer, "wb", 0) as verdict:
            if not (child := fork()):
                verdict.close()
                if not verdicts.read(1):  # the parent has died
                    os._exit(1)
                return 0
            if other_threads() == before:
                verdict.write(b"!")
                return child
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    raise AssertionError("the other threads never slept through a fork")
