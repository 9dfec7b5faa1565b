"""A Django database backend: `"ENGINE": "anypool.django"` is PostgreSQL's, pooled by anypool."""

from importlib.util import find_spec as _find_spec

for _name in ("django", "psycopg", "psycopg_pool"):
    if _find_spec(_name) is None:
        raise ModuleNotFoundError(
            f"anypool.django needs {_name}: pip install 'anypool[django]'", name=_name
        )

__all__: list[str] = []
