"""Describes the extensions. setup.py runs this from the top of the source tree.

Each adapter has an extension of its own, so that the main one needs neither libpq nor libffi.
"""

import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from cffi import FFI

# Such as linux-x86_64, macosx-11.0-arm64, win-amd64 (which means MSVC) or mingw_x86_64.
PLATFORM = sysconfig.get_platform()
WINDOWS = ("win", "mingw")
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")
# setuptools has one include path for all sources. CMake and `make lint` enforce the layers.
LAYERS = ["base", "protocol", "cap", "store", "model", "limits", "core", "engine", "host"]
# No other library uses an extension's functions or thread-locals, so they need no indirection.
LOCAL_SYMBOLS = ["-fvisibility=hidden", "-fno-plt", "-ftls-model=local-dynamic"]

# A program, not an extension. Windows has job objects, and needs none.
WATCHDOG = "anypool.process._watchdog"
WATCHDOG_SOURCE = "python/binding/watchdog/watchdog.c"
WATCHDOG_FLAGS = ["-std=c11", "-D_GNU_SOURCE"]


def declarations(header: str) -> str:
    """A header as CFFI can read it: no preprocessor lines, and nothing that is for C++."""
    text = Path(header).read_text(encoding="utf-8").replace("\\\n", "")
    text = re.sub(r"^#ifdef __cplusplus$.*?^#endif$", "", text, flags=re.MULTILINE | re.DOTALL)
    text = re.sub(r"^#ifdef _WIN32$.*?^#else$", "", text, flags=re.MULTILINE | re.DOTALL)
    return re.sub(r"^#.*$", "", text, flags=re.MULTILINE)


def without_threaded_host(text: str) -> str:
    """Leaves out the calls that need the C library's own workers: Python brings its own."""
    calls = r"^(anypool_status \w+|void anypool_free|\w+ anypool_loop_\w+)\(.*?;"
    return re.sub(calls, "", text, flags=re.MULTILINE | re.DOTALL)


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


def compiler_flags(platform: str) -> list[str]:
    if platform.startswith("win"):
        return ["/std:c11", "/experimental:c11atomics", "/utf-8", "/D_CRT_SECURE_NO_WARNINGS"]
    if platform.startswith(("mingw", "macosx")):
        return ["-std=c11", "-fvisibility=hidden"]
    return ["-std=c11", "-pthread", *LOCAL_SYMBOLS]


def settings(*sources: str, platform: str = PLATFORM) -> dict[str, Any]:
    """The arguments of a setuptools Extension."""
    return {
        "sources": files(*sources),
        "depends": files("c/**/*.h", "python/binding/**/*.h"),
        "include_dirs": ["c/include", *(f"c/src/{name}" for name in LAYERS), "python/binding"],
        "define_macros": [("_GNU_SOURCE", "1"), *[("Py_LIMITED_API", "0x030B0000")] * LIMITED_API],
        "py_limited_api": LIMITED_API,
        "extra_compile_args": compiler_flags(platform),
        "extra_link_args": [] if platform.startswith(WINDOWS) else ["-pthread"],
        "libraries": ["advapi32", "bcrypt", "ws2_32"] if platform.startswith(WINDOWS) else [],
    }


def core_settings(platform: str = PLATFORM) -> dict[str, Any]:
    core = settings("c/src/**/*.c", "python/binding/*.c", platform=platform)
    core["include_dirs"].append("c/adapters/pq")  # for restore_sql.h
    return core


def can_build_adapter(library: str) -> bool:
    """`library` is as pkg-config takes it, such as "libpq >= 14". The adapters need POSIX."""
    if PLATFORM.startswith(WINDOWS) or not shutil.which("pkg-config"):
        return False
    return subprocess.call(["pkg-config", "--exists", library]) == 0


def library_flags(kind: str, library: str) -> list[str]:
    return shlex.split(subprocess.check_output(["pkg-config", kind, library], text=True))


def adapter_settings(name: str) -> dict[str, Any]:
    own = f"python/binding/{name}"
    adapter = settings(
        f"{own}/*.c", f"c/adapters/{name}/*.c", "c/adapters/common/*.c", "c/src/base/text.c"
    )
    adapter["include_dirs"] += [own, f"c/adapters/{name}", "c/adapters/common"]
    adapter["extra_compile_args"] += library_flags("--cflags", f"lib{name}")
    adapter["extra_link_args"] += library_flags("--libs", f"lib{name}")
    return adapter


def core() -> FFI:
    ffi = FFI()
    ffi.cdef(without_threaded_host(declarations("c/include/anypool.h")))
    ffi.cdef(declarations("c/src/protocol/protocol.h"))
    ffi.cdef(declarations("c/src/protocol/store_calls.h"))
    ffi.cdef(declarations("c/src/engine/host.h"))
    ffi.cdef("""
        static const int64_t ANYPOOL_NEVER, ANYPOOL_DEFAULT, ANYPOOL_AUTO;
        static const unsigned ANYPOOL_INLINE_CREATE, ANYPOOL_INLINE_VALIDATE,
            ANYPOOL_INLINE_DESTROY;
        static char *const ANYPOOL_VERSION, *const ANP_DESCRIBE_SESSION_START,
            *const ANP_RESTORE_SCRIPT_START, *const ANP_UNKNOWN_SETTING;
        extern const char anp_describe_session[], anp_unknown_setting_advice[];
        bool anp_clock_move(anypool_clock *clock, int64_t ms);
        void anp_hide_passwords(const char *text, char *copy, size_t size);
        typedef struct { ...; } anp_file;
        typedef enum { ANP_FILE_READ, ANP_FILE_WRITE, ANP_FILE_NEW, ... } anp_file_mode;
        int anp_file_open(anp_file *file, const char *path, anp_file_mode mode, bool for_group);
        int anp_file_lock(const anp_file *file, bool exclusive);
        void anp_file_close(anp_file *file);
    """)
    source = '#include "binding.h"\n#include "os.h"\n#include "restore_sql.h"'
    ffi.set_source("anypool._cffi", source, **core_settings())
    return ffi


def libffi_adapter() -> FFI:
    ffi = FFI()
    # The factory and the error come from the main extension, whose types are not this one's.
    ffi.cdef("""
        typedef void anypool_factory, anypool_error;
        typedef int... anypool_status;
        typedef struct _ffi_type ffi_type;
        struct _ffi_type { unsigned short type; ffi_type **elements; ...; };
        extern ffi_type ffi_type_void, ffi_type_pointer, ffi_type_float, ffi_type_double,
            ffi_type_longdouble, ffi_type_uint8, ffi_type_sint8, ffi_type_uint16, ffi_type_sint16,
            ffi_type_uint32, ffi_type_sint32, ffi_type_uint64, ffi_type_sint64;
        static const int FFI_TYPE_STRUCT;
    """)
    ffi.cdef(declarations("c/include/anypool_ffi.h"))
    ffi.cdef(declarations("python/binding/ffi/pin.h"))
    source = '#include <anypool_ffi.h>\n#include "pin.h"'
    adapter = adapter_settings("ffi")
    if PLATFORM.startswith("linux"):
        adapter["libraries"].append("dl")  # glibc before 2.34 keeps dlopen there
    ffi.set_source("anypool._ffi", source, **adapter)
    return ffi
