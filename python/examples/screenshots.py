"""A web service that takes screenshots of one site's pages, with a pool of browsers.

    SITE=http://localhost:8080 uvicorn --app-dir python/examples screenshots:app
    curl -o about.png localhost:8000/screenshot/about.html

It needs fastapi, uvicorn and playwright, and a Chromium: /usr/bin/chromium, or $CHROMIUM.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from urllib.parse import quote

import anyio
from fastapi import FastAPI, Request, Response
from playwright.async_api import Browser, Route, async_playwright
from playwright.async_api import Error as BrowserError

import anypool

SITE = os.environ["SITE"].rstrip("/") + "/"
CHROMIUM = os.environ.get("CHROMIUM", "/usr/bin/chromium")


async def is_connected(browser: Browser) -> bool:
    return browser.is_connected()


async def close_pages(browser: Browser) -> None:
    """As the pool's `reset`, this runs to its end even if the request is cancelled."""
    for context in browser.contexts:
        await context.close()


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
    async with async_playwright() as playwright:

        async def launch() -> Browser:
            return await playwright.chromium.launch(executable_path=CHROMIUM)

        async with anypool.AsyncPool(
            launch,
            validate=is_connected,
            reset=close_pages,
            name="browsers",
            min_idle=1,
            max_size=2,
            max_waiters=20,
            max_uses=50,  # a browser grows with every page
            validate_after=0,  # the check is free
            discard_on_interrupt=False,  # a page cut short spoils only its own context
        ) as browsers:
            yield {"browsers": browsers}


app = FastAPI(lifespan=lifespan)


def browsers_of(request: Request) -> anypool.AsyncPool[Browser]:
    browsers: anypool.AsyncPool[Browser] = request.state.browsers
    return browsers


async def keep_to_site(route: Route) -> None:
    """Redirects are refused too, since the browser would follow one without asking again."""
    with suppress(BrowserError):
        if route.request.url.startswith(SITE):
            response = await route.fetch(max_redirects=0)
            if "location" not in response.headers:
                await route.fulfill(response=response)
                return
    with suppress(BrowserError):  # the page may have been closed meanwhile
        await route.abort()


async def render(browsers: anypool.AsyncPool[Browser], path: str) -> Response:
    try:
        async with browsers.acquire() as browser:
            # A script could open connections that no route sees.
            page = await browser.new_page(java_script_enabled=False)
            await page.context.route("**", keep_to_site)
            await page.goto(SITE + quote(path))
            return Response(await page.screenshot(), media_type="image/png")
    except BrowserError:
        return Response("The page could not be rendered.", HTTPStatus.BAD_GATEWAY)
    except anypool.PoolError:
        return Response("No browser is free.", HTTPStatus.SERVICE_UNAVAILABLE)


async def cancel_on_disconnect(request: Request, scope: anyio.CancelScope) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


@app.get("/screenshot/{path:path}")
async def screenshot(request: Request, path: str) -> Response:
    response = Response(status_code=HTTPStatus.NO_CONTENT)  # for a client that has left
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cancel_on_disconnect, request, tasks.cancel_scope)
        response = await render(browsers_of(request), path)
        tasks.cancel_scope.cancel()
    return response


@app.get("/stats")
async def stats(request: Request) -> dict[str, object]:
    now = browsers_of(request).stats()
    return {
        "idle": now.idle,
        "in_use": now.in_use,
        "waiting": now.waiting,
        "acquired": now.acquired,
        "destroyed_by": {reason: count for reason, count in now.destroyed_by.items() if count},
    }
