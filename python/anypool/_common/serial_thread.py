"""A thread that runs the functions submitted to it, in order."""

import queue
from collections.abc import Callable
from functools import partial

from .threads import start_thread


def _serve(inbox: "queue.SimpleQueue[Callable[[], object] | None]") -> None:
    while (work := inbox.get()) is not None:
        work()
        del work  # otherwise it would keep a resource alive until the next call


class SerialThread:
    """Unlike an executor's thread, this thread is a daemon. So it still works in an exit handler,
    and a stuck call does not delay the exit.
    """

    def __init__(self, name: str, *, shielded: bool = False) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        try:
            self.thread = start_thread(name, partial(_serve, self._inbox), shielded=shielded)
        except BaseException:
            self.stop()  # the thread may be running even so
            raise

    def submit(self, work: Callable[[], object]) -> None:
        """`work` must not raise. Safe in a finaliser."""
        self._inbox.put(work)

    def stop(self) -> None:
        """The thread ends once it has run all that was submitted before. Safe in a finaliser."""
        self._inbox.put(None)
