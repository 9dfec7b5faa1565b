"""Tells the user of an integration which extra to install."""

from importlib.util import find_spec


def require(extra: str, *modules: str) -> None:
    """For the public module that has the extra's name."""
    for name in modules:
        if find_spec(name) is None:
            raise ModuleNotFoundError(
                f"anypool.{extra} needs {name}: "
                f"in a clone of anypool, run pip install '.[{extra}]'",
                name=name,
            )
