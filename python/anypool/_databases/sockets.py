"""Finds a database connection's socket, and keeps forked children from using it."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from .._util.registry import Registry

_FILENO_GETTERS: tuple[Callable[[Any], Any], ...] = (
    attrgetter("fileno"),  # psycopg, psycopg2 and mysqlclient
    attrgetter("_usock.fileno"),  # pg8000
    attrgetter("_sock.fileno"),  # PyMySQL
    attrgetter("_socket.sock.fileno"),  # MySQL Connector
    lambda connection: connection._transport.get_extra_info("socket").fileno,  # asyncpg
)


def descriptor_of(connection: Any) -> int | None:
    """None if the driver does not expose its socket, or the connection is closed."""
    for getter in _FILENO_GETTERS:
        try:
            descriptor = getter(connection)()
        except Exception:
            continue
        if type(descriptor) is int and descriptor >= 0:
            return descriptor
    return None


_kept_from_children: Registry[object] = Registry()


def keep_from_children(connection: object) -> None:
    """Has every forked child `cut_off` the connection."""
    with suppress(TypeError):  # it does not support weak references
        _kept_from_children.add(connection)


def cut_off(connection: object) -> None:
    """For a forked child: gives its copy of the connection a socket that leads nowhere.

    A child that exits inside a transaction's block would otherwise roll back its parent's work.
    """
    if (descriptor := descriptor_of(connection)) is not None:
        dead, peer = socket.socketpair()
        with dead, peer:
            os.dup2(dead.fileno(), descriptor, inheritable=False)


def _cut_off_all() -> None:
    for connection in _kept_from_children.members():
        cut_off(connection)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_cut_off_all)
