"""How a lease ends when an exception leaves its `with` block."""

from typing import Any

from .._binding import lib
from .._util.arguments import is_auto, rest_ms
from .._util.log import logger
from .config import Config
from .error_filters import ErrorFilter, is_interruption, matches_all, matches_any, members

_NO_REST = -1


class BlockErrors:
    def __init__(self, config: Config, *, resets: bool, validates: bool) -> None:
        options = config.options
        self.discards_on_interrupt = options.get("discard_on_interrupt", True)
        self._keep_on = options.get("keep_on")
        self._rest_on: Any = options.get("rest_on")
        self._can_discard = not config.lends_items
        discard_on: Any = options.get("discard_on", "auto")
        is_shared_and_checked = validates and options.get("max_shares", 1) != 1
        if is_auto(discard_on):
            # Each of these is a reason to think that the resource is clean, or will be made so.
            may_keep = resets or is_shared_and_checked or not self.discards_on_interrupt
            discard_on = None if may_keep else BaseException
        self._discard_on: ErrorFilter = discard_on

    def ending_for(self, error: BaseException) -> tuple[int, bytes, int, int]:
        """See `_binding/hosts.pyi`."""
        errors = members(error)
        rests = list(map(self._rest_for, errors))
        others = [each for each, rest in zip(errors, rests, strict=True) if rest == _NO_REST]
        harmful = [each for each in others if not self._is_harmless(each)]
        if not harmful:
            ending = lib.ANP_RETURNED
        elif self._can_discard and self._is_fatal(error):
            ending = lib.ANP_DISCARDED
        else:
            ending = lib.ANP_SUSPECT
        if max(rests) != _NO_REST or not isinstance(error, Exception):
            judgement = lib.ANP_JUDGE_NOTHING
        else:
            judgement = lib.ANP_JUDGE_FAILED if harmful else lib.ANP_JUDGE_BY_ENDING
        return ending, type(errors[0]).__name__.encode(), judgement, max(rests)

    def _rest_for(self, error: BaseException) -> int:
        if self._rest_on is None or not isinstance(error, Exception):
            return _NO_REST
        try:
            seconds = self._rest_on(error)
            return _NO_REST if seconds is None else rest_ms("what rest_on returns", seconds)
        except Exception:
            logger.exception("rest_on failed, so the key does not rest")
            return _NO_REST

    def _is_harmless(self, error: BaseException) -> bool:
        try:
            return matches_all(error, self._keep_on)
        except Exception:
            logger.exception("keep_on failed, so the error is not taken for harmless")
            return False

    def _is_fatal(self, error: BaseException) -> bool:
        if self.discards_on_interrupt and any(map(is_interruption, members(error))):
            return True
        try:
            return matches_any(error, self._discard_on)
        except Exception:
            logger.exception("discard_on failed, so the resource is discarded")
            return True
