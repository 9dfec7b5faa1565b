"""How a thread waits on a ticket.

Deadlines go by `perf_counter`. It is the same clock as `monotonic`, except on Windows before Python
3.13, where `monotonic` steps by 15.6 ms and would end a wait that much too soon.
"""

import math
import sys
import threading
from collections.abc import Callable
from time import perf_counter

from .._binding import PENDING, RUN_JOB, Ticket
from .._util.threads import MAIN_THREAD_SLEEP, held_lock, is_main_thread


def sleep(ticket: Ticket, limit: float) -> None:
    """Sleeps until the ticket needs a poll, or for `limit` seconds.

    It sleeps on a Python lock, where signals and gevent can reach it.
    """
    lock = held_lock()
    if ticket.arm(lock.release):
        lock.acquire(timeout=-1 if limit == math.inf else min(limit, threading.TIMEOUT_MAX))


def _sleep_in_c(ticket: Ticket, limit: float) -> None:
    """As `sleep`, but in C, where thousands of threads can wake together: see binding/sleep.c."""
    if ticket.arm(ticket.wake):
        ticket.sleep(limit)


def wait(
    ticket: Ticket,
    what: int,
    caller: int,
    limit: float,
    run_job: Callable[[Ticket], None] | None = None,
) -> int:
    """Returns the ticket's last status. If this raises, the ticket may still be queued.

    Only a wait for a lease needs `run_job`, for its inline callbacks.
    """
    if sys.is_finalizing():  # no other thread will run again
        limit = 0
    deadline = perf_counter() + limit
    status = ticket.queue(what, caller, limit)
    is_main = is_main_thread()
    longest_sleep = MAIN_THREAD_SLEEP if is_main else limit
    is_green = threading.Lock.__module__ != "_thread"  # gevent or the like has replaced it
    pause = sleep if is_main or is_green else _sleep_in_c
    while status in (PENDING, RUN_JOB):
        if status == RUN_JOB and run_job:
            run_job(ticket)
        else:
            pause(ticket, max(0, min(deadline - perf_counter(), longest_sleep)))
        status = ticket.poll(perf_counter() >= deadline)
    return status
