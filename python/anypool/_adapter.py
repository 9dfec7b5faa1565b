"""A pool whose factory is written in C.

C threads make, check and destroy its resources, and never call into Python. The pump still wakes
the callers, and one Python thread, the messenger, delivers the events.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar, cast

from ._core import Core, Ticket, address_of, ffi, lib
from ._factory import Factory
from ._pool import Pool
from ._recipe import Options, Recipe
from ._thread_host import ThreadHost
from ._threads import ThreadCrew

T = TypeVar("T")

_RETRY_MS = 50


class Adapter(ABC):
    """Describes a C factory, and stands in a recipe where `create` would.

    A core keeps its adapter until the factory's last callback has returned, even at exit.
    """

    validates: bool
    resets: bool
    wrap: Callable[[int], object]
    """Makes a lease's resource from a handle's address."""
    revoke: object = None
    """A capsule of an anp_py_revoke."""

    @abstractmethod
    def __call__(self, factory: Any, options: Options) -> None:
        """Fills in an `anypool_factory *` for one core, which will have these options."""


class AdapterCrew(ThreadCrew):
    _workers_wait_for = lib.ANP_WAIT_EVENTS

    def __init__(self, core: Core, pointer: Any, factory: Factory) -> None:
        super().__init__(core, pointer, factory)
        self._has_messenger = False

    def close_at_exit(self) -> Callable[[float], object]:
        drain = super().close_at_exit()

        # A C thread's thread-local destructors would race with its library's own clean-up.
        def drain_and_join(limit: float) -> None:
            deadline = monotonic() + limit
            drain(limit)
            self.join(deadline)

        return drain_and_join

    def _answer_bell(self) -> bool:
        if not self._has_messenger:
            with suppress(RuntimeError):
                self._start_worker(Ticket(self.core))
                self._has_messenger = True
        return super()._answer_bell()

    def _longest_sleep_ms(self) -> int | None:
        """The bell does not ring for events, so the pump must come back by itself to try again."""
        return None if self._has_messenger else _RETRY_MS

    def _work(self, ticket: Ticket, *, stay: bool = True) -> None:
        """Nobody would replace a messenger that left for want of memory."""
        super()._work(ticket, stay=stay)
        while stay and not self.core.inherited and not lib.anp_core_is_finished(self.pointer):
            super()._work(ticket)

    def _disband(self) -> None:
        self.core.join_workers()
        super()._disband()


class AdapterHost(ThreadHost):
    def __init__(self, recipe: Recipe, pointer: Any = None) -> None:
        self._adapter = cast(Adapter, recipe.create)
        self.traits = lib.ANP_HAS_MESSENGER | lib.ANP_HAS_VALIDATE * self._adapter.validates
        super().__init__(recipe, pointer)

    def _resets_in_release(self) -> bool:
        return self._adapter.resets

    def _new_crew(self) -> ThreadCrew:
        self._refuse_async_callbacks()
        adapter = self._adapter
        factory = ffi.new("anypool_factory *", {"struct_size": ffi.sizeof("anypool_factory")})
        adapter(factory, cast(Options, self.recipe.options))
        self.core.adopt(address_of(factory), adapter.wrap, adapter.revoke, adapter)
        return AdapterCrew(self.core, self.pointer, self.factory)


class AdapterPool(Pool[T]):
    """A `Pool` in all but the threads that run its callbacks."""

    _host_type = AdapterHost

    def __init__(self, adapter: Adapter, options: Options) -> None:
        self._open(Recipe(adapter, None, None, None, options))


def not_built(module: str, library: str, debian_package: str) -> ImportError:
    return ImportError(
        f"{module} was not built, because {library} was not found when anypool was installed. "
        f"Install its headers and pkg-config (on Debian: apt install {debian_package} pkg-config), "
        "and then install anypool again: pip install --force-reinstall . in a clone.",
        name=module,
    )
