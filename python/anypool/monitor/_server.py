"""An HTTP server for the monitor, for a program that has no web server."""

import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self

from .._util.arguments import count
from .._util.log import logger
from ._responses import Response, refusal, respond

_ADDRESS = "127.0.0.1"
_LARGEST_PORT = 65535

_MAX_CLIENTS = 32
_CLIENT_TIMEOUT = 10.0
"""Seconds that a client has to send its request and read the response."""
_POLL_INTERVAL = 0.2

_OWN_HOST = re.compile(r"(localhost\.?|127\.0\.0\.1|\[::1\])(:[0-9]*)?", re.ASCII | re.IGNORECASE)
"""Other names are refused to stop DNS rebinding. Any port is allowed, for the sake of tunnels."""


class _Handler(BaseHTTPRequestHandler):
    timeout = _CLIENT_TIMEOUT  # on Windows, a shutdown may not end a read that is under way

    def _choose_response(self) -> Response:
        if not _OWN_HOST.fullmatch(",".join(self.headers.get_all("Host", [])).strip()):
            return refusal(HTTPStatus.FORBIDDEN, "The Host header must be localhost or 127.0.0.1.")
        path, _, query = self.path.partition("?")
        if path != "/":
            return refusal(HTTPStatus.NOT_FOUND, "The monitor is at / and /?format=json.")
        return respond(self.command, query)

    def _answer(self) -> None:
        status, headers, body = self._choose_response().as_answer_to(self.command)
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _answer

    def log_message(self, format: str, *args: object) -> None:
        """Logs nothing, or an open page would write a line a second to the program's stderr."""


class _Listener(ThreadingTCPServer):
    """Not an `HTTPServer`, which adds only a look-up of this machine's name that can be slow."""

    allow_reuse_address = sys.platform != "win32"  # there it would take a port that is in use
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, port: int) -> None:
        super().__init__((_ADDRESS, port), _Handler)
        self.socket.settimeout(_POLL_INTERVAL)  # `handle_request` waits no longer than this
        self._accepted_at: dict[socket.socket, float] = {}
        self._lock = threading.Lock()  # so that no socket is shut down while it is being closed

    def run(self) -> None:
        while self in _listening:
            if len(self._accepted_at) < _MAX_CLIENTS:
                self.handle_request()
            else:
                time.sleep(_POLL_INTERVAL)
            self.drop_clients(older_than=_CLIENT_TIMEOUT)

    def drop_clients(self, older_than: float) -> None:
        """A socket's own timeout is not enough, since it starts again with every byte."""
        with self._lock:
            for client, accepted_at in self._accepted_at.copy().items():
                if time.monotonic() - accepted_at >= older_than:
                    with suppress(OSError):
                        client.shutdown(socket.SHUT_RDWR)

    def get_request(self) -> tuple[socket.socket, Any]:
        try:
            client, address = super().get_request()
        except OSError:
            if self in _listening:  # with no descriptor left, the loop would otherwise spin
                time.sleep(_POLL_INTERVAL)
            raise
        self._accepted_at[client] = time.monotonic()
        return client, address

    def close_request(self, request: Any) -> None:
        with self._lock:
            self._accepted_at.pop(request, None)
            request.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # as when a tab is closed
            logger.exception("the monitor could not answer a request")


_listening: set[_Listener] = set()


def _stop_in_child() -> None:
    """A forked child has no thread to answer clients, and must not keep the port in use."""
    while _listening:
        _listening.pop().server_close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_in_child)


class Server:
    """What `serve` returns. It runs until `close`, the end of a `with` block or program exit."""

    __module__ = "anypool.monitor"

    def __init__(self, port: int = 0) -> None:
        if not 0 <= (port := count("port", port)) <= _LARGEST_PORT:
            raise ValueError(f"port must be from 0 to {_LARGEST_PORT}, not {port}")
        try:
            self._listener = _Listener(port)
        except OSError as error:
            message = f"the monitor cannot listen on {_ADDRESS}:{port}: {error.strerror}"
            raise OSError(error.errno, message) from None
        self._port: int = self._listener.socket.getsockname()[1]
        self._process = os.getpid()
        self._thread = threading.Thread(
            target=self._listener.run, name="anypool-monitor", daemon=True
        )
        _listening.add(self._listener)
        try:
            self._thread.start()
        except RuntimeError:
            _listening.remove(self._listener)
            self._listener.server_close()
            raise

    @property
    def port(self) -> int:
        """The port that the server listens on."""
        return self._port

    @property
    def url(self) -> str:
        """The page's address."""
        return f"http://{_ADDRESS}:{self._port}/"

    def close(self) -> None:
        """Stop listening. Safe to repeat."""
        try:
            _listening.remove(self._listener)
        except KeyError:
            return
        # A fork made from C skips _stop_in_child, and a shutdown there would stop the parent too.
        if self._process == os.getpid():
            # Only Linux allows this. It wakes the thread, and frees the port in children too.
            with suppress(OSError):
                self._listener.socket.shutdown(socket.SHUT_RDWR)
            self._thread.join()
            self._listener.drop_clients(older_than=0)
        self._listener.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<anypool monitor at {self.url}>"


def serve(port: int = 0) -> Server:
    """Serve the monitor from a background thread, on 127.0.0.1 only. Port 0 picks a free port."""
    return Server(port)
