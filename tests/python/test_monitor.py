"""The monitor's data, its two applications and its server. The page has tests in a browser."""

import asyncio
import errno
import gc
import json
import os
import socket
import subprocess
import sys
import threading
import weakref
from contextlib import ExitStack, closing
from dataclasses import fields
from http.client import HTTPConnection
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

import pytest
from processes import running
from support import PATIENCE, in_thread, queue_waiter, use, wait_until

import anypool
from anypool import CreateError, PoolTimeout, TooManyWaiters, monitor
from anypool._observing import journal as _journal
from anypool._reporting import report as _report


def call_wsgi(method="GET", query="", **more):
    environ = {"REQUEST_METHOD": method, "QUERY_STRING": query, "SCRIPT_NAME": "", "PATH_INFO": "/"}
    setup_testing_defaults(environ)
    started = []
    answer = validator(monitor.wsgi_app)(environ | more, lambda *head: started.extend(head))
    with closing(answer):
        return int(started[0][:3]), dict(started[1]), b"".join(answer)


def call_asgi(scope, *messages):
    inbox, sent = list(messages), []

    async def receive():
        return {"type": inbox.pop(0)}

    async def send(message):
        sent.append(message)

    asyncio.run(monitor.asgi_app(scope, receive, send))
    return sent


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def shown(pool):
    """The pool's part of the JSON."""
    report = json.loads(call_wsgi(query="format=json")[2], parse_constant=refuse)
    [entry] = [entry for entry in report["pools"] if entry["name"] == pool.name]
    return entry


def health(pool):
    return "{level}: {message}".format(**shown(pool)["health"])


def errors(pool):
    pool.evict(PATIENCE)  # delivers the events
    return [(error["kind"], error["times"]) for error in shown(pool)["errors"]]


def fail(pool, error, timeout=PATIENCE):
    with pytest.raises(error):
        pool.acquire(timeout)


@pytest.fixture
def a_minute_passes(monkeypatch):
    """For the journal, which keeps real time."""

    def skip():
        now = _journal.monotonic
        for module in _journal, _report:
            monkeypatch.setattr(module, "monotonic", lambda: now() + 60)

    return skip


def test_the_json_has_the_stats_and_the_five_longest_leases(make_pool, clock):
    pool = make_pool(leak_timeout=60)
    with ExitStack() as held:
        for _ in range(7):
            held.enter_context(pool.acquire())
            clock.advance(1)
        entry, stats = shown(pool), pool.stats()
    assert (entry["kind"], entry["closed"], entry["errors"]) == ("Pool", False, [])
    assert [lease["held"] for lease in entry["leases"]] == [7, 6, 5, 4, 3]
    assert entry["leases"][0]["site"].startswith("test_monitor.py:")
    waits = entry["stats"].pop("wait_histogram")
    assert [bucket["count"] for bucket in waits] == list(stats.wait_histogram.values())
    assert [bucket["up_to"] for bucket in waits] == [*list(stats.wait_histogram)[:-1], None]
    assert entry["stats"] == {name: getattr(stats, name) for name in entry["stats"]}
    assert entry["stats"]["in_use"] == 7


def test_the_json_has_the_released_fields(make_pool):
    """A release may add a field. It never removes or renames one."""
    pool = make_pool(max_size=1)
    with pool.acquire():
        fail(pool, PoolTimeout, 0)
        assert errors(pool)
        entry = shown(pool)
    stats = entry["stats"]
    parts = entry["health"], entry["leases"][0], entry["errors"][0], stats["wait_histogram"][0]
    assert [" ".join(part) for part in (_report.report(), entry, *parts)] == [
        "host pid time pools",
        "id name kind closed health stats leases errors keys items global_cap",
        "level message",
        "holder held site overdue",
        "kind message times ago",
        "up_to count",
    ]
    assert list(stats) == [field.name for field in fields(anypool.Stats)]


