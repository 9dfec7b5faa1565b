"""Who holds a connection: its berth while it is in the pool, and its borrower alone while lent.

The core keeps a resource alive for as long as it is lent. So the resource is the berth, and a lent
connection is moved out of it and carries the lease. A connection that is dropped and never put back
then takes its lease with it, and the pool gets the place back.
"""

import os
from typing import Any, TypeAlias

from psycopg import AsyncConnection, Connection

from .._async_lease import AsyncLease
from .._core import Lease

AnyConnection: TypeAlias = Connection[Any] | AsyncConnection[Any]
AnyLease: TypeAlias = "Lease[Berth] | AsyncLease[Berth]"

LEASE = "_anypool_lease"
"""The lease's key in a lent connection's `__dict__`."""


class Berth:
    __slots__ = ("__weakref__", "connection", "made_at", "pid")

    def __init__(self, connection: AnyConnection | None, made_at: float) -> None:
        self.connection: Any = connection
        self.made_at = made_at
        self.pid = os.getpid()

    @property
    def inherited(self) -> bool:
        """The session is then the parent's, and nothing may be sent on it, not even a goodbye."""
        return self.pid != os.getpid()


def is_lent(connection: AnyConnection, lease: AnyLease) -> bool:
    """False once it has been put back, which with `close_returns` a `close` does."""
    return connection.__dict__.get(LEASE) is lease
