"""Describes the extension to CFFI. setup.py runs this from the top of the source tree."""

import re
import sysconfig
from pathlib import Path

from cffi import FFI

DIRECTORIES = ["c/include", "c/src/core", "python/binding"]


def declarations(header: str) -> str:
    """A header as CFFI can read it: no preprocessor lines, and nothing that is for C++."""
    text = Path(header).read_text(encoding="utf-8").replace("\\\n", "")
    text = re.sub(r"^#ifdef __cplusplus$.*?^#endif$", "", text, flags=re.MULTILINE | re.DOTALL)
    return re.sub(r"^#.*$", "", text, flags=re.MULTILINE)


def without_threaded_host(text: str) -> str:
    """Leaves out the calls that need the C library's own workers: Python brings its own."""
    return re.sub(r"^(anypool_status \w+|void anypool_free)\(.*?;", "", text, flags=re.M | re.S)


def files(pattern: str) -> list[str]:
    return sorted(str(path) for folder in DIRECTORIES for path in Path(folder).glob(pattern))


limited_api = not sysconfig.get_config_var("Py_GIL_DISABLED")

ffi = FFI()
ffi.cdef(without_threaded_host(declarations("c/include/anypool.h")))
ffi.cdef(declarations("c/src/core/host.h"))
ffi.cdef("""
    static const int64_t ANYPOOL_NEVER, ANYPOOL_DEFAULT;
    static char *const ANYPOOL_VERSION;
    bool anp_py_add_types(void *module);
""")
ffi.set_source(
    "anypool._cffi",
    '#include "binding.h"',
    sources=files("*.c"),
    depends=files("*.h"),
    include_dirs=DIRECTORIES,
    define_macros=[("_GNU_SOURCE", "1"), *[("Py_LIMITED_API", "0x030B0000")] * limited_api],
    py_limited_api=limited_api,
    extra_compile_args=["-std=c11", "-fvisibility=hidden", "-fno-plt", "-pthread"],
    extra_link_args=["-pthread"],
)
