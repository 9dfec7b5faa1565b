"""Waits for a descriptor, which on Windows must be a socket."""

import select
from typing import Any


def _poll(descriptors: list[Any], events: int, limit: float | None) -> set[Any]:
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, events)
    return {ready for ready, _ in poller.poll(None if limit is None else limit * 1000)}


def wait_for_events(descriptor: Any, events: int, limit: float | None) -> bool:
    """`events` are as for `poll`, which Windows lacks. False if `limit` seconds pass first."""
    return bool(_poll([descriptor], events, limit))


def wait_until_any_readable(descriptors: list[Any], limit: float | None) -> set[Any]:
    """Returns those that are, which is none if `limit` seconds pass first."""
    if not hasattr(select, "poll"):  # Windows, whose select takes a descriptor of any number
        return set(select.select(descriptors, [], [], limit)[0])
    return _poll(descriptors, select.POLLIN, limit)


def wait_until_readable(descriptor: Any, limit: float | None = None) -> bool:
    """Returns False if `limit` seconds pass first."""
    return bool(wait_until_any_readable([descriptor], limit))
