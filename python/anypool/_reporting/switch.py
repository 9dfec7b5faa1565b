"""Whether this process publishes its figures. The publisher is imported only if it does."""

import os
from contextlib import suppress
from pathlib import Path

from .._host import at_exit, workers
from .._util.log import logger

_variables = ["ANYPOOL_STATS_DIR"]


def named_directory() -> Path | None:
    for variable in _variables:
        # Docker's --env-file keeps the quotes around a value.
        if value := os.environ.get(variable, "").strip().strip("\"'"):
            path = Path(value)
            with suppress(OSError, RuntimeError):  # no such user, or no working directory
                path = path.expanduser().absolute()
            return path
    return None


def publish_if_asked() -> None:
    """Safe to repeat."""
    if directory := named_directory():
        try:
            from .publisher import own_publisher
        except (ImportError, OSError) as error:  # with no descriptor left, say
            logger.warning("cannot publish figures: %r", error)
        else:
            own_publisher().start(directory)


def allow_prometheus_directory() -> None:
    """For the modules that report the figures. Merely to inherit that variable is not to ask."""
    if publish_if_asked not in workers.start_callbacks:
        _variables.append("PROMETHEUS_MULTIPROC_DIR")
        workers.start_callbacks.append(publish_if_asked)
    if any(not each.core.inherited for each in at_exit.running.copy()):
        publish_if_asked()
