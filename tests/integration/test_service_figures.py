"""A service's figures, as a real Prometheus and a browser get them from real servers' workers."""

import json
import os
import re
import signal
import socket
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import celery
import pytest
from playwright.sync_api import expect
from servers import Redis, Server
from support import PATIENCE, run_together
from test_capped_recipes import service
from test_monitor_page import browser, card_of, page  # noqa: F401 (fixtures)

HERE = Path(__file__).parent
GUIDE = (HERE.parents[1] / "docs/guides/monitoring.md").read_text()
RULES = re.search(r"```yaml\n(.*?)```", GUIDE, re.S)
GUNICORN = "gunicorn --bind=fd://0 --no-control-socket"


def get(url):
    with urlopen(url, timeout=PATIENCE) as response:
        return response.read()


def poll_until(condition):
    """Gently, since each try is a request."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


def address_of(listener):
    return "{}:{}".format(*listener.getsockname())


def url_of(listener):
    return f"http://{address_of(listener)}"


class Prometheus(Server):
    """It has the docs' alerts, with seconds in place of their minutes.

    It takes five seconds to notice a target, so the tests share it, each with its own socket.
    """

    package = "prometheus"
    refuses_root = False
    stop_signal = signal.SIGKILL

    def __init__(self, listeners):
        super().__init__()
        self.unused, self.target = listeners, None
        rules = re.sub(r"for: \d+m", "for: 1s", re.sub(r"\[[25]m\]", "[3s]", RULES[1]))
        (self.folder / "rules.yml").write_text(rules)
        target = {"targets": [address_of(listener) for listener in listeners]}
        settings = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "service", "static_configs": [target]}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(settings))

    @property
    def address(self):
        return re.search(r'msg="Listening on" address=(\S+)', self.log())[1]

    def _command(self):
        options = "--config.file=prometheus.yml --storage.tsdb.path=data"
        return ["prometheus", *options.split(), "--web.listen-address=127.0.0.1:0"]

    def _is_ready(self):
        return all(words in self.log() for words in ("Listening on", "ready to receive"))

    def query(self, expression):
        answer = get(f"http://{self.address}/api/v1/query?{urlencode({'query': expression})}")
        found = json.loads(answer)["data"]["result"]
        return [series for series in found if series["metric"]["instance"] == self.target]

    def value(self, expression):
        return next((float(each["value"][1]) for each in self.query(expression)), None)

    def wait_for(self, expression, expected):
        began = time.monotonic()
        poll_until(lambda: self.value(expression) == expected)
        print(f"{expression} was {expected} after {time.monotonic() - began:.2f} s")

    def check_that_no_counter_fell(self):
        counters = self.query('{__name__=~"anypool_.*_(total|count|sum|bucket)"}[1h]')
        assert len(counters) > 30
        for series in counters:
            values = [float(value) for _, value in series["values"]]
            assert values == sorted(values), series["metric"]


@pytest.fixture(scope="module")
def prometheus():
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket()) for _ in range(4)]
        for listener in listeners:
            listener.bind(("127.0.0.1", 0))
        yield stack.enter_context(Prometheus(listeners))


@pytest.fixture
def listener(prometheus):
    with prometheus.unused.pop() as listener:
        listener.listen()
        prometheus.target = address_of(listener)
        yield listener
    prometheus.check_that_no_counter_fell()


@pytest.fixture
def run(tmp_path, listener):
    """Runs a module, with the listener as its standard input."""

    @contextmanager
    def run(command, variable="ANYPOOL_STATS_DIR", **more):
        folder = tmp_path / command.split()[0]
        for each in folder, tmp_path / "stats":
            each.mkdir(exist_ok=True)
        path = os.pathsep.join(filter(None, [str(HERE / "programs"), os.getenv("PYTHONPATH")]))
        environment = {variable: str(tmp_path / "stats"), "PYTHONPATH": path, **more}
        with service(command, folder, environment, listener) as process:
            yield process

    return run


def load(listener, count):
    """From four clients, each of which also scrapes. Gives the pids that answered."""
    url, workers = url_of(listener), set()

    def ask(*_):
        seen = []
        for _ in range(count // 20):
            workers.update(int(get(url)) for _ in range(5))
            text = get(f"{url}/metrics").decode()
            seen += map(float, re.findall(r"^anypool_acquired_total\S+ (\S+)", text, re.M))
        assert len(seen) == count // 20
        assert seen == sorted(seen)

    run_together(4, ask)
    return workers


def test_gunicorn_with_workers_that_come_and_go_beside_prometheus_clients_own_files(
    run, listener, prometheus
):
    command = f"{GUNICORN} --workers=4 --preload --max-requests=25 service_site:wsgi"
    with run(command, "PROMETHEUS_MULTIPROC_DIR"):
        prometheus.wait_for("anypool_acquired_total", 0)
        assert len(load(listener, 400)) > 12
        prometheus.wait_for("anypool_acquired_total", 400)
        assert prometheus.value("requests_total") == 400


def test_uvicorn_with_a_worker_that_is_killed(run, listener, prometheus):
    with run("uvicorn --fd=0 --workers=2 --lifespan=off --no-access-log service_site:asgi"):
        prometheus.wait_for("anypool_max_size", 4)
        workers = load(listener, 200)
        prometheus.wait_for("anypool_acquired_total", 200)
        os.kill(workers.pop(), signal.SIGKILL)
        load(listener, 200)
        prometheus.wait_for("anypool_acquired_total", 400)
        prometheus.wait_for("anypool_max_size", 4)


def test_celery_with_children_that_end_after_a_few_tasks(run, prometheus):
    command = "celery -A service_site worker -c 2 --max-tasks-per-child=4 --without-mingle"
    with (
        Redis() as redis,
        run(command, CELERY_BROKER_URL=redis.url),
        run(f"{GUNICORN} service_site:wsgi"),
        celery.Celery(broker=redis.url) as client,
    ):
        prometheus.wait_for("anypool_acquired_total", 0)
        for _ in range(18):
            client.send_task("work")
        prometheus.wait_for("anypool_acquired_total", 18)
        assert prometheus.value("anypool_created_total") >= 5


def test_each_alert_fires_for_its_own_trouble_and_the_page_names_the_worker_that_leaks(
    run,
    listener,
    prometheus,
    page,  # noqa: F811
):
    def fired():
        alerts = prometheus.query('count_over_time(ALERTS{alertstate="firing"}[1h])')
        return {(each["metric"]["alertname"], each["metric"]["pool"]) for each in alerts}

    def every_worker_has_seen_the_leak():
        overview = json.loads(get(f"{url_of(listener)}/pools?format=json"))
        if "may have leaked" in json.dumps(overview["processes"]):
            answered.add(overview["pid"])
        return len(answered) == 4

    with run(f"{GUNICORN} --workers=4 troubled_site:wsgi"):
        prometheus.wait_for('anypool_max_size{pool="PoolLeaking"}', 32)
        leaker, answered = int(get(f"{url_of(listener)}/leak")), set()
        poll_until(lambda: any(run_together(4, lambda *_: every_worker_has_seen_the_leak())))

        page.goto(f"{url_of(listener)}/pools")
        card = card_of(page, "PoolLeaking")
        expect(card.locator(".health")).to_contain_text(f"In pid {leaker}: A lease may have leaked")
        expect(card.locator(".processes h3")).to_have_text("Processes 4, 1 in trouble")
        expect(card.locator(".processes li").first).to_contain_text(f"pid {leaker}")
        expect(card.locator(".leases .overdue")).to_contain_text(f"pid {leaker}")
        expect(card.locator(".waits .summary")).to_have_text("1 lease, 0 timeouts")
        expect(card.locator(".cap-label")).to_have_text("cap 32")
        expect(card_of(page, "healthy").locator(".health")).to_contain_text("of 32 in use")
        expect(card_of(page, "PoolBackendFailing").locator(".errors")).to_contain_text("4 proc")
        expect(page.locator("#process")).to_have_text("4 processes")
        expect(page.locator("#scope")).to_be_hidden()
        page.set_viewport_size({"width": 320, "height": 600})
        assert page.evaluate("document.documentElement.scrollWidth") == 320

        expected = {(name, name) for name in re.findall(r"alert: (\w+)", RULES[1])}
        poll_until(lambda: len(fired()) >= len(expected))
        assert fired() == expected
