"""How Python reaches a cap's server: URLs, logins and the user's own client.

Every part of each password here is "zq".
"""

import os
import re
import socket
import socketserver
import subprocess
import sys
import threading
import traceback
from contextlib import closing, suppress

import pytest
import redis
import valkey
from cap_scene import BRIEFLY, HERE, NAME, serving
from redis.backoff import ConstantBackoff
from redis.retry import Retry
from servers import Redis, TlsRedis
from support import PATIENCE, use, wait_until

import anypool


def check_no_password(error):
    told = "".join(traceback.format_exception(type(error), error, None))
    assert "zq" not in re.sub(r"anypool-\w+", "", told)  # a folder's random name could spell it


def pool_at(store, **cap):
    return anypool.Pool(object, global_cap=anypool.GlobalCap(NAME, 1, store=store, **cap))


def failure_at(store):
    """What a caller is told. It must come at once, and not as a timeout."""
    cap = anypool.GlobalCap(NAME, 1, store=store)
    with anypool.Pool(object, global_cap=cap) as pool, pytest.raises(anypool.PoolError) as caught:
        pool.acquire(PATIENCE)
    assert type(caught.value) is anypool.PoolError
    check_no_password(caught.value)
    check_no_password(Exception(repr(cap)))
    return str(caught.value)


def hand_back_and_forth(first_store, second_store):
    with pool_at(first_store) as first, pool_at(second_store) as second:
        for taker, giver in (first, second), (second, first):
            use(taker)
            assert giver.stats().size == 0


def add_user(scene, password, *rules):
    settings = ["on", f">{password}", "resetchannels", *rules]
    scene.store.client.execute_command("ACL", "SETUSER", "app", *settings)


@pytest.mark.parametrize(
    ("form", "database"),
    [
        ("redis://127.0.0.1:{port}", 0),
        (" VALKEY://localhost:{port}/3\n", 3),
        ("redis://app:zq%2F%40%3Azq+%25@127.0.0.1:{port}/4/", 4),
        ("unix://app:zq%2F@:zq+%@{path}?db=5", 5),
        ("unix://{path}?username=app&password=zq/%40:zq%2B%25", 0),
    ],
)
def test_c_and_python_read_a_url_alike(on_server, form, database):
    server = on_server.store.server
    add_user(on_server, "zq/@:zq+%", "~anypool:*", "&anypool:*", "+@all")
    url = form.format(port=server.port, path=server.address)
    cap = anypool.GlobalCap(NAME, 1, store=url)
    member = on_server.c_member(1, store=url)
    member.take(timeout=0)
    wait_until(lambda: [holder.pid for holder in cap.holders()] == [member.pid])
    with closing(redis.Redis(unix_socket_path=server.address, db=database)) as client:
        assert client.hlen(on_server.store.key("rows")) == 1
    assert repr(cap).count("@") == 0


@pytest.mark.parametrize(
    "url",
    [
        "redis:/:zq@localhost",
        "redis//:zq@localhost",
        "http://:zq@localhost",
        ":zq@localhost:6379",
        "redis://:zq",
        "redis://:zq@",
        "redis://app:zq",
        "redis://localhost:6379,password=zq",
        "redis://localhost,password=zq",
        "redis://app%3Azq%40localhost",
        "redis://:zq/zq@localhost",
        "redis://:zq?zq@localhost",
        "redis://:zq#zq@localhost",
        "redis://:zq@[::1",
        "redis://:zq[zq]@localhost/zq",
        "redis://localhost/zq",
        "redis://localhost?db=zq",
        "redis://localhost?pasword=zq",
        "unix://run/zq.sock",
        "unix://:zq/run/valkey.sock",
        "unix:///:zq@/run/valkey.sock",
        "unix:///run/valkey.sock&password=zq",
    ],
)
def test_a_mistyped_url_is_refused_without_quoting_it(url):
    with pytest.raises(ValueError, match=r"^store ") as caught:
        anypool.GlobalCap(NAME, 1, store=url)
    check_no_password(caught.value)


def test_tls_works_and_checks_the_certificate():
    with TlsRedis() as server:
        with pytest.raises(anypool.PoolError, match="certificate verify failed"):
            anypool.GlobalCap(NAME, 1, store=server.url).holders()
        url = f"{server.url}?ssl_ca_certs={server.certificate}"
        hand_back_and_forth(url, url.replace("rediss", "valkeys"))


@pytest.mark.parametrize("login", ["app:zq-wrong@", "nobody:zq@", ":zq@", ""])
def test_a_wrong_password_fails_the_caller_at_once(bare_scene, login):
    server = bare_scene.enter_context(Redis("--requirepass", "zq-right"))
    url = f"redis://{login}127.0.0.1:{server.port}"
    for message in failure_at(url), bare_scene.c_member(1, store=url).take():
        assert f"its store {server.url} cannot be used" in message
        assert "it refuses the user or the password" in message


