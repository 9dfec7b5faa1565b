"""Runs inline callbacks, in the task of the caller that needs them.

Unlike any other callback, these can be cancelled with their caller. The resource is then left to a
worker to destroy, since the caller must not wait.
"""

from typing import Any

from .._binding import Lease, Ticket, lib
from .._host.callbacks import INTERRUPTED, Callbacks, Failure
from .._host.jobs import InlineJob
from .._util.arguments import is_awaitable
from .workers import LoopWorkers


class InlineCalls:
    def __init__(self, workers: LoopWorkers, callbacks: Callbacks) -> None:
        self._workers = workers
        self._callbacks = callbacks
        self._reset: Any = callbacks.config.reset
        self._validate: Any = callbacks.config.validate

    async def run_job(self, ticket: Ticket) -> None:
        """Runs the job that the ticket has been given."""
        job = InlineJob(self._workers, ticket)
        try:
            job.begin(self._callbacks)
            self._workers.creates_on_loop |= job.kind == lib.ANP_JOB_CREATE
            job.make_call()
            if is_awaitable(job.result):
                await _await_result(job)
            job.end()
        except BaseException:
            job.give_up()
            raise

    async def reset(self, lease: Lease[Any]) -> Failure | None:
        """If this raises, it has ended the lease."""
        try:
            try:
                result = self._reset(lease.resource)
                if result is not None and is_awaitable(result):
                    await result
            except Exception as error:
                return self._callbacks.failure(error)
        except BaseException:
            lease._end(lib.ANP_RESET_FAILED, INTERRUPTED)
            raise
        return None

    async def validate(self, lease: Lease[Any]) -> Failure | None:
        """For a lease from the cache. If this raises, it has ended the lease."""
        try:
            lease._mark_checking(True)
            try:
                verdict = self._validate(lease.resource)
                if verdict is not True and is_awaitable(verdict):
                    verdict = await verdict
            except Exception as error:
                return self._callbacks.failure(error)
            lease._mark_checking(False)
            return None if verdict is True else self._callbacks.validation_failure(verdict)
        except BaseException:
            lease._end(lib.ANP_CHECK_FAILED, INTERRUPTED)
            raise


async def _await_result(job: InlineJob) -> None:
    pending: Any = job.result
    job.result = None
    try:
        job.result = await pending
    except Exception as error:
        job.error = error
