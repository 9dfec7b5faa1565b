"""Recognises context managers, and the functions that make them, and names the usual mistakes."""

import contextlib
import inspect
from functools import partial
from typing import Any

from .arguments import wrong_type

_DECORATED = contextlib.ContextDecorator, contextlib.AsyncContextDecorator
"""What a `@contextmanager` function returns is one of these, and so is callable too."""

_PLAIN_CODE = contextlib.contextmanager(iter).__code__
_ASYNC_CODE = contextlib.asynccontextmanager(aiter).__code__


def _without_partial(function: object) -> Any:
    return _without_partial(function.func) if isinstance(function, partial) else function


def _code_of(function: object) -> object:
    return getattr(_without_partial(function), "__code__", None)


def is_plain_manager(thing: object) -> bool:
    return isinstance(thing, contextlib.AbstractContextManager)


def is_async_manager(thing: object) -> bool:
    return isinstance(thing, contextlib.AbstractAsyncContextManager)


def makes_async_manager(open: object) -> bool:
    """False if only a call could tell."""
    maker = _without_partial(open)
    return _code_of(maker) is _ASYNC_CODE or (
        isinstance(maker, type) and issubclass(maker, contextlib.AbstractAsyncContextManager)
    )


def refuse_manager_function(create: object) -> None:
    """Its manager would be lent without ever being entered."""
    if _code_of(create) is _PLAIN_CODE or _code_of(create) is _ASYNC_CODE:
        raise TypeError("create is a context manager's function: pass it to from_context instead")


def _needs_loop() -> TypeError:
    return TypeError(
        "open gives an async context manager, which needs an event loop: use AsyncPool.from_context"
    )


def check_open(open: object, *, has_loop: bool) -> None:
    if isinstance(open, _DECORATED) or (
        not callable(open) and (is_plain_manager(open) or is_async_manager(open))
    ):
        raise TypeError(
            "open must be a function that makes a new context manager at each call, and not the "
            "manager itself: leave out the parentheses, or use a lambda"
        )
    if not callable(open):
        raise wrong_type("open", "callable", open)
    if inspect.isgeneratorfunction(open):
        raise TypeError("open is a generator function: add @contextlib.contextmanager")
    if inspect.isasyncgenfunction(open):
        raise TypeError("open is a generator function: add @contextlib.asynccontextmanager")
    if inspect.iscoroutinefunction(open):
        raise TypeError(
            "open must return a context manager, and not a coroutine: have it yield the resource, "
            "and add @contextlib.asynccontextmanager"
        )
    if not has_loop and _code_of(open) is _ASYNC_CODE:
        raise _needs_loop()


def plain_manager(opened: Any) -> contextlib.AbstractContextManager[Any]:
    """What `open` has returned, if `with` can enter it."""
    if is_plain_manager(opened):
        return opened  # type: ignore[no-any-return]
    if is_async_manager(opened):
        raise _needs_loop()
    if inspect.iscoroutine(opened):
        opened.close()
    raise wrong_type("what open returns", "a context manager", opened)
