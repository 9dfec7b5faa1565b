"""Each guide's program that needs another package runs, and prints what its comments say."""

import asyncio
import os
import sys
import threading
from functools import partial

import asyncssh
import pytest
from support import PATIENCE
from test_docs import GUIDES_THAT_NEED_PACKAGES, examples, promised_output, run


@pytest.fixture
def sftp_server(tmp_path, monkeypatch):
    """On loopback, with a home folder whose key it takes and which knows its own."""
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            port=0,
            config=None,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(
                user_key.export_public_key().decode()
            ),
            sftp_factory=partial(asyncssh.SFTPServer, chroot=os.fsencode(tmp_path)),
        )

    with asyncio.Runner() as runner:
        server = runner.run(listen())
        keys = tmp_path / ".ssh"
        keys.mkdir()
        user_key.write_private_key(keys / "id_ed25519")
        (keys / "known_hosts").write_bytes(b"* " + host_key.export_public_key())
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("SFTP_HOST", "127.0.0.1")
        monkeypatch.setenv("SFTP_PORT", str(server.get_port()))
        loop = runner.get_loop()
        serving = threading.Thread(target=loop.run_forever)
        serving.start()
        yield
        loop.call_soon_threadsafe(loop.stop)
        serving.join(PATIENCE)
        server.close()


@pytest.mark.parametrize("code", examples("python", GUIDES_THAT_NEED_PACKAGES))
def test_recipe(code, tmp_path, sftp_server, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    assert run(sys.executable, "-Werror", "-c", code, cwd=tmp_path) == promised_output(code)
