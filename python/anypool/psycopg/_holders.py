"""Who holds a connection: a ConnectionHolder while it is idle, and only its borrower while lent.

The core keeps a resource alive for as long as it is lent. So the pooled resource is the holder. A
lent connection is moved out of its holder, and carries the lease. If the borrower drops the
connection without returning it, the lease is dropped too, and the pool gets the place back.
"""

import os
from typing import Any, TypeAlias

from psycopg import AsyncConnection, Connection

from .. import AsyncLease, Lease

AnyConnection: TypeAlias = Connection[Any] | AsyncConnection[Any]
AnyLease: TypeAlias = "Lease[ConnectionHolder] | AsyncLease[ConnectionHolder]"

# Keys in a connection's `__dict__`.
CHECKOUT = "_anypool_checkout"
_PID = "_anypool_pid"


class ConnectionHolder:
    __slots__ = ("connection", "made_at")

    def __init__(self, connection: AnyConnection | None, made_at: float) -> None:
        self.connection: Any = connection
        self.made_at = made_at
        if connection is not None:
            connection.__dict__[_PID] = os.getpid()


class Checkout:
    """One use of a connection, from `getconn` to `putconn`. Closing the pool takes its lease."""

    __slots__ = ("lease",)
    lease: AnyLease

    def take_lease(self) -> "AnyLease | None":
        """If `putconn` and `close` race, only one of them gets the lease."""
        try:
            lease = self.lease
            del self.lease
        except AttributeError:
            return None
        return lease


def is_inherited(connection: AnyConnection) -> bool:
    """Whether the parent process opened it. If so, nothing may be sent on it, even to close it."""
    return bool(connection.__dict__[_PID] != os.getpid())


def is_lent(connection: AnyConnection, checkout: Checkout) -> bool:
    """False once the connection has been returned. With `close_returns`, `close` returns it."""
    return connection.__dict__.get(CHECKOUT) is checkout
