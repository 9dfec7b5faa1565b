"""Which callback a job calls, and what the callback's result or exception means to the core.

Both hosts use this. They differ only in where they make the call.
"""

from contextlib import suppress
from functools import partial
from inspect import isawaitable
from typing import Any, NamedTuple

from .._binding import Ticket, ffi, lib
from .._binding.keys import Token
from .._observing.events import log
from .._util.log import logger
from .callbacks import INTERRUPTED, Callbacks, CutShort, Failure, Irreplaceable
from .workers import Workers


class _Outcome(NamedTuple):
    """The arguments of `Ticket.finish`."""

    created: object = None
    failure: Failure | None = None
    permanent: bool = False
    interrupted: bool = False


NO_JOB: int = lib.ANP_JOB_NONE
_SUCCESS = _Outcome()


class JobRunner:
    """Takes one worker through its jobs. For each job, the host calls `take` and `prepare`, makes
    the `call`, sets `result` or `error`, and calls `finish`.

    The frames of a callback's exception may keep this object alive. So it holds a resource or a
    key's token no longer than it must.
    """

    _inline = False

    def __init__(self, workers: Workers, ticket: Ticket) -> None:
        self.ticket = ticket
        self._workers = workers
        self._forget_job()

    def _forget_job(self) -> None:
        self.kind = NO_JOB
        self.call: partial[object] | None = None
        """The host clears this as it makes the call."""
        self.result: object = None
        self.error: BaseException | None = None
        self._subject: Any = None
        self._token: Token | None = None
        self._callbacks: Callbacks | None = None
        self._outcome: _Outcome | None = None
        """Kept until the core has it, so that `InlineJob.give_up` can report it after a Ctrl-C."""

    def take(self) -> bool:
        """Takes a job if there is one. False if the worker must leave."""
        if (job := self.ticket.next_job()) is None:
            return False
        self.kind, self._subject, self._token = job
        return True

    def prepare(self, callbacks: Callbacks) -> None:
        """Sets `call`, unless the job has no callback."""
        self.call = self._call_for(callbacks)
        self._callbacks, self._subject = callbacks, None

    def make_call(self) -> None:
        """Makes the call here and now, if there is one."""
        call, self.call = self.call, None
        if call is None:
            return
        try:
            self.result = call()
        except BaseException as error:
            self.error = error
        finally:
            del call  # an error keeps this frame alive, and must not keep a resource too

    def finish(self) -> None:
        """Reports the job in hand, if there is one."""
        if self._callbacks is None:
            return
        if self._outcome is None:
            self._outcome = self._judge(self._callbacks)
        # A resource that closes when it is freed must be freed before its place is.
        self.result = self.error = self._token = None
        # Not `*outcome`: Python 3.12 and 3.13 would free it twice if a profiler raised here.
        outcome = self._outcome
        self.ticket.finish(outcome.created, outcome.failure, outcome.permanent, outcome.interrupted)
        self.kind, self._callbacks, self._outcome = NO_JOB, None, None

    def leave(self) -> None:
        """The core fails any job that is in hand, and asks for a new worker if it needs one."""
        self._forget_job()
        self.ticket.cancel()

    def _call_for(self, callbacks: Callbacks) -> partial[object] | None:
        config = callbacks.config
        if self.kind == lib.ANP_JOB_CREATE:
            callbacks.create_errors.note_retry(self._token)
            key = (self._token.item,) if self._token else ()
            create = partial(config.create, *key)
            return self._workers.entering(create) if config.opener else create
        if self.kind == lib.ANP_JOB_DESTROY:
            if config.opener:
                return partial(self._subject.leave)
            callback = self._workers.close_resource if config.destroy is None else config.destroy
            return partial(callback, self._subject)
        if self.kind == lib.ANP_JOB_VALIDATE:
            resource = self._subject.resource if config.opener else self._subject
            resource = resource.item if config.lends_items else resource
            return None if config.validate is None else partial(config.validate, resource)
        raw = ffi.from_buffer("anp_event *", self._subject)
        if (event := self._workers.read_event(callbacks, raw, self._token)) is None:
            return None
        on_event = config.options.get("on_event")
        try:
            # Only debug events can flood the queue, so their loss matters only to a handler.
            log(event, quietly=raw.after_overflow and on_event is None)
        except BaseException as error:
            self._log_handler_failure(error)
        return None if on_event is None else partial(on_event, event)

    def _judge(self, callbacks: Callbacks) -> _Outcome:
        if self.error is None:
            if self.kind == lib.ANP_JOB_VALIDATE:
                failure = callbacks.validation_failure(self.result)
                return _Outcome(failure=failure) if failure else _SUCCESS
            return self._created(callbacks) if self.kind == lib.ANP_JOB_CREATE else _SUCCESS
        if type(self.error) is CutShort:
            return _Outcome(failure=INTERRUPTED, interrupted=True)
        if self.kind == lib.ANP_JOB_CREATE:
            permanent = callbacks.is_permanent(self.error, self._inline)
            failure = callbacks.failure(self.error)
            callbacks.create_errors.add(failure[0], self.error, self._token)
            return _Outcome(None, failure, permanent)
        if self.kind == lib.ANP_JOB_EVENT:
            self._log_handler_failure(self.error)
            return _SUCCESS
        return _Outcome(failure=callbacks.failure(self.error))

    def _created(self, callbacks: Callbacks) -> _Outcome:
        callbacks.create_errors.note_success(self._token)
        if type(self.result) is not Irreplaceable:
            return _Outcome(self.result)
        self._workers.keep_resources(callbacks)
        return _Outcome(self.result.resource)

    def _log_handler_failure(self, error: BaseException) -> None:
        with suppress(BaseException):  # a log handler may be what failed
            logger.error("%s: on_event failed", self._workers.label, exc_info=error)


class InlineJob(JobRunner):
    """The job that a caller's own ticket has been given. The host calls `begin`, makes the call,
    and calls `end`. If any of those raises, it calls `give_up`.

    An Exception from the callback is its failure. Anything else, such as KeyboardInterrupt or a
    cancellation, is meant for the caller.
    """

    _inline = True

    def begin(self, callbacks: Callbacks) -> None:
        self.take()
        if self.kind != NO_JOB:  # it may have gone to a worker meanwhile
            self.prepare(callbacks)

    def end(self) -> None:
        if not (self.error is None or isinstance(self.error, Exception)):
            raise self.error
        if not self._workers.core.inherited:  # the callback may have forked
            self.finish()

    def give_up(self) -> None:
        """Reports a create that has ended. The core counts any other job as interrupted."""
        try:
            returned = self.result is not None and not isawaitable(self.result)
            if self.kind == lib.ANP_JOB_CREATE and (returned or self._outcome):
                self.error = None
                self.end()
        finally:
            self.leave()