@pytest.mark.parametrize("kind", ["Pool", "AsyncPool", "KeyedPool", "AsyncKeyedPool"])
def test_a_subclass_has_the_kind_of_its_public_base(kind):
    class Private(getattr(anypool, kind)):
        pass

    assert shown(Private(object))["kind"] == kind


def test_pools_of_one_name_have_ids_of_their_own(make_pool):
    make_pool(name="twin"), make_pool(name="twin")
    first, again = (
        [pool["id"] for pool in _report.report()["pools"] if pool["name"] == "twin"]
        for _ in range(2)
    )
    assert first == again
    assert len(set(first)) == 2


def test_a_quiet_pool_is_well(make_pool):
    pool = make_pool()
    assert health(pool) == "ok: It has not been used yet."
    with pool.acquire():
        assert health(pool) == "ok: All is well: 1 of 8 in use."


def test_a_full_pool_with_a_queue_is_too_small_unless_a_lease_is_old(make_pool, clock):
    pool = make_pool(max_size=1)
    with pool.acquire():
        waiter = queue_waiter(pool)
        assert health(pool).startswith(
            "warning: It is too small for this load: 1 of 1 in use and 1"
        )
        fail(pool, PoolTimeout, 0)
        clock.advance(300)
        assert health(pool).startswith(
            "critical: It is full, and thread 'MainThread' has held a lease for 5 min: 1 waiting"
        )
    waiter.result(PATIENCE).release()
    assert health(pool).startswith("warning: An acquire timed out ")


def test_a_pool_that_turns_callers_away_is_not_well(make_pool):
    pool = make_pool(max_size=1, max_waiters=0)
    with pool.acquire():
        fail(pool, TooManyWaiters)
        assert health(pool) == "warning: It is full, and max_waiters has turned 1 away."


def test_a_hanging_create_is_a_slow_backend_before_anything_has_failed(make_pool, factory):
    pool = make_pool()
    with factory.hang_next("create"):
        waiter = queue_waiter(pool)
        slow = "warning: The backend is slow: 1 being created and 1 waiting, for up to "
        wait_until(lambda: health(pool).startswith(slow))
    waiter.result(PATIENCE).release()


def test_a_key_at_its_cap_is_told_of_but_not_named():
    pool = anypool.KeyedPool(lambda key: key, destroy=str, max_per_key=1)
    with pool:
        with pool.acquire("secret"):
            waiter = in_thread(pool.acquire, "secret")
            wait_until(lambda: health(pool).startswith("warning: A key is at its cap: key 1 has 1"))
            assert "secret" not in json.dumps(shown(pool))
        waiter.result(PATIENCE).release()


def test_a_failing_backend_is_critical_until_it_is_back(make_pool, factory, a_minute_passes):
    pool = make_pool()
    factory.fail_next("create", ConnectionError("no route"))
    fail(pool, CreateError)
    assert errors(pool) == [("create_failed", 1)]
    assert shown(pool)["errors"][0]["message"] == "create failed: ConnectionError: no route"
    assert health(pool) == "critical: The backend is failing: the last creation failed."
    pool.invalidate()
    use(pool)
    pool.evict(PATIENCE)
    assert health(pool).startswith("warning: A creation failed ")
    a_minute_passes()
    assert health(pool) == "ok: All is well: 0 of 8 in use."
    assert errors(pool) == [("create_failed", 1)]


@pytest.mark.parametrize(
    ("callback", "words"), [("validate", "A check failed"), ("reset", "It gave a warning")]
)
def test_all_is_not_well_beside_a_recent_error(make_pool, factory, callback, words):
    pool = make_pool(validate_after=0)
    use(pool)
    factory.fail_next(callback)
    use(pool)
    assert errors(pool)
    assert health(pool).startswith(f"warning: {words} ")


