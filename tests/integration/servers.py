"""Real PostgreSQL, PgBouncer, Redis and Sentinel servers for tests and benchmarks.

Each is a context manager that lives in a temporary folder and listens on a Unix socket there.
As a program, this runs a command with the named servers up, and exits with its status:

    python3 servers.py postgres pgbouncer redis -- COMMAND [ARGUMENT ...]

The command finds them in ANYPOOL_TEST_POSTGRES and ANYPOOL_TEST_PGBOUNCER (conninfo strings) and
ANYPOOL_TEST_REDIS (a socket's path; ANYPOOL_TEST_REDIS_PORT is its port on 127.0.0.1). It may write
a request, such as "postgres restart" or "postgres freeze_backend 1234", as a line to the descriptor
ANYPOOL_TEST_CONTROL, and read "ok".

ANYPOOL_REDIS_SERVER names another program to run in place of redis-server, such as valkey-server.
"""

import argparse
import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

PATIENCE = 30.0
PORT = 5432  # only names the socket file, so servers in different folders never clash
ADMIN = "postgres"
USER = "app"
PASSWORD = "first-Secret"
CONSOLE_USER = "console"  # of PgBouncer's own database
DATABASE = "app"
SERVICE = "caps"


class ServerError(RuntimeError):
    """A server is not installed, or a request to it failed."""


def _find_program(name: str, package: str) -> str:
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*map(str, versions), *os.get_exec_path(), "/usr/sbin"]
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        raise ServerError(f"{name} was not found: install the package {package}")
    return program


def _environment() -> dict[str, str]:
    """Without PG* variables, which could point a test at somebody's own server."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def _wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise ServerError(f"waited {PATIENCE:.0f} s for {what}")
        time.sleep(0.01)


class Server(ABC):
    """A server process and its folder."""

    package: ClassVar[str]
    refuses_root: ClassVar[bool] = True
    unprivileged_user: ClassVar[str] = "nobody"
    stop_signal: ClassVar[signal.Signals] = signal.SIGTERM

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="anypool-"))
        self._process: subprocess.Popen[bytes] | None = None
        self._frozen: set[int] = set()
        drops_root = self.refuses_root and os.geteuid() == 0
        self._owner = pwd.getpwnam(self.unprivileged_user) if drops_root else None
        if self._owner:
            os.chown(self.folder, self._owner.pw_uid, self._owner.pw_gid)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self.__exit__)
            self._set_up()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    @property
    @abstractmethod
    def address(self) -> str:
        """What a client needs to connect: a conninfo string, or a socket's path."""

    def start(self) -> None:
        """Returns once the server takes connections."""
        if self._process is not None:
            raise ServerError(f"{self.package} is already running")
        process = self._process = self._spawn(*self._command())
        _wait_until(lambda: process.poll() is not None or self._is_ready(), self.package)
        if process.poll() is not None:
            raise ServerError(f"{self.package} did not start:\n{self.log()}")

    def stop(self) -> None:
        """Ends every connection, and returns once the server has exited."""
        self.thaw()
        process, self._process = self._process, None
        if process is not None:
            process.send_signal(self.stop_signal)
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        """Suspends the listening process until `thaw`. Its sockets stay open."""
        if self._process is None:
            raise ServerError(f"{self.package} is not running")
        self._suspend(self._process.pid)

    def thaw(self) -> None:
        while self._frozen:
            os.kill(self._frozen.pop(), signal.SIGCONT)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def _set_up(self) -> None:
        self.start()

    @abstractmethod
    def _command(self) -> Sequence[str]: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        # A script's background job ignores SIGINT and SIGQUIT. A server that inherited this
        # could not be stopped.
        command = ["env", "--default-signal", _find_program(program, self.package), *arguments]
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=_environment(),
                user=self._owner.pw_uid if self._owner else None,
                group=self._owner.pw_gid if self._owner else None,
                extra_groups=[] if self._owner else None,
            )

    def _make_certificate(self, certificate: Path, key: Path) -> None:
        request = "req -x509 -nodes -subj /CN=localhost -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        files = ["-out", str(certificate), "-keyout", str(key)]
        if self._spawn("openssl", *request.split(), *files).wait() != 0:
            raise ServerError(f"openssl failed:\n{self.log()}")

    def _suspend(self, pid: int) -> None:
        os.kill(pid, signal.SIGSTOP)
        self._frozen.add(pid)
        status = Path(f"/proc/{pid}/status")
        _wait_until(lambda: "State:\tT" in status.read_text(), f"process {pid} to stop")

    def _is_listening(self, name: str) -> bool:
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(str(self.folder / name)) == 0


