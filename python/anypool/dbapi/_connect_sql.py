"""Finds out what SQL a `connect` function runs.

PostgreSQL does not list a custom setting such as app.tenant, so a release could not put it back
without its name. A driver has no hook until it has connected, and by then `connect` has run. So
a pool's first connect runs under a profile function, which notes the calls into the driver.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar

C = TypeVar("C")

_METHODS = "execute", "executemany", "callproc", "run"
_PYTHON_DRIVERS = "psycopg", "pg8000"


def _texts_in(argument: Any) -> Iterator[str]:
    """The text of a query, or of its parameters, since `set_config` takes a name as one."""
    if isinstance(argument, str):
        yield argument
    elif isinstance(argument, bytes):
        yield argument.decode(errors="replace")
    elif hasattr(argument, "as_string"):  # from psycopg.sql
        yield argument.as_string(None)
    elif isinstance(argument, Mapping | tuple | list):
        for item in argument.values() if isinstance(argument, Mapping) else argument:
            yield from _texts_in(item)


def _runs_sql(frame: FrameType) -> bool:
    return frame.f_code.co_name in _METHODS and frame.f_globals["__package__"] in _PYTHON_DRIVERS


class ConnectSql:
    def __init__(self) -> None:
        self.text = ""
        self._is_known = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def run(self, connect: Callable[[], C]) -> C:
        profiler = sys.getprofile()
        # A profiler that is written in C could not be put back afterwards.
        if self._is_known or not (profiler is None or callable(profiler)):
            return connect()
        texts: dict[str, None] = {}

        def note(frame: FrameType, event: str, called: Any) -> None:
            with suppress(Exception):
                if event == "c_return" and called.__name__ in _METHODS:
                    texts.update(dict.fromkeys(_texts_in(called.__self__.query)))  # psycopg2's
                elif event == "call" and _runs_sql(frame):
                    texts.update(dict.fromkeys(_texts_in(frame.f_locals)))

        sys.setprofile(note)
        try:
            connection = connect()
        finally:
            sys.setprofile(profiler)
        self.text, self._is_known = " ".join(texts), True
        return connection
