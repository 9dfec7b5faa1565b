"""A Django database backend: `"ENGINE": "anypool.django"` is PostgreSQL's, pooled by anypool."""

from .. import _extras

_extras.require("django", "django", "psycopg", "psycopg_pool")

__all__: list[str] = []
