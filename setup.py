"""What pyproject.toml cannot say: the CFFI extension, the wheel's tag and the header's version."""

import re
import sysconfig
from pathlib import Path

from setuptools import setup

header = Path("c/include/anypool.h").read_text(encoding="utf-8")
free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")

setup(
    version=re.findall(r'#define ANYPOOL_VERSION "(.+)"', header)[0],
    cffi_modules=["python/binding/build.py:ffi"],
    options={} if free_threaded else {"bdist_wheel": {"py_limited_api": "cp311"}},
)
