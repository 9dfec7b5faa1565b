"""The host of a pool for threads: how a thread waits, and how its lease ends."""

import threading
from time import monotonic

from ._core import Ticket, lib
from ._errors import PoolTimeout
from ._factory import Failure, refuse_coroutine
from ._host import CLOSE_TIMEOUT, Host
from ._recipe import is_async
from ._threads import ThreadCrew
from ._units import Timeout, patience
from ._waiting import wait


class ThreadHost(Host):
    crew: ThreadCrew

    def _resets_in_release(self) -> bool:
        return self.recipe.reset is not None

    def _new_crew(self) -> ThreadCrew:
        self._refuse_async_callbacks()
        return ThreadCrew(self.core, self.pointer, self.factory)

    def _refuse_async_callbacks(self) -> None:
        for name, callback in self.recipe.callbacks().items():
            if is_async(callback):
                raise TypeError(
                    f"{name} is an async function, which a Pool cannot await: use AsyncPool"
                )

    def _own_name(self) -> str:
        return f"thread {threading.current_thread().name!r}"

    def caller(self) -> object:
        return self.crew.getcurrent and self.crew.getcurrent()

    def reset(self, resource: object) -> Failure | None:
        try:
            if self.recipe.reset is not None:
                refuse_coroutine(self.recipe.reset(resource))
        except Exception as error:
            return self.factory.failure(error)
        return None

    def wait_for_lease(self, ticket: Ticket, timeout: Timeout = ...) -> None:
        limit = patience(timeout, self.default_timeout)
        if not self.crew.started:
            self.crew.start()
        if status := self._wait_on(ticket, lib.ANP_WAIT_LEASE, limit):
            raise self.failure(ticket, status)

    def wait_for(self, what: int, limit: float) -> None:
        ticket = Ticket(self.core)
        try:
            if status := self._wait_on(ticket, what, limit):
                raise self.failure(ticket, status)
        finally:
            ticket.cancel()

    def _wait_on(self, ticket: Ticket, what: int, limit: float) -> int:
        self.crew.revive(self.factory)
        return wait(ticket, what, self.crew.caller(), limit)

    def check_can_block(self) -> None:
        """The pool's own threads do the work, so any caller can."""

    def run_due_pass(self) -> None:
        self.wait_for(lib.ANP_WAIT_DUE_PASS, self.default_timeout)

    def retire(self) -> None:
        self.crew.close_at_exit()(CLOSE_TIMEOUT)

    def close(self, limit: float) -> bool:
        deadline = monotonic() + limit
        self.begin_close()
        self.crew.resume_start()
        try:
            self.wait_for(lib.ANP_WAIT_CLOSED, limit)
        except PoolTimeout:
            return False
        self.crew.join(deadline)
        return True
