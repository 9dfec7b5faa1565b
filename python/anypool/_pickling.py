"""A pool pickles as its recipe, and all its pickles give one pool in each process."""

import os
import threading
from typing import TYPE_CHECKING, Any

from ._core import lib
from ._recipe import Recipe

if TYPE_CHECKING:
    from ._base import BasePool

_unpickled: "dict[bytes, BasePool]" = {}
"""Held strongly: between two tasks nothing else holds a worker's pool."""

_restoring = threading.RLock()


def reduce(pool: "BasePool") -> tuple[Any, ...]:
    now = pool.stats()
    recipe: Recipe = pool._host.recipe.with_options(
        {"name": pool.name, "min_idle": now.min_idle, "max_size": now.max_size}
    )
    return restore, (type(pool), pool._identity, vars(recipe), vars(pool))


def restore(
    kind: "type[BasePool]", identity: bytes, recipe: dict[str, Any], attributes: dict[str, Any]
) -> "BasePool":
    with _restoring:
        for pool in kind._every.members():
            if pool._identity == identity and _can_lend(pool):
                return pool
        pool = _unpickled[identity] = kind.__new__(kind)
        vars(pool).update(attributes)
        pool._open(Recipe(**recipe), identity)
        return pool


def forget(pool: "BasePool") -> None:
    if _unpickled.get(pool._identity) is pool:
        _unpickled.pop(pool._identity, None)


def _can_lend(pool: "BasePool") -> bool:
    """Not `closed`, which is false of a pool that is left without its event loop."""
    return not lib.anp_core_is_closed(pool._own_host().pointer)


def _renew_lock() -> None:
    global _restoring
    _restoring = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
