"""What pyproject.toml cannot say: the extensions, the wheel's tag and the header's version."""

import re
import runpy
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

BUILD = "python/binding/build.py"
build = runpy.run_path(BUILD)
WATCHDOG = Extension(build["WATCHDOG"], [build["WATCHDOG_SOURCE"]])
# The core is many small functions in many files. This takes a sixth off a lease under the lock.
INLINE_ACROSS_FILES = "-flto=auto"


class BuildExt(build_ext):
    """Builds the watchdog as if it were an extension, so that every kind of install includes it."""

    def build_extension(self, ext: Extension) -> None:
        if ext.name == "anypool._cffi" and self._can_link_with(INLINE_ACROSS_FILES):
            ext.extra_compile_args.append(INLINE_ACROSS_FILES)
            ext.extra_link_args += ext.extra_compile_args  # the code is generated as it is linked
        if ext.name != WATCHDOG.name:
            super().build_extension(ext)
            return
        flags = build["WATCHDOG_FLAGS"]
        objects = self.compiler.compile(ext.sources, self.build_temp, extra_postargs=flags)
        self.compiler.link_executable(objects, self.get_ext_fullpath(ext.name))

    def _can_link_with(self, flag: str) -> bool:
        """Clang, for one, is often installed without the linker's plugin."""
        if self.compiler.compiler_type != "unix":
            return False
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(folder, "probe.c"), Path(folder, "probe.so")
            source.write_text("int probe(void) { return 0; }\n", encoding="utf-8")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=[flag])
                self.compiler.link_shared_object(objects, str(library), extra_postargs=[flag])
            except (CompileError, LinkError):
                return False
        return True

    def get_ext_filename(self, fullname: str) -> str:
        if fullname.endswith("_watchdog"):
            return fullname.replace(".", "/")
        # On Python 3.15 the name holds the platform, as in _pq.abi3-x86_64-linux-gnu.so. Earlier
        # versions, which the wheel is also for, do not look for such a name.
        name = super().get_ext_filename(fullname)  # type: ignore[no-untyped-call]
        return re.sub(r"\.abi3-[^.]+\.so$", ".abi3.so", name)


header = Path("c/include/anypool.h").read_text(encoding="utf-8")

# Without its library an adapter is left out, and importing it says what to install.
cffi_modules = [f"{BUILD}:core"]
if build["can_build_adapter"]("libffi >= 3.3"):
    cffi_modules.append(f"{BUILD}:libffi_adapter")
ext_modules = [] if build["PLATFORM"].startswith(build["WINDOWS"]) else [WATCHDOG]
if build["can_build_adapter"]("libpq >= 14"):
    ext_modules.append(Extension("anypool._pq", **build["adapter_settings"]("pq")))

setup(
    version=re.findall(r'#define ANYPOOL_VERSION "(.+)"', header)[0],
    cmdclass={"build_ext": BuildExt},
    cffi_modules=cffi_modules,
    ext_modules=ext_modules,
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if build["LIMITED_API"] else {},
)
