"""A program's stdin and stdout."""

import io
import sys
from time import monotonic
from typing import IO, Any

from .._util.threads import MAIN_THREAD_SLEEP

if sys.platform == "win32":
    from ._windows import Tree as Tree
else:
    from ._posix import Tree as Tree

_WAIT_FOR_LINE_END = 0.1


class _InputFile(io.RawIOBase):
    """Writes all that it is given, so that nothing is left to flush."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data).cast("B")
        while rest:
            rest = rest[self._tree.write(rest) :]
        return len(whole)

    def close(self) -> None:
        self._tree.close_stdin()
        super().close()


class Output:
    """What has come on stdout and is still unread. `ask` and `stdout` both take from it."""

    def __init__(self, tree: Tree, text: bool) -> None:
        self.unread = bytearray()
        self.has_ended = False
        self.was_read = False
        self._tree = tree
        self._text = text
        self._follows_marker = False

    def receive(self, limit: float) -> None:
        if not (chunk := self._tree.receive(limit)):
            self.has_ended = chunk is not None
            return
        unread = self.unread
        if self._text and (13 in chunk or (unread and unread[-1] == 13)):  # a carriage return
            unread[-1:] = (unread[-1:] + chunk).replace(b"\r\n", b"\n")
        else:
            unread += chunk
        if self._follows_marker:
            self._drop_line_end()

    def take(self, size: int, marker: bytes = b"") -> bytearray:
        """Takes `size` bytes, and drops the marker that follows them."""
        taken = self.unread[:size]
        del self.unread[: size + len(marker)]
        self.was_read = True
        # A word such as "{ready}" has a line end after it, which is no part of the next answer.
        if marker and marker[-1] > 32 and (self._text or marker.isascii()):
            self._follows_marker = True
            self._drop_line_end()
        return taken

    def skip_line(self, position: int, marker: bytes) -> None:
        """Drops all output up to the end of the marker's line, which may come in pieces. A prompt
        has no line end, so this waits only briefly, and after a space not at all.
        """
        deadline = monotonic() + (0 if marker.endswith(b" ") else _WAIT_FOR_LINE_END)
        while (end := self.unread.find(b"\n", position + len(marker) - 1)) < 0:
            if self.has_ended or (left := deadline - monotonic()) <= 0:
                self.take(position, marker)
                break
            self.receive(left)
        del self.unread[: end + 1]
        self.was_read = False

    def _drop_line_end(self) -> None:
        if self.unread and self.unread != b"\r":
            self._follows_marker = False
            for line_end in b"\r\n", b"\n":
                if self.unread.startswith(line_end):
                    del self.unread[: len(line_end)]
                    return


class _OutputFile(io.RawIOBase):
    """Gives a line at a time, so that a buffer above it holds nothing back from `ask`."""

    def __init__(self, output: Output, lock: Any) -> None:
        self._output = output
        self._lock = lock

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        output = self._output
        with self._lock:
            while not (output.unread or output.has_ended):
                output.receive(MAIN_THREAD_SLEEP)
            line = output.take(output.unread.find(b"\n", 0, len(buffer)) + 1 or len(buffer))
        buffer[: len(line)] = line
        return len(line)


def open_files(tree: Tree, output: Output, lock: Any, text: bool) -> tuple[IO[Any], IO[Any]]:
    """The program's stdin and stdout, for the user."""
    stdin: Any = _InputFile(tree)
    stdout = io.BufferedReader(_OutputFile(output, lock))
    if not text:
        return stdin, stdout
    return (
        io.TextIOWrapper(stdin, "utf-8", newline="", write_through=True),
        io.TextIOWrapper(stdout, "utf-8", newline="\n"),
    )
