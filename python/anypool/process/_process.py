"""One program, and requests to it."""

import math
import os
import shlex
import signal
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from time import monotonic
from typing import IO, Any, NoReturn, Self, TypeAlias

from .._util.arguments import Duration, flag, seconds, wrong_type
from .._util.threads import MAIN_THREAD_SLEEP
from ._streams import Output, Tree, open_files

StrPath: TypeAlias = str | os.PathLike[str]
Args: TypeAlias = StrPath | Iterable[StrPath]

MOST_OUTPUT = 128 * 2**20


class Process:
    """A program that runs with pipes and no shell. No descendant outlives it, or its owner.

    `args` is the program and its arguments. With `ready`, this returns once that text has come on
    stdout. `env` replaces the environment. With `text`, output is decoded as UTF-8.
    """

    __module__ = "anypool.process"

    def __init__(
        self,
        args: Args,
        *,
        ready: str | bytes | None = None,
        start_timeout: Duration | None = 30,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        text: bool = True,
    ) -> None:
        command = checked_command(args, ready, start_timeout, cwd, env, text)
        self._name = os.path.basename(command[0])  # noqa: PTH119
        self._text = text
        self._owner = os.getpid()
        self._lock = threading.RLock()
        self._ended_because = ""
        try:
            self._tree = Tree(command, None if cwd is None else os.fspath(cwd), env)
        except FileNotFoundError as error:
            if error.filename == command[0] and len(command) == 1 and " " in command[0]:
                with suppress(ValueError):
                    error.add_note(f"No shell splits args. Give a list: {shlex.split(command[0])}")
            raise
        self._output = output = Output(self._tree, text)
        self._stdin, self._stdout = open_files(self._tree, output, self._lock, text)
        if ready is not None:
            marker = _marker("ready", ready, text)
            try:
                output.skip_line(self._find(marker, _limit("start_timeout", start_timeout)), marker)
            except BaseException:
                self._kill()
                raise

    def __repr__(self) -> str:
        return f"<Process {self._name!r}, pid {self.pid}>"

    @property
    def pid(self) -> int:
        """The program's process ID."""
        return self._tree.pid

    @property
    def returncode(self) -> int | None:
        """None while the program runs. Minus a signal's number if that signal ended it."""
        self.is_alive()
        return self._tree.returncode

    @property
    def stdin(self) -> IO[Any]:
        """A file that needs no flush. A write has no timeout."""
        return self._stdin

    @property
    def stdout(self) -> IO[Any]:
        """A file that starts where `ask` has stopped. A read has no timeout."""
        return self._stdout

    def is_alive(self) -> bool:
        """In a forked child it is false, since the program is the parent's."""
        return os.getpid() == self._owner and not self._tree.wait(0)

    def memory(self) -> int:
        """The resident bytes of the program and its descendants, added up."""
        return self._tree.memory() if self.is_alive() else 0

    def ask(
        self, request: StrPath | bytes, *, until: str | bytes = "\n", timeout: Duration | None = 30
    ) -> Any:
        """Write `request` and a newline, and return the output that comes before `until`.

        Raises TimeoutError, or ChildProcessError if the program dies. After either, or after an
        interruption such as Ctrl-C, the program has been killed.
        """
        line = _encode("request", request) + b"\n"
        marker = b"\n" if until == "\n" else _marker("until", until, self._text)
        return self._exchange(line, marker, _limit("timeout", timeout))

    def communicate(
        self, input: str | bytes | None = None, *, timeout: Duration | None = 30
    ) -> Any:
        """Write `input`, close stdin, wait for the program to end, and return all of stdout.

        Fails as `ask` does, except that no exit status is an error: see `returncode`.
        """
        data = b"" if input is None else _encode("input", input)
        return self._exchange(data, None, _limit("timeout", timeout))

    def close(self, grace: Duration = 1) -> None:
        """Close stdin, send SIGTERM after half of `grace`, and kill the whole tree after the rest.

        Safe to repeat, from any thread. In a forked child it does nothing.
        """
        half = _limit("grace", grace) / 2
        if os.getpid() != self._owner:
            return
        self._ended_because = self._ended_because or "has been closed"
        try:
            self._tree.close_stdin()
            if not self._tree.wait(half):
                self._tree.terminate()
                self._tree.wait(half)
        finally:
            self._kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _kill(self) -> None:
        self._tree.kill()
        with self._lock:  # another thread's read ends first, now that the program is dead
            self._tree.close()
            self._output.unread.clear()
            self._output.has_ended = True

    def _exchange(self, data: bytes, marker: bytes | None, limit: float) -> str | bytes:
        """Sends `data`, and reads up to the marker. Without a marker, it reads to the end."""
        if self._tree.inherited:
            raise ChildProcessError(f"{self._name!r} belongs to the process that this forked from")
        with self._lock:
            if self._ended_because:
                raise self._error(ChildProcessError, self._ended_because)
            try:
                self._tree.send(data)
                if marker is None:
                    answer = self._read_all(limit)
                else:
                    answer = self._output.take(self._find(marker, limit), marker)
            except BaseException:  # a later request would get this one's answer
                self._ended_because = self._ended_because or "was killed: a request was interrupted"
                self._kill()
                raise
        try:
            return answer.decode() if self._text else bytes(answer)
        except UnicodeDecodeError as error:
            error.reason += f" in the output of {self._name!r}: to get bytes, pass text=False"
            raise

    def _find(self, marker: bytes, limit: float) -> int:
        """Waits until the marker has come and all input is sent. Returns the marker's position."""
        output, unread = self._output, self._output.unread
        deadline = monotonic() + limit
        if not unread:
            output.receive(limit if limit < MAIN_THREAD_SLEEP else MAIN_THREAD_SLEEP)
        found = unread.find(marker)
        while found < 0 or self._tree.unsent:
            searched = max(0, len(unread) - len(marker))
            if (left := deadline - monotonic()) < 0 or output.has_ended or searched > MOST_OUTPUT:
                self._give_up(f"wrote {marker.decode(errors='replace')!r}", limit)
            output.receive(min(left, MAIN_THREAD_SLEEP))
            if found < 0:
                found = unread.find(marker, searched)
        return found

    def _read_all(self, limit: float) -> bytearray:
        output, tree = self._output, self._tree
        deadline = monotonic() + limit
        while not output.has_ended:
            if not tree.unsent:
                tree.close_stdin()
            if (left := deadline - monotonic()) < 0 or len(output.unread) > MOST_OUTPUT:
                self._give_up("finished", limit)
            output.receive(min(left, MAIN_THREAD_SLEEP))
        tree.close_stdin()
        if not tree.wait(max(0, deadline - monotonic())):
            self._fail(TimeoutError, f"was killed after {limit:g} s, before it finished")
        if self._ended_because or (tree.returncode or 0) < 0:  # the output may be cut short
            self._give_up("finished", limit)
        whole, output.unread = output.unread, bytearray()
        self._ended_because = self._describe_end()
        self._kill()
        return whole

    def _give_up(self, awaited: str, limit: float) -> NoReturn:
        output, before = self._output, f"before it {awaited}"
        if len(output.unread) > MOST_OUTPUT:
            why = f"was killed after {MOST_OUTPUT >> 20} MiB of output, {before}"
            self._fail(ChildProcessError, f"{why} (to take more, read stdout)")
        if output.has_ended:
            self._fail(ChildProcessError, f"{self._ended_because or self._describe_end()} {before}")
        if self._tree.unsent:
            hint = "it had not read all of its input"
        elif output.unread:
            hint = f"its output ended with {bytes(output.unread[-40:])!r}"
        else:
            hint = "no output came: does it flush stdout?"
        self._fail(TimeoutError, f"was killed after {limit:g} s, {before} ({hint})")

    def _describe_end(self) -> str:
        self._tree.wait(1)  # stdout ends a moment before the exit status is known
        if (status := self._tree.returncode) is None:
            return "closed its stdout"
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def _fail(self, kind: type[OSError], what: str) -> NoReturn:
        self._ended_because = what
        self._tree.kill()
        raise self._error(kind, what)

    def _error(self, kind: type[OSError], what: str) -> OSError:
        tail = self._tree.stderr_tail.decode(errors="replace").strip()
        quote = f"; its stderr ended with {tail!r}" if tail else ""
        return kind(f"{self._name!r} (pid {self.pid}) {what}{quote}")

    def _check(self, max_memory: int | None) -> None:
        """Raises if the next borrower must not have this process."""
        output = self._output
        if self.is_alive():
            output.receive(0)
        if output.has_ended or self._tree.returncode is not None:
            why = self._ended_because or self._describe_end()
        elif output.unread and output.was_read:
            why = "has output that its last borrower did not read: is `until` the end of an answer?"
        elif max_memory is not None and (size := self._tree.memory()) > max_memory:
            why = f"has {size:,} resident bytes, and max_memory is {max_memory:,}"
        else:
            return
        raise self._error(ChildProcessError, why)


