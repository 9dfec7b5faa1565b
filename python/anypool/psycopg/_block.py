"""The block of a `with pool.connection()`."""

from time import monotonic
from typing import Any

from ._berths import Loan, is_inherited, is_lent


class Block:
    """The connection's own `with`, and then `putconn`.

    It ends no transaction that has become somebody else's: the next borrower's, or after a fork,
    the parent's.
    """

    __slots__ = ("_began", "_connection", "_loan", "_pool")

    def __init__(self, pool: Any, connection: Any, loan: Loan) -> None:
        self._pool = pool
        self._connection = connection
        self._loan = loan
        self._began = monotonic()

    def _owns_transaction(self) -> bool:
        return is_lent(self._connection, self._loan) and not is_inherited(self._connection)

    def _count_usage(self) -> None:
        self._pool._factory.counters.add("usage_ms", (monotonic() - self._began) * 1000)

    def __enter__(self) -> None:
        self._connection.__enter__()

    def __exit__(self, *exc_info: object) -> None:
        try:
            if self._owns_transaction():
                self._connection.__exit__(*exc_info)
        finally:
            self._count_usage()
            if is_lent(self._connection, self._loan):
                self._pool.putconn(self._connection)

    async def __aenter__(self) -> None:
        await self._connection.__aenter__()

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            if self._owns_transaction():
                await self._connection.__aexit__(*exc_info)
        finally:
            self._count_usage()
            if is_lent(self._connection, self._loan):
                await self._pool.putconn(self._connection)
