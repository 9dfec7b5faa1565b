"""The monitor's page in Chromium, from its own server and mounted in applications."""

import math
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest
import uvicorn
from capped import broken_cap, new_cap, rival
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright
from processes import running
from support import PATIENCE, in_thread, queue_waiter, use, wait_for_stats

import anypool
from anypool import monitor

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "python/examples/demo.py"
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium")


@pytest.fixture
def page(browser):
    """It must raise nothing, break none of its policy, and ask no other host for anything."""
    complaints, hosts = [], set()
    with browser.new_page() as page:
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("console", lambda line: complaints.append(line.text))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield page
    assert [text for text in complaints if not text.startswith("Failed to load resource")] == []
    assert len(hosts) == 1


@pytest.fixture
def server():
    with monitor.serve() as server:
        yield server


def card_of(page, name):
    return page.locator("article").filter(has=page.get_by_text(name, exact=True))


def heights(card, series):
    """Of one of the chart's areas, from left to right, in hundredths of the chart."""
    outline = card.locator(f"path.{series}").get_attribute("d")
    base, *levels = map(float, re.findall(r"[ML][-\d.]+ ([-\d.]+)", outline))
    return [base - level for level in levels]


def test_it_follows_a_burst_and_the_eviction_after_it(page, server, anypool_factory, anypool_clock):
    options = {"min_idle": 1, "max_size": 4, "idle_timeout": 60, "clock": anypool_clock}
    with anypool_factory.pool(name="burst", **options) as pool:
        page.goto(server.url)
        card = card_of(page, "burst")
        legend = card.locator(".legend b")
        expect(legend).to_have_text(["0", "1", "0", "0"])

        with ExitStack() as held:
            for _ in range(4):
                held.enter_context(pool.acquire())
            waiters = [queue_waiter(pool) for _ in range(3)]
            expect(legend).to_have_text(["4", "0", "0", "3"])
            expect(card.locator(".health")).to_contain_text("too small for this load: 4 of 4")
            expect(card.locator(".leases li")).to_have_count(4)
        for waiter in waiters:
            waiter.result(PATIENCE).release()
        expect(legend).to_have_text(["0", "4", "0", "0"])

        anypool_clock.advance(60)
        expect(legend).to_have_text(["0", "1", "0", "0"])
        expect(card.locator(".destroyed li")).to_have_text(["idle3"])
        expect(card.locator(".health")).to_have_text("All is well: 0 of 4 in use.")
        expect(card.locator(".waits h3")).to_contain_text(f"{pool.stats().waited}, of ")
        idle = heights(card, "idle")
        assert (idle[0], max(idle), idle[-1]) == (17.5, 70, 17.5)
        assert (max(heights(card, "in-use")), max(heights(card, "waiting"))) == (70, 30)
    expect(card).to_have_count(0)


def test_without_a_directory_it_says_so_and_adds_up_the_processes_that_have_answered(page, server):
    def answer_as_another(route):
        route.fulfill(json=route.fetch().json() | {"pid": 1})

    with anypool.Pool(str, name="twins") as pool, anypool.Pool(str, name="twins"), pool.acquire():
        page.goto(server.url)
        card = card_of(page, "twins")
        expect(page.locator("#scope")).to_contain_text("only the processes that have answered")
        expect(card.locator(".health")).to_have_text("All is well: 1 of 16 in use.")
        page.route("**/?format=json", answer_as_another, times=1)
        expect(card.locator(".health")).to_have_text("All is well: 2 of 32 in use.")
        expect(card.locator(".processes h3")).to_have_text("Processes 2, with 4 pools of this name")


def test_it_shows_how_many_spares_are_wanted(page, server, anypool_factory):
    with anypool_factory.pool(name="ahead", spares=2):
        page.goto(server.url)
        expect(card_of(page, "ahead")).to_contain_text("2 spares wanted")


def test_it_shows_a_leak_and_a_failing_backend_from_before_it_was_opened(
    page, server, anypool_factory, anypool_clock
):
    leaky = anypool_factory.pool(name="leaky", leak_timeout=10, clock=anypool_clock)
    with leaky, leaky.acquire(), anypool_factory.pool(name="failing") as failing:
        anypool_clock.advance(45)
        anypool_factory.fail_next("create", ConnectionRefusedError("port 5432"))
        with pytest.raises(anypool.CreateError):
            failing.acquire()
        page.goto(server.url)

        card = card_of(page, "leaky")
        expect(card.locator(".health")).to_contain_text("A lease may have leaked")
        lease = re.compile(r"45 s\s*thread 'MainThread' test_monitor_page\.py:\d+")
        expect(card.locator(".leases .overdue")).to_have_text(lease)

        card = card_of(page, "failing")
        expect(card).to_have_attribute("data-level", "critical")
        expect(card.locator(".health")).to_contain_text("The backend is failing")
        expect(card.locator(".errors li")).to_contain_text("ConnectionRefusedError: port 5432")


