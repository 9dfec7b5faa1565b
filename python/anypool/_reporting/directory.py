"""The files in which a service's processes publish. docs/internals/formats.md describes them.

A process locks the first free *slot*, and adds to the totals that the slot's last owner left. So
there are only as many files as there have been processes at once, and nothing is ever merged. Each
file's totals only rise, and a file is replaced whole, so their sum only rises too. That holds for
any number of readers, which take no turns and write nothing. Only the lock says that a process is
alive: a pid may be reused, or be another container's.
"""

import errno
import json
import os
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from .._binding import ffi, lib
from .._metrics import Figures
from .._util.log import logger

T = TypeVar("T")

ByPool: TypeAlias = dict[str, Figures]

FORMAT = 1
UNUSED_NAMES_KEPT = 100
"""A program that keeps making pools with new names must not fill the directory."""

_HEADER = re.compile(rb"anypool-stats ([0-9]{1,9}) (.*)")
_FILE_NAME = re.compile(r"(anypool-[0-9]+)\.(?:lock|stats)")

_warned: set[object] = set()


def warn_once(topic: object, message: str, *arguments: object) -> None:
    if topic not in _warned:
        _warned.add(topic)
        logger.warning(message, *arguments)


class Contents(NamedTuple):
    totals: ByPool
    """Of every process that has had the slot."""
    seen: dict[str, float]
    """When one of them last had a pool of each name."""
    levels: ByPool
    report: bytes
    """The monitor's JSON. It is parsed only for the monitor, which keeps a scrape cheap."""

    def without_process(self) -> "Contents":
        return self._replace(levels={}, report=b"")


class _Unreadable(Exception):
    """Of a file that a second try would not help with."""


class _Damaged(_Unreadable):
    pass


def _encode(contents: Contents) -> bytes:
    figures = {"totals": contents.totals, "seen": contents.seen, "levels": contents.levels}
    body = b"%b\n%b\n" % (json.dumps(figures, separators=(",", ":")).encode(), contents.report)
    return b"anypool-stats %d %08x\n%b" % (FORMAT, zlib.crc32(body), body)


def _decode(data: bytes) -> Contents:
    first_line, _, body = data.partition(b"\n")
    header = _HEADER.match(first_line)
    if header and int(header[1]) != FORMAT:
        raise _Unreadable(f"it has format {int(header[1])}, and this release reads format {FORMAT}")
    if header and header[2] == b"%08x" % zlib.crc32(body):
        with suppress(ValueError, LookupError, TypeError):
            line, report, _ = body.split(b"\n", 2)
            figures = json.loads(line)
            return Contents(figures["totals"], figures["seen"], figures["levels"], report)
    raise _Damaged("it is damaged")


def _despite_sharing(action: Callable[[], T]) -> T:
    """Windows refuses to replace a file that is being read, or to open one that is replaced."""
    for _ in range(20 if sys.platform == "win32" else 0):
        try:
            return action()
        except PermissionError:
            time.sleep(0.005)
    return action()


def _load(path: Path) -> Contents:
    try:
        if path.exists() and not path.is_file():  # to open a named pipe would block
            raise _Unreadable("it is not a file")
        return _decode(_despite_sharing(path.read_bytes))
    except FileNotFoundError:
        return Contents({}, {}, {}, b"")
    except PermissionError as error:
        raise _Unreadable(error.strerror) from None


def _warn_of_skipping(path: Path, problem: _Unreadable) -> None:
    warn_once(path, "the figures in %r are skipped: %s", str(path), problem)


class _LockFile:
    """The C library closes it in a forked child, which would otherwise keep the parent's lock.

    Each call returns 0 or an errno.
    """

    def __init__(self, beside: Path) -> None:
        self.path = beside.with_suffix(".lock")
        self._file: Any = ffi.gc(ffi.new("anp_file *"), lib.anp_file_close)

    def open(self, mode: int) -> int:
        return int(lib.anp_file_open(self._file, os.fsencode(self.path), mode, False))

    def lock(self, *, exclusive: bool) -> int:
        return int(lib.anp_file_lock(self._file, exclusive))

    def close(self) -> None:
        lib.anp_file_close(self._file)


