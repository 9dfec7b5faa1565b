"""The programs of the guides for API keys and replicas, against real servers."""

import re
import threading
from collections import Counter
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from time import monotonic
from types import SimpleNamespace
from urllib.error import HTTPError

import psycopg
import pytest
from servers import Postgres
from support import PATIENCE, in_thread, run_together, wait_until

import anypool

GUIDES = Path(__file__).parents[2] / "docs/guides"
THREADS = 6
QUERY = "SELECT host, pg_sleep(seconds) FROM delay"


def recipe(guide, blocks=1):
    """Runs the first blocks of code in a guide, and gives the names that they define."""
    page = (GUIDES / guide).read_text()
    names = {}
    for code in re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)[:blocks]:
        assert len(code.splitlines()) < 20
        exec(code, names)
    return SimpleNamespace(**names)


@pytest.fixture
def api(monkeypatch):
    """It notes each call, and refuses a key with the status that `refusals` has for it."""
    api = SimpleNamespace(calls=[], refusals={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            key = self.headers["Authorization"].removeprefix("Bearer ")
            api.calls.append(key)
            self.send_response_only(api.refusals.get(key, 200))
            self.send_header("Retry-After", "3600")
            self.end_headers()
            self.wfile.write(key.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("API_KEYS", "a b c")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        in_thread(server.serve_forever, 0.01)
        yield api
        server.shutdown()


def test_a_limited_key_and_a_revoked_one_each_get_one_call_and_fail_no_caller(api):
    api.refusals.update(a=429, b=401)
    program = recipe("api-keys.md")
    with program.keys as keys:
        assert [keys.run(program.ask) for _ in range(10)] == [b"c"] * 10
        assert Counter(api.calls) == {"a": 1, "b": 1, "c": 10}

        api.refusals["c"] = 429
        with pytest.raises(HTTPError, match="429") as refusal:
            keys.run(program.ask)
        refusal.value.close()
        with pytest.raises(anypool.PoolTimeout, match="resting"):
            keys.run(program.ask)
        assert len(api.calls) == 13


def test_at_a_fixed_rate_the_calls_with_one_key_begin_an_interval_apart(api):
    program = recipe("api-keys.md", blocks=2)
    moments = {key: [] for key in "abc"}

    def note_and_ask(key):
        moments[key].append(monotonic())
        program.ask_in_time(key)

    with program.keys as keys:
        run_together(12, lambda _: keys.run(note_and_ask))
    gaps = [later - earlier for own in moments.values() for earlier, later in pairwise(own)]
    assert len(api.calls) == 12
    assert min(gaps) >= 0.099


class Load:
    """Threads that query without a pause, and catch nothing."""

    def __init__(self, query):
        self._query, self._answers, self._stop = query, [], threading.Event()
        self._threads = [in_thread(self._work) for _ in range(THREADS)]

    def _work(self):
        while not self._stop.is_set():
            [(host, _)] = self._query(QUERY)
            self._answers.append(host)

    def until(self, condition):
        """Returns how many answers each host gave meanwhile, which `condition` is also given."""
        first = len(self._answers)

        def holds():
            for thread in self._threads:
                if thread.done():
                    thread.result()
            return condition(Counter(self._answers[first:]))

        wait_until(holds)
        return Counter(self._answers[first:])

    def close(self):
        self._stop.set()
        for thread in self._threads:
            thread.result(PATIENCE)


def execute(server, statement):
    with psycopg.connect(server.address) as connection:
        connection.execute(statement)


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        servers = run_together(3, lambda _: stack.enter_context(Postgres()))
        for server in servers:
            execute(
                server, f"CREATE TABLE delay AS SELECT '{server.folder}' AS host, 0.005 AS seconds"
            )
        yield servers


@pytest.fixture
def trial(servers, monkeypatch):
    """Three replicas under load. The test harms one, which must be in use again at the end."""
    hosts = [str(server.folder) for server in servers]
    monkeypatch.setenv("DATABASE_URL", servers[0].address)
    monkeypatch.setenv("REPLICA_HOSTS", " ".join(hosts))
    program = recipe("replicas.md")
    victim, host = servers[1], hosts[1]

    def all_serve(answers):
        return all(answers[each] >= 20 for each in hosts)

    with program.replicas as pool, ExitStack() as stack:
        load = Load(program.query)
        stack.callback(load.close)
        stack.callback(victim.thaw)
        load.until(all_serve)
        yield SimpleNamespace(server=victim, host=host, load=load, stats=lambda: pool.stats(host))
        load.until(all_serve)
        assert pool.stats().failing == 0


def many(answers):
    return answers.total() >= 300


def test_a_replica_that_stops_fails_no_caller_and_is_used_again_once_it_is_back(trial):
    trial.server.stop()
    try:
        trial.load.until(lambda _: trial.stats().failing)
        trial.load.until(many)
        assert trial.stats().failing
    finally:
        trial.server.start()


def test_a_replica_that_restarts_fails_no_caller(trial):
    trial.server.restart()
    trial.load.until(lambda _: trial.stats().destroyed)


def test_a_frozen_replica_catches_at_most_four_callers(trial):
    trial.server.freeze_all()
    trial.load.until(lambda _: trial.stats().slow or trial.stats().failing)
    trial.load.until(many)
    assert trial.stats().in_use <= 4
    trial.server.thaw()


def test_a_slow_replica_gets_few_calls_until_it_is_fast_again(trial):
    execute(trial.server, "UPDATE delay SET seconds = 0.5")
    try:
        trial.load.until(lambda _: trial.stats().slow)
        answers = trial.load.until(many)
        assert answers[trial.host] < answers.total() / 20
    finally:
        execute(trial.server, "UPDATE delay SET seconds = 0.005")
