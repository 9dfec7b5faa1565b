"""Processes that share a global cap, its two stores, and a backend that counts their resources."""

import json
import os
import select
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import redis
from servers import Redis
from support import PATIENCE, wait_until

import anypool

HERE = Path(__file__).parent
C_MEMBER = HERE.parents[2] / "build/plain/tests/integration/c/cap_member"
NAME = "orders-db"
HASH = "bfb68dddf1d83e38e764f05999ee9e7d"
"""What a store knows NAME by."""
BRIEFLY = 0.2
"""For an acquire that must not succeed. A hand-over takes a few milliseconds."""


_forking = threading.Lock()


def peer_of(connection):
    return struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def listening_at(path):
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    path.chmod(0o666)
    return listener


@contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    with server:
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class Backend(socketserver.UnixStreamServer):
    """Counts the connections that are open, each time before it lets a new one in."""

    request_queue_size = 64

    def __init__(self, path):
        super().__init__(str(path), None)
        path.chmod(0o666)
        self._lock = threading.Lock()
        self._open = {}
        self._dying = set()
        self.admitted = 0
        self.forget_peaks()

    def forget_peaks(self):
        with self._lock:
            self.peak = self.peak_per_key = 0

    def process_request(self, request, client_address):
        request.setblocking(False)
        with self._lock:
            self._open[request] = [peer_of(request), None]
        self._greet(request)

    def _greet(self, request):
        # On a thread of its own, since the process may have been stopped before it gave its key.
        def greet():
            with suppress(OSError, ValueError, KeyError):
                select.select([request], [], [])
                with self._lock:
                    self._open[request][1] = request.recv(100)
                    self.admitted += 1
                    keys = Counter(key for _, key in self._still_open())
                    self.peak = max(self.peak, keys.total())
                    self.peak_per_key = max([self.peak_per_key, *keys.values()])
                request.send(b".")

        threading.Thread(target=greet, daemon=True).start()

    def _still_open(self):
        poller = select.poll()
        for connection in self._open:
            poller.register(connection, 0)
        ended = {descriptor for descriptor, _ in poller.poll(0)}
        for connection in [each for each in self._open if each.fileno() in ended]:
            del self._open[connection]
            connection.close()
        return [(pid, key) for pid, key in self._open.values() if key and pid not in self._dying]

    def count(self):
        with self._lock:
            return len(self._still_open())

    def most_for_one_key(self):
        with self._lock:
            return max(Counter(key for _, key in self._still_open()).values(), default=0)

    def write_off(self, pid):
        """For a process that is about to end. The kernel closes its files in no fixed order."""
        with self._lock:
            self._dying.add(pid)

    def server_close(self):
        super().server_close()
        with self._lock:
            for connection in self._open:
                connection.close()


class Relay(socketserver.ThreadingUnixStreamServer):
    """One member's way to the server, which a test can cut."""

    def __init__(self, path, server):
        super().__init__(str(path), None)
        self.url = f"unix://{path}"
        self.leads_to = server
        self._whole = True
        self._closed = False
        self._silent = False

    def cut(self, *, silently=False):
        """Connections are closed or, `silently`, what they send is lost."""
        self._silent, self._whole = silently, False

    def mend(self):
        self._whole = True

    def finish_request(self, request, client_address):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as far:
            far.connect(self.leads_to.address)
            intact = True
            while not self._closed and (self._whole or self._silent):
                intact = intact and self._whole
                for source in select.select([request, far], [], [], 0.02)[0]:
                    if not (data := source.recv(65536)):
                        return
                    if intact and self._whole:
                        (far if source is request else request).sendall(data)

    def server_close(self):
        self._closed = True
        super().server_close()


class Process:
    def __init__(self, scene, pid):
        self._scene = scene
        self.pid = pid
        self._handle = os.pidfd_open(pid)  # unlike the pid, it never comes to mean another process
        self._files = ExitStack()
        scene.callback(self.kill)

    def kill(self):
        if self._handle is not None:
            self._scene.backend.write_off(self.pid)
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._handle, signal.SIGKILL)
            wait_until(self.has_ended)
            os.close(self._handle)
            self._handle = None
            self._files.close()

    def has_ended(self):
        poller = select.poll()
        poller.register(self._handle, select.POLLIN)
        return bool(poller.poll(0))

    def stop(self):
        def every_thread_has_stopped():
            with suppress(FileNotFoundError, ProcessLookupError):  # a thread has just ended
                threads = Path(f"/proc/{self.pid}/task").iterdir()
                return all("State:\tT" in (each / "status").read_text() for each in threads)

        signal.pidfd_send_signal(self._handle, signal.SIGSTOP)
        wait_until(every_thread_has_stopped)

    def resume(self):
        signal.pidfd_send_signal(self._handle, signal.SIGCONT)

    def take(self, key="a", timeout=PATIENCE):
        """Returns "ok" or the error. The process keeps the lease until `release`."""
        self.begin_take(key, timeout)
        return self.answer()

    def hold(self, *keys):
        assert [self.take(key) for key in keys] == ["ok"] * len(keys)
        return self