def checked_command(
    args: Args, ready: object, start_timeout: object, cwd: object, env: object, text: object
) -> list[str]:
    """Checks the arguments of `Process`, and returns `args` as a list."""
    if ready is not None:
        _marker("ready", ready, text=False)
    _limit("start_timeout", start_timeout)
    flag("text", text)
    if not isinstance(cwd, str | os.PathLike | None):
        raise wrong_type("cwd", "a string or a path", cwd)
    if not isinstance(env, Mapping | None):
        raise wrong_type("env", "a mapping", env)
    for name, value in (env or {}).items():
        if not isinstance(value, str | bytes | os.PathLike):
            raise wrong_type(f"env[{name!r}]", "a string", value)
    words = [args] if isinstance(args, str | bytes | os.PathLike) else args
    if not isinstance(words, Iterable):
        raise wrong_type("args", "a list of a program and its arguments", args)
    command = []
    for word in words:
        if not isinstance(word, str | bytes | os.PathLike):
            raise wrong_type("each item of args", "a string or a path", word)
        command.append(os.fsdecode(word))
    if not (command and command[0]):
        raise ValueError("args must name a program")
    return command


def _limit(name: str, value: object) -> float:
    if value is None:
        return math.inf
    limit = value if type(value) is int or type(value) is float else seconds(name, value)
    if not limit >= 0:
        raise ValueError(f"{name} must be zero or more, or None for no limit, not {value!r}")
    return limit


def _encode(name: str, value: object) -> bytes:
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")  # as in a file name that is not UTF-8
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    raise wrong_type(name, "a string or bytes", value)


def _marker(name: str, value: object, text: bool) -> bytes:
    if not (marker := _encode(name, value)):
        raise ValueError(f"{name} must not be empty")
    return marker.replace(b"\r\n", b"\n") if text else marker
