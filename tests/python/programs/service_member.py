"""One process of a service. It runs each line of its input, and answers with a line of JSON."""

import io
import json
import logging
import os
import sys

import anypool

warnings = []
handler = logging.Handler(logging.WARNING)
handler.emit = lambda record: warnings.append(record.getMessage())
logging.getLogger("anypool").addHandler(handler)

pool = anypool.Pool(io.StringIO, name="db", max_size=4)


def use(times=1, pool=pool):
    for _ in range(times):
        pool.acquire().release()


def use_once(name):
    with anypool.Pool(io.StringIO, name=name) as brief:
        use(1, brief)


def figures():
    """What a scrape gives. Like a scrape, it publishes first."""
    from anypool._reporting import service, switch

    return service.figures(switch.named_directory())


def overview():
    from anypool.monitor import wsgi_app

    request = {"REQUEST_METHOD": "GET", "QUERY_STRING": "format=json"}
    return json.loads(b"".join(wsgi_app(request, lambda status, headers: None)))


def in_child(work):
    if not (child := os.fork()):
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0


for line in sys.stdin:
    *statements, last = json.loads(line).split("; ")
    exec("\n".join(statements))
    print(json.dumps(eval(last), default=repr), flush=True)
