"""The thread through which one pool talks to its global cap's server.

It does not hold the pool, and it ends once the pool has left the cap.
"""

import codecs
import threading
from contextlib import closing
from functools import partial
from typing import Any

from .._binding import ffi, lib, text
from .._util.threads import Ready, start_thread_for_caller
from .link import Link
from .server import Server


class CapExchanges:
    def __init__(self, server: Server, pool_name: str) -> None:
        # A thread's first connect would import this. A child that was forked during that import
        # would wait for it for ever.
        codecs.lookup("idna")
        self._server = server
        self._name = pool_name
        self._role = threading.Lock()
        """Held by the thread that makes the exchanges."""
        self._thread: threading.Thread | None = None

    def start(self, core: Any) -> None:
        """For a core that has started. Safe to race, or to interrupt and repeat."""
        if self._role.locked() or not (membership := lib.anp_core_membership(core)):
            return
        run = partial(self._run, ffi.gc(membership, lib.anp_membership_release))
        start_thread_for_caller(self._name, "cap", run)

    def join(self, limit: float) -> None:
        if self._thread:
            self._thread.join(limit)

    def _run(self, membership: Any, ready: Ready) -> None:
        if not self._role.acquire(blocking=False):
            ready()
            return
        self._thread = threading.current_thread()
        ready()
        channel = text(lib.anp_membership_channel(membership))
        with closing(Link(self._server.new_route, channel)) as link:
            self._make_exchanges(membership, link)

    def _make_exchanges(self, membership: Any, link: Link) -> None:
        wait, reason = ffi.new("int64_t *"), ffi.new("anypool_error *")
        descriptor = lib.anp_membership_descriptor(membership)
        while wait[0] >= 0:
            if link.wait(descriptor, wait[0] / 1e9):
                lib.anp_membership_wake(membership)
            if session := lib.anp_membership_begin(membership, wait):
                status = lib.ANP_STORE_NO_MEMORY
                try:
                    status = self._server.exchange(link, session, reason)
                finally:
                    lib.anp_membership_end(membership, status, reason)
