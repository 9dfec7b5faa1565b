"""The sdist, the wheel and a Git URL each give a package that works outside the checkout.

The sdist gives the C library too.
"""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from test_docs import ROOT, examples, promised_output

[README_EXAMPLE] = examples("python", pages=["README.md"])[0].values

pytestmark = pytest.mark.timeout(600)


def run(*command, cwd=None, **variables):
    # Only the packaging is under test, and -O0 compiles in a third of the time.
    environment = os.environ | {"CFLAGS": "-O0 -g0"} | variables
    environment.pop("PYTHONPATH", None)
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new Git repository that holds the working tree's files, without any build products."""
    folder = tmp_path_factory.mktemp("source") / "anypool"
    written_by_tests = ".hypothesis", "*_cache", "__pycache__"
    unwanted = ".git", ".ports", ".venv", "build", "dist", *written_by_tests
    shutil.copytree(ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(*unwanted))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init"], ["add", "."], [*author, "commit", "-m", "All"], ["clean", "-dfx"]:
        run("git", *command, cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


@pytest.fixture(scope="module")
def built(repository, tmp_path_factory):
    """The sdist, and the wheel that was built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository)
    [sdist], [wheel] = folder.glob("*.tar.gz"), folder.glob("*.whl")
    return sdist, wheel


@pytest.fixture
def install(tmp_path):
    """Installs anypool in a new environment, and runs the README's example there.

    Returns a function that runs more code in that environment.
    """
    python = tmp_path / "venv/bin/python"

    def run_code(code):
        return run(python, "-Werror", "-c", code, cwd=tmp_path).splitlines()

    def install(requirement, **variables):
        run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
        pip = sys.executable, "-m", "pip", "--python", python
        run(*pip, "install", "--no-cache-dir", requirement, **variables)
        assert run_code(README_EXAMPLE) == promised_output(README_EXAMPLE)
        return run_code

    return install


def test_the_wheel_is_for_the_stable_abi(built):
    _, wheel = built
    assert "-cp311-abi3-" in wheel.name
    run(sys.executable, "-m", "abi3audit", "--strict", wheel)


def test_the_wheel_holds_every_file_of_the_package(repository, built):
    with zipfile.ZipFile(built[1]) as wheel:
        shipped = {name for name in wheel.namelist() if name.startswith("anypool/")}
    sources = run("git", "ls-files", "anypool", cwd=repository / "python").split()
    expected = {*sources, "anypool/process/_watchdog"}
    assert {name for name in shipped if not name.endswith(".abi3.so")} == expected


def test_the_wheel_installs_with_its_adapters_and_needs_only_cffi(built, install):
    run_code = install(built[1])
    assert run_code(
        "import anypool.monitor, anypool.native, anypool.pq, anypool.testing, importlib.metadata\n"
        "print(*sorted(package.name for package in importlib.metadata.distributions()))"
    ) == ["anypool cffi pycparser"]


def test_a_git_url_installs(repository, install):
    install(f"git+{repository.as_uri()}")


def test_the_sdist_installs_without_the_headers_of_libpq_and_libffi(built, install, tmp_path):
    for header in ("libpq-fe.h", "ffi.h"):
        (tmp_path / header).write_text("#error not installed\n")
    run_code = install(built[0], CFLAGS=f"-O0 -g0 -I{tmp_path}", PKG_CONFIG_LIBDIR=str(tmp_path))
    for module, package in [("pq", "libpq-dev"), ("native", "libffi-dev")]:
        [message] = run_code(f"try: import anypool.{module}\nexcept ImportError as e: print(e)")
        assert package in message


def cmake(*arguments):
    return run(sys.executable, "-m", "cmake", *arguments)


def names_in(folder, pattern="*"):
    return {path.name for path in folder.rglob(pattern) if path.is_file()}


@pytest.fixture(scope="module")
def fetcher(built, tmp_path_factory):
    """The build folder of a project that fetches the sdist. Each test sets all of its options."""
    folder = tmp_path_factory.mktemp("fetcher")
    cmake("-S", ROOT / "tests/c/consumer/fetch", "-B", folder, f"-DSDIST={built[0]}")
    return folder


def build_and_install(folder, prefix, *options):
    cmake(folder, "-UBUILD_SHARED_LIBS", "-UANYPOOL_INSTALL", *options)
    cmake("--build", folder)
    cmake("--install", folder, "--prefix", prefix)


def test_a_subproject_builds_only_what_is_linked_and_installs_nothing(fetcher, tmp_path):
    for archive in fetcher.rglob("libanypool*"):
        archive.unlink()
    build_and_install(fetcher, tmp_path)
    assert names_in(fetcher, "libanypool*") == {"libanypool.a"}
    assert names_in(tmp_path) == {"with_anypool"}
    assert run(tmp_path / "bin/with_anypool") == run(fetcher / "with_anypool_static") == "42\n"


def test_a_subproject_installs_a_working_package_if_asked(fetcher, tmp_path):
    prefix, examples = tmp_path / "prefix", tmp_path / "examples"
    build_and_install(fetcher, prefix, "-DANYPOOL_INSTALL=ON")
    assert {"anypool.hpp", "anypool.pc", "libanypool.a", "libanypool_pq.a"} <= names_in(prefix)
    source = fetcher / "_deps/anypool-src/c/examples"
    cmake("-S", source, "-B", examples, f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", examples, "--target", "shells", "postgres")
    run(examples / "shells")


@pytest.mark.parametrize(("setting", "kind"), [("ON", "SHARED"), ("OFF", "STATIC")])
def test_a_subproject_follows_build_shared_libs(fetcher, setting, kind):
    assert f"anypool::anypool is a {kind}" in cmake(fetcher, f"-DBUILD_SHARED_LIBS={setting}")
