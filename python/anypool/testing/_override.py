"""Changes the options of pools that the code under test builds for itself."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Unpack

from .._base import BasePool
from .._host import Host
from .._recipe import AnyOptions, check_names
from .._units import count


def _stand_in(pool: BasePool, original: Host, options: AnyOptions) -> Host:
    now = pool.stats()
    # So that either size can be laid over a pool, whatever its own other size is.
    min_idle = min(now.min_idle, count("max_size", options.get("max_size", now.max_size)))
    max_size = max(now.max_size, count("min_idle", options.get("min_idle", now.min_idle)))
    inherited: AnyOptions = {"name": pool.name, "min_idle": min_idle, "max_size": max_size}
    return type(original)(original.recipe.with_options(inherited | options))


def _restore(pool: BasePool, original: Host) -> None:
    stand_in: Host = pool._own_host()
    if stand_in.is_closed() and not original.core.inherited:
        original.retire()
    pool._replace_host(None, original, original.core)
    stand_in.retire()


@contextmanager
def override(*, only: str | None = None, **options: Unpack[AnyOptions]) -> Iterator[None]:
    """Within the block, give every pool these options in place of its own.

    It covers the pools made in the block and the open ones made before it, or with `only`, those
    of that name. Each begins the block empty. At its end, what they made is destroyed, and they
    get back their own options and resources. One that was closed in the block stays closed.
    """
    check_names(options)
    with ExitStack() as undo:

        def apply(pool: BasePool) -> None:
            if only in (None, pool.name) and not pool.closed:
                original = pool._own_host()
                stand_in = _stand_in(pool, original, options)
                undo.callback(_restore, pool, original)
                pool._replace_host(None, stand_in, stand_in.core)

        for pool in BasePool._every.members():
            apply(pool)
        BasePool._watchers.append(apply)
        try:
            yield
        finally:
            BasePool._watchers.remove(apply)
