"""A connection pool for SQLAlchemy: `create_engine(url, poolclass=AnyPool)`."""

from .._util.extras import require_extra

require_extra("sqlalchemy", "sqlalchemy")

from ._pool import AnyPool  # noqa: E402

__all__ = ["AnyPool"]
