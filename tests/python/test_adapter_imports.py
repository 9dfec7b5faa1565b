"""The adapters are optional: the package needs neither, and a missing one says what to install."""

import ctypes
import subprocess
import sys
from importlib.util import find_spec

import pytest


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.needs("adapters")
@pytest.mark.parametrize(
    ("module", "extension", "package"),
    [("pq", "_pq", "libpq-dev"), ("native", "_ffi", "libffi-dev")],
)
def test_an_adapter_that_was_not_built_names_its_package(module, extension, package):
    done = python(f"import sys; sys.modules['anypool.{extension}'] = None; import anypool.{module}")
    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith(f"ImportError: anypool.{module} was not built")
    assert f"apt install {package} pkg-config" in last_line


@pytest.mark.parametrize(("module", "extension"), [("pq", "_pq"), ("native", "_ffi")])
def test_on_windows_an_adapter_says_that_it_needs_posix(module, extension):
    as_on_windows = f"sys.platform = 'win32'; sys.modules['anypool.{extension}'] = None"
    set_up = "pass" if sys.platform == "win32" else as_on_windows
    done = python(f"import sys, anypool; {set_up}; import anypool.{module}")
    assert done.stderr.splitlines()[-1].startswith(
        f"ImportError: anypool.{module} does not work on Windows, because its adapter needs POSIX"
    )


@pytest.mark.needs("adapters")
def test_the_package_loads_no_adapter():
    loaded = python("import sys, anypool; print(*sys.modules)").stdout.split()
    assert {"anypool._cffi", "anypool._pq", "anypool._ffi"} & {*loaded} == {"anypool._cffi"}


@pytest.mark.needs("adapters")
@pytest.mark.parametrize(("adapter", "function"), [("_pq", "PQconnectdb"), ("_ffi", "ffi_call")])
def test_only_an_adapter_links_to_its_library(adapter, function):
    def reaches_function(extension):
        return hasattr(ctypes.CDLL(find_spec(f"anypool.{extension}").origin), function)

    assert reaches_function(adapter)
    assert not reaches_function("_cffi")
