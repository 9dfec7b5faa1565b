"""The block of a `with pool.connection()`."""

from contextlib import suppress
from time import monotonic
from typing import Any

from .._databases.deadlines import Deadline
from ._holders import Checkout, is_inherited, is_lent


class Block:
    """The connection's own `with`, and then `putconn`.

    It does not end a transaction that now belongs to the next borrower or, after a fork, to the
    parent process. A rollback has a deadline. A commit has none: cut short, it might or might not
    have happened.
    """

    __slots__ = ("_began", "_checkout", "_connection", "_pool")

    def __init__(self, pool: Any, connection: Any, checkout: Checkout) -> None:
        self._pool = pool
        self._connection = connection
        self._checkout = checkout
        self._began = monotonic()

    def _owns_transaction(self) -> bool:
        return is_lent(self._connection, self._checkout) and not is_inherited(self._connection)

    def _count_usage(self) -> None:
        self._pool._factory.counters.get().add("usage_ms", (monotonic() - self._began) * 1000)

    def __enter__(self) -> None:
        self._connection.__enter__()

    def __exit__(self, *exc_info: object) -> None:
        try:
            if self._owns_transaction() and exc_info[0] is None:
                self._connection.__exit__(*exc_info)
            elif self._owns_transaction():
                with suppress(TimeoutError), Deadline(self._connection):
                    self._connection.__exit__(*exc_info)
        finally:
            self._count_usage()
            if is_lent(self._connection, self._checkout):
                self._pool.putconn(self._connection)

    async def __aenter__(self) -> None:
        await self._connection.__aenter__()

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            if self._owns_transaction() and exc_info[0] is None:
                await self._connection.__aexit__(*exc_info)
            elif self._owns_transaction():
                with suppress(TimeoutError), Deadline(self._connection):
                    await self._connection.__aexit__(*exc_info)
        finally:
            self._count_usage()
            if is_lent(self._connection, self._checkout):
                await self._pool.putconn(self._connection)
