"""Playwright's sync API works only on the thread that started it, which ThreadBound sees to."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from support import PATIENCE

from anypool import Pool, ThreadBound


@contextmanager
def launch():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path="/usr/bin/chromium") as browser,
    ):
        yield browser
    assert not browser.is_connected()


def title_of(browser, html):
    with browser.new_page() as page:
        page.set_content(html)
        return page.title()


def test_threads_share_a_browser_that_none_of_them_started(caplog):
    def work(title):
        with pool.acquire() as bound:
            return bound.call(title_of, f"<title>{title}</title>")

    pool = Pool(lambda: ThreadBound.from_context(launch), max_size=1)
    with pool, ThreadPoolExecutor(4) as threads:
        assert "".join(threads.map(work, "abcdef")) == "abcdef"
        assert pool.close(PATIENCE)
    assert pool.stats().created == 1
    assert caplog.records == []