def test_an_overdue_lease_is_named_with_its_line(make_pool, clock):
    pool = make_pool(leak_timeout=10)
    with pool.acquire():
        clock.advance(42)
        [lease] = pool.leases()
        assert health(pool) == (
            f"warning: A lease may have leaked: thread 'MainThread' took it at {lease.site}, "
            "42 s ago."
        )
    assert errors(pool) == [("leak", 1)]


def test_a_closed_pool_says_what_it_waits_for(make_pool):
    pool = make_pool()
    with pool.acquire():
        pool.close(0)
        assert health(pool) == "warning: It is closed, with 1 yet to be returned or destroyed."


def test_an_async_pool_between_two_loops_is_well():
    pool = anypool.AsyncPool(object)
    asyncio.run(pool.start())
    assert health(pool) == "ok: It has not been used yet."


def test_errors_are_bounded_and_a_flood_of_one_kind_hides_no_other(make_pool, factory):
    pool = make_pool(max_size=1)
    with pool.acquire():
        for _ in range(100):
            fail(pool, PoolTimeout, 0)
    for number in [*range(10), 9, 9]:
        factory.fail_next("reset", OSError(number))
        use(pool)
    assert errors(pool) == [("warning", 3), *[("warning", 1)] * 3, ("timeout", 100)]


def test_a_repeat_after_a_quiet_minute_is_a_new_error(make_pool, a_minute_passes):
    pool = make_pool(max_size=1)
    with pool.acquire():
        fail(pool, PoolTimeout, 0)
        assert errors(pool) == [("timeout", 1)]
        a_minute_passes()
        fail(pool, PoolTimeout, 0)
        assert errors(pool) == [("timeout", 1)] * 2


def test_having_been_shown_with_an_error_keeps_no_pool_alive(factory):
    pool = factory.pool()
    factory.fail_next("create")
    fail(pool, CreateError)
    assert errors(pool)
    reference = weakref.ref(pool)
    del pool
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("mount", "path"), [("", "/"), ("/pools", ""), ("/pools", "/"), ("", "/a/caf\xc3\xa9 b")]
)
def test_wsgi_gives_the_page_under_any_path(mount, path):
    status, headers, body = call_wsgi(SCRIPT_NAME=mount, PATH_INFO=path)
    assert (status, headers["Content-Length"]) == (200, str(len(body)))
    assert body.startswith(b"<!doctype html>")
    assert headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert "unsafe" not in headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("method", "query", "status", "kind"),
    [
        ("GET", "token=%ff\xe9&format=JSON", 200, "application/json"),
        ("GET", "format=xml", 400, "text/plain; charset=utf-8"),
        ("HEAD", "", 200, "text/html; charset=utf-8"),
        ("POST", "format=json", 405, "text/plain; charset=utf-8"),
    ],
)
def test_wsgi_and_asgi_answer_alike(method, query, status, kind):
    scope = {"type": "http", "method": method, "query_string": query.encode("latin-1")}
    start, end = call_asgi(scope | {"root_path": "/pools", "path": "/pools"})
    asgi_headers = {name.decode().title(): value.decode() for name, value in start["headers"]}
    for code, headers, body in (
        call_wsgi(method, query),
        (start["status"], asgi_headers, end["body"]),
    ):
        assert (code, headers["Content-Type"], bool(body)) == (status, kind, method != "HEAD")
        assert int(headers["Content-Length"]) > 0
        assert headers.get("Allow") == ("GET, HEAD" if status == 405 else None)


def test_asgi_goes_through_a_lifespan_and_refuses_other_protocols():
    assert call_asgi({"type": "lifespan"}, "lifespan.startup", "lifespan.shutdown") == [
        {"type": "lifespan.startup.complete"},
        {"type": "lifespan.shutdown.complete"},
    ]
    assert call_asgi({"type": "websocket"}, "websocket.connect") == [{"type": "websocket.close"}]
    with pytest.raises(ValueError, match="'telepathy'"):
        call_asgi({"type": "telepathy"})


