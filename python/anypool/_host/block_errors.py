"""How a lease ends when an exception leaves its `with` block."""

from typing import Any

from .._binding import lib
from .._util.arguments import is_auto
from .._util.log import logger
from .config import Config
from .error_filters import ErrorFilter, is_interruption, matches_all, matches_any, members


class BlockErrors:
    def __init__(self, config: Config, *, resets: bool, validates: bool) -> None:
        options = config.options
        self.discards_on_interrupt = options.get("discard_on_interrupt", True)
        self._keep_on = options.get("keep_on")
        discard_on: Any = options.get("discard_on", "auto")
        is_shared_and_checked = validates and options.get("max_shares", 1) != 1
        if is_auto(discard_on):
            # Each of these is a reason to think that the resource is clean, or will be made so.
            may_keep = resets or is_shared_and_checked or not self.discards_on_interrupt
            discard_on = None if may_keep else BaseException
        self._discard_on: ErrorFilter = discard_on

    def ending_for(self, error: BaseException) -> tuple[int, bytes]:
        if self._is_harmless(error):
            ending = lib.ANP_RETURNED
        else:
            ending = lib.ANP_DISCARDED if self._is_fatal(error) else lib.ANP_SUSPECT
        return ending, type(members(error)[0]).__name__.encode()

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
