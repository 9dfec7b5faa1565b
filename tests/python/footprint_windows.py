"""What footprint.py needs, on Windows, where psutil cannot list a process's socket handles."""

import ctypes
import os
import socket
from ctypes import byref, c_int, c_size_t, c_void_p, sizeof
from ctypes.wintypes import DWORD

kernel, winsock = ctypes.WinDLL("kernel32"), ctypes.WinDLL("ws2_32")
kernel.CreateToolhelp32Snapshot.restype = c_void_p

SNAPSHOT_OF_THREADS = 4
THIS_PROCESS = c_void_p(-1)
HANDLES = range(4, 8192, 4)


class ThreadEntry(ctypes.Structure):
    _fields_ = [
        (name, DWORD) for name in ("size", "usage", "id", "process", "base", "delta", "flags")
    ]


class MemoryCounters(ctypes.Structure):
    _fields_ = [
        ("size", DWORD),
        ("faults", DWORD),
        ("peak_resident", c_size_t),
        ("resident", c_size_t),
        ("quotas", c_size_t * 4),
        ("committed", c_size_t),
        ("peak_committed", c_size_t),
    ]


def threads():
    snapshot = c_void_p(kernel.CreateToolhelp32Snapshot(SNAPSHOT_OF_THREADS, 0))
    entry, found = ThreadEntry(size=sizeof(ThreadEntry)), set()
    more = kernel.Thread32First(snapshot, byref(entry))
    while more:
        if entry.process == os.getpid():
            found.add(entry.id)
        more = kernel.Thread32Next(snapshot, byref(entry))
    kernel.CloseHandle(snapshot)
    assert found
    return found


def wakeup_descriptors():
    """The datagram sockets."""
    kind, size = c_int(), c_int(sizeof(c_int))
    option = socket.SOL_SOCKET, socket.SO_TYPE, byref(kind), byref(size)
    return {
        handle
        for handle in HANDLES
        if winsock.getsockopt(c_size_t(handle), *option) == 0 and kind.value == socket.SOCK_DGRAM
    }


descriptors = wakeup_descriptors  # with no adapters, a pool has no other kind


def memory():
    counters = MemoryCounters()
    assert kernel.K32GetProcessMemoryInfo(THIS_PROCESS, byref(counters), sizeof(counters))
    return counters.committed, counters.resident
