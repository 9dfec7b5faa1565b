"""A pool whose factory is written in C. `anypool.pq` and `anypool.native` are built on it.

C threads create, check and destroy its resources, and never call into Python. The notifier thread
still wakes the callers, and Python workers deliver the events.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._binding import Ticket, address_of, ffi, lib
from .._binding.keys import Token
from .._errors import CreateError
from .._host.callbacks import Callbacks
from .._host.config import Config, Options
from .._observing.events import Event
from .._threads.host import ThreadHost
from .._threads.pool import Pool
from .._threads.workers import ThreadWorkers

T = TypeVar("T")


class Adapter(ABC):
    """Describes a C factory. It takes the place of `create` in a Config.

    A core keeps its adapter until the factory's last callback has returned, even at exit.
    """

    capabilities: int
    """ANP_HAS_VALIDATE and ANP_HAS_RESET, if the factory has those callbacks."""
    wrap: Callable[[int], object]
    """Makes a lease's resource from a handle's address."""
    revoke: object = None
    """A capsule of an anp_py_revoke."""

    @abstractmethod
    def __call__(self, factory: Any, options: Options) -> None:
        """Fills in an `anypool_factory *` for one core, which will have these options."""


class AdapterWorkers(ThreadWorkers):
    def read_event(self, callbacks: Callbacks, raw: Any, token: Token | None) -> Event | None:
        """The C threads cannot ask `fail_fast_on`, so it is asked here, a moment later."""
        event = super().read_event(callbacks, raw, token)
        is_failure = raw.kind == lib.ANYPOOL_EVENT_CREATE_FAILED
        if event and is_failure and callbacks.is_permanent(CreateError(event.message)):
            lib.anp_core_fail_permanently(self.pointer)
        return event

    def _shut_down(self) -> None:
        """The C threads must end before the process does, or their thread-local destructors would
        race with the library's own clean-up. Exit waits for the thread that runs this.
        """
        self.core.join_workers()
        super()._shut_down()


class AdapterHost(ThreadHost):
    def __init__(self, config: Config, pointer: Any = None) -> None:
        self._adapter = cast(Adapter, config.create)
        self.capabilities = self._adapter.capabilities
        super().__init__(config, pointer)

    def run_job(self, ticket: Ticket) -> None:
        ticket.run_native_job()

    def _new_workers(self) -> ThreadWorkers:
        adapter = self._adapter
        factory = ffi.new("anypool_factory *", {"struct_size": ffi.sizeof("anypool_factory")})
        adapter(factory, cast(Options, self.config.options))
        self.core.attach_factory(address_of(factory), adapter.wrap, adapter.revoke, adapter)
        return AdapterWorkers(self.core, self.pointer, self.callbacks)


class AdapterPool(Pool[T]):
    """A `Pool` whose callbacks are C functions, run by C threads. Pickles name this module."""

    _host_type = AdapterHost

    def __init__(self, adapter: Adapter, options: Options) -> None:
        self._open(Config(adapter, None, None, None, options))

    def __repr__(self) -> str:
        """Users know it only as a Pool."""
        return super().__repr__().replace(type(self).__name__, Pool.__name__, 1)


def not_built(module: str, library: str, debian_package: str) -> ImportError:
    if sys.platform == "win32":
        return ImportError(
            f"{module} does not work on Windows, because its adapter needs POSIX. "
            "Use anypool.Pool with a Python driver or with ctypes.",
            name=module,
        )
    return ImportError(
        f"{module} was not built: it is built only from source, and only if {library} is found. "
        f"Install its headers and pkg-config (on Debian: apt install {debian_package} pkg-config), "
        "and then run pip install --force-reinstall --no-cache-dir on anypool's sdist or a clone.",
        name=module,
    )
