"""Lists folders on many SFTP servers at once: at most 8 sessions in all, and 2 for each account.

    python python/examples/sftp.py ann@files.example:reports bob@backup.example:/srv

It needs paramiko. Servers must be in ~/.ssh/known_hosts, and take one of your keys.
"""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import NamedTuple

import paramiko

import anypool

TIMEOUT = 10


class Account(NamedTuple):
    """The pool's key. Equal accounts share their sessions."""

    user: str
    host: str
    port: int = 22
    key_file: str = ""


class Session:
    def __init__(self, account: Account) -> None:
        with ExitStack() as on_failure:
            self._socket = socket.create_connection((account.host, account.port), TIMEOUT)
            on_failure.enter_context(self._socket)
            self.client = on_failure.enter_context(paramiko.SSHClient())
            self.client.load_system_host_keys()
            self.client.connect(
                account.host,
                account.port,
                account.user,
                key_filename=account.key_file or None,
                sock=self._socket,
            )
            self.sftp = self.client.open_sftp()
            on_failure.pop_all()
        self.sftp.sock.settimeout(TIMEOUT)

    def ping(self) -> None:
        self.sftp.normalize(".")

    def close(self) -> None:
        """Waits for the server to hang up, so that its own count never passes the pool's caps."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        if transport := self.client.get_transport():
            transport.join(TIMEOUT)
        self.client.close()


def make_pool() -> anypool.KeyedPool[Account, Session]:
    return anypool.KeyedPool(Session, validate=Session.ping, max_per_key=2, idle_timeout=60)


def main(places: list[str]) -> None:
    def list_folder(place: str) -> list[str]:
        login, _, folder = place.partition(":")
        user, _, host = login.rpartition("@")
        with sessions.acquire(Account(user, host)) as session:
            return session.sftp.listdir(folder or ".")

    with make_pool() as sessions, ThreadPoolExecutor(32) as threads:
        for place, names in zip(places, threads.map(list_folder, places), strict=True):
            print(place, *sorted(names), sep="\n  ")


if __name__ == "__main__":
    if not sys.argv[1:] or not all("@" in place for place in sys.argv[1:]):
        sys.exit(__doc__)
    main(sys.argv[1:])
