"""Django looks for a backend's DatabaseWrapper in a module of this name."""

import inspect
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from django.core.exceptions import ImproperlyConfigured
from django.db.backends.base.base import NO_DB_ALIAS
from django.db.backends.postgresql import base
from psycopg import ClientCursor

from .._lowlevel import Options
from ..psycopg import ConnectionPool

__all__ = ["DatabaseWrapper"]

_ANYPOOLS_OWN = Options.__annotations__.keys() - inspect.signature(ConnectionPool).parameters.keys()


class DatabaseWrapper(base.DatabaseWrapper):  # type: ignore[misc]
    """PostgreSQL's backend, but its "pool" option makes an anypool.psycopg.ConnectionPool."""

    _connection_pools: ClassVar[dict[str, ConnectionPool[Any]]] = {}
    _connected_in: int | None = None

    @property
    def pool(self) -> ConnectionPool[Any] | None:
        options = self.settings_dict["OPTIONS"].get("pool")
        if not options or self.alias == NO_DB_ALIAS:
            return None
        # If threads race to make the pool, one wins. The other threads' pools are never opened.
        pools = self._connection_pools
        return pools.get(self.alias) or pools.setdefault(self.alias, self._new_pool(options))

    def _new_pool(self, options: object) -> ConnectionPool[Any]:
        where = f"DATABASES[{self.alias!r}]"
        if self.settings_dict.get("CONN_MAX_AGE", 0) != 0:
            raise ImproperlyConfigured(
                f"{where}: a pool doesn't support persistent connections: set CONN_MAX_AGE to 0"
            )
        if options is not True and not isinstance(options, Mapping):
            raise ImproperlyConfigured(
                f'{where}: "pool" must be True or a dict, not {type(options).__name__}'
            )
        # The pool gets a separate wrapper. If the pool held this wrapper, a connection that this
        # thread never closes could not be collected, and so would never give back its place.
        configurer = type(self)(self.settings_dict, self.alias)
        arguments: dict[str, Any] = {
            "kwargs": self.get_connection_params() | {"autocommit": True},
            "configure": configurer._configure_connection,
        }
        given = {} if options is True else dict(options)
        if self.settings_dict["CONN_HEALTH_CHECKS"]:
            given.setdefault("check", ConnectionPool.check_connection)
        extra = {name: given.pop(name) for name in given.keys() & _ANYPOOLS_OWN}
        try:
            return ConnectionPool.with_options(**extra)(open=False, **given, **arguments)
        except (TypeError, ValueError) as error:
            raise ImproperlyConfigured(f'{where}: bad "pool" option: {error}') from error

    def _configure_role(self, connection: Any) -> bool:
        """Django's method borrows a second connection to quote the name, and waits for ever."""
        if role := self.settings_dict["OPTIONS"].get("assume_role"):
            with ClientCursor(connection) as cursor:
                cursor.execute("SET ROLE %s", [role])
        return bool(role)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        self._connected_in = os.getpid()
        return connection

    def ensure_connection(self) -> None:
        """In a forked child, replaces the connection that the parent held with a new connection."""
        inherited = self.connection is not None and self._connected_in != os.getpid()
        if inherited and self.pool:
            self.close()
        super().ensure_connection()
