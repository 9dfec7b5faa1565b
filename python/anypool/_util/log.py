"""The package's logger, which keeps passwords out of the tracebacks that it prints."""

import logging

from .._binding import ffi, lib, text


def hide_passwords(message: str) -> str:
    encoded = message.replace("\0", " ").encode(errors="backslashreplace")
    size = 2 * len(encoded) + 1  # a password may be shorter than the mask that replaces it
    copy = ffi.new("char[]", size)
    lib.anp_hide_passwords(encoded, copy, size)
    return text(copy)


def _hide_passwords_in_traceback(record: logging.LogRecord) -> bool:
    """A formatter prints `exc_text` in place of `exc_info`."""
    if record.exc_info:
        record.exc_text = hide_passwords(logging.Formatter().formatException(record.exc_info))
    return True


# It has no handler, so until logging is set up, Python prints its warnings to stderr.
logger = logging.getLogger("anypool")
logger.addFilter(_hide_passwords_in_traceback)
