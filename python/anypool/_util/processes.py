"""Stops a resource that is one of the standard library's processes. Dropping one would not."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any


def _kill_popen(process: "subprocess.Popen[Any]") -> None:
    with suppress(BrokenPipeError), process:  # closes the pipes, and reaps it
        process.kill()


def _kill_multiprocessing(process: BaseProcess) -> None:
    if process.is_alive():
        process.kill()
        process.join()
    process.close()


def _kill_asyncio(process: Any) -> object:
    with suppress(ProcessLookupError):
        process.kill()
    return process.wait()


def killer_for(resource: object) -> Callable[[Any], object] | None:
    """None for any other resource, and for a subclass that has a `close` of its own."""
    close = getattr(type(resource), "close", None)
    if isinstance(resource, BaseProcess):
        return _kill_multiprocessing if close is BaseProcess.close else None
    if close or hasattr(type(resource), "aclose"):
        return None
    if isinstance(resource, subprocess.Popen):
        return _kill_popen
    asyncio = sys.modules.get("asyncio.subprocess")
    return _kill_asyncio if asyncio and isinstance(resource, asyncio.Process) else None
