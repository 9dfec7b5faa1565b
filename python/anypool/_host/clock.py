"""A clock that a test moves by hand."""

from contextlib import ExitStack
from typing import NoReturn, Protocol

from .._binding import Core, ffi, lib
from .._util.arguments import Duration, milliseconds
from .._util.registry import Registry


class _Host(Protocol):
    """What the clock needs of a `Host`."""

    core: Core

    def check_can_block(self) -> None: ...
    def run_due_pass(self) -> None: ...
    async def run_due_pass_async(self) -> None: ...


class ManualClock:
    """Stands in for the monotonic clock, for ages and the eviction schedule.

    It starts at 0 and is exact to the millisecond. Waits, back-off and `callback_timeout` stay in
    real time.
    """

    __module__ = "anypool.testing"

    def __init__(self) -> None:
        pointer = lib.anypool_clock_new()
        if not pointer:
            raise MemoryError
        self._pointer = ffi.gc(pointer, lib.anypool_clock_free)
        self._hosts: Registry[_Host] = Registry()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a ManualClock cannot be pickled, nor can a pool that has one")

    @property
    def now(self) -> float:
        """Seconds since the clock was made."""
        now_ms: int = lib.anypool_clock_now_ms(self._pointer)
        return now_ms / 1000

    def advance(self, seconds: Duration) -> None:
        """Move forward, and run one pass in each pool where one has fallen due.

        Returns as `Pool.evict` does, once the work of those passes has been tried.
        """
        hosts = self._own_hosts()
        for host in hosts:
            host.check_can_block()
        self._move(seconds)
        # An ExitStack runs every callback, so the other pools get their pass even if one pool times
        # out.
        with ExitStack() as passes:
            for host in hosts:
                passes.callback(host.run_due_pass)

    async def advance_async(self, seconds: Duration) -> None:
        """`advance`, for use on an event loop."""
        import asyncio  # here, so that `import anypool` does not import it

        self._move(seconds)
        passes = [host.run_due_pass_async() for host in self._own_hosts()]
        for outcome in await asyncio.gather(*passes, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def _own_hosts(self) -> list[_Host]:
        return [host for host in self._hosts.members() if not host.core.inherited]

    def _move(self, seconds: Duration) -> None:
        if not lib.anp_clock_move(self._pointer, milliseconds("seconds", seconds)):
            raise ValueError(
                f"seconds must be zero or more, and within 100 years in all, not {seconds!r}"
            )

    def __repr__(self) -> str:
        return f"<ManualClock at {self.now} s>"