def test_names_and_errors_stay_text_and_fit_a_phone(page, server, anypool_factory):
    with anypool_factory.pool(name=MARKUP, leak_timeout=60) as pool:
        anypool_factory.fail_next("reset", OSError(f"</script>{MARKUP}{'x' * 300}"))
        use(pool)
        with in_thread(pool.acquire, name=MARKUP * 5).result(PATIENCE):
            wait_for_stats(pool, destroyed=1)
            page.set_viewport_size({"width": 320, "height": 600})
            page.goto(server.url)
            card = card_of(page, MARKUP)
            for part in ".name", ".leases li", ".errors li":
                expect(card.locator(part)).to_contain_text(MARKUP)
            expect(page.locator("nav")).to_contain_text(MARKUP)
            assert page.locator("img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_it_lists_keys_against_their_caps_and_the_weight_against_the_budget(page, server):
    options = {"weight": int, "max_weight": 10**18, "max_per_key": 4}
    with anypool.KeyedPool(str, name="models", **options) as pool, anypool.Pool(str, name="plain"):
        pool.set_key_limits(25 * 10**16, max_size=2)
        pool.acquire(999_999_999).release()
        with pool.acquire(25 * 10**16):
            page.goto(server.url)
            keys = card_of(page, "models").locator(".keys")
            expect(keys.locator("bdi")).to_have_text(["key 1", "key 2"])
            expect(keys.locator(".use")).to_have_text(["1 of 2 in use", "0 of 4 in use"])
            notes = ["weight 250P · 1 lease", "1 idle · weight 1G · 1 lease"]
            expect(keys.locator(".summary")).to_have_text(notes)
            expect(keys.locator(".budget")).to_have_text("Weight 250P of 1E")
            expect(keys.locator(".budget i")).to_have_attribute("style", "width: 25%;")
            expect(keys.locator(".in-use").first).to_have_attribute("style", "width: 50%;")
            expect(card_of(page, "plain").locator(".keys")).to_be_hidden()


def test_a_failing_keys_text_stays_text_and_fits_a_phone(page, server):
    with anypool.KeyedPool(int, name="hosts", describe_key=str) as pool:
        pool.acquire("7").release()
        key = MARKUP + "x" * 300
        pool.set_key_limits(key, max_size=1)  # or the pool would soon forget the key
        with pytest.raises(anypool.CreateError):
            pool.acquire(key)
        page.set_viewport_size({"width": 320, "height": 600})
        page.goto(server.url)
        card = card_of(page, "hosts")
        expect(card.locator(".health")).to_contain_text(f"creation for key '{MARKUP}")
        expect(card.locator(".key-name")).to_contain_text([MARKUP, "7"])
        expect(card.locator(".key-name b")).to_have_text(["failing", ""])
        expect(card.locator(".keys .budget")).to_be_hidden()
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_it_lists_items_as_text_and_says_when_all_are_resting(page, server, anypool_clock):
    key = MARKUP + "x" * 300
    options = {"name": "keys", "describe_key": str, "clock": anypool_clock}
    with anypool.ItemPool([key, "b"], **options) as pool, anypool.Pool(str, name="plain"):
        for _ in range(3):
            pool.acquire(among=[key]).release()
        pool.acquire(among=["b"]).discard()
        pool.rest(key, math.inf)
        pool.rest("b", 45)
        page.set_viewport_size({"width": 320, "height": 600})
        page.goto(server.url)
        card = card_of(page, "keys")
        expect(card.locator(".health")).to_contain_text("All 2 items are resting")
        items = card.locator(".items")
        expect(items.locator("h3")).to_have_text("Items 2, 2 resting, 1 failing")
        expect(items.locator("bdi")).to_contain_text([MARKUP, "b"])
        expect(items.locator("b")).to_have_text(["resting for good", "resting for 45 s, failing"])
        expect(items.locator(".use")).to_have_text(["75% of the load", "25% of the load"])
        expect(card.locator(".keys")).to_be_hidden()
        expect(card_of(page, "plain").locator(".items")).to_be_hidden()
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_it_joins_the_items_of_the_pools_that_share_a_name(page, server, anypool_clock):
    one, other = (anypool.ItemPool(["a", "b"], name="twin", clock=anypool_clock) for _ in range(2))
    with one, other, one.acquire(among=["a"]), other.acquire(among=["a"]):
        for _ in range(2):
            other.acquire(among=["b"]).release()
        one.rest("b", 30)
        page.goto(server.url)
        items = card_of(page, "twin").locator(".items")
        expect(items.locator("h3")).to_have_text("Items 2, 1 resting")
        expect(items.locator("bdi")).to_have_text(["item 1", "item 2"])
        expect(items.locator(".use")).to_have_text(["50% of the load"] * 2)
        notes = [
            "2 borrowers · 2 leases",
            "resting for 30 s in 1 of 2 pools 0 borrowers · 2 leases",
        ]
        expect(items.locator(".summary")).to_have_text(notes)


def test_it_lists_the_holders_of_a_global_cap_as_text_and_fits_a_phone(page, server, tmp_path):
    cap = new_cap(tmp_path, 4, MARKUP + "x" * 300)
    with rival(cap, MARKUP) as other, rival(cap, "own") as pool, anypool.Pool(str, name="plain"):
        with other.acquire(), other.acquire(), other.acquire(), pool.acquire():
            waiter = queue_waiter(pool)
            page.set_viewport_size({"width": 320, "height": 600})
            page.goto(server.url)
            card = page.locator("article").filter(has_text="Its global cap is full")
            expect(card.locator(".health")).to_contain_text("Its global cap is full: 4 of 4")
            permits = card.locator(".permits")
            expect(permits.locator("h3")).to_have_text(f"Global cap {cap.name}")
            expect(permits.locator(".budget")).to_have_text("4 of 4 held, 1 waited for, 2 pools")
            expect(permits.locator(".host")).to_have_text([socket.gethostname()] * 2)
            expect(permits.locator(".pool")).to_have_text([MARKUP, "own"])
            expect(permits.locator(".use")).to_have_text(["3 held", "1 held"])
            expect(permits.locator(".summary")).to_have_text(["", "this pool · waits for 1"])
            expect(permits.locator(".own i")).to_have_attribute("style", "width: 25%;")
            expect(permits.locator(".trouble")).to_be_hidden()
            expect(card_of(page, "plain").locator(".permits")).to_be_hidden()
            assert page.locator("img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 320
        waiter.result(PATIENCE).release()


def test_it_says_that_a_caps_store_is_failing(page, server, tmp_path):
    with rival(broken_cap(tmp_path)) as pool:
        with pytest.raises(anypool.PoolError):
            pool.acquire()
        page.goto(server.url)
        card = card_of(page, "rival")
        expect(card.locator(".health")).to_contain_text("grants no permits: its store")
        expect(card.locator(".trouble")).to_be_visible()


def test_it_says_when_the_server_has_gone_and_carries_on_when_it_is_back(page, server):
    with anypool.Pool(object, name="steady"):
        page.goto(server.url)
        expect(card_of(page, "steady")).to_be_visible()
        server.close()
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")
        expect(card_of(page, "steady")).to_be_visible()
        with monitor.serve(server.port):
            expect(page.get_by_role("alert")).to_be_hidden()


class Quiet(WSGIRequestHandler):
    timeout = 1  # a browser may open a connection that it never uses

    def log_message(self, *_):
        pass


@contextmanager
def wsgi_site(app):
    with make_server("127.0.0.1", 0, app, handler_class=Quiet) as site:
        in_thread(site.serve_forever, 0.01)
        try:
            yield f"http://127.0.0.1:{site.server_port}"
        finally:
            site.shutdown()


def test_behind_a_login_it_keeps_the_query_and_says_when_that_is_refused(page):
    tokens = ["token=a%26b"]

    def guarded(environ, start_response):
        if any(token in environ["QUERY_STRING"] for token in tokens):
            return monitor.wsgi_app(environ, start_response)
        start_response("302 Found", [("Location", "/login")])
        return []

    with anypool.Pool(object, name="guarded"), wsgi_site(guarded) as site:
        page.goto(f"{site}/admin/caf%C3%A9/pools?token=a%26b#top")
        expect(card_of(page, "guarded")).to_be_visible()
        tokens.clear()
        expect(page.get_by_role("alert")).to_contain_text("The server wants a new login.")


def test_it_works_mounted_in_fastapi(page):
    app = FastAPI()
    app.mount("/admin/pools", monitor.asgi_app)
    site = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with anypool.Pool(object, name="mounted"), socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        serving = in_thread(site.run, [listener])
        try:
            page.goto(f"http://127.0.0.1:{port}/admin/pools/")
            expect(card_of(page, "mounted")).to_be_visible()
        finally:
            site.should_exit = True
            serving.result(PATIENCE)


DJANGO = """
import django.conf, django.test, anypool.monitor
from django.contrib.admin.views.decorators import staff_member_required
from django.http import HttpResponse
from types import SimpleNamespace

django.conf.settings.configure()
{view}
request = django.test.RequestFactory().get("/pools", dict(format="json"))
request.user = SimpleNamespace(is_active=True, is_staff=True)
response = pools(request)
assert (response.status_code, response["Content-Type"]) == (200, "application/json")
assert response.content.endswith(b'"pools": []}}')
"""


def test_the_django_view_in_the_docs_works():
    guide = (ROOT / "docs/guides/monitoring.md").read_text()
    view = re.search(r"@staff.*?(?=```)", guide, re.S)[0]
    with running("-c", DJANGO.format(view=view)) as (process, _):
        assert process.wait(PATIENCE) == 0


def test_the_demo_prints_the_monitors_address_and_ends_at_ctrl_c(page):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, DEMO, "--monitor"], **pipes) as demo:
        try:
            page.goto(next(filter(None, map(re.compile(r"http://\S+").search, demo.stdout)))[0])
            expect(page.locator(".name")).to_have_text(["sqlite", "tools"])
            demo.send_signal(signal.SIGINT)
            assert (demo.communicate(timeout=PATIENCE)[1], demo.returncode) == ("", 0)
        finally:
            demo.kill()
