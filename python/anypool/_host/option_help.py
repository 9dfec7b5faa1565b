"""The list of options that `help()` shows for each kind of pool."""

from collections.abc import Callable, Container
from typing import TypeAlias, TypeVar

_Row: TypeAlias = tuple[object, str]
"""An option's default, and its meaning. A default of `...` is one that the meaning gives."""

_T = TypeVar("_T")

# fmt: off
_OPTIONS: dict[str, _Row] = {
    "max_size": (8, "The most resources at once."),
    "min_idle": (0, "How many to create at the start and keep. Lent ones count."),
    "max_per_key": (None, "The most resources for each key."),
    "max_shares": (1, "How many borrowers one resource may have at once."),
    "global_cap": (None, "A GlobalCap, which is one limit for many processes."),
    "acquire_timeout": (30, "How long a caller waits, unless it gives a timeout."),
    "max_waiters": (None, "With this many waiting, another caller is refused."),

    "idle_timeout": (1800, "Destroy what has been idle this long, down to min_idle."),
    "hard_idle_timeout": (25200, "Destroy what has been idle longer, despite min_idle."),
    "max_lifetime": (None, "Retire a resource at this age, less up to 5%."),
    "max_uses": (None, "Retire a resource after this many leases."),
    "validate_after": (0.5, "Validate before lending what was unused this long."),
    "keepalive_interval": (None, "Validate in the background what was unused this long."),
    "eviction_interval": ("auto", "How often ages and leak_timeout are checked."),

    "discard_on": ("auto", "Errors in a block that destroy the resource."),
    "keep_on": (None, "Errors in a block that are harmless, and destroy nothing."),
    "rest_on": (None, "From an error to the seconds that its key rests, or None."),
    "discard_on_interrupt": (True, "Destroy after a timeout, a cancellation or Ctrl-C."),

    "spares": (0, "How many to keep ready beyond those lent, or 'auto'."),
    "max_surge": (0, "How many replacements to create ahead of a retirement."),
    "spread": (False, "Lend the resource that has been idle longest."),
    "weight": (None, "From a key to what each of its resources weighs."),
    "max_weight": (None, "The most that all resources may weigh together."),
    "tenure": (..., "How long a busy resource stays before it gives way:\n"
                    "by default 'auto' with weight or global_cap, or else 0."),

    "max_creating": (8, "Creates at once: for each key, or with weight for all."),
    "fail_fast": ("auto", "A failed create fails waiters. Auto: until one succeeds."),
    "fail_fast_on": (None, "Errors from create that a retry will not cure."),
    "max_backoff": (5, "The longest pause between creates that fail."),
    "callback_timeout": ("auto", "When to give up on a callback. Auto limits only validate."),
    "inline": (None, "The names of callbacks to run on the caller."),

    "name": (None, "For threads, logs, errors and metrics. None is 'pool-N'."),
    "describe_key": (None, "From a key to text, for errors, logs and the monitor."),
    "leak_timeout": (None, "Report a lease that has been held this long."),
    "on_event": (None, "Is called with each Event."),
    "clock": (None, "An anypool.testing.ManualClock, for tests."),
}

FOR_ITEMS: dict[str, _Row] = {
    "max_size": (1_000_000, "The most resources at once, for all items together."),
    "min_idle": (0, "For each item, how many to create at the start and keep."),
    "max_per_key": (8, "The most resources for each item. It needs a create."),
    "tenure": (..., "How long a busy resource stays before it gives way: by default\n"
                    "'auto' with weight, or with global_cap and a create, or else 0."),
    "spread": (True, "Lend the least busy item. False: the first with room."),
}
# fmt: on

_WIDTH = 27


def lists_options(names: Container[str], **changed: _Row) -> Callable[[_T], _T]:
    """Adds these options to a docstring. `changed` has the rows that differ from the usual ones."""

    def add_list(documented: _T) -> _T:
        prose = (documented.__doc__ or "").rstrip()  # python -OO leaves none
        margin = _margin_of(prose)
        lines = ["", "Options, with their defaults. Times are seconds, or timedeltas.", ""]
        for name, (default, meaning) in (_OPTIONS | changed).items():
            if name in names:
                option = name if default is ... else f"{name}={default!r}"
                for part in meaning.split("\n"):
                    lines.append(f"  {option:{_WIDTH}}{part}")
                    option = ""
        documented.__doc__ = f"\n{margin}".join([prose, *lines])
        return documented

    return add_list


def _margin_of(prose: str) -> str:
    """Before Python 3.13, a docstring keeps the indentation of the source."""
    last = prose.rpartition("\n")[2]
    return last[: len(last) - len(last.lstrip())]
