"""The monitor's server with slow clients, and with no descriptors or threads to spare."""

import errno
import select
import socket
import threading
import time
from contextlib import ExitStack, suppress

import pytest
from processes import running
from support import PATIENCE, no_threads, run_together, wait_until

from anypool import monitor
from anypool.monitor import _server

REQUEST = b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def server():
    with monitor.serve() as server:
        yield server


@pytest.fixture
def connect():
    with ExitStack() as clients:
        yield lambda port: clients.enter_context(
            socket.create_connection(("127.0.0.1", port), PATIENCE)
        )


def exchange(client, request=REQUEST):
    client.sendall(request)
    with client.makefile("rb") as response:
        return response.read()


def is_page(response):
    return response.startswith(b"HTTP/1.0 200 ") and response.rstrip().endswith(b"</html>")


def test_slow_clients_have_a_limited_number_of_threads(server, connect, monkeypatch):
    monkeypatch.setattr(_server, "_CLIENT_TIMEOUT", 10 * PATIENCE)
    before = set(threading.enumerate())
    slow = [connect(server.port) for _ in range(_server._MAX_CLIENTS)]
    late = connect(server.port)
    late.sendall(REQUEST)
    wait_until(lambda: len(set(threading.enumerate()) - before) == len(slow))
    assert select.select([late], [], [], 2 * _server._POLL_INTERVAL)[0] == []
    slow[0].close()
    assert is_page(exchange(late, b""))


def test_closing_it_drops_its_clients(server, connect, monkeypatch):
    monkeypatch.setattr(_server._Handler, "timeout", 10 * PATIENCE)
    silent = connect(server.port)
    assert is_page(exchange(connect(server.port)))  # so the silent one has been accepted
    server.close()
    assert silent.recv(1) == b""


def test_sending_a_byte_at_a_time_does_not_extend_the_timeout(server, connect, monkeypatch):
    monkeypatch.setattr(_server, "_CLIENT_TIMEOUT", 0.2)
    client = connect(server.port)

    def drip():
        with suppress(ConnectionError):
            client.send(b"G")
            return False
        return True

    wait_until(drip)


def test_a_silent_client_times_out(server, connect, monkeypatch):
    monkeypatch.setattr(_server, "_CLIENT_TIMEOUT", 0.05)
    assert connect(server.port).recv(1) == b""


def test_a_client_that_is_slow_to_read_holds_up_nobody_and_gets_everything(
    server, connect, monkeypatch
):
    large = _server.refusal(_server.HTTPStatus.OK, "x" * 20_000_000)
    monkeypatch.setattr(_server, "respond", lambda *_: large)
    slow = connect(server.port)
    slow.sendall(REQUEST)
    assert exchange(connect(server.port)).endswith(large.body)
    assert exchange(slow, b"").endswith(large.body)


def test_more_real_clients_than_the_limit_are_all_answered(server, connect):
    clients, responses = [connect(server.port) for _ in range(50)], []
    run_together(len(clients), lambda number: responses.append(exchange(clients[number])))
    assert sum(map(is_page, responses)) == len(clients)


def test_an_error_in_one_answer_is_logged_and_the_server_goes_on(server, connect, caplog):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_server, "respond", lambda *_: 1 / 0)
        assert exchange(connect(server.port)) == b""
    assert "ZeroDivisionError" in caplog.text
    assert is_page(exchange(connect(server.port)))


def test_the_port_is_released_if_the_thread_cannot_start():
    with monitor.serve() as first:
        port = first.port
    with no_threads(), pytest.raises(RuntimeError):
        monitor.serve(port)
    monitor.serve(port).close()


def test_it_pauses_between_tries_while_there_is_no_descriptor(server, connect):
    tries = []

    def refuse(_):
        tries.append(time.perf_counter())
        raise OSError(errno.EMFILE, "Too many open files")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "accept", refuse)
        client = connect(server.port)
        wait_until(lambda: len(tries) >= 3)
    assert tries[2] - tries[0] >= _server._POLL_INTERVAL
    assert is_page(exchange(client))


FORK_FROM_C = """
import os, socket, anypool.monitor
from c_fork import fork_from_c

with anypool.monitor.serve() as server:
    if not (pid := fork_from_c()):
        server.close()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    socket.create_connection(("127.0.0.1", server.port)).close()
"""


@pytest.mark.needs("thread states")
def test_closing_it_in_a_child_forked_from_c_leaves_the_parents_server_running():
    with running("-c", FORK_FROM_C) as (process, _):
        assert process.wait(PATIENCE) == 0
