"""The two recipes in which many processes share a cap, as their servers see them."""

import os
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psycopg
import pytest
from servers import ADMIN, USER, Redis
from support import PATIENCE, in_thread, run_together, wait_until
from test_ssh import OpenSSH

import anypool

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guides/many-processes.md").read_text()
WEB, UPLOADS = re.findall(r"^```py\n(.*?)^```", GUIDE, re.M | re.S)


@contextmanager
def service(command, folder, environment, stdin=subprocess.DEVNULL):
    """Runs a Python module until the block ends. It must then stop well, with no traceback."""
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *command.split()],
            cwd=folder,
            env=os.environ | environment,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
        process.terminate()
        assert process.wait(PATIENCE) == 0
        assert "Traceback" not in log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text())


def sample_activity(postgres, stopping):
    """Each sample maps a backend to the time at which it last began or ended a query."""
    query = "SELECT pid, state_change FROM pg_stat_activity WHERE usename = %s"
    login = {"host": str(postgres.folder), "user": ADMIN, "dbname": "postgres"}
    samples = []
    with psycopg.connect(**login, autocommit=True) as connection:
        while not stopping:
            samples.append(dict(connection.execute(query, [USER]).fetchall()))
            connection.execute("SELECT pg_sleep(0.002)")
    return samples


def most_at_work(samples):
    """Leaves out of each sample the backends that did nothing after it, and so may be exiting."""
    last = {pid: changed for sample in samples for pid, changed in sample.items()}
    return max(sum(changed != last[pid] for pid, changed in each.items()) for each in samples)


@pytest.fixture(params=["directory", "server"])
def store(request, tmp_path):
    if request.param == "directory":
        yield str(tmp_path / "caps")
    else:
        with Redis() as redis:
            yield redis.url


def test_gunicorn_workers_stay_within_the_cap_through_a_reload(postgres, store, tmp_path):
    workers, limit, served, stopping = 8, 10, Counter(), []

    def get():
        with closing(HTTPConnection(*listener.getsockname(), timeout=PATIENCE)) as client:
            client.request("GET", "/")
            response = client.getresponse()
            assert response.status == 200
            served.update([response.read()])

    def keep_asking(_):
        while not stopping:
            get()

    def wait_for_workers(count):
        wait_until(lambda: load.done() or sum(n >= 10 for n in served.copy().values()) >= count)

    (tmp_path / "web.py").write_text(WEB)
    environment = {"DATABASE_URL": postgres.address, "CAP_STORE": store}
    # Without a limit on its connections, one worker may accept them all and leave another no work.
    sizes = f"--workers={workers} --threads=4 --worker-connections=4 --keep-alive=0"
    command = f"gunicorn --preload {sizes} --bind=fd://0 web:app"
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        service(f"{command} --no-control-socket", tmp_path, environment, listener) as master,
    ):
        sampling = in_thread(sample_activity, postgres, stopping)
        load = in_thread(run_together, 32, keep_asking)
        try:
            wait_for_workers(workers)
            master.send_signal(signal.SIGHUP)
            wait_for_workers(2 * workers)
        finally:
            stopping.append(True)
            print(served.copy())
        load.result(PATIENCE)
    samples = sampling.result(PATIENCE)
    backends, listed = len(set().union(*samples)), max(map(len, samples))
    print(f"{served.total()} requests, {backends} backends seen, at most {listed} listed at once")
    assert most_at_work(samples) == limit


class Partners(OpenSSH):
    sftp_options = ""


SEND_UPLOADS = """
from uploads import upload

for number in range({count}):
    upload.delay({accounts}[number // 4 % 2], f"upload-{{number}}", "é" * number)
"""


def ended_tasks(folder):
    """The child and the outcome of each, from the worker's log."""
    pattern = r"(ForkPoolWorker-\d+)\] Task \S+ (succeeded|raised)"
    return re.findall(pattern, (folder / "log").read_text())


def test_celery_children_stay_within_each_partners_limit_and_no_upload_fails(tmp_path):
    count = 60
    (tmp_path / "uploads.py").write_text(UPLOADS)
    with Partners() as sshd, Redis() as redis:
        (tmp_path / ".ssh").mkdir()
        (tmp_path / ".ssh/known_hosts").write_text(sshd.known_hosts)
        environment = {
            "HOME": str(tmp_path),
            "SSH_AUTH_SOCK": "",
            "PYTHONPATH": os.pathsep.join([str(ROOT / "python/examples"), *sys.path]),
            "CELERY_BROKER_URL": redis.url,
            "CAP_STORE": redis.url,
        }
        accounts = [tuple(sshd.account(number)) for number in range(2)]
        command = "celery -A uploads worker --concurrency=4 --loglevel=info --without-mingle"
        with service(command, tmp_path, environment):
            send = [sys.executable, "-c", SEND_UPLOADS.format(count=count, accounts=accounts)]
            subprocess.run(send, cwd=tmp_path, env=os.environ | environment, check=True)
            wait_until(lambda: len(ended_tasks(tmp_path)) == count)

        outcomes = set(ended_tasks(tmp_path))
        assert outcomes == {(f"ForkPoolWorker-{child}", "succeeded") for child in (1, 2, 3, 4)}
        for number in range(count):
            assert (sshd.folder / f"upload-{number}").read_text() == "é" * number
        print(f"{sshd.log().count('Accepted publickey')} logins, peaks {sshd.peaks()}")
        assert sshd.peaks()[1] == 2
        assert anypool.GlobalCap("partners", 100, store=redis.url).holders() == []
