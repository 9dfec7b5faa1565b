"""A program and its descendants under a watchdog. watchdog.c describes what the two exchange."""

import errno
import math
import os
import select
import shutil
import socket
import struct
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path

from .._util.descriptors import wait_for_events, wait_until_readable
from .._util.registry import Registry

WATCHDOG = Path(__file__).with_name("_watchdog")

_INT = struct.Struct("i")
_CHUNK = 65536
_LONGEST_POLL = 2**31 // 1000

_trees: Registry["Tree"] = Registry()


class Tree:
    returncode: int | None = None
    """Set once the program and all its descendants are dead, as `stderr_tail` is."""
    stderr_tail = b""
    unsent: bytes | memoryview
    inherited: bool

    def __init__(self, args: list[str], cwd: str | None, env: Mapping[str, str] | None) -> None:
        self.unsent, self.inherited = b"", False
        self._owner = os.getpid()
        self._ends: list[FileIO | socket.socket] = []
        self._watchdog: subprocess.Popen[bytes] | None = None
        _trees.add(self)
        path = _find(args[0], env)
        with ExitStack() as theirs:
            stdin, self._stdin = _pipe()
            self._share(self._stdin, stdin, theirs)
            self._stdout, stdout = _pipe()
            self._share(self._stdout, stdout, theirs)
            self._control, control = socket.socketpair()
            self._share(self._control, control, theirs)
            self._watchdog = subprocess.Popen(
                [WATCHDOG, str(self._owner), str(control.fileno()), path, *args],
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
                pass_fds=[control.fileno()],
                cwd=cwd,
                env=env,
                start_new_session=True,  # a signal to the owner's group must not reach it
            )
        try:
            self.pid = self._read_pid(args[0])
        except BaseException:
            self.kill()
            self.close()
            raise
        self._poller = select.poll()
        self._poller.register(self._stdout, select.POLLIN)
        self._poller.register(self._control, select.POLLIN)

    def _share(
        self, ours: FileIO | socket.socket, other: FileIO | socket.socket, theirs: ExitStack
    ) -> None:
        self._ends.append(ours)
        theirs.enter_context(other)
        os.set_blocking(ours.fileno(), False)

    def _read_pid(self, program: str) -> int:
        wait_until_readable(self._control)
        if not (started := self._control.recv(_INT.size)):
            raise ChildProcessError(f"{WATCHDOG} ended before it had started {program!r}")
        pid: int = _INT.unpack(started)[0]
        if pid < 0:
            raise OSError(-pid, os.strerror(-pid), program)
        return pid

    def write(self, data: memoryview) -> int:
        """Waits until the pipe takes some of `data`."""
        while (written := self._stdin.write(data)) is None:
            wait_for_events(self._stdin, select.POLLOUT, None)
        return written

    def send(self, data: bytes | memoryview) -> None:
        """Never waits. `receive` sends what is left in `unsent`."""
        try:
            written = self._stdin.write(data) or 0
        except (BrokenPipeError, ValueError):  # the wait for the answer will find out why
            written = len(data)
        self.unsent = memoryview(data)[written:] if written < len(data) else b""

    def close_stdin(self) -> None:
        self._stdin.close()

    def receive(self, limit: float) -> bytes | None:
        """Some of stdout, or None if none has come yet. It is empty at the end."""
        if self.unsent:
            self._send_more(limit)
        elif not self._poller.poll(limit * 1000):
            return None
        if chunk := self._stdout.read(_CHUNK):
            return chunk
        if self.wait(0):  # a process that has escaped may still hold the pipe
            self.unsent = b""
            return self._stdout.read(_CHUNK) or b""
        if chunk is not None and self.unsent:  # it has closed stdout, but may go on reading
            wait_for_events(self._stdin, select.POLLOUT, limit)
            return None
        return chunk

    def _send_more(self, limit: float) -> None:
        with suppress(ValueError):  # another thread has closed stdin
            self._poller.register(descriptor := self._stdin.fileno(), select.POLLOUT)
            self._poller.poll(limit * 1000)
            self._poller.unregister(descriptor)
        self.send(self.unsent)

    def wait(self, limit: float) -> bool:
        """Whether the program has ended within `limit` seconds. Any thread may ask."""
        if self.returncode is not None:
            return True
        report = b""
        with suppress(OSError, ValueError):  # the watchdog was killed, or the socket is closed
            if not wait_until_readable(self._control, limit if limit < _LONGEST_POLL else None):
                return False
            report = self._control.recv(_CHUNK, socket.MSG_PEEK)  # leaves it for other threads
        assert self._watchdog
        own_status = self._watchdog.wait()
        if self.returncode is None:
            self.stderr_tail = report[_INT.size :]
            self.returncode = _INT.unpack_from(report)[0] if report else own_status
        return True

    def terminate(self) -> None:
        with suppress(OSError):
            self._control.send(b"\0")

    def kill(self) -> None:
        """Returns when all are dead."""
        self._start_killing()
        self.wait(math.inf)

    def _start_killing(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        for end in self._ends:
            end.close()

    def __del__(self) -> None:
        if self._watchdog and os.getpid() == self._owner:
            self._start_killing()
        elif self._watchdog:
            self._watchdog.returncode = 0  # or else Popen warns of the parent's process
        self.close()

    def memory(self) -> int:
        assert self._watchdog
        if Path("/proc/thread-self/children").exists():
            pages = sum(map(_resident_pages, _descendants(self._watchdog.pid)))
            return pages * os.sysconf("SC_PAGE_SIZE")
        return memory_of_group(self.pid)


def _find(program: str, env: Mapping[str, str] | None) -> str:
    """Not left to execvp, which gives a file of unknown format to a shell."""
    if os.sep in program:
        return program
    if found := shutil.which(program, path=(env or {}).get("PATH")):
        return str(Path(found).absolute())
    raise FileNotFoundError(errno.ENOENT, "No such program on the PATH", program)


def _pipe() -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return FileIO(reading, "r"), FileIO(writing, "w")


def _numbers_in(path: str) -> list[int]:
    """Empty if the process has ended meanwhile."""
    with suppress(FileNotFoundError, ProcessLookupError), FileIO(path) as file:
        return list(map(int, file.readall().split()))
    return []


def _descendants(root: int) -> Iterator[int]:
    parents = [root]
    while parents:
        threads = f"/proc/{parents.pop()}/task"
        with suppress(FileNotFoundError, ProcessLookupError):
            for thread in os.listdir(threads):  # noqa: PTH208 (this runs at every lease)
                children = _numbers_in(f"{threads}/{thread}/children")
                parents += children
                yield from children


def _resident_pages(pid: int) -> int:
    return sum(_numbers_in(f"/proc/{pid}/statm")[1:2])


def memory_of_group(group: int) -> int:
    table = subprocess.check_output(["/bin/ps", "-A", "-o", "pgid=", "-o", "rss="])
    rows = (map(int, line.split()) for line in table.splitlines())
    return sum(kilobytes for pgid, kilobytes in rows if pgid == group) * 1024


def _close_inherited() -> None:
    """A program would never see the end of its input while a forked child held its stdin."""
    for tree in _trees.members():
        tree.inherited = True
        tree.close()


os.register_at_fork(after_in_child=_close_inherited)
