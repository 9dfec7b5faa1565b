"""All that the page shows, as data for JSON."""

import math
import os
import socket
from dataclasses import asdict, fields
from time import monotonic, time
from typing import Any

from .. import AsyncKeyedPool, AsyncPool, KeyedPool, Pool
from .._base import BasePool, Keyed, pools
from .._core import lib
from .._host import Host
from ._health import Symptoms, Trouble, diagnose

_LEASES_SHOWN = 5

_KINDS = Pool, AsyncPool, KeyedPool, AsyncKeyedPool
"""A pool's own class may be private, as an adapter's is."""


def _describe(pool: BasePool) -> dict[str, Any]:
    host: Host = pool._own_host()
    stats, leases, journal = pool.stats(), pool.leases(_LEASES_SHOWN), host.crew.journal
    label = f"pool '{pool.name}': "
    troubles = [
        Trouble(one.kind, one.message.removeprefix(label), one.times, monotonic() - one.at)
        for one in journal.entries
    ]
    symptoms = Symptoms(
        stats=stats,
        longest=leases[0] if leases else None,
        longest_wait=lib.anp_core_longest_wait(host.pointer),
        troubles=troubles,
        failures_in_a_row=journal.failures_in_a_row,
        keyed=isinstance(pool, Keyed),
        closed=pool.closed,
        stranded=getattr(host.crew, "stranded", False),
    )
    counts = {field.name: getattr(stats, field.name) for field in fields(stats)}
    waits = [
        {"up_to": bound if bound < math.inf else None, "count": count}
        for bound, count in stats.wait_histogram.items()
    ]
    return {
        # Pickles share an identity, and a later pool may get the same address.
        "id": f"{abs(hash((pool._identity, id(pool)))):x}",
        "name": pool.name,
        "kind": next(kind.__name__ for kind in _KINDS if isinstance(pool, kind)),
        "closed": symptoms.closed,
        "health": diagnose(symptoms)._asdict(),
        "stats": counts | {"wait_histogram": waits},
        "leases": [asdict(lease) for lease in leases],
        "errors": [trouble._asdict() for trouble in troubles],
    }


def report() -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "time": time(),
        "pools": [_describe(pool) for pool in pools()],
    }
