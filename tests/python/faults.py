"""Faults to inject into a host. A trial run finds the points at which a fault can strike."""

import _thread
import asyncio
import threading
from collections import Counter
from contextlib import contextmanager
from unittest import mock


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
        raise RuntimeError("the task factory refuses")


class CancelledTask(RefusedTask):
    """As when a program cancels every task, and this one has not yet run."""

    def fail(self, create_task):
        task = create_task()
        task.cancel()
        return task
