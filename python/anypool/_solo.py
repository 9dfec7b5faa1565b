"""A thread that runs what is posted to it, in order."""

import queue
import threading
from collections.abc import Callable


def _serve(inbox: "queue.SimpleQueue[Callable[[], object] | None]") -> None:
    while (work := inbox.get()) is not None:
        work()
        del work  # or it would keep a resource alive until the next came


class SoloThread:
    """Unlike an executor's, it is a daemon: it still works in an exit handler, and a stuck call
    does not hold up the exit."""

    def __init__(self, name: str) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=_serve, args=(self._inbox,), name=name, daemon=True)
        self.thread.start()

    def post(self, work: Callable[[], object]) -> None:
        """`work` must not raise. Safe in a finaliser, as is `stop`."""
        self._inbox.put(work)

    def stop(self) -> None:
        """The thread leaves once it has run what was posted before."""
        self._inbox.put(None)
