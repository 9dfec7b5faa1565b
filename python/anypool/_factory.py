"""Gives Python's callbacks their meaning: what counts as failure, and what was raised."""

import gc
import inspect
import itertools
import subprocess
import traceback
from collections import deque
from types import FrameType
from typing import TypeAlias
from weakref import WeakKeyDictionary

from ._core import lib
from ._errors import PoolTimeout
from ._events import logger
from ._keys import Token
from ._recipe import Recipe

Failure: TypeAlias = tuple[int, bytes]
"""An anypool_error. Its code, unless 0, is the factory's number for the exception."""

_LARGEST_CODE = 2**31 - 1
_CREATE_ERRORS_KEPT = 16


def is_interruption(error: BaseException) -> bool:
    """Whether it may have cut a conversation with the resource short."""
    if isinstance(error, PoolTimeout | GeneratorExit):
        return False
    timed_out = isinstance(error, TimeoutError | subprocess.TimeoutExpired)
    return timed_out or not isinstance(error, Exception)


def refuse_coroutine(result: object) -> object:
    """Catches `lambda: something_async()`, which would otherwise seem to succeed."""
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError(
            "the callback returned a coroutine, which a Pool cannot await: use AsyncPool"
        )
    return result


def check_verdict(verdict: object) -> Failure | None:
    """For what `validate` returned."""
    return None if verdict is None or verdict else (0, b"it returned a false value")


def _describe(error: BaseException) -> str:
    try:
        return "".join(traceback.format_exception_only(error)).strip()
    except Exception:  # an exception's own __getattr__ can break the traceback module
        return type(error).__name__


def _has_ended(frame: FrameType) -> bool:
    """Until then its thread or its coroutine owns what is in it, and the frame shows none of it."""
    return any(referent is frame.f_code for referent in gc.get_referents(frame))


def _drop_locals(error: BaseException) -> None:
    """The frames of a failed `create` hold what it had built: a socket, or half a model.

    Its error is kept for later callers, and would keep all that open outside the cap.
    """
    seen: set[int] = set()
    chain: list[BaseException | None] = [error]
    while chain:
        if (link := chain.pop()) is None or id(link) in seen:
            continue
        seen.add(id(link))
        chain += link.__cause__, link.__context__
        if isinstance(link, BaseExceptionGroup):
            chain += link.exceptions
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if _has_ended(frame):  # clearing would close a coroutine that is only suspended
                frame.clear()


class Factory:
    """Everything that may refer back to the pool's owner: callbacks, and errors with their frames.

    Workers reach it only through a weak reference, so an unclosed pool can be collected.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._codes = itertools.count()
        self._unreported: dict[int, BaseException] = {}
        self._create_errors: deque[tuple[int, BaseException]] = deque(maxlen=_CREATE_ERRORS_KEPT)
        self._latest_of_key: WeakKeyDictionary[Token, BaseException] = WeakKeyDictionary()

    def failure(self, error: BaseException) -> Failure:
        """Keeps the exception until its event has been delivered."""
        code = next(self._codes) % _LARGEST_CODE + 1
        self._unreported[code] = error
        # With so many the queue is full, and it is the newest events that the core drops.
        if len(self._unreported) > 2 * lib.ANP_MAX_QUEUED_EVENTS:
            self._unreported.pop(code - 1, None)
        return code, _describe(error).replace("\0", " ").encode(errors="backslashreplace")

    def create_failure(self, error: BaseException, token: Token | None) -> Failure:
        """Also keeps it for the waiters that it will fail."""
        failure = self.failure(error)
        _drop_locals(error)
        self._create_errors.append((failure[0], error))
        if token:
            self._latest_of_key[token] = error
        return failure

    def create_error(self, code: int, token: Token | None = None) -> BaseException | None:
        """The one with this code, or if many have come since, the latest of the same key."""
        recent = self._create_errors.copy()
        if not code or not recent:
            return None
        if self.recipe.keyed:
            return dict(recent).get(code, self._latest_of_key.get(token) if token else None)
        return dict(recent).get(code, recent[-1][1])

    def reported_error(self, code: int) -> BaseException | None:
        return self._unreported.pop(code, None)

    def forget_unreported(self) -> None:
        self._unreported.clear()

    def judge(self, error: BaseException) -> int:
        """How a lease ends when `error` leaves its block."""
        minds_interrupts = self.recipe.options.get("discard_on_interrupt", True)
        interrupted = minds_interrupts and is_interruption(error)
        ending: int = lib.ANP_DISCARDED if interrupted or self._is_fatal(error) else lib.ANP_DOUBTED
        return ending

    def _is_fatal(self, error: BaseException) -> bool:
        discard_on = self.recipe.options.get("discard_on")
        if discard_on is None or isinstance(discard_on, tuple | type):
            return isinstance(error, discard_on or ())
        try:
            return bool(discard_on(error))
        except Exception:
            logger.exception("discard_on failed, so the resource is discarded")
            return True
