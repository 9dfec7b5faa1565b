"""A pool pickles as its recipe, and all its pickles give one pool in each process.

Unpickling takes two steps, as it does for any object that may be part of a cycle: `find` gives the
pool, and `fill` its contents. So a callback can be a method of the pool itself.
"""

import os
import threading
from typing import TYPE_CHECKING, Any

from ._core import call_locked, lib
from ._recipe import Recipe

if TYPE_CHECKING:
    from ._base import BasePool

_kept: "dict[bytes, BasePool]" = {}
"""By identity, and held strongly: between two tasks nothing else holds a worker's pool."""

_blank: "dict[bytes, BasePool]" = {}
"""Found and not yet filled. Threads that unpickle at once share it, and the first fills it."""

_lock = threading.RLock()


def reduce(pool: "BasePool") -> tuple[Any, ...]:
    now = pool.stats()
    recipe: Recipe = pool._host.recipe.with_options(
        {"name": pool.name, "min_idle": now.min_idle, "max_size": now.max_size}
    )
    contents = pool._identity, vars(recipe), _without_type_argument(pool.__getstate__())
    return find, (type(pool), pool._identity), contents, None, None, fill


def find(kind: "type[BasePool]", identity: bytes) -> "BasePool":
    def look_up() -> "BasePool":
        for pool in kind._every.members():
            if pool._identity == identity and _can_lend(pool):
                _kept[identity] = pool
                return pool
        return _blank.setdefault(identity, kind.__new__(kind))

    return call_locked(_lock, look_up)


def fill(pool: "BasePool", contents: tuple[bytes, dict[str, Any], Any]) -> None:
    identity, recipe, state = contents

    def open_if_blank() -> None:
        if _blank.get(identity) is pool:
            pool._open(Recipe(**recipe), identity)
            _set_state(pool, state)
            _kept[identity] = _blank.pop(identity)

    call_locked(_lock, open_if_blank)


def forget(pool: "BasePool") -> None:
    def let_go() -> None:
        if _kept.get(pool._identity) is pool:
            del _kept[pool._identity]

    call_locked(_lock, let_go)


def _without_type_argument(state: Any) -> Any:
    """`Pool["Browser"](...)` leaves one among the attributes, and it does not pickle."""
    if type(state) is tuple and len(state) == 2:  # the attributes, and the slots
        return _without_type_argument(state[0]), state[1]
    if type(state) is dict:
        return {name: value for name, value in state.items() if name != "__orig_class__"}
    return state


def _set_state(pool: "BasePool", state: Any) -> None:
    """What a subclass added, by pickle's own rules."""
    if state is None:
        return
    if hasattr(pool, "__setstate__"):
        pool.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(pool).update(attributes or {})
    for name, value in slots.items():
        setattr(pool, name, value)


def _can_lend(pool: "BasePool") -> bool:
    """Not `closed`, which is false of a pool that is left without its event loop."""
    return not lib.anp_core_is_closed(pool._own_host().pointer)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
