"""A live, read-only page on the process's pools. With `?format=json`, the data behind it.

Mount `wsgi_app` or `asgi_app` behind the application's own login, or call `serve`.
"""

from ._apps import asgi_app, wsgi_app
from ._server import Server, serve

__all__ = ["Server", "asgi_app", "serve", "wsgi_app"]
