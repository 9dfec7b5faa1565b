"""A connection pool for SQLAlchemy: `create_engine(url, poolclass=AnyPool)`."""

from importlib.util import find_spec as _find_spec

if _find_spec("sqlalchemy") is None:
    raise ModuleNotFoundError(
        "anypool.sqlalchemy needs SQLAlchemy: pip install 'anypool[sqlalchemy]'", name="sqlalchemy"
    )

from ._pool import AnyPool

__all__ = ["AnyPool"]
