"""Stands in for `add_reader` on Windows' default event loop, which has none."""

import socket
from asyncio import Future, TimerHandle
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

_RETRY_AFTER = 0.05


class ProactorWatch:
    """Keeps one receive under way on the wake-up descriptor, which is a datagram socket.

    As with `add_reader`, only the loop holds the callback, and lets go of it on closing.
    """

    def __init__(self, loop: Any, descriptor: int, callback: Callable[[], None]) -> None:
        # The public sock_recv only awaits this call. It would need a task, which the program could
        # cancel or wait for.
        self._receive: Callable[[socket.socket, int], Future[bytes]] = loop._proactor.recv
        self._call_later: Callable[..., TimerHandle] = loop.call_later
        self._socket = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_DGRAM)
        self._receiving: Future[bytes] | None = None
        self._await_signal(callback)

    def close(self) -> None:
        """Safe to repeat, and safe once the loop has closed."""
        if self._receiving and not self._receiving.done():
            self._receiving.cancel()
        self._socket.close()

    def _await_signal(self, callback: Callable[[], None]) -> None:
        if self._socket.fileno() < 0:  # the watch has been closed
            return
        try:
            self._receiving = self._receive(self._socket, 1)
        except OSError:
            self._retry_later(callback)
        else:
            self._receiving.add_done_callback(
                partial(self._on_receive, callback), context=Context()
            )

    def _on_receive(self, callback: Callable[[], None], receiving: Future[bytes]) -> None:
        if receiving.cancelled() or not receiving.exception():
            self._on_signal(callback)
        else:
            self._retry_later(callback)

    def _retry_later(self, callback: Callable[[], None]) -> None:
        """A failure may last, so trying again at once would keep the loop busy."""
        self._call_later(_RETRY_AFTER, self._on_signal, callback, context=Context())

    def _on_signal(self, callback: Callable[[], None]) -> None:
        self._await_signal(callback)  # first, since the callback may raise
        callback()
