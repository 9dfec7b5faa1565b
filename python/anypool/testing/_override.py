"""Changes the options of pools that the code under test builds for itself."""

import difflib
import warnings
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager
from typing import Unpack

from .._lowlevel import (
    AnyOptions,
    CommonPool,
    check_names,
    for_each_pool,
    items_of,
    max_size_of,
    replaced_options,
)
from .._util.arguments import count, wrong_type


def _with_name_and_sizes(pool: CommonPool, options: AnyOptions) -> AnyOptions:
    now, own_max_size = pool.stats(), max_size_of(pool)
    # Adjust the size that is not overridden, so that min_idle never exceeds max_size.
    min_idle = min(now.min_idle, count("max_size", options.get("max_size", own_max_size)))
    max_size = max(own_max_size, count("min_idle", options.get("min_idle", now.min_idle)))
    inherited: AnyOptions = {"name": pool.name, "min_idle": min_idle, "max_size": max_size}
    if items_of(pool, 0):
        del inherited["min_idle"]  # its own is for each item
    inherited["max_weight"] = now.max_weight
    inherited["global_cap"] = None  # a test must not take permits from what is deployed
    return inherited | options


def _no_match(only: str, names: Set[str]) -> str:
    nearest = difflib.get_close_matches(only, names, cutoff=0)
    hint = (
        f"the nearest names are {', '.join(map(repr, nearest))}" if names else "there was no pool"
    )
    return f"override(only={only!r}) matched no pool, so it changed nothing: {hint}"


@contextmanager
def override(*, only: str | None = None, **options: Unpack[AnyOptions]) -> Iterator[None]:
    """Within the block, give every pool these options in place of its own.

    It covers the pools made in the block and the open pools made before it, or with `only`, the
    pools of that name. Each pool begins the block empty. When the block ends, the resources made in
    it are destroyed, and each pool gets back its own options and resources. A pool that was closed
    in the block stays closed. If no pool had the name in `only`, the end of the block warns.

    In the block a pool has no `global_cap`, unless one is given here.
    """
    check_names(options)
    if not isinstance(only, str | None):
        raise wrong_type("only", "a pool's name", only)
    names: set[str] = set()
    with ExitStack() as undo:

        def apply(pool: CommonPool) -> None:
            names.add(pool.name)
            if only in (None, pool.name) and not pool.closed:
                undo.enter_context(replaced_options(pool, _with_name_and_sizes(pool, options)))

        with for_each_pool(apply):
            try:
                yield
            except Exception as error:  # a warning that is set to raise would replace the error
                if only is not None and only not in names:
                    error.add_note(_no_match(only, names))
                raise
    if only is not None and only not in names:
        warnings.warn(_no_match(only, names), stacklevel=3)
