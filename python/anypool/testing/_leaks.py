"""Finds leases that a piece of code did not end."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._lowlevel import unended_leases


@contextmanager
def no_leaks() -> Iterator[None]:
    """Raise AssertionError if a lease taken in the block is still out at its end, or was dropped.

    It covers every pool in the process, and names the line that took each lease.
    """
    with unended_leases() as leaks:
        yield
    if leaks:
        raise AssertionError("\n".join(leaks))
