"""A kit for testing code that uses a pool. docs/guides/testing.md shows it at work."""

from .._lowlevel import ManualClock, no_leaks
from ._fake import Call, FakeFactory, FakeResource, Hang
from ._override import override

__all__ = ["Call", "FakeFactory", "FakeResource", "Hang", "ManualClock", "no_leaks", "override"]
