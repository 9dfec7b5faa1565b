"""The host of a pool for threads: how a thread waits, and how its lease ends."""

import threading
from time import monotonic
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from .._binding import Ticket, lib
from .._errors import PoolTimeout
from .._host.callbacks import Failure, WarningReset, coroutine_error
from .._host.config import Config
from .._host.host import CLOSE_TIMEOUT, Host
from .._host.jobs import InlineJob
from .._util.arguments import Duration, Timeout, head_start_ms, is_async, timeout_seconds
from .._util.threads import find_thread
from .waiting import wait
from .workers import ThreadWorkers, make_call


def _refuse_what_needs_a_loop(config: Config) -> None:
    if "reset" in config.inline:
        raise ValueError(
            "inline can name 'reset' only in an async pool: "
            "a Pool always runs reset on the thread that releases"
        )
    for name, callback in config.given_callbacks().items():
        if is_async(callback):
            raise TypeError(
                f"{name} is an async function, which a Pool cannot await: use AsyncPool"
            )


class ThreadHost(Host):
    caller_kind = "thread"
    workers: ThreadWorkers

    def __init__(self, config: Config, pointer: Any = None) -> None:
        _refuse_what_needs_a_loop(config)
        self._reset_may_warn = isinstance(config.reset, WarningReset)
        super().__init__(config, pointer)

    @classmethod
    def adapt(cls, config: Config) -> Config:
        return config.with_options({"inline": config.inline - {"reset"}})

    def _new_workers(self) -> ThreadWorkers:
        return ThreadWorkers(self.core, self.pointer, self.callbacks)

    def own_name(self) -> str:
        return threading.current_thread().name

    def caller(self) -> object:
        return self.workers.getcurrent and self.workers.getcurrent()

    def own_thread(self) -> threading.Thread | None:
        return find_thread(threading.get_ident())

    def reset(self, resource: object, raised: BaseException | None = None) -> Failure | None:
        try:
            reset: Any = self.config.reset
            if self._reset_may_warn and raised is None:
                if warning := reset.after_clean_exit(resource):
                    self.workers.warn(warning)
            elif type(result := reset(resource)) is CoroutineType:
                raise coroutine_error(result)
        except Exception as error:
            return self.callbacks.failure(error)
        return None

    def validate(self, resource: object) -> Failure | None:
        try:
            validate: Any = self.config.validate
            if (verdict := validate(resource)) is True:
                return None
            if type(verdict) is CoroutineType:
                raise coroutine_error(verdict)
        except Exception as error:
            return self.callbacks.failure(error)
        return self.callbacks.validation_failure(verdict)

    def run_job(self, ticket: Ticket) -> None:
        job = InlineJob(self.workers, ticket)
        try:
            job.begin(self.callbacks)
            make_call(job)
            job.end()
        except BaseException:
            job.give_up()
            raise

    def wait_for_lease(self, ticket: Ticket, timeout: Timeout, head_start: Duration = 0) -> None:
        limit = timeout_seconds(timeout, self.default_timeout)
        if head_start:
            ticket.head_start_ms = head_start_ms(head_start)
        waiters = self.join_waiters(ticket.token)
        try:
            if not self.workers.started:
                self.workers.start()
            self._wait_on(ticket, lib.ANP_WAIT_LEASE, limit)
        finally:
            del waiters

    def start(self) -> None:
        if not self.workers.started or self.is_closed():
            self.workers.start()

    def start_if_possible(self) -> None:
        self.start()

    def start_and_wait_for(self, what: int, limit: float) -> None:
        waiters = self.join_waiters(None)
        try:
            self.start()
            self.wait_for(what, limit)
        finally:
            del waiters

    def wait_for(self, what: int, limit: float) -> None:
        ticket = Ticket(self.core)
        try:
            self._wait_on(ticket, what, limit)
        finally:
            ticket.cancel()

    def _wait_on(self, ticket: Ticket, what: int, limit: float) -> None:
        self.workers.restore_callbacks(self.callbacks)
        if status := wait(ticket, what, self.workers.caller(), limit, self.run_job):
            raise self.failure(ticket, status)

    def run_due_pass(self) -> None:
        self.wait_for(lib.ANP_WAIT_DUE_PASS, self.default_timeout)

    def close_and_drain(self) -> None:
        self.workers.close_at_exit()(CLOSE_TIMEOUT)

    def close(self, limit: float) -> bool:
        deadline = monotonic() + limit
        self.begin_close()
        self.workers.resume_start()
        try:
            self.wait_for(lib.ANP_WAIT_CLOSED, limit)
        except PoolTimeout:
            return False
        self.workers.join(deadline)
        return True


if TYPE_CHECKING:
    from .._binding.hosts import HostForThreads

    _checked: type[HostForThreads] = ThreadHost
