"""Playwright's sync API works only on the thread that started it, which ThreadBound sees to."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import sync_playwright
from support import PATIENCE

from anypool import Pool, ThreadBound


class Renderer:
    def __init__(self):
        self._playwright = sync_playwright().start()
        self._browser = self._playwright.chromium.launch(executable_path="/usr/bin/chromium")

    def title_of(self, html):
        with self._browser.new_page() as page:
            page.set_content(html)
            return page.title()

    def close(self):
        self._browser.close()
        self._playwright.stop()


def test_threads_share_a_browser_that_none_of_them_started(caplog):
    def work(title):
        with pool.acquire() as bound:
            return bound.call(Renderer.title_of, f"<title>{title}</title>")

    with Pool(lambda: ThreadBound(Renderer), max_size=1) as pool, ThreadPoolExecutor(4) as threads:
        assert "".join(threads.map(work, "abcdef")) == "abcdef"
        assert pool.close(PATIENCE)
    assert pool.stats().created == 1
    assert caplog.records == []
