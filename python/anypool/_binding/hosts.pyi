"""All that python/binding calls, reads or sets on a pool or a host. Only mypy reads this file."""

from collections.abc import Callable, Hashable
from threading import Thread
from typing import Any, Protocol, TypeAlias
from weakref import ref

from .._util.arguments import Duration, Timeout
from . import Ticket
from .keys import Choice, Token

Failure: TypeAlias = tuple[int, bytes]

class AnyPool(Protocol):
    @property
    def name(self) -> str: ...
    def _prepare(self, timeout: Timeout, head_start: Duration = ..., /) -> None:
        """Checks arguments that are not plain numbers, and replaces a host that is out of date."""

class AnyHost(Protocol):
    live_tokens: dict[Hashable, ref[Token]]
    """Only a keyed pool's host has this, and `token`, which is for a key that is not in it."""
    token: Callable[[Any], Token | Choice | None]
    """In a pool of items it is `Items.choose`."""
    def caller(self) -> object:
        """The running task or greenlet. It is called only after `Core.use_tasks`."""
    def own_name(self) -> str | None:
        """The name of the running thread or task, for an `Origin`."""
    def ending_for(self, error: BaseException, /) -> tuple[int, bytes, int, int]:
        """For an error that has left a block: an anp_ending, the name of the error's class, an
        anp_judgement, and the milliseconds for which the key is to rest, or -1.
        """

class HostForThreads(AnyHost, Protocol):
    def own_thread(self) -> Thread | None: ...
    def wait_for_lease(
        self, ticket: Ticket, timeout: Timeout, head_start: Duration = ..., /
    ) -> None:
        """Queues the ticket, and returns once it has been granted a lease."""
    def run_job(self, ticket: Ticket, /) -> None:
        """Runs the inline job that the ticket has been given."""
    def validate(self, resource: object, /) -> Failure | None:
        """Checks a resource from the cache inline. The core has no job for such a check."""
    def reset(self, resource: object, raised: BaseException = ..., /) -> Failure | None: ...

class HostForTasks(AnyHost, Protocol):
    loop_mark: object
    """The binding sets this, to keep alive the object by which it knows the pool's loop."""
    def running_loop(self) -> object: ...
    def enter_loop(self) -> object:
        """Returns the running task. Raises if the pool belongs to another loop."""
    def destroy_without_loop(self, resource: object, /) -> object: ...
