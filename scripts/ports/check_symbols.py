"""Usage: check_symbols.py WHEEL... or check_symbols.py --tag TAG LIBRARY

Checks that an extension needs nothing but Python and the oldest system that its wheel's tag names.
A linker leaves any symbol that it does not find for Python to supply, so a call that the system
lacks still links. auditwheel reads only the symbols that have a version, and misses such a call.
"""

import argparse
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import lief

PYTHON_SYMBOL = re.compile(r"_?Py")
GLIBC_LIBRARIES = {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}
GLIBC_LOADERS = {"ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"}
# musl's symbols have no versions. These are from the release notes of 1.2.1 to Debian 12's 1.2.3.
DEBIAN_MUSL = Path("/usr/lib/x86_64-linux-musl/libc.so")
AFTER_MUSL_1_2_0 = {
    *("_Fork", "gettid", "pthread_getname_np", "qsort_r"),
    *("reallocarray", "tcgetwinsize", "tcsetwinsize"),
}
STATIC_TLS = {lief.ELF.Relocation.TYPE.X86_64_TPOFF64, lief.ELF.Relocation.TYPE.AARCH64_TLS_TPREL64}
# python3.dll is the stable ABI. The api-ms-win-crt libraries are the C runtime that Python uses.
WINDOWS_LIBRARY = re.compile(r"(python3|advapi32|bcrypt|kernel32|ws2_32|api-ms-win-.*)\.dll", re.I)


def version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def system_symbols(library: lief.ELF.Binary) -> Iterator[lief.ELF.Symbol]:
    """What the library cannot load without, apart from Python."""
    for symbol in library.dynamic_symbols:
        required = symbol.shndx == 0 and symbol.binding == lief.ELF.Symbol.BINDING.GLOBAL
        if required and not PYTHON_SYMBOL.match(symbol.name):
            yield symbol


def glibc_faults(library: lief.ELF.Binary, oldest: tuple[int, ...]) -> Iterator[str]:
    yield from (f"needs {name}" for name in {*library.libraries} - GLIBC_LIBRARIES - GLIBC_LOADERS)
    for symbol in system_symbols(library):
        if not (symbol.has_version and symbol.symbol_version.has_auxiliary_version):
            yield f"{symbol.name} is unresolved"
            continue
        needed = symbol.symbol_version.symbol_version_auxiliary.name
        if not re.fullmatch(r"GLIBC_[\d.]+", needed) or version(needed)[:2] > oldest:
            yield f"{symbol.name} needs {needed}"


def musl_faults(library: lief.ELF.Binary) -> Iterator[str]:
    yield from (f"needs {name}" for name in {*library.libraries} - {"libc.so"})
    if any(relocation.type in STATIC_TLS for relocation in library.dynamic_relocations):
        yield "has an initial-exec thread-local, which musl's dlopen refuses"
    musl = lief.ELF.parse(DEBIAN_MUSL)
    known = {symbol.name for symbol in musl.dynamic_symbols if symbol.shndx} - AFTER_MUSL_1_2_0
    for symbol in system_symbols(library):
        if symbol.name not in known:
            yield f"{symbol.name} is not in musl 1.2.0"


def macos_faults(library: lief.MachO.Binary, oldest: tuple[int, ...]) -> Iterator[str]:
    for command in library.libraries:
        is_own_name = command.command == lief.MachO.LoadCommand.TYPE.ID_DYLIB
        if not is_own_name and command.name != "/usr/lib/libSystem.B.dylib":
            yield f"needs {command.name}"
    if tuple(library.build_version.minos[:2]) > oldest:
        yield f"needs macOS {library.build_version.minos[0]}"
    if not library.has_code_signature:
        yield "has no signature, without which macOS does not load it on arm64"
    for binding in library.bindings:
        name = binding.symbol.name.removeprefix("_")
        if not binding.has_library and not PYTHON_SYMBOL.match(name):
            yield f"{name} is unresolved"


def windows_faults(library: lief.PE.Binary) -> Iterator[str]:
    yield from (f"needs {name}" for name in library.libraries if not WINDOWS_LIBRARY.match(name))


def faults(contents: bytes, tag: str) -> Iterator[str]:
    library = lief.parse(contents)
    kind = lief.Header.ARCHITECTURES
    processor = kind.ARM64 if tag.endswith(("aarch64", "arm64")) else kind.X86_64
    if library.abstract.header.architecture != processor:
        yield "is for another processor"
    match tag.split("_"):
        case ["manylinux", major, minor, *_]:
            yield from glibc_faults(library, (int(major), int(minor)))
        case ["musllinux", "1", "2", *_]:
            yield from musl_faults(library)
        case ["macosx", major, minor, *_]:
            yield from macos_faults(library, (int(major), int(minor)))
        case ["win", *_]:
            yield from windows_faults(library)
        case _:
            yield "has a tag that this script cannot check"


def wheel_faults(path: Path) -> Iterator[str]:
    with zipfile.ZipFile(path) as wheel:
        extensions = [name for name in wheel.namelist() if name.endswith((".so", ".pyd"))]
        if not extensions:
            yield "has no extension"
        for name in extensions + [name for name in wheel.namelist() if name.endswith("_watchdog")]:
            yield from faults(wheel.read(name), tag=path.stem.rpartition("-")[2])


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tag", help="the files are libraries, not wheels, and have this tag")
    parser.add_argument("files", nargs="+", type=Path)
    arguments = parser.parse_args()
    lief.logging.disable()  # it complains of every Mach-O file from Zig, and then reads it
    failed = False
    for path in arguments.files:
        tag = arguments.tag
        found = sorted({*(faults(path.read_bytes(), tag) if tag else wheel_faults(path))})
        print(f"{path.name}: {'; '.join(found) or 'ok'}")
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
