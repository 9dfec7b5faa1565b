"""Separates an exception from the objects that it keeps alive."""

import gc
import sys
import traceback
from contextlib import suppress
from types import FrameType, MemberDescriptorType

from .._util.log import hide_passwords

_LONGEST_TEXT = 20_000


def _chain(error: BaseException, outside: BaseException | None) -> list[BaseException]:
    """The error, and all that it is linked to other than through `outside`."""
    found: dict[int, BaseException] = {}
    links: list[BaseException | None] = [error]
    while links:
        if (link := links.pop()) is None or link is outside or id(link) in found:
            continue
        found[id(link)] = link
        links += link.__cause__, link.__context__
        if isinstance(link, BaseExceptionGroup):
            links += link.exceptions
    return list(found.values())


def _has_ended(frame: FrameType) -> bool:
    """Only a frame that has ended shows its code object to the garbage collector."""
    return any(referent is frame.f_code for referent in gc.get_referents(frame))


def drop_locals(error: BaseException) -> None:
    """Clears the error's finished frames, but not those of an error that is being handled."""
    for link in _chain(error, outside=sys.exception()):
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if _has_ended(frame):  # clearing would close a coroutine that is only suspended
                frame.clear()


def _is_small(value: object) -> bool:
    if type(value) is str or type(value) is bytes:
        return len(value) <= _LONGEST_TEXT
    return value is None or type(value) in (bool, int, float)


def _text_of(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)[:_LONGEST_TEXT]
    return ""


def _small_attributes(error: BaseException) -> dict[str, object]:
    slots = [
        name
        for kind in type(error).__mro__
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    ]
    every = {name: getattr(error, name, None) for name in slots} | vars(error)
    # To an OSError, a filename of None is not the same as none.
    return {
        name: value
        for name, value in every.items()
        if _is_small(value) and (value is not None or name not in slots)
    }


def _rebuild(error: BaseException, kind: type[BaseException], text: str) -> BaseException:
    """Runs no `__init__`, whose arguments could be anything."""
    if isinstance(error, BaseExceptionGroup):
        return kind.__new__(kind, error.message, [_copy(member) for member in error.exceptions])
    try:
        copy = kind.__new__(kind)
    except TypeError:  # its own __new__ needs arguments
        copy = BaseException.__new__(kind)
    copy.args = error.args if all(map(_is_small, error.args)) else (text,)
    for name, value in _small_attributes(error).items():
        with suppress(AttributeError):  # it is read-only
            object.__setattr__(copy, name, value)
    return copy


def _copy(error: BaseException) -> BaseException:
    kind, text = type(error), _text_of(error)
    try:
        copy = _rebuild(error, kind, text)
        if _text_of(copy) != text:  # its __str__ needs something that was left out
            body = {"__str__": lambda _: text, "__module__": kind.__module__}
            copy = _rebuild(error, type(kind.__name__, (kind,), body), text)
    except Exception:  # some classes that are written in C allow none of this
        copy = Exception(f"{kind.__name__}: {text}")
    return copy


def bare_copy(error: BaseException) -> BaseException:
    """An error of the same class and text, with the traceback printed in a note. Of its attributes
    it has only the strings and numbers.
    """
    copy = _copy(error)
    with suppress(Exception):  # an exception's own __getattr__ can break the traceback module
        if error.__traceback__ is None:
            vars(copy)["__notes__"] = [*filter(_is_small, vars(error).get("__notes__", ()))]
        else:
            printed = hide_passwords("".join(traceback.format_exception(error)))
            note = f"This is a copy of an earlier error:\n{printed[-_LONGEST_TEXT // 2 :].rstrip()}"
            vars(copy)["__notes__"] = [note]
    return copy