class Member(Process):
    """cap_member.py."""

    def __init__(self, scene, connection):
        super().__init__(scene, peer_of(connection))
        connection.settimeout(2 * PATIENCE)
        with connection:
            self._control = self._files.enter_context(connection.makefile("rw"))

    def send(self, command, /, **arguments):
        print(json.dumps([command, arguments]), file=self._control, flush=True)

    def answer(self):
        return json.loads(self._control.readline())

    def ask(self, command, /, **arguments):
        self.send(command, **arguments)
        return self.answer()

    def begin_take(self, key="a", timeout=PATIENCE):
        self.send("take", key=key, timeout=timeout)

    def begin_take_items(self, count=1, timeout=PATIENCE, **wish):
        self.send("take_items", count=count, timeout=timeout, **wish)

    def take_items(self, count=1, timeout=PATIENCE, **wish):
        """Returns the items, or the error."""
        self.begin_take_items(count, timeout, **wish)
        return self.answer()

    def call(self, method, *arguments):
        assert self.ask("call", method=method, arguments=arguments) is None
        return self

    def hold_many(self, keys):
        assert self.ask("take_each", keys=keys, timeout=PATIENCE) is None
        return self

    def release(self):
        self.ask("release")

    def fork(self, scene=None):
        scene = scene or self._scene
        self.ask("fork", address=scene.control.getsockname())
        child = Member(scene, scene.control.accept()[0])
        assert child.answer() == child.pid
        return child

    def exit(self):
        """Ends it as a program that never closes its pool."""
        self.send("exit")
        wait_until(self.has_ended)

    def work(self, keys, fillers=0):
        self.ask("work", keys=keys, fillers=fillers)

    def uses(self):
        return self.ask("read", attribute="uses")

    def warnings(self):
        return self.ask("read", attribute="warnings")

    def wait_for_warning(self, words):
        return wait_until(lambda: [each for each in self.warnings() if words in each])[0]


class CMember(Process):
    """../c/cap_member.c."""

    def __init__(self, scene, arguments):
        assert C_MEMBER.exists(), "run `make build/plain` first"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([C_MEMBER, *arguments], **pipes)
        super().__init__(scene, self._process.pid)
        self._files.enter_context(self._process)

    def send(self, line):
        print(line, file=self._process.stdin, flush=True)

    def answer(self):
        return self._process.stdout.readline().strip()

    def ask(self, line):
        self.send(line)
        return self.answer()

    def begin_take(self, key="a", timeout=PATIENCE):
        self.send(f"take {key} {round(timeout * 1000)}")

    def release(self):
        assert self.ask("release") == "ok"

    def work(self, keys):
        assert self.ask(f"work {''.join(keys)}") == "ok"

    def uses(self):
        return int(self.ask("uses"))


class DirectoryStore:
    is_server = False

    def __init__(self, scene):
        self.address = str(scene.folder / "caps")
        self.folder = Path(self.address, f"anypool-{HASH}")

    def skip_first_pause(self):
        self.folder.parent.mkdir(0o700)
        self.folder.mkdir(0o700)
        (self.folder / "ready").touch()

    def lose_everything(self):
        shutil.rmtree(self.address, ignore_errors=True)  # a member may be back before it is done

    def parts(self):
        return sorted(path.name for path in self.folder.iterdir())

    def delete(self, *parts):
        for name in parts:
            (self.folder / name).unlink(missing_ok=True)

    def rows(self):
        rows = {}
        for path in self.folder.glob("*.row"):
            with suppress(FileNotFoundError):
                rows[path.stem] = path.read_bytes()
        return rows

    def rests(self):
        return sorted(path.name[:16] for path in self.folder.glob("*.rest"))

    def delete_row(self, member):
        self.delete(f"{member}.row")

    def overwrite_row(self, member, text):
        with suppress(FileNotFoundError), (self.folder / f"{member}.row").open("r+b") as row:
            row.write(text)


