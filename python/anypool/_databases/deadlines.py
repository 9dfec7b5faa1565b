"""A time limit for a call to a database, where the driver exposes its socket."""

import socket
import threading
import time
from contextlib import suppress

from .._errors import PoolError
from .._util.per_process import PerProcess
from .._util.threads import Ready, start_thread_for_caller
from .sockets import descriptor_of

_CALL_TIMEOUT = 4.8
"""Seconds. A stuck check then fails just before the pool would stop waiting for it."""
_THREAD_IDLE_TIMEOUT = 1.0


class _DeadlineThread:
    """One thread for the process, which runs only while deadlines are being set.

    It has a duplicate of each descriptor, since the driver may close its own at any moment, and the
    number may then be another file's. Whoever takes an entry out of `watched` closes the duplicate.
    """

    def __init__(self) -> None:
        self.watched: dict[object, tuple[float, int]] = {}
        self._was_used = False
        self._role = threading.Lock()

    def add(self, key: object, descriptor: int) -> None:
        self.watched[key] = time.monotonic() + _CALL_TIMEOUT, socket.dup(descriptor)
        self._was_used = True
        if not self._role.locked():
            with suppress(PoolError):  # some Python versions start no thread at exit
                start_thread_for_caller("anypool", "deadlines", self._run)

    def _run(self, ready: Ready) -> None:
        has_role = self._role.acquire(blocking=False)
        ready()
        while has_role:
            try:
                while self.watched or self._was_used:
                    self._was_used = False
                    time.sleep(self._shut_down_overdue())
            finally:
                self._role.release()
            has_role = bool(self.watched) and self._role.acquire(blocking=False)

    def _shut_down_overdue(self) -> float:
        """Returns how long to sleep."""
        now, pause = time.monotonic(), _THREAD_IDLE_TIMEOUT
        for key, (deadline, descriptor) in self.watched.copy().items():
            if now < deadline:
                pause = min(pause, deadline - now)
            elif self.watched.pop(key, None):
                with suppress(OSError), socket.socket(fileno=descriptor) as silent:
                    silent.shutdown(socket.SHUT_RDWR)
        return pause


_deadline_thread = PerProcess(_DeadlineThread)


class Deadline:
    """Shuts the connection's socket down if the block takes too long, so that the driver gives up.

    Most drivers have no timeout for a call, and none stops the wait for a server that is frozen.
    """

    __slots__ = ("_connection", "_watched")

    def __init__(self, connection: object) -> None:
        self._connection = connection
        self._watched: dict[object, tuple[float, int]] | None = None

    def __enter__(self) -> None:
        if (descriptor := descriptor_of(self._connection)) is not None:
            thread = _deadline_thread.get()
            try:
                thread.add(self, descriptor)
            except OSError:  # no descriptor is left, which is no reason to lose the connection
                return
            self._watched = thread.watched

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._watched is None:
            return
        if entry := self._watched.pop(self, None):
            socket.close(entry[1])
            return
        message = (
            f"the server did not answer within {_CALL_TIMEOUT} s, so the pool closed the socket"
        )
        if error is None:
            raise TimeoutError(message)
        error.add_note(message)
