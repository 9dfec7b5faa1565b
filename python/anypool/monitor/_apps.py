"""The monitor as a WSGI and as an ASGI application."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from ._responses import respond


def wsgi_app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """The monitor, to mount under any path. It has no login of its own."""
    method = environ["REQUEST_METHOD"]
    status, headers, body = respond(method, environ.get("QUERY_STRING", "")).as_answer_to(method)
    start_response(f"{status.value} {status.phrase}", headers)
    return [body]


async def asgi_app(
    scope: Mapping[str, Any],
    receive: Callable[[], Awaitable[Any]],
    send: Callable[[Any], Awaitable[None]],
) -> None:
    """The monitor, to mount under any path. It has no login of its own."""
    match scope["type"]:
        case "http":
            method, query = scope["method"], scope["query_string"].decode("latin-1")
            status, headers, body = respond(method, query).as_answer_to(method)
            encoded = [(name.lower().encode(), value.encode()) for name, value in headers]
            await send({"type": "http.response.start", "status": status.value, "headers": encoded})
            await send({"type": "http.response.body", "body": body})
        case "lifespan":
            for stage in "startup", "shutdown":
                await receive()
                await send({"type": f"lifespan.{stage}.complete"})
        case "websocket":
            await receive()
            await send({"type": "websocket.close"})
        case other:
            raise ValueError(f"the monitor does not speak the ASGI protocol {other!r}")