@pytest.mark.parametrize("rules", ["~other:* +@all", "~* +@all -eval", "~* +@all -hset"])
def test_what_the_server_forbids_fails_the_caller_at_once(on_server, rules):
    add_user(on_server, "zq", *rules.split())
    assert "cannot be used" in failure_at(f"unix://app:zq@{on_server.store.server.address}")


def test_a_database_that_does_not_exist_fails_the_caller_at_once(on_server):
    assert "DB index is out of range" in failure_at(f"{on_server.store.address}/99")


def test_a_server_that_quotes_the_password_is_not_quoted():
    with Redis("--rename-command", "AUTH", "", "--rename-command", "HELLO", "") as server:
        for password in "zq", "zq" * 100, "zq%0D%0Azq":
            assert "unknown command" in failure_at(f"unix://:{password}@{server.address}")


def test_nor_is_one_that_quotes_it_in_words_of_its_own(bare_scene):
    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(4096)
            self.request.sendall(b"-ERR what is zq-zq-zq-z...?\r\n")

    path = str(bare_scene.folder / "proxy")
    cap = anypool.GlobalCap(NAME, 1, store=f"unix://:zq-zq-zq-zq-zq@{path}")
    with (
        serving(socketserver.UnixStreamServer(path, Proxy)),
        pytest.raises(anypool.PoolError, match="its reply is not shown") as caught,
    ):
        cap.holders()
    check_no_password(caught.value)


class Refuser(socketserver.StreamRequestHandler):
    """Answers the script with its server's `refusal`, and any other command with OK."""

    def handle(self):
        with suppress(ConnectionError):
            while header := self.rfile.readline():
                words = [self.read_word() for _ in range(int(header[1:]))]
                reply = f"-{self.server.refusal}" if words[0] == b"EVAL" else "+OK"
                self.wfile.write(f"{reply}\r\n".encode())

    def read_word(self):
        return self.rfile.read(int(self.rfile.readline()[1:] or 0) + 2)[:-2]


VERDICTS = {
    "WRONGPASS invalid username-password pair or user is disabled.": "cannot be used",
    "NOAUTH Authentication required.": "cannot be used",
    "ERR invalid password": "cannot be used",
    "ERR Protocol error: unauthenticated multibulk length": "cannot be used",
    "NOPERM User app has no permissions to run the 'eval' command": "cannot be used",
    "ERR ACL failure in script: No permissions to access a key": "cannot be used",
    "ERR The user executing the script can't run this command": "cannot be used",
    "DENIED Redis is running in protected mode": "cannot be used",
    "MOVED 3999 127.0.0.1:6381": "cannot be used",
    "ERR DB index is out of range": "cannot be used",
    "ERR SELECT is not allowed in cluster mode": "cannot be used",
    "ERR unknown command 'EVAL', with args beginning with: 'local'": "cannot be used",
    "ERR max number of clients reached": "is unreachable",
    "LOADING Redis is loading the dataset in memory": "is unreachable",
    "READONLY You can't write against a read only replica.": "is unreachable",
    "BUSY Redis is busy running a script.": "is unreachable",
    "OOM command not allowed when used memory > 'maxmemory'.": "is unreachable",
    "CLUSTERDOWN The cluster is down": "is unreachable",
}


@pytest.mark.parametrize(("refusal", "verdict"), VERDICTS.items())
def test_c_and_python_judge_a_refusal_alike(bare_scene, refusal, verdict):
    path = bare_scene.folder / "refuser"
    server = socketserver.ThreadingUnixStreamServer(str(path), Refuser)
    server.refusal, server.daemon_threads = refusal, True
    bare_scene.enter_context(serving(server))
    with pytest.raises(anypool.PoolError, match=verdict):
        anypool.GlobalCap(NAME, 1, store=f"unix://{path}?protocol=2").holders()
    member = bare_scene.c_member(1, store=f"unix://{path}")
    wait_until(lambda: verdict in member.take(timeout=0.01))


def test_the_documented_account_is_refused_nothing(on_server):
    page = (HERE.parents[2] / "docs/reference/global-cap.md").read_text()
    store = on_server.store
    store.client.execute_command(*re.search("^ACL SETUSER .*", page, re.M)[0].split())
    url = f"unix://anypool:password@{store.server.address}"
    on_server.member(1, store=url, ttl=0.1).hold("a").stop()
    on_server.member(1, store=url).hold("a")
    assert [each for each in store.client.acl_log() if each["context"] == "lua"] == []


def test_an_account_without_channels_or_info_is_enough(on_server):
    commands = "eval time hget hmget hset hdel hlen hkeys hexists hincrby del"
    commands += " zadd zrem zscore zcard zrangebyscore"
    add_user(on_server, "zq", "~anypool:*", *(f"+{command}" for command in commands.split()))
    url = f"unix://app:zq@{on_server.store.server.address}"
    on_server.store.client.hdel(on_server.store.key("meta"), "epoch")
    hand_back_and_forth(url, url)
    assert on_server.store.client.pubsub_channels() == []


