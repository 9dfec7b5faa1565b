"""The packages that only some features need."""

from importlib.util import find_spec


def require_extra(extra: str, *modules: str, feature: str = "") -> None:
    """Raises, saying how to install the extra, unless all these modules are installed."""
    for name in modules:
        if find_spec(name) is None:
            # It does not suggest `pip install anypool[extra]`, since anypool is not on PyPI.
            raise ModuleNotFoundError(
                f"{feature or f'anypool.{extra}'} needs {name}: install anypool again with "
                f"[{extra}] after the name of its wheel or sdist, or, in a clone of anypool, "
                f"run pip install '.[{extra}]'",
                name=name,
            )
