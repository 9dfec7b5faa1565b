"""The examples in the README and the docs run, and print what their comments say."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "docs/async.md",
    "docs/eviction.md",
    "docs/global-cap.md",
    "docs/items.md",
    "docs/keys-and-shares.md",
    "docs/monitoring.md",
    "docs/processes.md",
    "docs/python-api.md",
    "docs/readiness.md",
    "docs/sharing.md",
    "docs/testing.md",
]


def examples(language, pages=PAGES):
    return [
        pytest.param(code, id=f"{page}-{number}")
        for page in pages
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S), 1
        )
        if not code.startswith("# conftest.py")  # test_xdist.py runs that one
    ]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout.splitlines()


def promised_output(code):
    lines = re.findall(r"printf?\(.*(?:#|//) (.*)", code)
    assert lines
    return lines


@pytest.mark.parametrize("code", examples("python"))
def test_python_example(code, tmp_path):
    (tmp_path / "test_example.py").write_text(code)
    if tests := code.count("def test_"):
        output = run(sys.executable, "-m", "pytest", "-q", "-Werror", cwd=tmp_path)
        assert output[-1].startswith(f"{tests} passed")
    else:
        output = run(sys.executable, "-Werror", "test_example.py", cwd=tmp_path)
        assert output == promised_output(code)


C_FLAGS = ["-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/c/include"]


@pytest.fixture(scope="module")
def library_objects(tmp_path_factory):
    """Each folder is built apart, since files in two of them may have the same name."""
    layers = [path for path in (ROOT / "c/src").iterdir() if path.is_dir()]
    includes = [f"-I{layer}" for layer in layers]
    objects = []
    for sources in {path.parent for path in (ROOT / "c/src").rglob("*.c")}:
        folder = tmp_path_factory.mktemp(sources.name)
        run("cc", *C_FLAGS, *includes, "-c", *sources.glob("*.c"), cwd=folder)
        objects += folder.iterdir()
    return objects


# The C example of global-cap.md needs a server, so the integration tests run it.
@pytest.mark.parametrize("code", examples("c", ["README.md"]))
@pytest.mark.needs("cc")
def test_c_example(code, library_objects, tmp_path):
    (tmp_path / "example.c").write_text(code)
    run("cc", *C_FLAGS, "example.c", *library_objects, "-o", "example", cwd=tmp_path)
    assert run("./example", cwd=tmp_path) == promised_output(code)


def test_links_between_pages_lead_somewhere():
    links = [
        page.parent / target
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_demo_grows_replaces_and_shrinks(tmp_path):
    output = "\n".join(run(sys.executable, ROOT / "python/examples/demo.py", cwd=tmp_path))
    for line in (
        r"sqlite: .* and 2 now; destroyed: \d idle",
        r"tools: .* and 1 now; destroyed: \d idle, 1 (discarded|invalid)",
        r"max_surge=0  \.{12}\|\.{12}\|\.{6}  2 jobs waited.*",
        r"max_surge=1  (\.{1,12}\|)+\.{1,12}  \d jobs? waited.*",
    ):
        assert re.search(f"^{line}$", output, re.MULTILINE)
