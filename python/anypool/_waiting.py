"""How a thread waits on a ticket: on a Python lock, where signals and gevent can reach it."""

import sys
import threading
from time import monotonic

from ._core import Ticket, lib

PENDING: int = lib.ANP_PENDING

# A signal ends a wait only if it comes to the main thread while that is asleep. One that comes just
# before, or to another thread, is noticed when the main thread next looks up.
_MAIN_THREAD_NAP = 0.05


def sleep(ticket: Ticket, limit: float) -> None:
    """Until the ticket needs a poll, or for `limit` seconds."""
    lock = threading.Lock()
    lock.acquire()
    if ticket.arm(lock.release):
        lock.acquire(timeout=limit if limit < threading.TIMEOUT_MAX else -1)


def wait(ticket: Ticket, what: int, caller: int, limit: float) -> int:
    """Returns the ticket's last status. If this raises, the ticket may still be queued."""
    if sys.is_finalizing():  # no other thread will run again
        limit = 0
    deadline = monotonic() + limit
    status = ticket.queue(what, caller, limit <= 0)
    is_main = threading.get_ident() == threading.main_thread().ident
    longest_sleep = _MAIN_THREAD_NAP if is_main else limit
    while status == PENDING:
        sleep(ticket, max(0, min(deadline - monotonic(), longest_sleep)))
        status = ticket.poll(monotonic() >= deadline)
    return status
