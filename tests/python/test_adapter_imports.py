"""The adapters are optional: the package needs neither, and a missing one says what to install."""

import subprocess
import sys

import pytest


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("module", "extension", "package"),
    [("pq", "_pq", "libpq-dev"), ("native", "_ffi", "libffi-dev")],
)
def test_an_adapter_that_was_not_built_names_its_package(module, extension, package):
    done = python(f"import sys; sys.modules['anypool.{extension}'] = None; import anypool.{module}")
    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith(f"ImportError: anypool.{module} was not built")
    assert f"apt install {package} pkg-config" in last_line


def test_the_package_loads_no_adapter():
    loaded = python("import anypool; print(open('/proc/self/maps').read())").stdout
    assert "anypool/_cffi." in loaded
    assert [name for name in ("libpq.", "anypool/_pq.", "anypool/_ffi.") if name in loaded] == []
