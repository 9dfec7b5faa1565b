"""The store in a directory: deleted files, and who may use it."""

import os
import shutil
import stat
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from cap_scene import BRIEFLY, NAME, DirectoryStore
from support import PATIENCE, use, wait_until

import anypool

# They need not exist. A process that is root becomes one of them.
ALICE, BOB, SHOP = 61001, 61002, 61003
PAUSE = 0.3
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two other users")


@pytest.fixture
def directory(bare_scene):
    """The store's directory, which does not exist yet."""
    bare_scene.store = DirectoryStore(bare_scene)
    return Path(bare_scene.store.address)


def make(directory, mode, owner=-1, group=-1):
    directory.mkdir()
    os.chown(directory, owner, group)
    directory.chmod(mode)


def test_a_stopped_holder_keeps_its_permit_past_the_ttl(in_directory):
    holder = in_directory.member(1, ttl=0.1).hold("a")
    holder.stop()
    assert in_directory.member(1, ttl=0.1).take(timeout=0.3) != "ok"


def test_the_cap_holds_when_only_the_holders_row_has_been_deleted_so_far(in_directory):
    holder, waiter = in_directory.member(1).hold("a"), in_directory.member(1)
    waiter.begin_take()
    in_directory.wait_until_waiting(waiter)
    row = in_directory.store.folder / f"{in_directory.id_of(holder)}.row"
    own_row = row.with_stem(in_directory.id_of(waiter))
    holder.stop()
    row.unlink()
    # Unless it pauses, the waiter claims the permit at its next exchange, and then keeps it.
    for _ in range(2):
        before = own_row.read_bytes()
        wait_until(lambda before=before: own_row.read_bytes() != before)
    holder.resume()
    wait_until(row.exists)
    holder.release()
    assert (waiter.answer(), in_directory.backend.peak) == ("ok", 1)


@pytest.mark.parametrize("others", [[], [".wake"], [".wake", "departed"]], ids=str)
def test_a_newcomer_notices_a_deleted_row_that_it_never_saw(in_directory, others):
    store = in_directory.store
    holder, newcomer = in_directory.member(1).hold("a"), in_directory.member(1)
    holder.stop()
    member = in_directory.id_of(holder)
    store.delete(*(member + name if name[0] == "." else name for name in [".row", *others]))
    deleted_at = time.monotonic()
    newcomer.hold("a")
    assert time.monotonic() - deleted_at > PAUSE


@needs_root
def test_a_holder_that_can_no_longer_see_its_row_keeps_its_permits(in_directory):
    holder = in_directory.member(1).hold("a")
    holder.ask("become", user=ALICE, groups=[])
    assert "Permission denied" in holder.wait_for_warning("cannot be used")
    other = in_directory.member(1)
    assert other.take(timeout=BRIEFLY) != "ok"
    holder.release()
    holder.ask("close")
    assert (other.take(), in_directory.backend.peak) == ("ok", 1)


def test_a_row_that_is_moved_out_of_its_holders_sight_still_counts(in_directory):
    holder = in_directory.member(2).hold("a")
    moved = Path(in_directory.store.address).rename(in_directory.folder / "moved")
    holder.wait_for_warning("has lost")
    holder.hold("a")
    cap = anypool.GlobalCap(NAME, 1, store=moved)
    wait_until(lambda: [each.held for each in cap.holders()] == [2])


def test_the_first_pause_ends_although_no_member_stays_for_it(directory):
    def short_run():
        pool = anypool.Pool(object, id, global_cap=anypool.GlobalCap(NAME, 1, store=directory))
        with pool, suppress(anypool.PoolTimeout), pool.acquire(PAUSE / 3):
            return True

    wait_until(short_run)


def test_a_pause_ends_although_the_clock_has_been_set_back(in_directory):
    in_directory.store.delete("ready")
    (in_directory.store.folder / "paused").write_text(f"{time.time_ns() + 10**13:016x}\n")
    assert in_directory.member(1).take() == "ok"


@needs_root
def test_without_dev_shm_the_default_directory_is_in_var_tmp(tmp_path):
    """The process changes its root to a folder that has only /dev and /var/tmp."""
    for name in "dev", "var/tmp":
        (tmp_path / name).mkdir(parents=True)
    program = """if True:
        import anypool, os, sys
        pool = anypool.Pool(object, id, global_cap=anypool.GlobalCap("db", 1))
        os.chroot(sys.argv[1])
        with pool, pool.acquire():
            print(os.listdir("/dev"), os.listdir("/var/tmp"))
    """
    command = [sys.executable, "-c", program, tmp_path]
    assert subprocess.check_output(command, text=True, timeout=PATIENCE) == "[] ['anypool-0']\n"


def test_a_breach_behind_a_stopped_holder_is_reported_and_repaired(in_directory):
    holder = in_directory.member(1).hold("a")
    holder.stop()
    in_directory.store.lose_everything()
    in_directory.member(1).hold("a")
    holder.resume()
    holder.wait_for_warning("it is breached: its members hold 2 permits, and the limit is 1")
    holder.release()
    wait_until(lambda: in_directory.backend.count() == 1)


