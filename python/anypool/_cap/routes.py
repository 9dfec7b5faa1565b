"""Makes a cap's own connections, from the settings of a redis-py or valkey-py client.

The client itself is never used. Its pauses between retries, its locks after a fork and its limit on
connections could each stop a healthy member's heartbeat.
"""

import copy
import re
from contextlib import suppress
from functools import partial
from itertools import cycle
from time import monotonic
from types import SimpleNamespace
from typing import Any, TypeAlias

Address: TypeAlias = tuple[str, int]

TIMEOUTS = {"socket_timeout": 1.0, "socket_connect_timeout": 1.0}
# The core retries, at its own pace, and a row is bytes. The rest is state that the client shares.
_NOT_INHERITED = re.compile(
    r"retry|health_check|decode_responses|(client_)?cache|(oss_cluster_)?maint|orig_|himport"
    r"|event_dispatcher"
)
_ASK_SENTINEL_EVERY = 0.5


def _settings_of(pool: Any) -> dict[str, Any]:
    settings = pool.connection_kwargs.copy()
    return {name: value for name, value in settings.items() if not _NOT_INHERITED.match(name)}


class Route:
    """The way to one server. It is for one thread."""

    def __init__(self, pool: Any, timeouts: dict[str, float] = TIMEOUTS) -> None:
        self._kind = pool.connection_class
        self._settings = _settings_of(pool) | timeouts

    def locate(self) -> Address | None:
        """Where to connect next. None stands for the address in the settings."""
        return None

    def has_moved(self, address: Address | None) -> bool:
        """Whether a connection to this address should be given up, although it works."""
        return False

    def follow(self, host: str, port: int) -> Address | None:
        """Where a cluster's redirection leads. None if it cannot be followed."""
        return None if "path" in self._settings else (host, port)

    def new_connection(self, address: Address | None) -> Any:
        """It has not connected yet."""
        place = {"host": address[0], "port": address[1]} if address else {}
        return self._kind(**self._settings | place)

    def close(self) -> None:
        pass


def _log_in(then: Any, connection: Any) -> None:
    connection.on_connect()
    if then:
        then(connection)


class ClusterRoute(Route):
    """Tries the nodes in turn. Any of them says which has the cap's keys."""

    def __init__(self, client: Any) -> None:
        nodes = list(client.nodes_manager.nodes_cache.values())
        library = "redis" if hasattr(client, "get_redis_connection") else "valkey"
        node_client = getattr(client, f"get_{library}_connection")(client.get_default_node())
        super().__init__(node_client.connection_pool)
        # The cluster's own function for a new connection may let a replica answer.
        self._settings[f"{library}_connect_func"] = partial(_log_in, client.user_on_connect_func)
        self._addresses = cycle([(node.host, node.port) for node in nodes])
        self._remap = client.nodes_manager.remap_host_port

    def locate(self) -> Address:
        return next(self._addresses)

    def follow(self, host: str, port: int) -> Address:
        return self._remap(host, port)  # type: ignore[no-any-return]


class SentinelRoute(Route):
    """After a planned failover the old primary takes writes for some seconds more, and says nothing
    of the new one. So the sentinels are asked again and again.
    """

    def __init__(self, pool: Any) -> None:
        super().__init__(pool)
        self._service = pool.service_name
        self._sentinel = copy.copy(pool.sentinel_manager)
        self._sentinel.sentinels = [self._copy_of(each) for each in pool.sentinel_manager.sentinels]
        self._ask_at = 0.0

    @staticmethod
    def _copy_of(client: Any) -> Any:
        pool = client.connection_pool
        settings = _settings_of(pool) | TIMEOUTS
        return type(client)(
            connection_pool=type(pool)(connection_class=pool.connection_class, **settings)
        )

    def locate(self) -> Address:
        began_at = monotonic()
        try:
            return self._sentinel.discover_master(self._service)  # type: ignore[no-any-return]
        finally:  # sentinels that do not answer must not take up the heartbeat's time
            self._ask_at = began_at + max(_ASK_SENTINEL_EVERY, 10 * (monotonic() - began_at))

    def has_moved(self, address: Address | None) -> bool:
        with suppress(Exception):
            return monotonic() >= self._ask_at and self.locate() != address
        return False

    def new_connection(self, address: Address | None) -> Any:
        self._settings["connection_pool"] = SimpleNamespace(
            service_name=self._service,
            is_master=True,
            check_connection=False,
            get_master_address=lambda: address,
        )
        return super().new_connection(address)

    def close(self) -> None:
        for each in self._sentinel.sentinels:
            each.connection_pool.disconnect()


def route_of(client: Any) -> Route:
    if hasattr(client, "nodes_manager"):
        return ClusterRoute(client)
    pool = getattr(client, "connection_pool", None)
    if pool is None:
        raise TypeError("the client has no connection_pool, from which to take its settings")
    return SentinelRoute(pool) if hasattr(pool, "sentinel_manager") else Route(pool)
