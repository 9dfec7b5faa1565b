"""Just enough of HTTP/1.1 on loopback for a benchmark's servers and their callers."""

import asyncio
import socket
import subprocess
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager, closing, suppress

HAPROXY = """
defaults
    mode http
    timeout connect 1s
    timeout client 60s
    timeout server 60s
    retries 3
    retry-on all-retryable-errors
    option redispatch 1
listen replicas
    bind fd@{listener}
    balance leastconn
    option httpchk GET /health
    default-server check observe layer7
"""


class Refused(Exception):
    def __init__(self, status, retry_after):
        self.status, self.retry_after = status, retry_after


@asynccontextmanager
async def serving(answer):
    """Gives the port. `answer(path)` returns a status, and the seconds for Retry-After."""

    async def converse(reader, writer):
        ends = ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError
        with closing(writer), suppress(*ends):
            while request := await reader.readuntil(b"\r\n\r\n"):
                status, wait = await answer(request.split()[1].decode()[1:])
                reply = f"HTTP/1.1 {status} -\r\ncontent-length: 0\r\nretry-after: {wait}\r\n\r\n"
                writer.write(reply.encode())

    with closing(await asyncio.start_server(converse, "127.0.0.1", 0, backlog=4096)) as server:
        yield server.sockets[0].getsockname()[1]


class Connection:
    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, port):
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    async def get(self, path=""):
        self._writer.write(f"GET /{path} HTTP/1.1\r\nhost: stub\r\n\r\n".encode())
        first, *lines = (await self._reader.readuntil(b"\r\n\r\n")).decode().strip().splitlines()
        if (status := int(first.split()[1])) != 200:
            headers = dict(line.lower().split(": ", 1) for line in lines)
            raise Refused(status, float(headers.get("retry-after", 0)))

    def close(self):
        self._writer.close()


class Client:
    """Reuses the connections whose last call went well, and opens as many more as it needs."""

    def __init__(self):
        self._idle = defaultdict(list)

    async def get(self, port, path=""):
        idle = self._idle[port]
        connection = idle.pop() if idle else await Connection.open(port)
        try:
            await connection.get(path)
        except BaseException:
            connection.close()
            raise
        idle.append(connection)


@asynccontextmanager
async def haproxy_before(ports):
    """Gives haproxy's own port, once it answers there."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.NamedTemporaryFile("w") as file,
    ):
        file.write(HAPROXY.format(listener=listener.fileno()))
        file.writelines(f"    server s{port} 127.0.0.1:{port}\n" for port in ports)
        file.flush()
        command = ["/usr/sbin/haproxy", "-q", "-db", "-f", file.name]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                port = listener.getsockname()[1]
                await asyncio.wait_for(Client().get(port, "health"), 30)
                yield port
            finally:
                process.kill()
