"""What PEP 249 itself allows a pool to do with a connection."""

from contextlib import closing
from typing import Any, ClassVar

from .._databases.deadlines import Deadline


def execute(connection: Any, statement: str) -> None:
    with closing(connection.cursor()) as cursor:
        cursor.execute(statement)
        if cursor.description is not None:
            cursor.fetchall()


class Driver:
    """Looks after one connection, and holds no reference to it. Subclasses cover known drivers."""

    attributes: ClassVar[tuple[str, ...]] = ()
    """Those that a borrower may set, besides the autocommit mode."""

    holds_its_data = False
    """Whether the database is in the connection's own memory."""

    def open(self, connection: Any, connect_sql: str | None) -> None:
        """Notes how `connect` left the connection. Notes only its mode if `connect_sql` is None."""
        if self.reports_transaction(connection):
            connection.commit()  # or else the first release would undo what `connect` has set up
        self._mode = self.mode(connection)
        names = () if connect_sql is None else self.attributes
        self._values = [(name, getattr(connection, name)) for name in names]

    def release(self, connection: Any, *, asks: bool) -> bool:
        """With `asks`, returns whether writes are known to have been rolled back."""
        with Deadline(connection):
            self.roll_back(connection)
        self.restore_attributes(connection)
        return False

    def roll_back(self, connection: Any) -> None:
        self.end_transaction(connection)  # first, because turning autocommit on may commit
        self.restore_mode(connection, self._mode)

    def restore_attributes(self, connection: Any) -> None:
        for name, value in self._values:
            if getattr(connection, name) != value:
                setattr(connection, name, value)

    def reports_transaction(self, connection: Any) -> bool:
        """Whether a transaction is known to be open. It never asks the server."""
        return getattr(connection, "in_transaction", None) is True

    def end_transaction(self, connection: Any) -> None:
        try:
            # PEP 249 lets a database without transactions leave `rollback` out, or refuse it.
            if hasattr(connection, "rollback"):
                connection.rollback()
        except Exception as error:
            # Each driver has a class of its own by this name.
            if all(kind.__name__ != "NotSupportedError" for kind in type(error).__mro__):
                raise

    def mode(self, connection: Any) -> object:
        """The autocommit mode, or None if the driver does not show it. It never asks the server."""
        autocommit = getattr(connection, "autocommit", None)
        return autocommit if isinstance(autocommit, int) else None

    def restore_mode(self, connection: Any, mode: Any) -> None:
        if self.mode(connection) != mode:
            connection.autocommit = mode
