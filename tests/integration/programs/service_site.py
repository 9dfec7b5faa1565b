"""One service with a pool, for gunicorn, uvicorn or Celery."""

import io
import os

import prometheus_client
from prometheus_client.multiprocess import MultiProcessCollector

import anypool
import anypool.monitor
from anypool.prometheus import PoolCollector

pool = anypool.Pool(io.StringIO, name="db", max_size=2)
requests = prometheus_client.Counter("requests", "Counted by prometheus_client itself.")
registry = prometheus_client.CollectorRegistry()
registry.register(PoolCollector())
if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
    MultiProcessCollector(registry)


def work():
    with pool.acquire():
        requests.inc()


def answer(path):
    if path == "/metrics":
        return prometheus_client.generate_latest(registry)
    work()
    return b"%d" % os.getpid()


def wsgi(environ, start_response):
    if environ["PATH_INFO"] == "/pools":
        return anypool.monitor.wsgi_app(environ, start_response)
    start_response("200 OK", [("Content-Type", "text/plain; version=0.0.4")])
    return [answer(environ["PATH_INFO"])]


async def asgi(scope, receive, send):
    headers = [(b"content-type", b"text/plain; version=0.0.4"), (b"connection", b"close")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": answer(scope["path"])})


if "CELERY_BROKER_URL" in os.environ:
    import celery

    app = celery.Celery()
    app.task(name="work")(work)
