"""What a pool raises. Each gives `anypool` as its module, which is what a traceback shows."""


class PoolError(Exception):
    """The base of a pool's errors. Raised itself for misuse, and for want of memory or threads."""

    __module__ = "anypool"


class PoolTimeout(PoolError, TimeoutError):
    """The deadline passed. The message says what every place in the pool was doing."""

    __module__ = "anypool"


class PoolClosed(PoolError):
    """The pool is closed."""

    __module__ = "anypool"


class ClosedByExit(PoolClosed, SystemExit):
    """As a SystemExit it ends a daemon thread in silence, as the process is about to anyway."""


class TooManyWaiters(PoolError):
    """The pool is full, and `max_waiters` callers are waiting already."""

    __module__ = "anypool"


class CreateError(PoolError):
    """`create` failed. What it raised is the `__cause__`."""

    __module__ = "anypool"
