"""The model server example, under a real uvicorn and with real ONNX models.

The server runs in this process, so that a test can keep a model busy by borrowing it.
"""

import asyncio
import gc
import http.client
import importlib
import json
import socket
import weakref
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import numpy as np
import onnx
import pytest
import uvicorn
from onnx import helper, numpy_helper
from support import PATIENCE, in_thread, run_together, wait_until

import anypool

# Each model's size in kB. The budget holds the pinned model and any two of the next three, except
# medium and large together.
SIZES = {"pinned": 100, "small": 100, "medium": 200, "large": 300, "crowded": 500, "huge": 600}
BUDGET = 2 * 550_000  # a model this small counts as twice its size
ROWS = [3, 0, 1000]


def table_of(name):
    return np.random.default_rng(list(name.encode())).random((SIZES[name] * 50, 5), np.float32)


def save_model(path, table, **options):
    """The model looks up rows of the table, and scales them."""
    describe, real = helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "rows"], ["found"]),
            helper.make_node("Mul", ["found", "scale"], ["y"]),
        ],
        path.stem,
        [describe("rows", onnx.TensorProto.INT64, ["n"]), describe("scale", real, [])],
        [describe("y", real, ["n", 5])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, path, **options)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    for name in SIZES:
        options = {"save_as_external_data": name == "large", "location": f"{name}.onnx.data"}
        save_model(folder / f"{name}.onnx", table_of(name), **options)
    return folder


@pytest.fixture
def example(folder, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "python/examples")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("MODELS", str(folder))
    monkeypatch.setenv("BUDGET_MB", str(BUDGET / 1e6))
    monkeypatch.setenv("PINNED", "pinned")
    monkeypatch.setenv("PRIORITY_TOKEN", "secret")
    monkeypatch.setenv("TIMEOUT", str(2 * PATIENCE))
    return importlib.import_module("model_server")


class Sessions:
    """Watches onnxruntime's sessions from outside the pool, until each is really freed."""

    def __init__(self):
        self.loads, self.live, self.most_bytes = [], [], 0

    def add(self, session, name):
        self.loads.append(name)
        self.live.append(name)
        self.most_bytes = max(self.most_bytes, 2000 * sum(SIZES[each] for each in self.live[:]))
        weakref.finalize(session, self.live.remove, name)
        return session


@pytest.fixture
def sessions(example, monkeypatch):
    sessions, load = Sessions(), example.onnxruntime.InferenceSession
    monkeypatch.setattr(
        example.onnxruntime,
        "InferenceSession",
        lambda path, **options: sessions.add(load(path, **options), path.stem),
    )
    return sessions


