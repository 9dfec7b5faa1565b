"""The FastAPI example, under a real uvicorn and with real browsers."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import PATIENCE, in_thread, wait_until

EXAMPLES = Path(__file__).parents[2] / "python/examples"
PNG = b"\x89PNG"


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append(self.path)
        if self.path.startswith("/slow"):
            site.closing.wait()
            return
        self.send_response(302 if self.path == "/redirect" else 200)
        if self.path == "/redirect":
            self.send_header("Location", site.elsewhere)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        embedded = f'<img src="{site.elsewhere}"><iframe src="{site.elsewhere}"></iframe>'
        self.wfile.write(b"<h1>Hello</h1>" + embedded.encode() * (self.path == "/embed"))

    def log_message(self, *_):
        pass


@contextmanager
def serve_pages(elsewhere=""):
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as site:
        site.url = f"http://127.0.0.1:{site.server_port}"
        site.requests, site.closing, site.elsewhere = [], threading.Event(), elsewhere
        in_thread(site.serve_forever, 0.01)
        try:
            yield site
        finally:
            site.closing.set()
            site.shutdown()


class Service:
    def __init__(self, port, folder):
        self._port = port
        self._folder = folder.encode()

    def send(self, path):
        client = http.client.HTTPConnection("127.0.0.1", self._port, timeout=2 * PATIENCE)
        client.request("GET", path)
        return client

    def get(self, path):
        with closing(self.send(path)) as client:
            response = client.getresponse()
            return response.status, response.read()

    def renders(self, page):
        status, body = self.get(f"/screenshot/{page}")
        return status == 200 and body.startswith(PNG)

    def stats(self):
        return json.loads(self.get("/stats")[1])

    def processes(self):
        """The command of each process that has this service's temporary folder, by its id."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                command = (process / "cmdline").read_bytes()
                if self._folder in command or self._folder in (process / "environ").read_bytes():
                    found[int(process.name)] = command
        return found

    def browsers(self):
        return [
            pid
            for pid, command in self.processes().items()
            if b"--remote-debugging-pipe" in command and b"--type=" not in command
        ]


@pytest.fixture
def other_site():
    with serve_pages() as site:
        yield site


@pytest.fixture
def site(other_site):
    with serve_pages(elsewhere=other_site.url) as site:
        yield site


@pytest.fixture
def service(site, tmp_path):
    """At the end it must stop cleanly, and leave no process."""
    log = tmp_path / "log"
    # Not under tmp_path, which is too long for the name of the browser's socket.
    with tempfile.TemporaryDirectory() as folder:
        with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
            service = Service(listener.getsockname()[1], folder)
            options = ["--app-dir", EXAMPLES, "--fd", str(listener.fileno()), "--no-access-log"]
            server = subprocess.Popen(
                [sys.executable, "-m", "uvicorn", *options, "screenshots:app"],
                env=os.environ | {"SITE": site.url, "TMPDIR": folder, "HOME": folder},
                pass_fds=[listener.fileno()],
                stdout=output,
                stderr=output,
            )
        try:
            assert service.stats()["idle"] == 1
            yield service
            server.terminate()
            server.wait(PATIENCE)
            wait_until(lambda: not service.processes())
        finally:
            server.kill()
            server.wait()
            for pid in service.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            print(log.read_text())
    assert "Application shutdown complete" in log.read_text()
    assert "Traceback" not in log.read_text()


def test_a_browser_is_recycled_after_50_pages(service):
    [first] = service.browsers()
    assert all(service.renders("page") for _ in range(49))
    assert service.browsers() == [first]
    assert service.renders("page")
    wait_until(lambda: service.stats()["destroyed_by"] == {"uses": 1})
    assert service.renders("page")
    assert first not in service.browsers()


def test_it_outlives_a_killed_browser_and_clients_that_leave(service, site):
    [victim] = service.browsers()
    request = in_thread(service.get, "/screenshot/slow")
    wait_until(lambda: "/slow" in site.requests)
    os.kill(victim, signal.SIGKILL)
    assert request.result(PATIENCE)[0] == 502
    assert service.renders("page")
    wait_until(lambda: service.stats()["destroyed_by"] == {"invalid": 1})

    clients = [service.send("/screenshot/slow-too") for _ in range(5)]
    wait_until(lambda: site.requests.count("/slow-too") == 2 and service.stats()["waiting"] == 3)
    for client in clients:
        client.close()
    wait_until(lambda: service.stats()["idle"] == 2)
    assert service.renders("page")
    assert service.stats()["destroyed_by"] == {"invalid": 1}


def test_it_fetches_nothing_from_another_site(service, site, other_site):
    address = other_site.url.removeprefix("http://")
    for path in [other_site.url, f"/{address}", f"@{address}", "embed"]:
        assert service.renders(path)
    assert service.get("/screenshot/redirect")[0] == 502
    assert {"/embed", "/redirect"} < set(site.requests)
    assert other_site.requests == []
