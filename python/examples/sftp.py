"""Lists folders on many SFTP servers at once: at most 8 sessions in all, and 2 for each account.

    python python/examples/sftp.py ann@files.example:reports bob@backup.example:/srv

It needs paramiko. Servers must be in ~/.ssh/known_hosts, and take one of your keys.
"""

import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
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


@contextmanager
def connect(account: Account) -> Iterator[paramiko.SFTPClient]:
    user, host, port, key_file = account
    with socket.create_connection((host, port), TIMEOUT) as sock, paramiko.SSHClient() as client:
        client.load_system_host_keys()
        client.connect(host, port, user, key_filename=key_file or None, sock=sock)
        sftp = client.open_sftp()
        sftp.sock.settimeout(TIMEOUT)
        yield sftp
        # Wait for the server to hang up, so that its own count never passes the pool's caps.
        with suppress(OSError):
            sock.shutdown(socket.SHUT_WR)
        if transport := client.get_transport():
            transport.join(TIMEOUT)


def ping(sftp: paramiko.SFTPClient) -> None:
    sftp.normalize(".")


def make_pool() -> anypool.KeyedPool[Account, paramiko.SFTPClient]:
    return anypool.KeyedPool.from_context(connect, ping, max_per_key=2, idle_timeout=60)


def main(places: list[str]) -> None:
    def list_folder(place: str) -> list[str]:
        login, _, folder = place.partition(":")
        user, _, host = login.rpartition("@")
        with sessions.acquire(Account(user, host)) as sftp:
            return sftp.listdir(folder or ".")

    with make_pool() as sessions, ThreadPoolExecutor(32) as threads:
        for place, names in zip(places, threads.map(list_folder, places), strict=True):
            print(place, *sorted(names), sep="\n  ")


if __name__ == "__main__":
    if not sys.argv[1:] or not all("@" in place for place in sys.argv[1:]):
        sys.exit(__doc__)
    main(sys.argv[1:])
