"""A host: one core in one process, with the callbacks and the workers that serve that core."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .._binding import Core, Finalizable, Ticket, address_of, ffi, lib
from .._binding.keys import Choice, Token
from .._cap.global_cap import CapView, read_cap_view
from .._util.arguments import NEVER
from .._util.registry import Registry
from .block_errors import BlockErrors
from .callbacks import Callbacks
from .config import Config
from .keys import Keys
from .statuses import error_for
from .workers import Workers

if TYPE_CHECKING:
    from .items import Items

CLOSE_TIMEOUT = 5.0


class Host(Finalizable, ABC):
    """Held by the pool and by each live lease. When the host is collected, the core is closed.

    What the binding needs of each kind of host is declared in `_binding/hosts.pyi`.
    """

    instances: ClassVar[Registry["Host"]] = Registry()
    lease_trackers: ClassVar[list[dict[Core, str]]] = []
    """While this list is not empty, every lease is traced, and each dict in the list collects the
    cores, with their labels.
    """

    caller_kind: ClassVar[str]
    capabilities: int = 0
    """The ANP_HAS_ flags that the config does not show."""
    workers: Workers
    keys: Keys
    items: "Items"
    """In a pool of items, the same object as `keys`."""
    token: Callable[[Any], Token | Choice | None]

    def __init__(self, config: Config, pointer: Any = None) -> None:
        self.config = config
        resets = config.reset is not None or bool(self.capabilities & lib.ANP_HAS_RESET)
        validates = config.validate is not None or bool(self.capabilities & lib.ANP_HAS_VALIDATE)
        self.pointer = pointer or config.new_core(
            self.capabilities | lib.ANP_HAS_RESET * resets | lib.ANP_HAS_VALIDATE * validates
        )
        """It does not keep the core alive, so hold the host for as long as a call uses it."""
        self.core = Core(
            address_of(self.pointer), self.caller_kind, resets, "destroy" in config.inline
        )
        if config.opener:
            self.core.hold_entries()
        default_ms = lib.anp_core_acquire_timeout_ms(self.pointer)
        self.default_timeout: float = math.inf if default_ms == NEVER else default_ms / 1000
        block_errors = BlockErrors(config, resets=resets, validates=validates)
        self.callbacks = Callbacks(config, block_errors)
        self.ending_for = block_errors.ending_for
        self.join_waiters = self.callbacks.create_errors.join
        if config.has_items:
            from .items import Items  # here, so that `import anypool` does not import it

            self.callbacks.keys = self.keys = self.items = Items(config, self.core, self.pointer)
            self.token = self.items.choose
        elif config.keyed:
            self.callbacks.keys = self.keys = Keys(config, self.core, self.pointer)
            self.token, self.live_tokens = self.keys.of, self.keys.references
        self.workers = self._new_workers()
        self.instances.add(self)
        self.update_tracing()
        if clock := config.options.get("clock"):
            clock._hosts.add(self)

    def _finalise(self) -> None:
        # This may run on any thread, in the middle of any code, so it must not wait.
        if hasattr(self, "workers") and not self.core.inherited:
            self.workers.hold_callbacks(self.callbacks)
            self.begin_close()

    @classmethod
    def adapt(cls, config: Config) -> Config:
        """Removes any option that this kind of host refuses, since an override is for all pools."""
        return config

    @abstractmethod
    def _new_workers(self) -> Workers: ...

    def check_can_block(self) -> None:
        """Raises if `run_due_pass` could never return."""

    @abstractmethod
    def run_due_pass(self) -> None: ...

    async def run_due_pass_async(self) -> None:
        import asyncio  # here, so that `import anypool` does not import it

        await asyncio.to_thread(self.run_due_pass)

    @abstractmethod
    def close_and_drain(self) -> None:
        """Closes the pool and, if this host can block, waits for its idle resources to go."""

    def renewed(self) -> Self:
        """An empty host with the same configuration, for a forked child or the next event loop."""
        pointer = lib.anp_core_renew(self.pointer, self.core.outlived_loop)
        if not pointer:
            raise MemoryError
        fresh = type(self)(self.config, pointer)
        if not self.core.inherited:
            lib.anp_core_inherit_totals(pointer, self.pointer)
            fresh.workers.journal = self.workers.journal
        if self.config.keyed:
            fresh.keys.inherit(self.keys)
        return fresh

    def begin_close(self) -> None:
        lib.anp_core_close(self.pointer)

    def is_closed(self) -> bool:
        return bool(lib.anp_core_is_closed(self.pointer))

    def failure(self, ticket: Ticket, status: int) -> Exception:
        """The exception for a ticket that has failed."""
        report = ffi.from_buffer("anp_report *", ticket.report())
        error = error_for(status, self.workers.describe(report, ticket.token))
        cause = self.callbacks.create_errors.find(report.error.code, ticket.token)
        if cause is not None:
            error.__cause__ = cause
        return error

    def join_cap(self) -> None:
        """Starts a pool that has something to tell the other members of its cap."""
        if self.config.options.get("global_cap") and not self.is_closed():
            self.start_if_possible()

    @abstractmethod
    def start_if_possible(self) -> None: ...

    def cap_view(self) -> CapView | None:
        """None for a pool without a global cap."""
        cap = self.config.options.get("global_cap")
        return read_cap_view(cap, self.pointer) if cap else None

    def update_tracing(self) -> None:
        leak_timeout = self.config.options.get("leak_timeout")
        self.core.set_tracing(bool(self.lease_trackers) or leak_timeout is not None)
        for tracker in self.lease_trackers:
            tracker[self.core] = self.workers.label
