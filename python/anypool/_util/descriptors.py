"""Waits for a descriptor, which on Windows must be a socket."""

import select
from typing import Any


def wait_for_events(descriptor: Any, events: int, limit: float | None) -> bool:
    """`events` are as for `poll`, which Windows lacks. False if `limit` seconds pass first."""
    poller = select.poll()
    poller.register(descriptor, events)
    return bool(poller.poll(None if limit is None else limit * 1000))


def wait_until_readable(descriptor: Any, limit: float | None = None) -> bool:
    """Returns False if `limit` seconds pass first."""
    if not hasattr(select, "poll"):  # Windows, whose select takes a descriptor of any number
        return bool(select.select([descriptor], [], [], limit)[0])
    return wait_for_events(descriptor, select.POLLIN, limit)
