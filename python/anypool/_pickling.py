"""A pool pickles as its Config. In any one process, all its pickles load as the same pool.

Unpickling takes two steps, as it does for any object that may be part of a cycle: `find` gives the
pool, and `fill` its contents. So a callback can be a method of the pool itself. Pickles name both
functions and `DefaultName`, so they must stay in this module.
"""

import sys
import threading
from typing import Any, Self

from ._binding import call_locked, lib
from ._cap import global_cap
from ._host import pool as _pool_module
from ._host.config import AnyOptions, Config, default_name
from ._host.pool import CommonPool, all_pools
from ._util.per_process import PerProcess

# Pickles name the module of a `Holder` and of `pools`, and earlier releases had those elsewhere. An
# import loads the parent packages first, and then looks in `sys.modules` again.
sys.modules["anypool._base"] = sys.modules["anypool._common.pool"] = _pool_module
sys.modules["anypool._common"] = sys.modules["anypool._common.global_cap"] = global_cap

_kept: dict[bytes, CommonPool] = {}
"""Unpickled pools, by identity. The references are strong because, in a worker process, nothing
else holds the pool between two tasks.
"""

_blank: dict[bytes, CommonPool] = {}
"""Pools that await `fill`. Threads that unpickle at once share a pool, and the first fills it."""

_lock = PerProcess(threading.RLock)


class DefaultName(str):
    """A name that the user did not choose. The process that loads it may have that name in use."""


class PicklablePool(CommonPool):
    def __reduce__(self) -> tuple[Any, ...]:
        now, host = self.stats(), self._own_host()
        config: Config = host.config
        is_named = not isinstance(config.options.get("name"), DefaultName | None)
        name = self.name if is_named else DefaultName(self.name)
        sizes: AnyOptions = {"max_size": lib.anp_core_max_size(host.pointer)}
        if not config.has_items:  # or else min_idle is for each item, and never changes
            sizes["min_idle"] = now.min_idle
        config = config.with_options(sizes | {"name": name, "max_weight": now.max_weight})
        fields = {name: value for name, value in vars(config).items() if name != "host_options"}
        if config.has_items:
            fields["items"] = host.items.pairs()
        key_limits = host.keys.limits() if config.keyed else []
        contents = self._identity, fields, _without_type_argument(self.__getstate__()), *key_limits
        return find, (type(self), self._identity), contents, None, None, fill

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


def find(kind: type[CommonPool], identity: bytes) -> CommonPool:
    def look_up() -> CommonPool:
        for pool in all_pools.members():
            if pool._identity == identity and not pool.closed and identity not in _blank:
                _kept[identity] = pool
                return pool
        return _blank.setdefault(identity, kind.__new__(kind))

    return call_locked(_lock.get(), look_up)


def fill(pool: CommonPool, contents: tuple[Any, ...]) -> None:
    identity, config, state, *key_limits = contents

    def open_if_blank() -> None:
        if _blank.get(identity) is pool:
            items = config.pop("items", ())
            pool._open(_with_free_name(Config(**config), identity), identity, items)
            _set_state(pool, state)
            for limits in key_limits:
                pool._host.keys.set_limits(*limits)
            _kept[identity] = _blank.pop(identity)

    call_locked(_lock.get(), open_if_blank)


def forget(pool: CommonPool) -> None:
    def remove() -> None:
        if _kept.get(pool._identity) is pool:
            del _kept[pool._identity]

    call_locked(_lock.get(), remove)


def _with_free_name(config: Config, identity: bytes) -> Config:
    """Pools that share a name are added up in the metrics, which must not happen by chance."""
    name = config.options.get("name")
    if not isinstance(name, DefaultName):
        return config
    closed_here = [pool.name for pool in all_pools.members() if pool._identity == identity]
    free = closed_here[0] if closed_here else default_name(int(name.removeprefix("pool-")))
    return config.with_options({"name": DefaultName(free)})


def _without_type_argument(state: Any) -> Any:
    """`Pool["Browser"](...)` stores its type argument in an attribute, which does not pickle."""
    if type(state) is tuple and len(state) == 2:  # the attributes, and the slots
        return _without_type_argument(state[0]), state[1]
    if type(state) is dict:
        return {name: value for name, value in state.items() if name != "__orig_class__"}
    return state


def _set_state(pool: CommonPool, state: Any) -> None:
    """Restores the state that a subclass added, by pickle's own rules."""
    if state is None:
        return
    if hasattr(pool, "__setstate__"):
        pool.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(pool).update(attributes or {})
    for name, value in slots.items():
        setattr(pool, name, value)
