"""Finds leases that a piece of code did not end."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._core import Core
from .._host import Host


def _review_tracing() -> None:
    for host in Host.every.members():
        host.review_tracing()


@contextmanager
def no_leaks() -> Iterator[None]:
    """Raise AssertionError if a lease taken in the block is still out at its end, or was dropped.

    It covers every pool in the process, and names the line that took each lease.
    """
    earlier = {lease for host in Host.every.members() for lease in host.core.sites.copy()}
    lenders: dict[Core, str] = {}
    Host.audits = [*Host.audits, lenders]
    _review_tracing()
    try:
        yield
    finally:
        Host.audits = [audit for audit in Host.audits if audit is not lenders]
        _review_tracing()
    leaks = [
        f"{pool}: a lease taken by {site} "
        + ("was dropped" if lease in core.dropped else "is still out")
        for core, pool in lenders.copy().items()
        for lease, site in core.sites.copy().items()
        if lease not in earlier
    ]
    if leaks:
        raise AssertionError("\n".join(leaks))
