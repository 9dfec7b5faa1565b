"""A WSGI application whose pool is full and busy in gunicorn's master when that forks."""

import os

from kit import Recorded, start_borrowers
from support import fill

import anypool

pool = anypool.Pool(Recorded, max_size=2)
fill(pool, 2)
start_borrowers(pool, 3, daemon=True)


def application(_, start_response):
    with pool.acquire() as resource:
        start_response("200 OK", [])
        return [f"{os.getpid()} {resource.maker}".encode()]
