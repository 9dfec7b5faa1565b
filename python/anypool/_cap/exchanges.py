"""The two threads through which one pool talks to its global cap's server.

One makes the exchanges that the core asks for. The other listens for wake-ups from other members.
Neither holds the pool, and both end once the pool has left the cap.
"""

import codecs
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from .._binding import ffi, lib, text
from .._util.descriptors import wait_until_readable
from .._util.threads import Ready, start_thread, start_thread_for_caller
from .server import Server, kinds_of

_RETRY_AFTER = 0.2
_LISTEN_FOR = 1.0
# A member can do without wake-ups, since it also polls. So a server that refuses the subscription
# is asked again only this often.
_SUBSCRIBE_AGAIN_AFTER = 5.0


class CapExchanges:
    def __init__(self, server: Server, pool_name: str) -> None:
        # A thread's first connect would import this. A child that was forked during that import
        # would wait for it for ever.
        codecs.lookup("idna")
        self._server = server
        self._name = pool_name
        self._role = threading.Lock()
        """Held by the thread that makes the exchanges."""
        self._exchanger: threading.Thread | None = None
        self._listener: threading.Thread | None = None
        self._has_left = threading.Event()
        self._failures = 0

    def start(self, core: Any) -> None:
        """For a core that has started. Safe to race, or to interrupt and repeat."""
        if self._role.locked() or not (membership := lib.anp_core_membership(core)):
            return
        run = partial(self._run, ffi.gc(membership, lib.anp_membership_release))
        start_thread_for_caller(self._name, "cap", run)

    def join(self, limit: float) -> None:
        for thread in filter(None, (self._exchanger, self._listener)):
            thread.join(limit)

    def _run(self, membership: Any, ready: Ready) -> None:
        # Make the client before taking the lock, so that a thread that fails does not keep it.
        with self._server.client() as client:
            if not self._role.acquire(blocking=False):
                ready()
                return
            self._exchanger = threading.current_thread()
            ready()
            self._make_exchanges(membership, client)
            if self._listener:
                with suppress(Exception):  # wakes the listener, so that it ends at once
                    client.publish(text(lib.anp_membership_channel(membership)), "")
                self._listener.join(2 * _LISTEN_FOR)

    def _make_exchanges(self, membership: Any, client: Any) -> None:
        wait, reason = ffi.new("int64_t *"), ffi.new("anypool_error *")
        descriptor = lib.anp_membership_descriptor(membership)
        while wait[0] >= 0:
            wait_until_readable(descriptor, wait[0] / 1e9)
            if self._listener is None:
                with suppress(RuntimeError):  # until there is a thread, polling has to do
                    listen = partial(self._listen, membership, client)
                    self._listener = start_thread(f"{self._name}-cap-listener", listen)
            if session := lib.anp_membership_begin(membership, wait):
                status = lib.ANP_STORE_NO_MEMORY
                try:
                    status = self._server.exchange(client, session, reason)
                finally:
                    lib.anp_membership_end(membership, status, reason)
                self._failures += status == lib.ANP_STORE_UNREACHABLE
        self._has_left.set()

    def _listen(self, membership: Any, client: Any) -> None:
        delay = 0.0
        while not self._has_left.wait(delay):
            try:
                self._pass_on_wake_ups(membership, client)
                delay = _RETRY_AFTER
            except Exception as error:  # the exchanges report any trouble with the server
                refused = "ResponseError" in kinds_of(error)
                delay = _SUBSCRIBE_AGAIN_AFTER if refused else _RETRY_AFTER

    def _pass_on_wake_ups(self, membership: Any, client: Any) -> None:
        """Returns after a failed exchange, since this connection may have died silently too."""
        failures = self._failures
        with client.pubsub() as subscription:
            subscription.subscribe(text(lib.anp_membership_channel(membership)))
            while not self._has_left.is_set() and failures == self._failures:
                if subscription.get_message(timeout=_LISTEN_FOR):
                    lib.anp_membership_wake(membership)
