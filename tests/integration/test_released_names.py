"""Python's public names are those that tests/data/python-api.txt lists, with the same arguments.

A release may add a line or an optional argument. It never removes or renames one.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import anypool
from anypool._host.config import AnyOptions

RELEASED = Path(__file__).parents[1] / "data/python-api.txt"


def is_public(name):
    return not any(part.startswith("_") for part in name.split("."))


def is_ours(thing):
    return thing.__module__.partition(".")[0] == "anypool"


def arguments(function):
    """Without the annotations, which are free to grow more exact."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def describe(name, thing):
    if inspect.isroutine(thing):
        yield f"{name}{arguments(thing)}{' async' * inspect.iscoroutinefunction(thing)}"
    elif inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__bases__ if issubclass(thing, BaseException)]
        yield f"{name} class {' '.join(bases)}".rstrip()
        own = {member for kind in thing.__mro__ if is_ours(kind) for member in vars(kind)}
        if dataclasses.is_dataclass(thing):
            own = (own | set(thing.__dataclass_fields__)) - {"__init__"}
        elif inspect.isfunction(thing.__init__) and not is_ours(thing.__init__):
            own.discard("__init__")  # its arguments are those of another library's class
        for member in sorted(own):
            if is_public(member) or member == "__init__":
                yield from describe(f"{name}.{member}", getattr(thing, member, None))
    else:
        yield name


def public_names():
    found = pkgutil.iter_modules(anypool.__path__, "anypool.")
    for name in ["anypool", *sorted(each.name for each in found if is_public(each.name))]:
        module = importlib.import_module(name)
        yield name
        for member in sorted(module.__all__):
            yield from describe(f"{name}.{member}", getattr(module, member))
    for option in sorted(AnyOptions.__annotations__):
        yield f"option {option}"


def test_the_public_names_are_the_released_ones():
    assert list(public_names()) == RELEASED.read_text().splitlines()
