"""Checks that the tests would notice a missed wake-up in the core.

It deletes, one at a time, each statement that sets a timer or has a key reviewed, and expects a
test to fail. It works on a copy of the tree. An argument limits it to the places whose
"path:line" contains that text.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ["model", "limits", "core", "features", "engine"]
CALLS = [
    "anp_timer_set",
    "anp_timer_by",
    "anp_dispatch_at",
    "anp_wake_evictor_by",
    "anp_watch_calls",
    "anp_review_slow_jobs_soon",
    "anp_pass_schedule",
    "anp_key_touch",
    "anp_review_again_at",
    "anp_touch_unfilled_floors",
    "anp_limits_changed",
    "touch_every_key",
]
WAKE_UP = re.compile(
    rf"^ +(?:(?:{'|'.join(CALLS)})\(|(?:review->|\*)again_at = |core->needs_dispatch \|?= )[^;]*;",
    re.MULTILINE,
)
JOBS = os.cpu_count() or 1


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def passes(build: Path, target: str, *selection: str) -> bool:
    make = ["cmake", "--build", build, "--target", target, "-j", str(JOBS)]
    subprocess.run(make, stdout=subprocess.DEVNULL, check=True)
    return succeeds(
        "ctest", "--test-dir", build, "--stop-on-failure", "-j", str(4 * JOBS), *selection
    )


def all_tests_pass(build: Path) -> bool:
    """The simulator goes first, since it is quick to build and catches the most."""
    simulator = "test_simulated_pools"
    return passes(build, simulator, "-R", simulator) and passes(build, "all", "-E", simulator)


def wake_ups(tree: Path) -> Iterator[tuple[Path, str, re.Match[str]]]:
    for layer in LAYERS:
        for path in sorted((tree / "c/src" / layer).rglob("*.c")):
            text = path.read_text()
            for match in WAKE_UP.finditer(text):
                line = text.count("\n", 0, match.start()) + 1
                yield path, f"{path.relative_to(tree)}:{line}", match


def count_unnoticed(tree: Path, wanted: list[str]) -> int:
    build = tree / "build"
    configure = ["cmake", "-S", tree, "-B", build, "-DANYPOOL_CORE_TESTS=ON"]
    subprocess.run([*configure, "-DBUILD_SHARED_LIBS=OFF"], stdout=subprocess.DEVNULL, check=True)
    if not all_tests_pass(build):
        sys.exit("The tests fail with nothing deleted.")
    unnoticed = 0
    for path, place, match in wake_ups(tree):
        if wanted and not any(text in place for text in wanted):
            continue
        path.write_text(f"{match.string[: match.start()]};{match.string[match.end() :]}")
        noticed = not all_tests_pass(build)
        path.write_text(match.string)
        unnoticed += not noticed
        print("noticed  " if noticed else "UNNOTICED", place, *match[0].split(), flush=True)
    return unnoticed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in ("c", "tests"):
            shutil.copytree(ROOT / name, Path(folder, name))
        shutil.copy(ROOT / "CMakeLists.txt", folder)
        sys.exit(count_unnoticed(Path(folder), sys.argv[1:]) > 0)
