"""Subprocesses that leave nothing behind, and a pool of them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Unpack

from .. import Pool
from .._lowlevel import Options, lists_options
from .._util.arguments import Duration, check_one_argument, count, is_async, wrong_type
from ._process import Args, Process, StrPath, checked_command

__all__ = ["Process", "pool"]


@lists_options(
    Options.__optional_keys__,
    validate_after=(0, "Check before lending what was unused this long."),
    inline=("validate", "Callbacks to run on the caller. None if validate is given."),
)
def pool(
    args: Args,
    *,
    max_memory: int | None = None,
    ready: str | bytes | None = None,
    start_timeout: Duration | None = 30,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    text: bool = True,
    destroy: Callable[[Process], object] | None = None,
    validate: Callable[[Process], object] | None = None,
    reset: Callable[[Process], object] | None = None,
    **options: Unpack[Options],
) -> Pool[Process]:
    """A `Pool` of `Process`es. It takes the arguments of both, and it pickles.

    Before each lease, a process is replaced if it has died, has more than `max_memory` resident
    bytes with its descendants, or has output that its last borrower did not read. `validate` is a
    further check.
    """
    command = checked_command(args, ready, start_timeout, cwd, env, text)
    if isinstance(max_memory, float) and max_memory.is_integer():  # such as 200e6
        max_memory = int(max_memory)
    if max_memory is not None and count("max_memory", max_memory, "a number of bytes") <= 0:
        raise ValueError(f"max_memory must be more than zero, not {max_memory!r}")
    if validate is None:
        options.setdefault("inline", "validate")  # the pool's own check does not wait
    elif not callable(validate) or is_async(validate):
        raise wrong_type("validate", "a plain function", validate)
    check_one_argument("validate", validate, "resource")
    options.setdefault("validate_after", 0)
    settings = {"ready": ready, "start_timeout": start_timeout, "cwd": cwd, "text": text}
    create = partial(_start, command, max_memory, env=None if env is None else {**env}, **settings)
    return Pool(create, destroy, partial(_validate, max_memory, validate), reset, **options)


# Pickled pools refer to what follows, so names and arguments must not change.


def _start(command: list[str], max_memory: int | None, **settings: Any) -> Process:
    process = Process(command, **settings)
    try:
        process._check(max_memory)
    except BaseException:
        process.close(0)
        raise
    return process


def _validate(
    max_memory: int | None, validate: Callable[[Process], object] | None, process: Process
) -> object:
    process._check(max_memory)
    return validate is None or validate(process)
