"""Keys and shares, with paramiko against a real OpenSSH server."""

import importlib.util
import os
import pwd
import re
import socket
import threading
from collections import Counter
from pathlib import Path

import pytest
from servers import Server
from support import PATIENCE, destroyed_by, in_thread, run_together, wait_for_stats, wait_until

from anypool import Pool

ACCOUNTS = 20

spec = importlib.util.spec_from_file_location(
    "sftp", Path(__file__).parents[2] / "python/examples/sftp.py"
)
example = importlib.util.module_from_spec(spec)
spec.loader.exec_module(example)


class OpenSSH(Server):
    """On loopback. Its accounts are one user, and differ in their keys."""

    package = "openssh-server"
    unprivileged_user = "daemon"  # with systemd, nobody's account takes no logins
    sftp_options = "-R"  # read-only

    @property
    def address(self):
        return f"[127.0.0.1]:{self.port}"

    def account(self, number):
        user = (self._owner or pwd.getpwuid(os.geteuid())).pw_name
        return example.Account(user, "127.0.0.1", self.port, str(self.folder / f"key{number}"))

    def peaks(self):
        """The most sessions that its log shows at once: in all, and for any one account."""
        sessions, total, each = {}, 0, 0
        pattern = r"^(Accepted publickey|Connection closed).* port (\d+)(?: ssh2: (.*))?"
        for what, port, key in re.findall(pattern, self.log(), re.M):
            if what == "Accepted publickey":
                sessions[port] = key
            else:
                del sessions[port]
            total = max(total, len(sessions))
            each = max([each, *Counter(sessions.values()).values()])
        assert sessions == {}
        return total, each

    def _new_key(self, name):
        keygen = self._spawn("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name)
        assert keygen.wait(PATIENCE) == 0, self.log()
        return (self.folder / f"{name}.pub").read_text()

    def _set_up(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.known_hosts = f"{self.address} {self._new_key('host')}"
        keys = "".join(self._new_key(f"key{number}") for number in range(ACCOUNTS))
        (self.folder / "authorized").write_text(keys)
        (self.folder / "report").write_text("x" * 100_000)
        (self.folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\n"
            f"HostKey {self.folder}/host\n"
            f"AuthorizedKeysFile {self.folder}/authorized\n"
            "Subsystem sftp internal-sftp\n"
            f"ForceCommand internal-sftp {self.sftp_options} -d {self.folder}\n"
            "AuthenticationMethods publickey\n"
            "DisableForwarding yes\n"
            "LogLevel VERBOSE\n"
            "MaxSessions 100\n"
            "PidFile none\n"
            "StrictModes no\n"
        )
        for name in ("authorized", "report", "config"):
            (self.folder / name).chmod(0o644)
        self.start()

    def _command(self):
        return ["sshd", "-D", "-e", "-f", str(self.folder / "config")]

    def _is_ready(self):
        return "Server listening" in self.log()


@pytest.fixture
def server(tmp_path, monkeypatch):
    with OpenSSH() as server:
        (tmp_path / ".ssh").mkdir()
        (tmp_path / ".ssh/known_hosts").write_text(server.known_hosts)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
        yield server


def test_the_server_never_sees_more_than_either_cap(server):
    def visit_every_account(thread):
        for turn in range(ACCOUNTS // 4):
            account = server.account((thread // 4 * 5 + turn) % ACCOUNTS)
            with sessions.acquire(account, None) as sftp:
                assert sftp.stat("report").st_size == 100_000

    with example.make_pool() as sessions:
        # Both caps are reached for certain, so that the log is known to show them.
        leases = [sessions.acquire(server.account(number // 2)) for number in range(8)]
        for lease in leases:
            lease.release()
        run_together(32, visit_every_account)
    assert sessions.stats().acquired == 8 + 32 * 5
    assert len(set(re.findall(r"Accepted publickey.* ssh2: (.*)", server.log()))) == ACCOUNTS
    assert server.peaks() == (8, 2)


def test_the_example_lists_folders(server, monkeypatch, capsys):
    account = server.account(0)
    monkeypatch.setattr(example.Account.__new__, "__defaults__", account[2:])
    example.main([f"{account.user}@127.0.0.1", f"{account.user}@127.0.0.1:{server.folder}"])
    assert capsys.readouterr().out.count("\n  report\n") == 2


def test_a_shared_connection_is_invalidated_without_cutting_anyone_off(server):
    borrowers, done = 4, threading.Event()
    midway = threading.Barrier(borrowers + 1, timeout=PATIENCE)

    def download(pause):
        with pool.acquire() as sftp, sftp.sock.get_transport().open_sftp_client() as channel:
            with channel.open("report") as file:
                start = file.read(1000)
                pause()
                assert len(start + file.read()) == 100_000
            return sftp

    def keep_downloading():
        first = download(lambda: (midway.wait(), midway.wait()))
        while not done.is_set():
            download(lambda: None)
        return first

    account = server.account(0)
    with Pool.from_context(
        lambda: example.connect(account), max_size=2, max_shares=borrowers
    ) as pool:
        downloads = [in_thread(keep_downloading) for _ in range(borrowers)]
        midway.wait()
        pool.invalidate()
        wait_for_stats(pool, size=1, in_use=1, destroyed=0)
        midway.wait()
        for number in range(2, 5):
            wait_until(lambda number=number: pool.stats().created >= number)
            pool.invalidate()
        done.set()
        assert len({each.result(PATIENCE) for each in downloads}) == 1
    assert destroyed_by(pool).keys() <= {"invalidated", "closed"}
    assert destroyed_by(pool)["invalidated"] >= 4
    assert server.peaks()[0] <= 2