class Postgres(Server):
    """USER owns DATABASE and needs a password. ADMIN, the superuser, needs none."""

    package = "postgresql"
    stop_signal = signal.SIGINT  # a fast shutdown
    port = PORT

    def __init__(self) -> None:
        super().__init__()
        self.password = PASSWORD
        self._data = self.folder / "data"

    @property
    def address(self) -> str:
        return self.conninfo(self.folder)

    def conninfo(self, socket_folder: Path) -> str:
        return (
            f"host={socket_folder} port={PORT} dbname={DATABASE} user={USER} "
            f"password={self.password}"
        )

    def sql(self, statement: str) -> str:
        """Runs a statement as ADMIN, and returns its rows as lines."""
        conninfo = f"host={self.folder} port={self.port} user={ADMIN} dbname=postgres"
        done = subprocess.run(
            [_find_program("psql", self.package), "-XAtq", "-c", statement, conninfo],
            capture_output=True,
            text=True,
            env=_environment(),
            timeout=PATIENCE,
            check=False,
        )
        if done.returncode != 0:
            raise ServerError(done.stderr)
        return done.stdout.strip()

    def set_password(self, password: str) -> None:
        self.sql(f"ALTER ROLE {USER} PASSWORD $password${password}$password$")
        self.password = password

    def freeze_backend(self, pid: int) -> None:
        """Suspends one session's server process until `thaw`."""
        self.freeze_backends({pid})

    def freeze_backends(self, pids: set[int]) -> None:
        if strangers := pids - set(map(int, self.sql("SELECT pid FROM pg_stat_activity").split())):
            raise ServerError(f"process {min(strangers)} is not one of this server's backends")
        for pid in pids:
            self._suspend(pid)

    def freeze_all(self) -> None:
        """Suspends the listening process and all that it has started, until `thaw`."""
        self.freeze()
        own = (self._data / "postmaster.pid").read_text().split()[0]
        for pid in map(int, Path(f"/proc/{own}/task/{own}/children").read_text().split()):
            os.kill(pid, signal.SIGSTOP)  # it may have exited, and would then never stop
            self._frozen.add(pid)

    def _set_up(self) -> None:
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", f"--username={ADMIN}"]
        if self._spawn("initdb", *options, str(self._data)).wait() != 0:
            raise ServerError(f"initdb failed:\n{self.log()}")
        (self._data / "pg_hba.conf").write_text(
            f"local all {ADMIN} trust\n"
            "local all all scram-sha-256\n"
            "host all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.start()
        self.sql(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        self.sql(f"CREATE DATABASE {DATABASE} OWNER {USER}")

    def _command(self) -> Sequence[str]:
        listen = ["-h", "", "-k", str(self.folder), "-p", str(self.port)]
        return ["postgres", "-D", str(self._data), *listen, "--fsync=off"]

    def _is_ready(self) -> bool:
        try:
            return "ready" in (self._data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False


class TlsPostgres(Postgres):
    """Also listens on a loopback port, with or without TLS, since libpq has no TLS on a socket."""

    def __init__(self) -> None:
        super().__init__()
        self.certificate = self.folder / "server.crt"
        self.key = self.folder / "server.key"
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]

    @property
    def address(self) -> str:
        return self.tls_conninfo(self.port)

    def tls_conninfo(self, port: int) -> str:
        return f"{super().address} host=127.0.0.1 port={port} sslmode=require gssencmode=disable"

    def _set_up(self) -> None:
        self._make_certificate(self.certificate, self.key)
        super()._set_up()

    def _command(self) -> Sequence[str]:
        tls = ["--ssl=on", f"--ssl_cert_file={self.certificate}", f"--ssl_key_file={self.key}"]
        return [*super()._command(), "-h", "127.0.0.1", *tls]


class PgBouncer(Server):
    """It asks `postgres` for passwords, so a change shows at once."""

    package = "pgbouncer"
    stop_signal = signal.SIGQUIT  # SIGTERM waits for the clients from version 1.23

    def __init__(self, postgres: Postgres, pool_mode: str = "transaction") -> None:
        super().__init__()
        self._postgres = postgres
        self._pool_mode = pool_mode

    @property
    def address(self) -> str:
        return self._postgres.conninfo(self.folder)

    def _set_up(self) -> None:
        (self.folder / "users").write_text(f'"{ADMIN}" ""\n"{CONSOLE_USER}" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            "[databases]\n"
            f"{DATABASE} = host={self._postgres.folder} port={PORT} auth_user={ADMIN}\n"
            "[pgbouncer]\n"
            f"unix_socket_dir = {self.folder}\n"
            f"listen_port = {PORT}\n"
            f"pool_mode = {self._pool_mode}\n"
            "auth_type = scram-sha-256\n"
            "auth_file = users\n"
            f"stats_users = {CONSOLE_USER}\n"
            # By default PgBouncer takes minutes to give up on a login, and to try another.
            "query_wait_timeout = 3\n"
            "server_login_retry = 0.1\n"
        )
        for name in ("users", "pgbouncer.ini"):
            (self.folder / name).chmod(0o644)
        self.start()

    def _command(self) -> Sequence[str]:
        return ["pgbouncer", "pgbouncer.ini"]

    def _is_ready(self) -> bool:
        return self._is_listening(f".s.PGSQL.{PORT}")


class Redis(Server):
    """Also listens on a loopback port. It saves nothing unless told to, so it restarts empty.

    `options` are further arguments for the server, such as "--requirepass", "secret".
    """

    package = "redis-server"
    refuses_root = False
    stop_signal = signal.SIGKILL  # as in a crash; after SIGTERM it would wait for its replicas

    def __init__(self, *options: str) -> None:
        super().__init__()
        self._options = options
        # Bound but not listening, so that no other program gets the port while the server is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port: int = self._reservation.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"

    def __exit__(self, *exception: object) -> None:
        with self._reservation:
            super().__exit__(*exception)

    @property
    def address(self) -> str:
        return str(self.folder / "socket")

    def _command(self) -> Sequence[str]:
        program = os.environ.get("ANYPOOL_REDIS_SERVER", "redis-server")
        listen = ["--bind", "127.0.0.1", "--port", str(self.port), "--unixsocket", self.address]
        return [program, *self._mode(), *listen, *self._options]

    def _mode(self) -> Sequence[str]:
        return ["--save", ""]

    def _is_ready(self) -> bool:
        return self._is_listening("socket")


class TlsRedis(Redis):
    """Its loopback port takes only TLS."""

    def __init__(self) -> None:
        super().__init__()
        self.certificate = self.folder / "server.crt"
        self._key = self.folder / "server.key"
        self.url = f"rediss://localhost:{self.port}"

    def _set_up(self) -> None:
        self._make_certificate(self.certificate, self._key)
        super()._set_up()

    def _command(self) -> Sequence[str]:
        ports = ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
        files = ["--tls-cert-file", str(self.certificate), "--tls-key-file", str(self._key)]
        return [*super()._command(), *ports, *files]


class Sentinel(Redis):
    """Watches `primary` under the name SERVICE, and decides on a failover alone."""

    def __init__(self, primary: Redis) -> None:
        super().__init__()
        self._primary = primary

    def _set_up(self) -> None:
        (self.folder / "sentinel.conf").write_text(
            f"sentinel monitor {SERVICE} 127.0.0.1 {self._primary.port} 1\n"
            f"sentinel down-after-milliseconds {SERVICE} 500\n"
            f"sentinel failover-timeout {SERVICE} 3000\n"
        )
        self.start()

    def _mode(self) -> Sequence[str]:
        return ["sentinel.conf", "--sentinel"]


def _carry_out(request: str, servers: Mapping[str, Server]) -> None:
    name, *words = request.split()
    match servers[name], words:
        case server, ["start" | "stop" | "restart" | "freeze" | "thaw" as action]:
            getattr(server, action)()
        case Postgres() as postgres, ["freeze_backend", pid]:
            postgres.freeze_backend(int(pid))
        case Postgres() as postgres, ["set_password", password]:
            postgres.set_password(password)
        case _:
            raise ServerError(f"unknown request: {request}")


def _run(command: Sequence[str], servers: Mapping[str, Server]) -> int:
    ours, theirs = socket.socketpair()
    environment = _environment() | {"ANYPOOL_TEST_CONTROL": str(theirs.fileno())}
    for name, server in servers.items():
        environment[f"ANYPOOL_TEST_{name.upper()}"] = server.address
        if isinstance(server, Redis):
            environment["ANYPOOL_TEST_REDIS_PORT"] = str(server.port)
    with theirs:
        process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])
    try:
        with ours, ours.makefile() as requests:
            for request in requests:
                _carry_out(request, servers)
                ours.sendall(b"ok\n")
        status = process.wait()
        return status if status >= 0 else 128 - status
    finally:
        process.kill()
        process.wait()


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        usage="%(prog)s SERVER [SERVER ...] -- COMMAND [ARGUMENT ...]",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("servers", nargs="+", choices=["postgres", "pgbouncer", "redis"])
    split = arguments.index("--") if "--" in arguments else len(arguments)
    wanted = parser.parse_args(arguments[:split]).servers
    command = arguments[split + 1 :]
    if not command:
        parser.error("give a command after --")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    with contextlib.ExitStack() as stack:
        servers: dict[str, Server] = {}
        if "postgres" in wanted or "pgbouncer" in wanted:
            servers["postgres"] = postgres = stack.enter_context(Postgres())
            if "pgbouncer" in wanted:
                servers["pgbouncer"] = stack.enter_context(PgBouncer(postgres))
        if "redis" in wanted:
            servers["redis"] = stack.enter_context(Redis())
        return _run(command, servers)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
