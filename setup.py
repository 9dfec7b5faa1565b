"""What pyproject.toml cannot say: the extensions, the wheel's tag and the header's version."""

import re
import runpy
from pathlib import Path

from setuptools import Extension, setup

header = Path("c/include/anypool.h").read_text(encoding="utf-8")

BUILD = "python/binding/build.py"
build = runpy.run_path(BUILD)

# Without its library an adapter is left out, and importing it says what to install.
cffi_modules = [f"{BUILD}:core"]
if build["is_installed"]("libffi >= 3.3"):
    cffi_modules.append(f"{BUILD}:libffi_adapter")
ext_modules = []
if build["is_installed"]("libpq >= 14"):
    ext_modules.append(Extension("anypool._pq", **build["adapter_settings"]("pq")))

setup(
    version=re.findall(r'#define ANYPOOL_VERSION "(.+)"', header)[0],
    cffi_modules=cffi_modules,
    ext_modules=ext_modules,
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if build["LIMITED_API"] else {},
)
