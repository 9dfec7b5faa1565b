"""The answer to a request, whichever kind of server it came through."""

import base64
import hashlib
import json
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from .._reporting.report import report
from .._reporting.switch import named_directory


class Response(NamedTuple):
    status: HTTPStatus
    headers: list[tuple[str, str]]
    body: bytes

    def as_answer_to(self, method: str) -> "Response":
        return self._replace(body=b"") if method == "HEAD" else self


def _response(status: HTTPStatus, kind: str, text: str, *more: tuple[str, str]) -> Response:
    body = text.encode()
    headers = [
        ("Content-Type", kind),
        ("Content-Length", str(len(body))),
        ("Cache-Control", "no-store"),
        ("X-Content-Type-Options", "nosniff"),
    ]
    return Response(status, [*headers, *more], body)


def refusal(status: HTTPStatus, reason: str, *headers: tuple[str, str]) -> Response:
    return _response(status, "text/plain; charset=utf-8", f"{reason}\n", *headers)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@cache
def _page() -> tuple[str, str]:
    """The page, and a policy that lets it run its own script and style and nothing else."""
    html, style, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text(encoding="utf-8")
        for suffix in ("html", "css", "js")
    )
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'self'; require-trusted-types-for 'script'"
    )
    return html.format(style=style, script=script), policy


def _overview() -> dict[str, Any]:
    if directory := named_directory():
        from .._reporting import service  # here, so that only those who publish pay for it

        return service.overview(directory)
    own = report()
    return {"processes": [own], "totals": None} | own


def respond(method: str, query: str) -> Response:
    """Ignores the path, so that it works behind any mount point or proxy."""
    if method not in ("GET", "HEAD"):
        allowed = "Allow", "GET, HEAD"
        return refusal(HTTPStatus.METHOD_NOT_ALLOWED, "The monitor is read-only.", allowed)
    match parse_qs(query).get("format", ["html"])[-1].lower():
        case "html":
            html, policy = _page()
            header = "Content-Security-Policy", policy
            return _response(HTTPStatus.OK, "text/html; charset=utf-8", html, header)
        case "json":
            return _response(HTTPStatus.OK, "application/json", json.dumps(_overview()))
        case _:
            return refusal(HTTPStatus.BAD_REQUEST, "The format must be html or json.")