@pytest.fixture
def server(capfd):
    with monitor.serve() as server:
        yield server
    assert capfd.readouterr() == ("", "")


def ask(server, *hosts, method="GET", path="/"):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)) as client:
        client.putrequest(method, path, skip_host=True)
        for host in hosts:
            client.putheader("Host", host)
        client.endheaders()
        response = client.getresponse()
        return response.status, response.read()


@pytest.mark.parametrize(
    "host", ["localhost", "LocalHost:8000", "localhost.:80", "127.0.0.1:9 ", "[::1]", "[::1]:8000"]
)
def test_the_server_answers_to_its_own_names(server, host):
    status, body = ask(server, host, path="/?format=json")
    assert (status, json.loads(body)["pid"]) == (200, os.getpid())


@pytest.mark.parametrize(
    "hosts",
    [
        [],
        [""],
        ["example.com"],
        ["localhost.example.com"],
        ["127.0.0.1.example.com:80"],
        ["localhost:80@example.com"],
        ["localhost", "example.com"],
    ],
)
def test_the_server_refuses_any_other_host(server, hosts):
    assert ask(server, *hosts) == (403, b"The Host header must be localhost or 127.0.0.1.\n")


def test_the_server_is_read_only_and_has_one_path(server):
    assert ask(server, "localhost", method="HEAD") == (200, b"")
    assert ask(server, "localhost", method="DELETE")[0] == 405
    assert ask(server, "localhost", path="/page.js")[0] == 404


def test_the_server_listens_on_loopback_alone(server):
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        assert server.url == "http://{}:{}/".format(*client.getpeername())
    # This would be refused if the server had taken the port on every address.
    socket.create_server(("127.0.0.2", server.port)).close()


def test_a_silent_client_holds_up_neither_others_nor_the_close(server):
    with socket.create_connection(("127.0.0.1", server.port)):
        assert ask(server, "localhost")[0] == 200
        server.close()
    assert "anypool-monitor" not in [thread.name for thread in threading.enumerate()]
    with monitor.serve(server.port) as again:
        assert ask(again, "localhost")[0] == 200


def test_a_bad_port_is_refused_by_name(server):
    with pytest.raises(OSError, match=f"cannot listen on 127.0.0.1:{server.port}") as caught:
        monitor.serve(server.port)
    assert caught.value.errno == errno.EADDRINUSE
    with pytest.raises(ValueError, match="port must be from 0 to 65535, not 65536"):
        monitor.serve(65536)
    with pytest.raises(TypeError, match="port must be an integer, not str"):
        monitor.serve("8000")


FORK = """
import io, os, socket, anypool.monitor
from anypool import _metrics
from anypool._reporting.report import report

pool = anypool.Pool(io.StringIO, name="db")
server = anypool.monitor.serve()
with pool.acquire():
    assert _metrics.read()["db"]["acquired"] == 1
    parent, child = socket.socketpair()
    if not (pid := os.fork()):
        [shown] = report()["pools"]
        assert (shown["leases"], _metrics.read()["db"]["acquired"]) == ([], 0)
        child.send(b"!")
        child.recv(1)
        server.close()
        os._exit(0)
child.close()
parent.recv(1)
server.close()
anypool.monitor.serve(server.port)  # the child has let go of it; and this must not hold up the exit
parent.send(b"!")
assert os.waitpid(pid, 0)[1] == 0
"""


@pytest.mark.needs("fork")
def test_a_forked_child_has_empty_pools_and_no_server():
    with running("-W", "ignore::DeprecationWarning", "-c", FORK) as (process, _):
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("module", "library"), [("prometheus", "prometheus_client"), ("otel", "opentelemetry")]
)
def test_an_exporter_without_its_library_names_the_extra(module, library):
    code = f"import sys; sys.modules[{library!r}] = None; import anypool.{module}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith(f"in a clone of anypool, run pip install '.[{module}]'\n")
