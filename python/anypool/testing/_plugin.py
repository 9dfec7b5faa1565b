"""The pytest plugin. It is only fixtures, so it changes nothing for a test that asks for none."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from . import FakeFactory, ManualClock, no_leaks, override


@pytest.fixture
def anypool_clock() -> ManualClock:
    """A ManualClock, to pass as `clock=` to a pool or to `anypool_override`."""
    return ManualClock()


@pytest.fixture
def anypool_factory() -> Iterator[FakeFactory]:
    """A FakeFactory, whose hanging calls are resumed when the test ends."""
    factory = FakeFactory()
    yield factory
    factory.heal()


@pytest.fixture
def anypool_override() -> Iterator[Callable[..., None]]:
    """A function that applies `anypool.testing.override` for the rest of the test."""
    with ExitStack() as overrides:

        def apply(**options: Any) -> None:
            overrides.enter_context(override(**options))

        yield apply


@pytest.fixture
def anypool_no_leaks() -> Iterator[None]:
    """Fails the test if a lease that it took is still out or was dropped, and names the line."""
    with no_leaks():
        yield
