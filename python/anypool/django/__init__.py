"""A Django database backend: `"ENGINE": "anypool.django"` is PostgreSQL's, pooled by anypool."""

from .._util.extras import require_extra

require_extra("django", "django", "psycopg", "psycopg_pool")

__all__: list[str] = []
