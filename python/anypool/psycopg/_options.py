"""Turns psycopg_pool's arguments into anypool's options."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from .._lowlevel import (
    Options,
    TuningOptions,
    check_names,
    compatible_pool,
)
from .._util.arguments import count, seconds

_ARGUMENTS = {
    "name": "name",
    "min_idle": "min_size",
    "max_size": "max_size",
    "acquire_timeout": "timeout",
    "max_waiters": "max_waiting",
    "idle_timeout": "max_idle",
    "max_lifetime": "max_lifetime",
    "max_creating": "num_workers",
}

new_inner = partial(compatible_pool, grow_singly=True, expire_on_return=True)

_SHORTEST_BACKOFF = 0.05
_LONGEST_BACKOFF = 5.0


def check_extra(names: Iterable[str]) -> None:
    check_names(names)
    for name in names:
        if name in _ARGUMENTS:
            raise TypeError(f"{name} is set by the pool's own argument {_ARGUMENTS[name]}")
        if name not in TuningOptions.__annotations__:
            raise TypeError(f"{name} is not for a psycopg pool")


def options_for(pool: Any, extra: TuningOptions) -> Options:
    max_idle, max_lifetime, reconnect_timeout, timeout = (
        max(seconds(name, getattr(pool, name)), 0)
        for name in ("max_idle", "max_lifetime", "reconnect_timeout", "timeout")
    )
    if count("max_waiting", pool.max_waiting or 0) < 0:
        raise ValueError(f"max_waiting must be zero or more, not {pool.max_waiting}")
    count("num_workers", pool.num_workers)
    options: Options = {
        "name": str(pool.name),
        "min_idle": pool.min_size,
        "max_size": pool.max_size,
        "max_waiters": pool.max_waiting or None,
        "idle_timeout": max_idle,
        "hard_idle_timeout": None,
        "max_creating": pool.num_workers,
        "fail_fast": False,
        # reconnect_failed is called only after a failed attempt. With this back-off, the call is at
        # most 5% late.
        "max_backoff": max(_SHORTEST_BACKOFF, min(reconnect_timeout / 20, _LONGEST_BACKOFF)),
    }
    if max_lifetime > 0:
        options["max_lifetime"] = max_lifetime
        # psycopg_pool lends in FIFO order, so every connection is used and expires. anypool lends
        # in LIFO order, so a connection may stay idle and needs this limit.
        options["hard_idle_timeout"] = max_lifetime + max_idle
    else:
        options["max_uses"] = 1
    if extra.get("global_cap"):  # each request passes its timeout, but this one bounds the tenure
        options["acquire_timeout"] = timeout
    return {**options, **extra}
