"""Faults to inject into a host. A trial run finds the points at which a fault can strike."""

import _thread
import asyncio
import inspect
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import anypool

PACKAGE = str(Path(anypool.__file__).parent)
TESTS = str(Path(__file__).parent)


class Fault:
    """Strikes at `target`, which is a place and the number of a visit to that place."""

    def __init__(self, target=None):
        self.target = target
        self.points = []
        self.struck = False
        self._visits = Counter()
        self._armed = False

    def strikes(self, place):
        if not self._armed:
            return False
        self._visits[place] += 1
        self.points.append(point := (place, self._visits[place]))
        self.struck |= point == self.target
        return point == self.target

    def targets(self, _stride):
        return self.points

    @contextmanager
    def injected(self):
        self._armed = True
        try:
            with self.patched():
                yield
        finally:
            self._armed = False


class RefusedThread(Fault):
    @contextmanager
    def patched(self):
        def refusing(start):
            def refuse_or_start(*arguments):
                if self.strikes("thread"):
                    raise RuntimeError("can't start new thread")
                return start(*arguments)

            return refuse_or_start

        with (
            mock.patch.object(threading.Thread, "start", refusing(threading.Thread.start)),
            mock.patch.object(_thread, "start_new_thread", refusing(_thread.start_new_thread)),
        ):
            yield


class NoMoreThreads(RefusedThread):
    """Refuses the next few threads too."""

    def strikes(self, place):
        return super().strikes(place) or (self.struck and len(self.points) < self.target[1] + 4)


class StillbornThread(Fault):
    """The thread starts, and ends before it has told `Thread.start` so."""

    @contextmanager
    def patched(self):
        bootstrap, start = threading.Thread._bootstrap_inner, _thread.start_new_thread

        def end_or_run(thread):
            if not self.strikes("thread"):
                bootstrap(thread)

        def start_low_level(function, arguments):
            return start(int if self.strikes("thread") else function, arguments)

        with (
            mock.patch.object(threading.Thread, "_bootstrap_inner", end_or_run),
            mock.patch.object(_thread, "start_new_thread", start_low_level),
        ):
            yield


class RefusedTask(Fault):
    def patched(self):
        loop = asyncio.get_running_loop()
        create_task = loop.create_task

        def start(coroutine, **options):
            if self.strikes("task"):
                return self.fail(lambda: create_task(coroutine, **options))
            return create_task(coroutine, **options)

        return mock.patch.object(loop, "create_task", start)

    def fail(self, _):
        raise MemoryError


class CancelledTask(RefusedTask):
    """As when a program cancels every task, and this one has not yet run."""

    def fail(self, create_task):
        task = create_task()
        task.cancel()
        return task


class FailedAllocation(Fault):
    """Any call that the package makes raises MemoryError. Python's own hook for failing an
    allocation would also hit the event loop and the interpreter, which do not survive that.
    """

    _NEED_NO_MEMORY = frozenset(
        {"acquire", "release", "cancel", "is_closed", "retry", "_retry_for_ever", "make_call"}
    )
    _SPARED = frozenset(
        {
            ("_run_on_thread", "run"),  # the callback itself
            ("wake", "call_soon"),  # inside a Future, which would lose its task
            ("__aenter__", "_lend"),  # it notes that it was awaited before anything can fail
            ("_as_lease", "_lend"),
            ("validate", "_mark_checking"),
            # Python would only warn that a step of the async generator was never awaited.
            ("_watch", "_step"),
            ("_shut_down", "_step"),
            ("_step", "next"),
        }
    )
    _WEAKREF_CALLBACKS = ("remove", "_remove")
    _RESUMABLE = inspect.CO_COROUTINE | inspect.CO_GENERATOR

    @contextmanager
    def patched(self):
        threading.setprofile(self._on_call)
        sys.setprofile(self._on_call)
        try:
            yield
        finally:
            sys.setprofile(None)
            threading.setprofile(None)

    def targets(self, stride):
        """The first visit to each place, and a sample of the rest."""
        points = enumerate(self.points)
        return [point for number, point in points if point[1] == 1 or number % stride == 0]

    def _on_call(self, frame, event, function):
        if self.struck:
            sys.setprofile(None)
        elif event == "c_call":
            self._visit(frame, function.__name__)
        elif event == "call" and frame.f_back and self._may_fail(frame.f_code):
            self._visit(frame.f_back, frame.f_code.co_name)

    def _visit(self, caller, name):
        code = caller.f_code
        if not code.co_filename.startswith(PACKAGE):
            return
        spared = name in self._NEED_NO_MEMORY or (code.co_name, name) in self._SPARED
        if not spared and self.strikes((code.co_filename, caller.f_lineno, name)):
            raise MemoryError

    def _may_fail(self, code):
        """A callback that fails is another matter, and a resumed frame exists already."""
        is_callback = code.co_filename.startswith(TESTS) or code.co_name in self._WEAKREF_CALLBACKS
        return not (is_callback or code.co_flags & self._RESUMABLE)
