"""Cross-builds the wheels into dist/. Run it through build-wheels, which finds the tools.

setuptools cannot cross-compile. So it makes the sdist and the metadata, and Zig's C compiler builds
the extension from that sdist, with the sources and flags that python/binding/build.py gives.
"""

import argparse
import contextlib
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pyproject_hooks
from build import ProjectBuilder

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(sys.prefix).parent
WORK = ROOT / "build/ports/wheels"
DIST = ROOT / "dist"


class Target(NamedTuple):
    tag: str  # the wheel's platform tag
    triple: str  # for Zig, with the oldest version of the system that the tag promises
    platform: str  # for build.py
    python: str  # conda-forge's name for the Python whose headers describe the target


# conda-forge has no Python for musl. What the stable ABI's headers take from pyconfig.h, which is
# the sizes of types and the byte order, is the same for glibc and musl on one kind of processor.
TARGETS = {
    "manylinux-x86_64": Target(
        "manylinux_2_28_x86_64", "x86_64-linux-gnu.2.28", "linux", "linux-64"
    ),
    "manylinux-aarch64": Target(
        "manylinux_2_28_aarch64", "aarch64-linux-gnu.2.28", "linux", "linux-aarch64"
    ),
    "musllinux-x86_64": Target("musllinux_1_2_x86_64", "x86_64-linux-musl", "linux", "linux-64"),
    "musllinux-aarch64": Target(
        "musllinux_1_2_aarch64", "aarch64-linux-musl", "linux", "linux-aarch64"
    ),
    "macos": Target("macosx_11_0_arm64", "aarch64-macos.11.0", "macosx", "osx-arm64"),
    "windows": Target("win_amd64", "x86_64-windows-gnu", "mingw", "win-64"),
}


def target_flags(target: Target) -> list[str]:
    """Where the target's Python.h is, and how an extension is linked there."""
    python = TOOLS / "python" / target.python
    if target.platform == "mingw":
        return [f"-I{python}/include", f"{python}/libs/python3.lib"]
    flags = [f"-I{python}/include/python3.11"]
    if target.platform == "linux":
        flags.append("-flto")  # as setup.py does, where it can
    if target.platform == "macosx":
        # The headers declare calls that are newer than the tag, and the linker accepts them.
        flags += ["-Werror=unguarded-availability", "-Wl,-undefined,dynamic_lookup"]
        flags += ["-Wl,-install_name,_cffi.abi3.so"]  # or else it is the build folder's path
    return flags


def compile_extension(tree: Path, target: Target, package: Path) -> None:
    """Compiles the sources in `tree`, and puts the extension and the watchdog in `package`."""
    folder = WORK / target.tag
    folder.mkdir(parents=True, exist_ok=True)
    generated = folder / "_cffi.c"
    extension = folder / ("_cffi.pyd" if target.platform == "mingw" else "_cffi.abi3.so")
    compiler = "zig", "cc", "-target", target.triple, "-O2", "-DNDEBUG", "-s"
    with contextlib.chdir(tree):
        description = runpy.run_path("python/binding/build.py")
        description["core"]().emit_c_code(str(generated))
        settings = description["core_settings"](target.platform)
        command = [
            *compiler,
            "-shared",
            *settings["extra_compile_args"],
            *(f"-D{name}={value}" for name, value in settings["define_macros"]),
            *(f"-I{path}" for path in settings["include_dirs"]),
            generated,
            *settings["sources"],
            *target_flags(target),
            *settings["extra_link_args"],
            *(f"-l{library}" for library in settings["libraries"]),
            *("-o", extension),
        ]
        if subprocess.call(command) != 0:
            sys.exit(f"The extension did not compile for {target.tag}.")
        if target.platform != "mingw":
            source = *description["WATCHDOG_FLAGS"], description["WATCHDOG_SOURCE"]
            subprocess.check_call([*compiler, *source, "-o", package / "process/_watchdog"])
    shutil.copy(extension, package)


def unpack_sdist() -> tuple[Path, Path]:
    """Makes the sdist in dist/, and returns its unpacked tree and its .dist-info folder."""
    quietly = pyproject_hooks.quiet_subprocess_runner
    sdist = Path(ProjectBuilder(ROOT, runner=quietly).build("sdist", DIST))
    shutil.unpack_archive(sdist, WORK)
    tree = WORK / sdist.name.removesuffix(".tar.gz")
    return tree, Path(ProjectBuilder(tree, runner=quietly).metadata_path(WORK))


def build_wheel(tree: Path, metadata: Path, target: Target) -> None:
    contents = WORK / target.tag / "contents"
    shutil.copytree(tree / "python/anypool", contents / "anypool")
    shutil.copytree(metadata, contents / metadata.name)
    (contents / metadata.name / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: anypool\nRoot-Is-Purelib: false\n"
        f"Tag: cp311-abi3-{target.tag}\n",
        encoding="utf-8",
    )
    compile_extension(tree, target, contents / "anypool")
    subprocess.check_call([sys.executable, "-m", "wheel", "pack", contents, "--dest-dir", DIST])


def main() -> None:
    parser = argparse.ArgumentParser(prog="build-wheels")
    parser.add_argument("targets", nargs="*", help=f"by default, all of: {', '.join(TARGETS)}")
    parser.add_argument(
        "--in-place", action="store_true", help="put the extension in python/anypool; make no wheel"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.targets if name not in TARGETS]:
        parser.error(f"no target is named {unknown[0]}: choose from {', '.join(TARGETS)}")
    targets = [TARGETS[name] for name in arguments.targets or TARGETS]

    if arguments.in_place:
        if len(targets) != 1:
            parser.error("--in-place takes exactly one target")
        compile_extension(ROOT, targets[0], ROOT / "python/anypool")
        return
    shutil.rmtree(WORK, ignore_errors=True)
    tree, metadata = unpack_sdist()
    for target in targets:
        for earlier in DIST.glob(f"anypool-*-{target.tag}.whl"):
            earlier.unlink()
        build_wheel(tree, metadata, target)


if __name__ == "__main__":
    main()
