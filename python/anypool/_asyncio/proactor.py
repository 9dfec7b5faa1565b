"""Stands in for `add_reader` on Windows' default event loop, which has none."""

import socket
from asyncio import Future
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any


class ProactorWatch:
    """Keeps one receive under way on the wake-up descriptor, which is a datagram socket.

    As with `add_reader`, only the loop holds the callback, and lets go of it on closing.
    """

    def __init__(self, loop: Any, descriptor: int, callback: Callable[[], None]) -> None:
        # The public sock_recv only awaits this call. It would need a task, which the program could
        # cancel or wait for.
        self._receive: Callable[[socket.socket, int], Future[bytes]] = loop._proactor.recv
        self._socket = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_DGRAM)
        self._await_signal(callback)

    def close(self) -> None:
        """Safe to repeat, and safe once the loop has closed."""
        if not self._receiving.done():
            self._receiving.cancel()
        self._socket.close()

    def _await_signal(self, callback: Callable[[], None]) -> None:
        self._receiving = self._receive(self._socket, 1)
        self._receiving.add_done_callback(partial(self._on_signal, callback), context=Context())

    def _on_signal(self, callback: Callable[[], None], _: Future[bytes]) -> None:
        if self._socket.fileno() >= 0:  # or else the watch has been closed
            self._await_signal(callback)  # first, since the callback may raise
        callback()
