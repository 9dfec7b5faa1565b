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

# Keys in a connection's `__dict__`.
LOAN = "_anypool_loan"
_PID = "_anypool_pid"


class Berth:
    __slots__ = ("connection", "made_at")

    def __init__(self, connection: AnyConnection | None, made_at: float) -> None:
        self.connection: Any = connection
        self.made_at = made_at
        if connection is not None:
            connection.__dict__[_PID] = os.getpid()


class Loan:
    """From `getconn` to `putconn`. It outlasts its lease if the pool is closed in between."""

    __slots__ = ("lease",)
    lease: AnyLease

    def take_lease(self) -> "AnyLease | None":
        """Of a `putconn` and a `close` that race, one gets it."""
        try:
            lease = self.lease
            del self.lease
        except AttributeError:
            return None
        return lease


def is_inherited(connection: AnyConnection) -> bool:
    """The session is then the parent's, and nothing may be sent on it, not even a goodbye."""
    return bool(connection.__dict__[_PID] != os.getpid())


def is_lent(connection: AnyConnection, loan: Loan) -> bool:
    """False once it has been put back, which with `close_returns` a `close` does."""
    return connection.__dict__.get(LOAN) is loan
