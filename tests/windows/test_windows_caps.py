"""Global caps between Windows processes, in each kind of store."""

import os
import subprocess
import sys
import uuid
from pathlib import Path
from subprocess import PIPE

import pytest
from capped import holdings, rival, wait_for_holdings, waiting_for_permits
from support import PATIENCE, in_thread, threads_of, use, wait_until

from anypool import GlobalCap

HOLD_THE_PERMIT = """
import io, sys, anypool

cap = anypool.GlobalCap(sys.argv[1], 1, store=sys.argv[2] or None, ttl=3)
with anypool.Pool(io.StringIO, name="child", global_cap=cap).acquire():
    sys.stdin.read()
"""


@pytest.mark.parametrize("ending", ["returns", "is killed"])
@pytest.mark.parametrize("kind", ["default", "directory", "server"])
def test_a_permit_passes_from_one_process_to_another(tmp_path, monkeypatch, kind, ending):
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    # Wine lacks the keepalive options that redis-py sets by default.
    server = os.environ["ANYPOOL_TEST_REDIS_URL"] + "?socket_keepalive=false"
    store = {"default": "", "directory": str(tmp_path / "Zoë's 上限"), "server": server}[kind]
    cap = GlobalCap(uuid.uuid4().hex, 1, store=store or None, ttl=3)
    command = sys.executable, "-c", HOLD_THE_PERMIT, cap.name, store
    with subprocess.Popen(command, stdin=PIPE) as child, rival(cap) as pool:
        wait_for_holdings(cap, {"child": 1})
        waiter = in_thread(use, pool)
        wait_until(lambda: waiting_for_permits(cap) == 1)
        assert pool.stats().created == 0
        child.stdin.close() if ending == "returns" else child.kill()
        waiter.result(PATIENCE)
        assert holdings(cap) == {"rival": 1}
    wait_until(lambda: not threads_of(pool))


@pytest.mark.parametrize(
    "typed",
    [
        "{folder}\\{name}",
        "{folder}\\{name}\\",
        "{forward}/{name}",
        "{upper}\\.\\{name}",
        "\\\\?\\{folder}\\{name}",
        "{no_drive}\\{name}",
        "~\\{name}",
        ".\\{name}",
    ],
)
def test_every_spelling_of_a_directory_is_the_same_store(tmp_path, monkeypatch, typed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    name = "zoë@corp 上限 🙂"
    store = typed.format(
        name=name,
        folder=tmp_path,
        forward=tmp_path.as_posix(),
        upper=str(tmp_path).upper(),
        no_drive=str(tmp_path).removeprefix(tmp_path.drive),
    )
    with rival(GlobalCap("orders", 1, store=store)) as pool, pool.acquire():
        assert holdings(GlobalCap("orders", 1, store=tmp_path / name)) == {"rival": 1}
    assert list(Path().iterdir()) == [Path(name)]