class ServerStore:
    is_server = True

    def __init__(self, scene, *options):
        self._scene = scene
        self._start(*options)

    def _start(self, *options):
        self.server = self._scene.enter_context(Redis(*options))
        self.address = self.server.url
        self.client = self._scene.enter_context(redis.Redis(unix_socket_path=self.server.address))

    def promote_replica(self):
        """The store is then a copy of the old server, which it returns, and which runs on."""
        old = self.server
        self.client.config_set("repl-diskless-sync-delay", 0)
        self._start()
        self.client.replicaof("127.0.0.1", old.port)
        wait_until(lambda: self.client.info("replication")["master_link_status"] == "up")
        self.client.replicaof("NO", "ONE")
        (self.server.folder / "dump.rdb").unlink(missing_ok=True)  # so that it restarts empty
        return old

    def now(self):
        seconds, microseconds = self.client.time()
        return seconds * 1000 + microseconds // 1000

    def parts(self):
        return ["meta", "rows", "expiries", "changes", "renewals", "rests"]

    def delete(self, *parts):
        self.client.delete(*map(self.key, parts))

    def key(self, name):
        return f"anypool:{{{HASH}}}:{name}"

    def skip_first_pause(self):
        assert anypool.GlobalCap(NAME, 1, store=self.client).holders() == []
        assert self.client.hset(self.key("meta"), "paused_until", 0) == 0

    def lose_everything(self):
        self.server.stop()
        self.client.connection_pool.disconnect()
        self.server.start()

    def rows(self):
        rows = self.client.hgetall(self.key("rows"))
        return {member.decode(): text for member, text in rows.items() if text}

    def rests(self):
        return sorted(key.decode() for key in self.client.zrange(self.key("rests"), 0, -1))

    def delete_row(self, member):
        self.client.hdel(self.key("rows"), member)

    def overwrite_row(self, member, text):
        script = """
            redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
            redis.call('ZADD', KEYS[3], redis.call('HINCRBY', KEYS[1], 'version', 1), ARGV[1])
        """
        self.client.eval(script, 3, *map(self.key, ["meta", "rows", "changes"]), member, text)


STORES = {"directory": DirectoryStore, "server": ServerStore}


class Scene(ExitStack):
    """One test's store, backend and processes. They all end with it."""

    def __init__(self, origin):
        super().__init__()
        self._origin = origin
        # Not pytest's folder, which other users cannot enter, and is too deep for a socket.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="anypool-")))
        self.folder.chmod(0o755)
        self.control = self.enter_context(listening_at(self.folder / "control"))
        self.control.settimeout(PATIENCE)
        self.backend = self.enter_context(serving(Backend(self.folder / "backend")))
        self._relays = 0

    def use(self, kind, *options):
        self.store = STORES[kind](self, *options)
        self.store.skip_first_pause()
        return self

    def member(self, limit, *, user=None, groups=(), origin=None, max_size=4, **cap):
        with _forking:
            member = (origin or self._origin).fork(self)
        member.ask("describe", **{"name": NAME, "store": self.store.address, **cap}, limit=limit)
        if user is not None:
            member.ask("become", user=user, groups=groups)
        assert member.ask("open", backend=self.backend.server_address, max_size=max_size) is None
        return member

    def item_member(self, items, **cap):
        """Each letter is an item."""
        member = self._origin.fork(self)
        member.ask("describe", name=NAME, store=self.store.address, **cap)
        member.ask("open_items", backend=self.backend.server_address, items=list(items))
        return member

    def c_member(self, limit, *, store=None, per_key=0, ttl=20, items=""):
        numbers = map(str, [limit or 0, per_key, round(ttl * 1000), items])
        return CMember(
            self, [self.backend.server_address, store or self.store.address, NAME, *numbers]
        )

    def relay(self):
        self._relays += 1
        path = self.folder / f"relay-{self._relays}"
        return self.enter_context(serving(Relay(path, self.store.server)))

    def holders(self):
        """What the store says of each process: the permits that it holds, and that it waits for."""
        cap = anypool.GlobalCap(NAME, 1, store=self.store.address)
        return {holder.pid: (holder.held, holder.waiting) for holder in cap.holders()}

    def wait_until_waiting(self, member):
        wait_until(lambda: self.holders().get(member.pid, (0, 0))[1] > 0)

    def id_of(self, member):
        """What the store knows the process's pool by."""
        rows = self.store.rows().items()
        return min(name for name, row in rows if row.split()[5:6] == [b"%d" % member.pid])

    def pages_of(self, member):
        prefix = self.id_of(member)[:12]
        return sorted(name for name in self.store.rows() if name.startswith(prefix))[1:]


@contextmanager
def origin(**environment):
    """The process from which members are forked, which is quicker than starting each."""
    with Scene(None) as scene, closing((scene.folder / "output").open("w+")) as output:
        command = [sys.executable, HERE / "cap_member.py", scene.control.getsockname()]
        with subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment):
            first = Member(scene, scene.control.accept()[0])
            try:
                yield first
            finally:
                first.kill()
        output.seek(0)
        assert output.read() == ""
