"""A connection pool for SQLAlchemy: `create_engine(url, poolclass=AnyPool)`."""

from .. import _extras

_extras.require("sqlalchemy", "sqlalchemy")

from ._pool import AnyPool  # noqa: E402

__all__ = ["AnyPool"]