class Service:
    def __init__(self, port, loop):
        self._port = port
        self._loop = loop
        [self.pool] = [pool for pool in anypool.pools() if pool.name == "models"]

    def send(self, method, path, body=None, token=None):
        headers = {"Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, PATIENCE)) as client:
            client.request(method, path, body, headers)
            response = client.getresponse()
            return response.status, json.load(response)

    def ask(self, name, token=None, **changes):
        body = json.dumps({"rows": ROWS, "scale": 2} | changes)
        return self.send("POST", f"/models/{quote(name, safe='')}", body, token)

    def check(self, name, token=None):
        assert self.ask(name, token) == (200, {"y": (2 * table_of(name)[ROWS]).tolist()})

    def borrow(self, name):
        """Returns a future of the lease."""
        return asyncio.run_coroutine_threadsafe(self.pool.acquire(name, PATIENCE), self._loop)

    def give_back(self, borrowed):
        async def release(lease):
            await lease.release()

        lease = borrowed.result(PATIENCE)
        asyncio.run_coroutine_threadsafe(release(lease), self._loop).result(PATIENCE)

    def wait_for_waiters(self, count):
        wait_until(lambda: self.pool.stats().waiting == count)


@pytest.fixture
def serve(example, sessions):
    """At the end the budget must have held, and every model must be freed.

    The collector is off, since it would free a model that a cycle holds, but only some of the time.
    """

    @contextmanager
    def serve():
        server = uvicorn.Server(uvicorn.Config(example.app, log_config=None, ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener, asyncio.Runner() as runner:
            loop = runner.get_loop()
            serving = in_thread(loop.run_until_complete, server.serve([listener]))
            try:
                wait_until(lambda: server.started or serving.done())
                yield Service(listener.getsockname()[1], loop)
            finally:
                server.should_exit = True
                serving.result(PATIENCE)
        assert sessions.most_bytes <= BUDGET
        assert sessions.live == []

    gc.disable()
    yield serve
    gc.enable()


@pytest.fixture
def service(serve):
    with serve() as service:
        yield service


def test_idle_models_make_room_but_the_pinned_model_stays(service, sessions):
    assert sessions.live == ["pinned"]
    for name, loaded in [
        ("small", ["small"]),
        ("medium", ["small", "medium"]),
        ("large", ["small", "large"]),  # small is idle longest, but its room would not be enough
        ("medium", ["small", "medium"]),
    ]:
        service.check(name)
        assert sessions.live == ["pinned", *loaded]
    _, listing = service.send("GET", "/models")
    loaded = {name: each["bytes"] for name, each in listing["models"].items() if each["loaded"]}
    assert loaded.keys() == set(sessions.live)
    assert (listing["used"], listing["budget"]) == (sum(loaded.values()), BUDGET)


def test_many_callers_get_the_right_results_within_the_budget(service, sessions):
    names = ["pinned", "small", "medium", "large"]
    run_together(8, lambda caller: [service.check(names[(caller + n) % 4]) for n in range(8)])
    assert sessions.loads.count("pinned") == 1
    assert set(sessions.loads) == set(names)


def test_only_a_caller_with_the_token_goes_ahead(service):
    first = service.borrow("pinned")
    first.result(PATIENCE)
    second = service.borrow("pinned")
    service.wait_for_waiters(1)
    batch = in_thread(service.check, "pinned")
    service.wait_for_waiters(2)
    urgent = in_thread(service.check, "pinned", "secret")
    service.wait_for_waiters(3)
    assert service.ask("pinned", "sécret") == (401, {"detail": "The token is wrong."})

    service.give_back(first)
    urgent.result(PATIENCE)
    second.result(PATIENCE)
    assert not batch.done()
    service.give_back(second)
    batch.result(PATIENCE)


def test_a_name_that_is_not_in_the_folder_unloads_nothing(serve, sessions, folder):
    outside = folder.parent / "outside.onnx"
    save_model(outside, table_of("small"))
    (folder / "link.onnx").symlink_to(outside)
    with serve() as service:
        service.check("small")
        service.check("large")
        assert service.ask("smal") == (404, {"detail": "There is no model 'smal'. See /models."})
        for name in "../outside", str(outside.with_suffix("")), "link", "..", "small\0", "é" * 999:
            assert service.ask(name)[0] == 404
        assert sessions.live == sessions.loads == ["pinned", "small", "large"]


@pytest.mark.parametrize("name", ["crowded", "huge"])
def test_a_model_that_cannot_fit_unloads_nothing(service, sessions, name):
    service.check("large")
    detail = f"Model '{name}' does not fit in the memory budget."
    assert service.ask(name) == (507, {"detail": detail})
    assert sessions.live == ["pinned", "large"]


def test_a_request_times_out_while_a_busy_model_has_the_room(serve, monkeypatch):
    monkeypatch.setenv("TIMEOUT", "0.05")
    with serve() as service:
        busy = service.borrow("large")
        busy.result(PATIENCE)
        detail = "Model 'medium' was not free in time. Try again later."
        assert service.ask("medium") == (503, {"detail": detail})
        service.give_back(busy)


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_a_broken_file_fails_alone(serve, folder, content):
    (folder / "broken.onnx").write_bytes(content)
    with serve() as service:
        assert service.ask("broken") == (500, {"detail": "Model 'broken' could not be loaded."})
        service.check("small")


def test_bad_input_is_explained_and_keeps_the_model(service, sessions):
    for changes, explanation in [
        ({"row": [1]}, "inputs are ['rows', 'scale'], not ['row', 'rows', 'scale']"),
        ({"rows": [1.5]}, "'rows' must be a tensor(int64)"),
        ({"rows": [[1], 2]}, "'rows' must be a tensor(int64)"),
        ({"rows": [2**63]}, "'rows' must be a tensor(int64)"),
        ({"scale": None}, "'scale' must be a tensor(float)"),
        ({"scale": 1e300}, "'scale' must be a tensor(float)"),
        ({"rows": [[1]]}, "Invalid rank"),
        ({"rows": [10**6]}, "out of data bounds"),
    ]:
        status, body = service.ask("small", **changes)
        assert status == 422
        assert explanation in body["detail"]
    for body in "{", "[1]":
        assert service.send("POST", "/models/small", body)[0] == 422
    service.check("small")
    assert sessions.loads == ["pinned", "small"]


def test_a_result_that_json_cannot_hold_is_null(service):
    assert service.ask("small", rows=[0], scale=float("inf")) == (200, {"y": [[None] * 5]})


@pytest.mark.parametrize(
    ("pinned", "error", "message"),
    [
        ("smal", ValueError, "'smal' is not one of"),
        ("huge", ValueError, "max_weight"),
        ("broken", anypool.CreateError, "broken.onnx"),
    ],
)
def test_a_pin_that_cannot_be_kept_stops_the_start(
    example, folder, monkeypatch, pinned, error, message
):
    (folder / "broken.onnx").write_text("not a model")
    monkeypatch.setenv("PINNED", pinned)
    with pytest.raises(error, match=message):
        asyncio.run(example.lifespan(example.app).__aenter__())
