"""The host for an event loop: `AsyncPool`, `AsyncKeyedPool` and `AsyncItemPool`."""

from .item_pool import AsyncItemPool
from .lease import AsyncLease
from .pool import AsyncKeyedPool, AsyncPool

__all__ = ["AsyncItemPool", "AsyncKeyedPool", "AsyncLease", "AsyncPool"]
