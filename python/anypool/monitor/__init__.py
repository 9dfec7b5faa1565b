"""A live, read-only page on the pools of a process or a service. With `?format=json`, its data.

Mount `wsgi_app` or `asgi_app` behind the application's own login, or call `serve`.
"""

from .._reporting import switch as _switch
from ._apps import asgi_app, wsgi_app
from ._server import Server, serve

__all__ = ["Server", "asgi_app", "serve", "wsgi_app"]

_switch.allow_prometheus_directory()
