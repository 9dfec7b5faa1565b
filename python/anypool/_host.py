"""One core in one process, with the factory and the crew that serve it."""

import asyncio
import math
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar, Self

from ._core import Core, Mortal, Ticket, address_of, ffi, lib
from ._crew import Crew, error_for
from ._factory import Factory
from ._keys import Tokens
from ._recipe import Recipe
from ._registry import Registry
from ._units import NEVER

CLOSE_TIMEOUT = 5.0

_PLUMBING = ("anypool", "contextlib", "asyncio", "sqlalchemy", "django")


def _borrower(frame: FrameType) -> FrameType:
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PLUMBING:
        frame = frame.f_back
    return frame


class Host(Mortal, ABC):
    """Held by the pool and by each live lease. When the last of them goes, the core is closed.

    The C types call `caller`, `site`, `token`, `judge`, `reset` and `wait_for_lease`.
    """

    every: ClassVar[Registry["Host"]] = Registry()
    audits: ClassVar[list[dict[Core, str]]] = []
    """While there are any, every lease is traced, and each collects the cores that lend."""

    traits: int = 0
    crew: Crew

    def __init__(self, recipe: Recipe, pointer: Any = None) -> None:
        self.recipe = recipe
        self.pointer = pointer or recipe.new_core(self.traits)
        self.core = Core(address_of(self.pointer), self._resets_in_release())
        default_ms = lib.anp_core_acquire_timeout_ms(self.pointer)
        self.default_timeout: float = math.inf if default_ms == NEVER else default_ms / 1000
        self.factory = Factory(recipe)
        self.judge = self.factory.judge
        if recipe.keyed:
            self.tokens = Tokens()
            self.token = self.tokens.of
        self.crew = self._new_crew()
        self.every.add(self)
        self.review_tracing()
        if clock := recipe.options.get("clock"):
            clock._hosts.add(self)

    def _finalise(self) -> None:
        # Only a signal: this runs on any thread, in the middle of anything.
        if hasattr(self, "crew") and not self.core.inherited:
            self.crew.keep(self.factory)
            self.begin_close()

    @abstractmethod
    def _resets_in_release(self) -> bool: ...

    @abstractmethod
    def _new_crew(self) -> Crew: ...

    @abstractmethod
    def _own_name(self) -> str:
        """Words such as "thread 'crawl-2'" for the running code."""

    @abstractmethod
    def check_can_block(self) -> None:
        """Raises if `run_due_pass` could never return."""

    @abstractmethod
    def run_due_pass(self) -> None: ...

    async def run_due_pass_async(self) -> None:
        await asyncio.to_thread(self.run_due_pass)

    @abstractmethod
    def retire(self) -> None:
        """Closes, and if it can, waits for the idle resources to be destroyed."""

    def renewed(self) -> Self:
        """An empty host, for a forked child."""
        pointer = lib.anp_core_renew(self.pointer)
        if not pointer:
            raise MemoryError
        return type(self)(self.recipe, pointer)

    def begin_close(self) -> None:
        lib.anp_core_close(self.pointer)

    def is_closed(self) -> bool:
        return bool(lib.anp_core_is_closed(self.pointer))

    def failure(self, ticket: Ticket, status: int) -> Exception:
        """The exception for a ticket that has failed."""
        report = ffi.new("anp_report *")
        ffi.memmove(report, ticket.report(), ffi.sizeof("anp_report"))
        error = error_for(status, self.crew.describe(report))
        if (cause := self.factory.create_error(report.error.code, ticket.token)) is not None:
            error.__cause__ = cause
        return error

    def review_tracing(self) -> None:
        leak_timeout = self.recipe.options.get("leak_timeout")
        self.core.set_tracing(bool(self.audits) or leak_timeout is not None)

    def site(self) -> str:
        """Who is taking a lease, and where."""
        core = self.core
        for audit in self.audits:
            audit[core] = self.crew.label
        # A dropped lease's site is kept for its event, and no more events than this can be queued.
        if len(core.dropped) > lib.ANP_MAX_QUEUED_EVENTS:
            core.sites.pop(core.dropped.pop(0), None)
        frame = _borrower(sys._getframe())
        return f"{self._own_name()} at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