class Slot:
    """A slot that this process has locked."""

    def __init__(self, lock: _LockFile, path: Path, contents: Contents) -> None:
        self._lock, self.path, self.contents = lock, path, contents
        self._lock_status = lock.path.stat()

    def is_lost(self) -> bool:
        """Whether somebody has emptied the directory, so that another process may take the slot."""
        try:
            return not os.path.samestat(self._lock.path.stat(), self._lock_status)
        except FileNotFoundError:
            return True

    def write(self, contents: Contents) -> None:
        draft, data = self.path.with_suffix(".draft"), _encode(contents)
        draft.unlink(missing_ok=True)  # an earlier owner may have been killed as it wrote
        # With no buffer, which a child that is forked just now could flush a second time.
        with open(draft, "xb", buffering=0, opener=partial(os.open, mode=0o600)) as file:
            while data:
                data = data[file.write(data) :]
        _despite_sharing(partial(draft.replace, self.path))
        self.contents = contents

    def release(self) -> None:
        self._lock.close()


def _lock_if_free(lock: _LockFile) -> bool:
    failure = lock.open(lib.ANP_FILE_NEW)
    if failure == errno.EEXIST:
        # If root took another user's slot, that user could no longer read its totals.
        is_foreign = sys.platform != "win32" and lock.path.lstat().st_uid != os.geteuid()
        if is_foreign or lock.open(lib.ANP_FILE_WRITE):
            return False
    elif failure:
        raise OSError(failure, os.strerror(failure))
    if (failure := lock.lock(exclusive=True)) not in (0, errno.EAGAIN):
        raise OSError(failure, os.strerror(failure))
    return not failure


def _claim(path: Path) -> Slot | None:
    lock, slot = _LockFile(path), None
    try:
        if _lock_if_free(lock):
            slot = Slot(lock, path, _load(path))
    except _Unreadable as problem:
        _warn_of_skipping(path, problem)
        if isinstance(problem, _Damaged):  # any other is left for whoever can read it
            slot = Slot(lock, path, Contents({}, {}, {}, b""))
    finally:
        if not slot:
            lock.close()
    return slot


def claim_slot(directory: Path) -> Slot:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return next(filter(None, (_claim(directory / f"anypool-{n}.stats") for n in count())))


def _has_owner(path: Path) -> bool:
    with closing(_LockFile(path)) as lock:
        return not lock.open(lib.ANP_FILE_READ) and lock.lock(exclusive=False) == errno.EAGAIN


def read_slots(directory: Path) -> dict[Path, Contents]:
    """Always in the same order, or a sum of floats could fall. Raises OSError rather than leave
    out a file that may be read the next time.
    """
    try:
        # The lock files count too, since a listing can miss a file that is being replaced.
        names = [_FILE_NAME.fullmatch(name) for name in os.listdir(directory)]  # noqa: PTH208
    except FileNotFoundError:
        return {}
    slots = {}
    for stem in sorted({name[1] for name in names if name}):
        path = directory / f"{stem}.stats"
        try:
            contents = _load(path)
        except _Unreadable as problem:
            _warn_of_skipping(path, problem)
        else:
            is_live = contents.report and _has_owner(path)
            slots[path] = contents if is_live else contents.without_process()
    return slots


def names_to_keep(slots: Iterable[Contents]) -> set[str]:
    """Readers leave out the other names before any slot drops them, so none is seen to fall."""
    in_use: set[str] = set()
    seen: dict[str, float] = {}
    for slot in slots:
        in_use |= slot.levels.keys()
        seen |= {name: at for name, at in slot.seen.items() if at > seen.get(name, 0)}
    unused = sorted(seen.keys() - in_use, key=lambda name: (seen[name], name))
    return in_use | set(unused[-UNUSED_NAMES_KEPT:])