@pytest.mark.parametrize("options", [{}, {"decode_responses": True}, {"protocol": 3}], ids=str)
@pytest.mark.parametrize("library", [redis.Redis, valkey.Valkey])
def test_the_users_own_client_works_and_stays_open(on_server, library, options):
    threads = set(threading.enumerate())
    with closing(library("127.0.0.1", on_server.store.server.port, **options)) as client:
        hand_back_and_forth(client, on_server.store.address)
        assert client.ping()
        wait_until(lambda: not client.pubsub_channels() and set(threading.enumerate()) <= threads)

        member = on_server.member(1).hold("a")
        member.stop()
        member_id = on_server.id_of(member)
        on_server.store.overwrite_row(member_id, b"\xff")
        with pytest.raises(anypool.PoolError, match=f"the row of member {member_id} is damaged"):
            anypool.GlobalCap(NAME, 1, store=client).holders()


@pytest.mark.parametrize("library", [redis.Redis, valkey.Valkey])
def test_the_users_own_client_may_have_a_wrong_password(on_server, library):
    with closing(library.from_url(f"unix://app:zq@{on_server.store.server.address}")) as client:
        assert "it refuses the user or the password" in failure_at(client)


def test_a_cap_takes_none_of_the_clients_connections_or_locks(on_server):
    connections = redis.BlockingConnectionPool.from_url(on_server.store.address, max_connections=1)
    with closing(redis.Redis(connection_pool=connections)) as client, client.pubsub() as only_one:
        only_one.subscribe("news")
        hand_back_and_forth(client, client)
    client = redis.Redis.from_url(on_server.store.address)
    with client.connection_pool._lock:  # as a forked child may find it
        hand_back_and_forth(client, client)
    connections.disconnect()


def test_a_cap_does_not_wait_for_the_clients_retries(on_server):
    server = on_server.store.server
    client = redis.Redis("127.0.0.1", server.port, retry=Retry(ConstantBackoff(3600), 3))
    with pool_at(client) as pool, pool.acquire(PATIENCE):
        server.stop()
        with pytest.raises(anypool.PoolError, match="is unreachable"):
            anypool.GlobalCap(NAME, 1, store=client).holders()
        server.start()
        wait_until(lambda: on_server.holders() == {os.getpid(): (1, 0)})


def test_any_node_of_a_cluster_leads_to_the_one_with_the_caps_keys(bare_scene):
    def start_node():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            bus = probe.getsockname()[1]
        options = ["--cluster-enabled", "yes", "--cluster-port", str(bus)]
        node = bare_scene.enter_context(Redis(*options, "--cluster-announce-ip", "127.0.0.1"))
        return node, bus, bare_scene.enter_context(redis.Redis(unix_socket_path=node.address))

    (owner, bus, owners_client), (other, _, others_client) = start_node(), start_node()
    owners_client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
    others_client.execute_command("CLUSTER MEET", "127.0.0.1", owner.port, bus)
    for client in owners_client, others_client:
        wait_until(lambda client=client: client.cluster("INFO")["cluster_state"] == "ok")

    member = bare_scene.c_member(1, store=other.url).hold("a")
    assert len(owners_client.pubsub_channels()) == 1
    member.release()
    for library in redis.RedisCluster, valkey.ValkeyCluster:
        with closing(library("127.0.0.1", other.port)) as client:
            hand_back_and_forth(other.url, client)
    assert bare_scene.backend.count() == 0


def test_a_pool_that_was_opened_before_its_server_works_once_that_is_up(on_server):
    on_server.store.server.stop()
    with pool_at(on_server.store.address) as pool:
        with pytest.raises(anypool.PoolTimeout):
            pool.acquire(BRIEFLY)
        on_server.store.server.start()
        use(pool)


def test_a_closed_pool_leaves_no_connection(on_server):
    with pool_at(on_server.store.address) as pool:
        use(pool)
        wait_until(lambda: len(on_server.store.client.client_list()) == 3)
    wait_until(lambda: len(on_server.store.client.client_list()) == 1)


LIST_IMPORTS_ON_THREADS = """
import sys, threading
import anypool

def report(event, arguments):
    if event == "import" and threading.current_thread() is not threading.main_thread():
        print(arguments[0])

sys.addaudithook(report)
with anypool.Pool(object, global_cap=anypool.GlobalCap("db", 1, store=sys.argv[1])) as pool:
    pool.acquire().release()
"""


def test_a_members_threads_import_nothing_that_a_fork_could_leave_half_done():
    with Redis() as server:
        for store in server.url, f"unix://{server.address}":
            command = [sys.executable, "-c", LIST_IMPORTS_ON_THREADS, store]
            assert subprocess.check_output(command, text=True, timeout=PATIENCE) == ""
