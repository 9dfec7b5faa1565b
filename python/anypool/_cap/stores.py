"""Tells what kind of store the user means.

Text that is taken for a directory by mistake would silently give each machine a cap of its own. So
text that may mean anything else is refused. No message quotes it, since it may hold a password.
"""

import os
import re
from pathlib import Path
from typing import Any

from .._util.arguments import is_async, wrong_type
from .server import SCHEMES, Server, ServerAtUrl, ServerOfClient

_URL = re.compile(r"\w{2}\s*:[/\\]|^\W*(redis|valkey)s?//", re.IGNORECASE)
_VARIABLE = re.compile(r"\$[{(A-Za-z_]|%[A-Za-z_]\w{2,}%|\{\{|^[{<]")
_STRAY_CHARACTER = re.compile(r"""^[\s"'`\ufeff]|[\s"'`]$""")
# These two are only for a path that is relative, and does not begin with "./".
_ADDRESS = re.compile(r"[^/\\]*[:@=\[]|(localhost|\d+(\.\d+){3})([/\\]|$)", re.IGNORECASE)
_HOST = re.compile(r"\w[\w.-]*(/\d+)?")


class KnownDirectory(str):
    """A whole path from a pickle. It is not checked again, since it may include the name of a
    working directory, which the user never typed.
    """

    __slots__ = ()


def _find_problem(text: str, is_path: bool) -> str | None:
    if not text.strip() or "\0" in text:
        return "must not be empty, or contain a NUL character"
    is_relative = not (Path(text).drive or text.startswith(("/", "\\", "./", ".\\")))
    # A Path drops "./", so its type has to say that a plain name is a directory's.
    could_be_host = _ADDRESS.match(text) or (not is_path and _HOST.fullmatch(text))
    if _STRAY_CHARACTER.search(text):
        return "begins or ends with a space, a quotation mark or a byte order mark"
    if _VARIABLE.search(text):
        return "holds a variable that has not been expanded"
    if _URL.search(text) or (is_relative and could_be_host):
        return (
            "looks like an address, but does not begin with redis://, rediss://, valkey:// or "
            "unix://, or is not a string; for a directory, give its whole path or begin it with ./"
        )
    return None


def _absolute_directory(store: str | os.PathLike[str]) -> str:
    text = os.fsdecode(store)
    if problem := _find_problem(text, not isinstance(store, str)):
        raise ValueError(f"store {problem}")
    try:
        return str((Path(text).expanduser() if text[0] == "~" else Path(text)).absolute())
    except RuntimeError:
        raise ValueError("store begins with ~, but that home directory is not known") from None


def find_store(store: Any) -> Server | str | None:
    """A server, a directory's whole path, or None for the default directory."""
    if isinstance(store, KnownDirectory):
        return str(store)
    if isinstance(store, str):
        scheme, is_url, rest = store.strip().partition("://")
        if is_url and scheme.lower() in SCHEMES:
            return ServerAtUrl(scheme.lower(), rest)
    if store is None or isinstance(store, str | os.PathLike):
        return None if store is None else _absolute_directory(store)
    if not (hasattr(store, "execute_command") and hasattr(store, "pubsub")):
        raise wrong_type("store", "a directory, a URL, or a redis-py or valkey-py client", store)
    if is_async(store.execute_command):
        raise TypeError("store must be a synchronous client, even for an AsyncPool")
    return ServerOfClient(store)
