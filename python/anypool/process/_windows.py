"""A program and its descendants in a job object. `Tree` has the same methods as for POSIX.

A pipe cannot be polled on Windows, so each has a thread. No thread refers to the `Tree`.
"""

import ctypes
import math
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from ctypes import c_int64, c_size_t, c_uint64, wintypes
from functools import partial
from queue import Empty, SimpleQueue
from typing import IO, Any

from .._util.threads import MAIN_THREAD_SLEEP, SerialThread, start_thread

assert sys.platform == "win32"

_CHUNK = 65536
_STDERR_TAIL = 1000
_MOST_PROCESSES = 4096

_CREATE_SUSPENDED = 0x4
_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
_JOB_OBJECT_BASIC_PROCESS_ID_LIST = 3
_JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
_PROCESS_QUERY_LIMITED_INFORMATION = 0x1000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE
# Popen closes the handle of the first thread, which ResumeThread would need.
_resume = ctypes.WinDLL("ntdll").NtResumeProcess


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", c_uint64 * 6),
        ("memory_limits", c_size_t * 4),
    )


class _ProcessIds(ctypes.Structure):
    _fields_ = (
        ("assigned", wintypes.DWORD),
        ("listed", wintypes.DWORD),
        ("ids", c_size_t * _MOST_PROCESSES),
    )


class _MemoryCounters(ctypes.Structure):
    _fields_ = (
        ("size_and_faults", wintypes.DWORD * 2),
        ("peak_working_set", c_size_t),
        ("working_set", c_size_t),
        ("others", c_size_t * 6),
    )


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _with_size(structure: ctypes.Structure) -> tuple[Any, int]:
    return ctypes.byref(structure), ctypes.sizeof(structure)


class _Job:
    """Windows kills a job's processes when its one handle closes, as it does if the owner dies."""

    def __init__(self) -> None:
        self._handle = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
        _checked(self._handle.value)
        limits = _with_size(_ExtendedLimits(flags=_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE))
        kind = _JOB_OBJECT_EXTENDED_LIMIT_INFORMATION
        _checked(_kernel.SetInformationJobObject(self._handle, kind, *limits))

    def __del__(self, close: Any = _kernel.CloseHandle) -> None:
        close(self._handle)

    def add(self, process: wintypes.HANDLE) -> None:
        _checked(_kernel.AssignProcessToJobObject(self._handle, process))

    def pids(self) -> list[int]:
        found, kind = _ProcessIds(), _JOB_OBJECT_BASIC_PROCESS_ID_LIST
        _kernel.QueryInformationJobObject(self._handle, kind, *_with_size(found), None)
        return list(found.ids[: found.listed])

    def kill(self) -> None:
        _checked(_kernel.TerminateJobObject(self._handle, 1))
        while self.pids():
            time.sleep(0.001)


class Tree:
    returncode: int | None = None
    stderr_tail = b""
    inherited = False

    def __init__(self, args: list[str], cwd: str | None, env: Mapping[str, str] | None) -> None:
        if args[0].rstrip(". ").lower().endswith((".bat", ".cmd")):
            raise ValueError(f"{args[0]!r} needs a shell: to allow that, put 'cmd', '/c' before it")
        self._chunks: SimpleQueue[bytes | None] = SimpleQueue()
        self._may_read: SimpleQueue[bool] = SimpleQueue()  # one chunk for each True
        self._may_read.put(True)
        self._sending: list[bytes] = []
        self._tail = bytearray()
        self._at_end = False
        self._job = _Job()
        # It is suspended, so that it starts no process before it is in the job. Its own group keeps
        # Ctrl-C from it.
        flags = _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            program = subprocess.Popen(args, 0, cwd=cwd, env=env, creationflags=flags, **pipes)
        except OSError as error:
            error.filename = cwd if isinstance(error, NotADirectoryError) else args[0]
            raise
        assert program.stdin
        assert program.stdout
        assert program.stderr
        self._program, self._stdin, self.pid = program, program.stdin, program.pid
        try:
            self._job.add(handle := wintypes.HANDLE(program._handle))  # type: ignore[attr-defined]
            _resume(handle)
            name = f"process-{self.pid}"
            read = partial(_read, program.stdout, self._chunks, self._may_read)
            start_thread(f"{name}-stdout", read)
            self._drainer = start_thread(
                f"{name}-stderr", partial(_drain, program.stderr, self._tail)
            )
            self._writer = SerialThread(f"{name}-stdin")
        except BaseException:
            program.kill()
            program.wait()
            raise

    @property
    def unsent(self) -> bool:
        return bool(self._sending)

    def write(self, data: memoryview) -> int:
        return self._stdin.write(data)

    def send(self, data: bytes) -> None:
        self._sending.append(data)
        self._writer.submit(partial(_write, self._stdin, self._sending, self._chunks))

    def close_stdin(self) -> None:
        self._writer.submit(self._stdin.close)

    def receive(self, limit: float) -> bytes | None:
        if self._at_end and not self._sending:
            return b""
        try:
            chunk = self._chunks.get(timeout=limit)
        except Empty:
            self.wait(0)  # if the program has died, this kills any helper that holds the pipe
            return None
        if chunk:
            self._may_read.put(True)
        self._at_end |= chunk == b""
        return chunk or None

    def wait(self, limit: float) -> bool:
        deadline = time.monotonic() + limit
        while self._program.poll() is None:
            if (left := deadline - time.monotonic()) <= 0:
                return False
            with suppress(subprocess.TimeoutExpired):
                self._program.wait(min(left, MAIN_THREAD_SLEEP))
        if self.returncode is None:
            self._job.kill()
            self._drainer.join(1)  # a process outside the job may have been given the pipe
            self.stderr_tail = bytes(self._tail)
            self.returncode = self._program.returncode
        return True

    def terminate(self) -> None:
        """Windows has no such signal."""

    def kill(self) -> None:
        self._job.kill()
        self.wait(math.inf)

    def close(self) -> None:
        self.close_stdin()
        self._writer.stop()
        self._may_read.put(False)

    def __del__(self) -> None:
        if hasattr(self, "_writer"):
            self.close()

    def memory(self) -> int:
        return sum(map(_working_set, self._job.pids()))


def _working_set(pid: int) -> int:
    counters = _MemoryCounters()
    if process := wintypes.HANDLE(_kernel.OpenProcess(_PROCESS_QUERY_LIMITED_INFORMATION, 0, pid)):
        _kernel.K32GetProcessMemoryInfo(process, *_with_size(counters))
        _kernel.CloseHandle(process)
    return int(counters.working_set)


def _read(pipe: IO[bytes], chunks: SimpleQueue[bytes | None], may_read: SimpleQueue[bool]) -> None:
    with pipe:
        while may_read.get() and (chunk := pipe.read(_CHUNK)):
            chunks.put(chunk)
    chunks.put(b"")


def _drain(pipe: IO[bytes], tail: bytearray) -> None:
    with pipe:
        while chunk := pipe.read(_CHUNK):
            tail[:] = (tail + chunk)[-_STDERR_TAIL:]


def _write(pipe: IO[bytes], sending: list[bytes], chunks: SimpleQueue[bytes | None]) -> None:
    rest = memoryview(sending[0])
    with suppress(OSError, ValueError):  # the wait for the answer will find out why
        while rest:
            rest = rest[pipe.write(rest) :]
    del sending[0]
    chunks.put(None)  # wakes `receive`
