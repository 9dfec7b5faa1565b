"""The monitor's own server with slow clients, and with no descriptors or threads to spare."""

import socket
import sys
import threading
from contextlib import ExitStack, suppress
from subprocess import PIPE, Popen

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


def is_dropped(client):
    client.setblocking(False)
    try:
        return client.recv(1) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


@pytest.mark.parametrize("sent", [b"", b"GET / HT"])
def test_slow_clients_get_no_thread_and_make_way_for_a_real_client(
    server, connect, monkeypatch, sent
):
    monkeypatch.setattr(_server, "_CLIENT_TIMEOUT", 10 * PATIENCE)
    threads = set(threading.enumerate())
    slow = [connect(server.port) for _ in range(100)]
    for client in slow:
        with suppress(ConnectionError):
            client.sendall(sent)
    assert is_page(exchange(connect(server.port)))
    assert set(threading.enumerate()) <= threads
    assert [is_dropped(client) for client in slow] == [True] * 69 + [False] * 31


def test_sending_a_byte_at_a_time_does_not_extend_the_timeout(server, connect, monkeypatch):
    monkeypatch.setattr(_server, "_CLIENT_TIMEOUT", 0.2)
    client = connect(server.port)

    def drip():
        with suppress(ConnectionError):
            client.send(b"G")
        return is_dropped(client)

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


def test_a_request_may_come_in_pieces(server, connect):
    client = connect(server.port)
    client.sendall(REQUEST[:-1])
    assert is_page(exchange(connect(server.port)))  # so the first piece has been read
    assert is_page(exchange(client, REQUEST[-1:]))


def test_more_real_clients_than_the_limit_are_all_answered(server, connect, monkeypatch):
    monkeypatch.setattr(_server, "_GRACE_PERIOD", PATIENCE)
    clients, responses = [connect(server.port) for _ in range(50)], []
    run_together(len(clients), lambda number: responses.append(exchange(clients[number])))
    assert sum(map(is_page, responses)) == len(clients)


@pytest.mark.parametrize(
    ("sent", "status"),
    [(b"G" * _server._MAX_REQUEST_BYTES, b"414"), (b"\x16\x03\x01", b"400")],
    ids=["endless", "TLS"],
)
def test_a_request_that_cannot_end_well_is_refused_at_once(server, connect, sent, status):
    assert status in exchange(connect(server.port), sent)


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


OUT_OF_DESCRIPTORS = """
import contextlib, os, resource, socket, sys, time, anypool.monitor

accept, accepts = socket.socket.accept, []
socket.socket.accept = lambda self: accepts.append(time.monotonic()) or accept(self)
server = anypool.monitor.serve()
_, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[1]), hard))
with contextlib.suppress(OSError):
    while True:
        os.dup(0)
print(server.port, flush=True)
if sys.stdin.readline():
    while len(accepts) < 10:
        time.sleep(0.01)
    print(accepts[9] - accepts[0], flush=True)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    sys.stdin.readline()
"""


def out_of_descriptors(limit):
    command = [sys.executable, "-c", OUT_OF_DESCRIPTORS, str(limit)]
    return Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0)


@pytest.mark.needs("rlimit")
def test_it_answers_while_the_program_has_no_descriptor_left(connect):
    with out_of_descriptors(limit=64) as program:
        port = int(program.stdout.readline())
        for _ in range(3):
            connect(port)  # a silent client, which takes the descriptor that was in reserve
            assert is_page(exchange(connect(port)))


@pytest.mark.needs("rlimit")
def test_it_pauses_between_tries_when_even_its_reserve_is_of_no_use(connect):
    with out_of_descriptors(limit=3) as program:
        client = connect(int(program.stdout.readline()))
        program.stdin.write(b"time ten tries, then raise the limit\n")
        assert float(program.stdout.readline()) >= 4 * _server._GRACE_PERIOD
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


@pytest.mark.needs("fork")
def test_closing_it_in_a_child_forked_from_c_leaves_the_parents_server_running():
    with running("-c", FORK_FROM_C) as (process, _):
        assert process.wait(PATIENCE) == 0
