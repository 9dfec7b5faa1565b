"""Writes this process's figures to the service's directory. A lease never comes here."""

import json
import sys
import threading
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path
from time import monotonic, time
from weakref import WeakKeyDictionary

from .._binding import call_locked
from .._host import at_exit, workers
from .._host.workers import Workers
from .._lowlevel import journal_of
from .._metrics import Figures, Snapshots, add_up, levels_by_name, snapshot_all, totals_of
from .._observing.journal import Journal
from .._stats import Stats, snapshot
from .._util.per_process import PerProcess
from .._util.threads import start_thread
from .directory import (
    UNUSED_NAMES_KEPT,
    ByPool,
    Contents,
    Slot,
    claim_slot,
    names_to_keep,
    read_slots,
    warn_once,
)
from .report import report

_INTERVAL = 0.95
"""Seconds. Under one, so that a process that is killed loses no more than its last second."""

_MOST_UNWRITTEN_NAMES = 10_000


def _running() -> list[Workers]:
    every = at_exit.running.copy()
    return [each for each in every if isinstance(each, Workers) and not each.core.inherited]


def _reading_of(own: Workers) -> tuple[str, Journal, Stats]:
    return own.name, own.journal, snapshot(own.pointer)


class _Growth:
    """Finds how much this process's totals have grown, whatever has become of its pools."""

    def __init__(self) -> None:
        self.stopped: deque[tuple[str, Journal, Stats]] = deque()
        """The last snapshots of pools that may be collected before the next reading."""
        # By journal, since a pool keeps that for as long as it keeps its totals.
        self._counted: WeakKeyDictionary[Journal, Figures] = WeakKeyDictionary()

    def read(self, snapshots: Snapshots) -> ByPool:
        """Since the last call. It has the name of every pool that there has been in that time."""
        readings = [(pool.name, journal_of(pool), stats) for pool, stats in snapshots]
        # A pool that has been collected runs until its leases have ended and its resources gone.
        journals = {journal for _, journal, _ in readings}
        readings += [_reading_of(each) for each in _running() if each.journal not in journals]
        readings += [self.stopped.popleft() for _ in range(len(self.stopped))]
        return add_up({name: self._since_last(journal, stats)} for name, journal, stats in readings)

    def _since_last(self, journal: Journal, stats: Stats) -> Figures:
        counted, growth = self._counted.setdefault(journal, {}), {}
        for key, value in totals_of(stats).items():
            before = counted.get(key, 0)
            growth[key], counted[key] = (value - before, value) if value > before else (0, before)
        return growth


class Publisher:
    """One process's. It does nothing until it has a directory."""

    def __init__(self) -> None:
        self.directory: Path | None = None
        self.growth = _Growth()
        self._lock = threading.RLock()
        self._is_writing = False
        self._has_thread = False
        self._exiting = threading.Event()
        self._slot: Slot | None = None
        self._unwritten: ByPool = {}

    @property
    def path(self) -> Path | None:
        """Of the file that has this process's figures."""
        return slot.path if (slot := self._slot) else None

    def start(self, directory: Path) -> None:
        if not self._has_thread:
            self.directory = self.directory or directory
            call_locked(self._lock, self._start)

    def _start(self) -> None:
        if self._has_thread:
            return
        # Celery's children end with os._exit, which runs no exit handler.
        if celery := sys.modules.get("celery.signals"):
            celery.worker_process_shutdown.connect(_at_exit)
        with suppress(RuntimeError):  # the next pool to start tries again, and so does a scrape
            start_thread("anypool-stats", self._run, shielded=True)
            self._has_thread = True

    def _run(self) -> None:
        pause = 0.0
        while not self._exiting.wait(pause) and self is own_publisher():  # greenlets outlive a fork
            due = monotonic() + _INTERVAL
            self.publish()
            pause = max(due - monotonic(), _INTERVAL / 10)

    def finish(self) -> None:
        self._exiting.set()
        self.publish()

    def publish(self) -> None:
        if self.directory:
            call_locked(self._lock, self._try_to_write)

    def _try_to_write(self) -> None:
        if self._is_writing:  # a finaliser or a signal handler has interrupted this thread
            return
        keeps_slot = False
        try:
            self._is_writing = True
            is_last = self._exiting.is_set()
            self._write(is_last)
            keeps_slot = not is_last
        except Exception as error:
            problem = getattr(error, "strerror", None) or repr(error)
            message = "cannot publish figures in %r, so the service's totals lack this process: %s"
            warn_once("publishing", message, str(self.directory), problem)
            self._unwritten = dict(islice(self._unwritten.items(), _MOST_UNWRITTEN_NAMES))
        finally:
            self._is_writing = False
            if not keeps_slot:  # or its last gauges would pass for present ones
                self._release_slot()

    def _release_slot(self) -> None:
        if slot := self._slot:
            self._slot = None
            slot.release()

    def _write(self, is_last: bool) -> None:
        assert self.directory
        snapshots = snapshot_all()
        self._unwritten = add_up([self._unwritten, self.growth.read(snapshots)])
        if self._slot and self._slot.is_lost():
            self._release_slot()
        slot = self._slot = self._slot or claim_slot(self.directory)
        totals = add_up([slot.contents.totals, self._unwritten])
        seen = slot.contents.seen | dict.fromkeys(self._unwritten, time())
        contents = Contents(totals, seen, {}, b"")
        if not is_last:
            shown = json.dumps(report(snapshots), separators=(",", ":"), check_circular=False)
            contents = Contents(totals, seen, levels_by_name(snapshots), shown.encode())
        if len(totals) - len(contents.levels) > UNUSED_NAMES_KEPT:
            kept = names_to_keep((read_slots(self.directory) | {slot.path: contents}).values())
            for name in totals.keys() - kept:
                del totals[name], seen[name]
        slot.write(contents)
        self._unwritten = {}


own_publisher = PerProcess(Publisher).get


def _at_stop(stopping: Workers) -> None:
    publisher = own_publisher()
    if publisher.directory and not stopping.core.inherited:
        publisher.growth.stopped.append(_reading_of(stopping))
        # The process may be about to end with no exit handler, as uvicorn's workers do.
        if not _running():
            publisher.publish()


def _at_exit(**_: object) -> None:
    own_publisher().finish()


workers.stop_callbacks.append(_at_stop)
at_exit.after_closing.append(_at_exit)
