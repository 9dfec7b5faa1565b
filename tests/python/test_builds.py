"""The extension sits well in whichever interpreter loads it."""

from processes import run


def test_the_gil_is_on_only_where_the_build_has_one(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    run("references", "gil")


def test_a_pool_still_works_after_the_package_is_imported_anew():
    run("references", "imported_anew")
