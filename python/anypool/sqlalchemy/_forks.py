"""Keeps a forked child from ending the transactions of its parent.

A child that exits inside `with engine.begin()` leaves the block with an exception, and SQLAlchemy
then rolls back. On the parent's connection, that would undo the first half of the parent's work.
"""

import os
from typing import Any, NoReturn

from .. import PoolError
from .._databases.sockets import cut_off
from .._util.registry import Registry

pools: Registry[Any] = Registry()


class _Inherited:
    """Takes the place of a connection that was checked out at the fork."""

    def __init__(self, connection: object) -> None:
        self._parents = connection
        """Some drivers roll back when a connection is freed. The inherited core never lets go of
        the record that holds this, even at exit.
        """

    def _ignore(self) -> None:
        pass

    close = commit = rollback = terminate = _ignore

    def cursor(self, *arguments: object, **named: object) -> NoReturn:
        raise PoolError("the connection belongs to the parent process: check out another")


def _disown_checked_out() -> None:
    for pool in pools.members():
        for record in pool._leases.copy():
            if (connection := record.dbapi_connection) is not None:
                cut_off(getattr(connection, "driver_connection", connection))
                record.dbapi_connection = _Inherited(connection)
                if fairy := record.fairy_ref and record.fairy_ref():
                    fairy.dbapi_connection = record.dbapi_connection


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_checked_out)
