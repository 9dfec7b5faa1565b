"""Devices for pytest-xdist workers, with the manual's conftest.py."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/guides/devices.md"

# A file that is made exclusively counts the holders from outside the pools.
SUITE = """
import json, os, time
from pathlib import Path
import pytest

def use(gpus):
    names = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    marks = [Path(os.environ["MARKS"], names[int(gpu.removeprefix("cuda:"))]) for gpu in gpus]
    for mark in marks:
        mark.touch(exist_ok=False)
    time.sleep(0.02)
    for mark in marks:
        mark.unlink()
    with open(f"{os.getpid()}.used", "a") as used:
        print(json.dumps([mark.name for mark in marks]), file=used)

@pytest.mark.parametrize("number", range(12))
def test_one(gpus, number):
    use(gpus)

@pytest.mark.parametrize("gpus", [2] * 4 + [4], indirect=True)
def test_several(gpus):
    use(gpus)
"""


def start_run(folder, conftest, devices, *options):
    folder.mkdir()
    (folder / "conftest.py").write_text(conftest)
    (folder / "test_suite.py").write_text(SUITE)
    return subprocess.Popen(
        [sys.executable, "-m", "pytest", "-q", *options],
        cwd=folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": devices, "MARKS": str(folder.parent)},
        stdout=subprocess.PIPE,
        text=True,
    )


def leases_in(folder):
    lines = itertools.chain(*(path.read_text().splitlines() for path in folder.glob("*.used")))
    return list(map(json.loads, lines))


@pytest.fixture
def conftest(tmp_path):
    (code,) = re.findall(r"^(# conftest.py\n.*?)^```", PAGE.read_text(), re.M | re.S)
    store = tmp_path / "caps"
    return code.replace("per_key=1", f"per_key=1, store={str(store)!r}")


def test_two_runs_with_different_devices_never_hold_the_same_one(tmp_path, conftest):
    visible = {"first": "0,1,2", "second": "2,1"}
    runs = [
        start_run(tmp_path / name, conftest, visible[name], "-n2", "-Werror") for name in visible
    ]
    for output in [run.communicate()[0] for run in runs]:
        assert "16 passed, 1 skipped in" in output, output
    for name, devices in visible.items():
        leases = leases_in(tmp_path / name)
        assert sorted(len(set(lease)) for lease in leases) == [1] * 12 + [2] * 4
        assert set(itertools.chain(*leases)) <= set(devices.split(","))


@pytest.mark.parametrize("devices", ["", "-1"])
def test_with_no_visible_device_the_tests_are_skipped(tmp_path, conftest, devices):
    assert "17 skipped" in start_run(tmp_path / "run", conftest, devices).communicate()[0]


@pytest.mark.parametrize(("options", "warnings"), [(["-n1"], 1), ([], 0)])
def test_a_pool_without_a_cap_is_warned_of_once_under_xdist(tmp_path, conftest, options, warnings):
    uncapped = re.sub(r", global_cap=.*", ")", conftest)
    output = start_run(tmp_path / "run", uncapped, "0,1", *options).communicate()[0]
    assert f"16 passed, 1 skipped{', 1 warning' * warnings} in" in output
    assert output.count("so two xdist workers can hold the same item") == warnings