def test_a_deleted_pipe_is_made_again(in_directory):
    holder = in_directory.member(1).hold("a")
    (pipe,) = in_directory.store.folder.glob("*.wake")
    pipe.unlink()
    wait_until(pipe.is_fifo)
    assert holder.warnings() == []


def test_members_leave_no_files_behind_and_other_files_alone(in_directory):
    folder = in_directory.store.folder
    (folder / "notes.row").touch()
    in_directory.member(2).hold("a").kill()
    member = in_directory.member(2).hold("a")
    member.release()
    member.ask("close")
    assert sorted(path.name for path in folder.iterdir()) == ["departed", "notes.row", "ready"]


def test_a_dead_members_damaged_row_is_in_nobodys_way(in_directory):
    (in_directory.store.folder / "0123456789abcdef.row").write_text("anypool 7\n")
    assert in_directory.member(1).take() == "ok"


def test_a_missing_directory_is_made_private_but_not_by_a_reader(directory):
    cap = anypool.GlobalCap(NAME, 1, store=directory / "in" / "here")
    assert cap.holders() == []
    assert not directory.exists()
    with anypool.Pool(object, global_cap=cap) as pool:
        use(pool)
        modes = {stat.S_IMODE(path.stat().st_mode) for path in [directory, *directory.rglob("*")]}
    assert modes == {0o700, 0o600}


def test_a_file_in_the_directorys_place_is_an_error(bare_scene, directory):
    directory.touch()
    assert f"{directory} cannot be used" in bare_scene.member(1).take()
    with pytest.raises(anypool.PoolError, match="Not a directory"):
        bare_scene.holders()


def test_an_unwritable_directory_fails_callers_at_once_until_it_is_put_right(bare_scene, directory):
    user = ALICE if os.geteuid() == 0 else None
    make(directory, 0o500, user or -1)
    member = bare_scene.member(1, user=user)
    assert member.take().startswith("PoolError")
    assert "cannot write to the directory: Permission denied" in member.take()
    assert bare_scene.member(1, user=user, fail_open=True).take() == "ok"
    directory.chmod(0o700)
    wait_until(lambda: "Permission denied" not in member.take(timeout=BRIEFLY))


def test_a_directory_that_everyone_can_write_to_is_refused(bare_scene, directory):
    make(directory, 0o777)
    assert "the directory can be written by all users" in bare_scene.member(1).take()
    assert list(directory.iterdir()) == []


@pytest.mark.parametrize("mode", [0o700, 0o770, 0o1777], ids=oct)
def test_a_link_in_place_of_the_caps_folder_is_not_followed(bare_scene, directory, mode):
    make(directory, mode)
    (elsewhere := bare_scene.folder / "elsewhere").mkdir(0o700)
    bare_scene.store.folder.symlink_to(elsewhere)
    assert "the cap's folder in it is a symbolic link" in bare_scene.member(1).take()
    assert list(elsewhere.iterdir()) == []


@needs_root
def test_a_directory_that_another_user_controls_is_refused(bare_scene, directory):
    make(directory, 0o770, BOB, SHOP)
    for member in bare_scene.member(1, user=ALICE, groups=[SHOP]), bare_scene.member(1):
        assert "the directory is controlled by another user" in member.take()


@needs_root
def test_users_do_not_share_a_cap_in_a_sticky_directory(bare_scene, directory):
    make(directory, 0o1777)
    bare_scene.member(2, user=BOB).hold("a")
    outcome = bare_scene.member(2, user=ALICE).take()
    assert "the cap's folder in it is controlled by another user" in outcome


@needs_root
def test_a_group_shares_a_cap(bare_scene, directory):
    make(directory, 0o770, 0, SHOP)
    alice, bob = (bare_scene.member(1, user=user, groups=[SHOP]) for user in (ALICE, BOB))
    alice.hold("a")
    assert bob.take(timeout=BRIEFLY) != "ok"
    files = bare_scene.store.folder.iterdir()
    assert {(path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) for path in files} == {
        (SHOP, 0o660)
    }
    alice.release()
    bob.hold("a")
    bob.kill()
    alice.hold("a")
    assert (len(bare_scene.store.rows()), bare_scene.backend.peak) == (1, 1)
    assert "Permission denied" in bare_scene.member(1, user=BOB).take()


@needs_root
def test_the_default_directory_is_that_of_the_user_that_the_process_has_become(
    bare_scene, directory
):
    user = 2**30 + uuid.uuid4().int % 2**29  # so that the directory is this test's own
    default = Path(f"/dev/shm/anypool-{user}")
    assert not default.exists()
    bare_scene.callback(shutil.rmtree, default)
    holder = bare_scene.member(1, store=None, user=user).hold("a")
    other = bare_scene.member(1, store=None, user=user)
    assert other.ask("holders").count(holder.pid) == 1
    default.chmod(0o770)
    assert f"{default} cannot be used: the directory can be written by a group" in other.ask(
        "holders"
    )
