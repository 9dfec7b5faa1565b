"""The manual stays short and whole, and its examples print what their comments say.

`make docs` checks its links, and tests/c/install.sh runs its examples in C.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import anypool
from anypool._host.config import AnyOptions

ROOT = Path(__file__).parents[2]
DOCS = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))
USERS_PAGES = ["README.md", *(page for page in DOCS if not page.startswith("docs/internals/"))]

# The integration tests run the examples on these pages.
GUIDES_THAT_NEED_PACKAGES = [
    f"docs/guides/{name}.md" for name in ("browsers", "mcp", "models", "sftp", "subprocesses")
]
PAGES_THAT_NEED_DATABASES = [
    "docs/guides/databases.md",
    *(f"docs/reference/{name}.md" for name in ("libffi", "libpq", "psycopg")),
]
RUN_ELSEWHERE = [
    *GUIDES_THAT_NEED_PACKAGES,
    *PAGES_THAT_NEED_DATABASES,
    "docs/guides/devices.md",  # by test_xdist.py
]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(language, pages, having=""):
    found = [
        pytest.param(code, id=f"{page}-{number}")
        for page in pages
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", read(page), re.M | re.S), 1
        )
        if having in code
    ]
    assert found, f"{pages} have no such example"
    return found


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout.splitlines()


def promised_output(code):
    lines = re.findall(r"print\(.*# (.*)", code)
    assert lines
    return lines


@pytest.mark.parametrize(
    "code", examples("python", [page for page in USERS_PAGES if page not in RUN_ELSEWHERE])
)
def test_python_example(code, tmp_path):
    (tmp_path / "test_example.py").write_text(code)
    if tests := code.count("def test_"):
        output = run(sys.executable, "-m", "pytest", "-q", "-Werror", cwd=tmp_path)
        assert output[-1].startswith(f"{tests} passed")
    else:
        output = run(sys.executable, "-Werror", "test_example.py", cwd=tmp_path)
        assert output == promised_output(code)


def count_words(*pages):
    return sum(len(read(page).split()) for page in pages)


def test_the_readme_is_short():
    assert count_words("README.md") <= 900


def test_the_users_pages_are_short():
    assert count_words(*USERS_PAGES) <= 28_000


def test_the_contents_list_every_page():
    listed = {f"docs/{link}" for link in re.findall(r"\]\(([^)#]+)", read("docs/index.md"))}
    assert set(DOCS) - listed == {"docs/index.md"}


def test_the_reference_has_every_option():
    rows = re.findall(r"^\| (`.*?) \|", read("docs/reference/options.md"), re.M)
    assert set(re.findall(r"\w+", " ".join(rows))) == set(AnyOptions.__annotations__)


def test_the_reference_has_every_public_name():
    assert set(re.findall(r"::: anypool\.(\w+)", read("docs/reference/api.md"))) > {
        *anypool.__all__
    }


def test_the_pages_that_the_code_names_exist():
    named = {
        page
        for folder in ("c", "python")
        for pattern in ("*.[ch]", "*.hpp", "*.py")
        for source in (ROOT / folder).rglob(pattern)
        for page in re.findall(r"docs/[\w/-]+\.md", read(source))
    }
    assert named
    assert named <= set(DOCS)


def test_the_demo_grows_replaces_and_shrinks(tmp_path):
    output = "\n".join(run(sys.executable, ROOT / "python/examples/demo.py", cwd=tmp_path))
    for line in (
        r"sqlite: .* and 2 now; destroyed: \d idle",
        r"tools: .* and 1 now; destroyed: \d idle, 1 (discarded|invalid)",
        r"max_surge=0  \.{12}\|\.{12}\|\.{6}  2 jobs waited.*",
        r"max_surge=1  (\.{1,12}\|)+\.{1,12}  \d jobs? waited.*",
    ):
        assert re.search(f"^{line}$", output, re.MULTILINE)
