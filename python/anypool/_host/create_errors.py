"""The errors of failed creates, for the callers that have to be told of them.

An exception can hold anything, such as half a model, and that would exist beyond the pool's limits.
So only the callers that were waiting when a create failed keep its exception alive. The pool itself
keeps a copy that holds nothing, for callers that come later.
"""

import weakref
from collections import deque

from .._binding.keys import Token
from .error_copies import bare_copy, drop_locals

_ERRORS_KEPT = 16


class Waiters:
    """Each caller holds this while it waits, and nothing else does."""

    __slots__ = ("__weakref__", "errors")
    errors: tuple[tuple[int, BaseException], ...]


class _Record:
    """The latest error and the waiters of one key, or of the whole pool."""

    __slots__ = ("_waiters", "latest")

    def __init__(self) -> None:
        self.latest: BaseException | None = None
        self._waiters: weakref.ref[Waiters] | None = None

    def waiters(self) -> Waiters | None:
        return None if self._waiters is None else self._waiters()

    def join(self) -> Waiters:
        if self._waiters is None or (waiters := self._waiters()) is None:
            waiters = Waiters()
            waiters.errors = ()
            self._waiters = weakref.ref(waiters)
        return waiters


class CreateErrors:
    """A `token` of None stands for a pool without keys, or for a wait on all of a pool's keys."""

    def __init__(self) -> None:
        self._copies: deque[tuple[int, BaseException]] = deque(maxlen=_ERRORS_KEPT)
        self._whole = _Record()

    def _record(self, token: Token | None) -> _Record:
        if token is None:
            return self._whole
        record: _Record = token.create_errors or _Record()
        token.create_errors = record
        return record

    def _waiters_for(self, token: Token | None) -> list[Waiters]:
        records = {self._whole, token and token.create_errors}
        return [waiters for record in records if record and (waiters := record.waiters())]

    def join(self, token: Token | None) -> Waiters:
        """The caller must drop the result when its wait ends, even if a traceback has its frame."""
        return self._record(token).join()

    def add(self, code: int, error: BaseException, token: Token | None) -> None:
        copy = self._record(token).latest = bare_copy(error)
        self._copies.append((code, copy))
        drop_locals(error)
        for waiters in self._waiters_for(token):
            waiters.errors = (*waiters.errors, (code, error))[-_ERRORS_KEPT:]

    def note_retry(self, token: Token | None) -> None:
        """Drops all but the latest error, since no waiter will now be told of an earlier one."""
        if not self._copies:  # no create has ever failed
            return
        for waiters in self._waiters_for(token):
            waiters.errors = waiters.errors[-1:]

    def note_success(self, token: Token | None) -> None:
        record = token.create_errors if token else self._whole
        if record and (waiters := record.waiters()):
            waiters.errors = ()

    def find(self, code: int, token: Token | None) -> BaseException | None:
        """The error with this code. If that is no longer kept, the key's latest error."""
        if not code:
            return None
        record = self._record(token)
        waiters = record.waiters()
        if waiters and (error := dict(waiters.errors).get(code)) is not None:
            return error
        kept = dict(self._copies.copy()).get(code, record.latest)
        # A new copy each time, since an exception that is raised takes hold of its caller's frames.
        return None if kept is None else bare_copy(kept)
