"""Imports go down the layers, and integrations reach into a pool only through `_lowlevel`.

Every import counts: those inside functions, and those for type checkers too.
"""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import anypool

ROOT = Path(anypool.__file__).parent

# What each part of the package may import, apart from itself. "anypool" is the public API.
MAY_IMPORT = {"_errors": set(), "_binding": {"_cffi", "_errors"}}
MAY_IMPORT["_stats"] = MAY_IMPORT["_util"] = {"_binding", "_errors"}
BASE = {"_binding", "_errors", "_util"}
MAY_IMPORT["_cap"] = MAY_IMPORT["_observing"] = MAY_IMPORT["_databases"] = BASE
MAY_IMPORT["_host"] = {"_stats", "_cap", "_observing", *BASE}
BELOW_HOSTS = {"_host", *MAY_IMPORT["_host"]}
MAY_IMPORT["_metrics"] = MAY_IMPORT["_pickling"] = BELOW_HOSTS
MAY_IMPORT["_threads"] = MAY_IMPORT["_asyncio"] = {"_pickling", *BELOW_HOSTS}
MAY_IMPORT["_lowlevel"] = {"_threads", "_asyncio", *BELOW_HOSTS}
MAY_IMPORT["_reporting"] = {"_lowlevel", "_metrics", *BELOW_HOSTS}
MAY_IMPORT["anypool"] = {"_reporting", *MAY_IMPORT["_lowlevel"]}
MAY_IMPORT["_adapter"] = {"_threads", "_ffi", *BELOW_HOSTS}
MAY_IMPORT["native"] = MAY_IMPORT["pq"] = {"_adapter", "_pq", *MAY_IMPORT["_adapter"]}
INTEGRATIONS = [
    "dbapi",
    "django",
    "monitor",
    "otel",
    "process",
    "prometheus",
    "psycopg",
    "sqlalchemy",
    "testing",
]
MAY_IMPORT |= {name: {"anypool", "_lowlevel", "_util"} for name in INTEGRATIONS}
MAY_IMPORT["django"].add("psycopg")
for name in "monitor", "prometheus":
    MAY_IMPORT[name].add("_reporting")
for name in "dbapi", "psycopg", "sqlalchemy":
    MAY_IMPORT[name].add("_databases")
for name in "otel", "prometheus":
    MAY_IMPORT[name].add("_metrics")


def module_name(path):
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


SOURCES = {module_name(path): path for path in ROOT.rglob("*.py")}


def nodes(module):
    return ast.walk(ast.parse(SOURCES[module].read_text()))


def imports(module):
    """The package's own modules that this module imports."""
    package = module if SOURCES[module].stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for node in nodes(module):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{source}.{alias.name}" for alias in node.names]
            found |= {name if name in SOURCES else source for name in names}
    return {name for name in found if name.partition(".")[0] == "anypool"}


def part_of(module):
    return module.removeprefix("anypool.").partition(".")[0]


def output_of(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_imports_go_down_the_layers():
    assert {part_of(module) for module in SOURCES} == MAY_IMPORT.keys()
    forbidden = [
        (module, imported)
        for module in SOURCES
        for imported in imports(module)
        if part_of(imported) not in {part_of(module), *MAY_IMPORT[part_of(module)]}
    ]
    assert forbidden == []


def test_no_imports_form_a_cycle():
    modules = {module: imports(module) for module in SOURCES}
    order = list(TopologicalSorter(modules).static_order())  # raises CycleError
    assert order.index("anypool._binding") < order.index("anypool")


def test_no_integration_reaches_into_a_pool_or_the_core():
    private = {"_host", "_own_host", "_replace_host", "_identity", "lib", "ffi"}
    reached = [
        (module, name)
        for module in SOURCES
        if part_of(module) in INTEGRATIONS
        for node in nodes(module)
        if (name := getattr(node, "attr", None) or getattr(node, "name", None)) in private
    ]
    assert reached == []


@pytest.mark.parametrize("module", ["anypool", "anypool.dbapi", "anypool.testing"])
def test_a_pool_for_threads_does_not_import_asyncio(module):
    code = f"""
import io, sys, anypool, {module}
with anypool.Pool(io.StringIO) as pool, pool.acquire():
    print("asyncio" in sys.modules)
"""
    assert output_of(code) == ["False"]


def test_the_async_names_are_there_before_their_first_use():
    listed = output_of("import anypool; print(*dir(anypool))")
    assert [name for name in listed if not name.startswith("_")] == anypool.__all__
    assert output_of("from anypool import *; print(AsyncPool.__name__)") == ["AsyncPool"]
    with pytest.raises(AttributeError, match="module 'anypool' has no attribute 'AsyncPol'"):
        _ = anypool.AsyncPol


def test_an_async_pool_unpickles_before_its_class_has_been_imported():
    path = Path(__file__).parents[1] / "data/released-pickles/AsyncPool.pickle"
    code = f"import pickle; print(type(pickle.load(open({str(path)!r}, 'rb'))).__name__)"
    assert output_of(code) == ["AsyncPool"]
