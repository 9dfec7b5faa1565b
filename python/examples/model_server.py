"""A web service for a folder of ONNX models that do not all fit in memory at once.

    MODELS=~/models BUDGET_MB=450 PINNED=small PRIORITY_TOKEN=secret \\
        uvicorn --app-dir python/examples model_server:app
    curl --json '{"x": [[1, 2, 3, 4]]}' localhost:8000/models/small
    curl --json '{"x": [[1, 2, 3, 4]]}' --oauth2-bearer secret localhost:8000/models/large
    curl localhost:8000/models

MODELS          The folder, which is listed at start-up. It serves small.onnx as "small".
BUDGET_MB       The memory for models. Each counts as its files, and as much again up to 60 MB for
                its graph and its runs. Leave a quarter more, and more if the inputs are large.
PINNED          Optional. A model that is loaded at start-up and never unloaded.
PRIORITY_TOKEN  Optional. Requests with this bearer token go ahead of those with no token.
TIMEOUT         The seconds that a request may wait for its model. The default is 30.

It needs fastapi, uvicorn and onnxruntime.
"""

import ctypes
import logging
import os
import platform
import secrets
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

# onnxruntime reports to its makers unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from onnxruntime.capi.onnxruntime_pybind11_state import (
    Fail,
    InvalidArgument,
    RuntimeException,
)

import anypool

logger = logging.getLogger("model_server")

# By default glibc would keep an unloaded model's memory for the thread that loaded it.
if platform.libc_ver()[0] == "glibc":
    M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 128 * 1024)
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)

MOST_OVERHEAD = 60_000_000
NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}
# For each kind of tensor, the kinds of JSON value that convert to it, in numpy's letters.
ACCEPTED_KINDS = {"f": "fiu", "i": "iu", "u": "iu", "b": "b", "O": "U"}


class BadInput(Exception):
    pass


def to_tensor(name: str, value: object, onnx_type: str) -> Any:
    """Left alone, numpy would turn 1.5 into 1, and null into NaN."""
    element = onnx_type.removeprefix("tensor(").removesuffix(")")
    try:
        dtype = np.dtype(NUMPY_NAMES.get(element, element))
        given = np.array(value)
        if given.size and given.dtype.kind not in ACCEPTED_KINDS[dtype.kind]:
            raise TypeError("it holds values of another type")
        with np.errstate(over="raise"):
            return np.array(value, dtype)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise BadInput(f"Input {name!r} must be a {onnx_type}: {error}") from None


class Model:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.enable_cpu_mem_arena = False  # it would keep the memory of the largest run
        self._session = onnxruntime.InferenceSession(
            path, sess_options=options, providers=["CPUExecutionProvider"]
        )

    def predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        types = {each.name: each.type for each in self._session.get_inputs()}
        if inputs.keys() != types.keys():
            raise BadInput(f"The model's inputs are {sorted(types)}, not {sorted(inputs)}.")
        tensors = {name: to_tensor(name, value, types[name]) for name, value in inputs.items()}
        names = [each.name for each in self._session.get_outputs()]
        try:
            outputs = self._session.run(names, tensors)
        except Exception as error:
            # The error's frames hold the session. An error that leaves a thread ends up in a
            # reference cycle, and so would keep the model in memory after it was unloaded.
            traceback.clear_frames(error.__traceback__)
            if isinstance(error, InvalidArgument | Fail | RuntimeException):
                raise BadInput(f"The model refused the input: {error}") from None
            raise
        return {
            name: np.asarray(output).tolist() for name, output in zip(names, outputs, strict=True)
        }

    def close(self) -> None:
        """A session has no close: its memory is freed with the last reference."""
        del self._session


class Folder:
    """A request's model name is only ever looked up in this list, and never joined to a path."""

    def __init__(self, path: Path) -> None:
        path = path.expanduser().resolve()
        files = [file for file in sorted(path.iterdir()) if file.is_file()]
        self._paths: dict[str, Path] = {}
        self.sizes: dict[str, int] = {}
        for model in (file for file in files if file.suffix == ".onnx"):
            if not model.resolve().is_relative_to(path):
                logger.warning("%r is left out: it is a link that leaves the folder", model.name)
                continue
            # A large model keeps its weights beside it, as in large.onnx.data or large.onnx_data.
            parts = [file for file in files if file.name.startswith(model.name)]
            self._paths[model.stem] = model
            size = max(1, sum(part.stat().st_size for part in parts))
            self.sizes[model.stem] = size + min(size, MOST_OVERHEAD)
        if not self.sizes:
            raise ValueError(f"MODELS: there is no .onnx file in {path}")

    def weigh(self, name: str) -> int:
        """The pool calls this before it unloads anything, and passes the error on to the caller."""
        if name not in self.sizes:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no model {name!r}. See /models.")
        return self.sizes[name]

    def load(self, name: str) -> Model:
        return Model(self._paths[name])


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
    folder = Folder(Path(os.environ["MODELS"]))
    budget = round(float(os.environ["BUDGET_MB"]) * 1e6)
    timeout = float(os.environ.get("TIMEOUT", 30))
    async with anypool.AsyncKeyedPool(
        folder.load,
        name="models",
        weight=folder.weigh,
        max_weight=budget,
        max_size=len(folder.sizes),  # so only the budget limits what is loaded
        max_per_key=1,  # one run uses all the cores, so a second copy would gain little
        max_creating=1,  # loading takes more memory than running
        acquire_timeout=timeout,
        fail_fast_on=Exception,  # a file that did not load will not load a moment later
        describe_key=str,
    ) as models:
        if pinned := os.environ.get("PINNED"):
            if pinned not in folder.sizes:
                raise ValueError(f"PINNED: {pinned!r} is not one of {list(folder.sizes)}")
            models.set_key_limits(pinned, min_idle=1)
            await models.wait_ready(timeout=300)
        # Others are held back by no more than the head start, so half of their timeout is left.
        yield {"folder": folder, "models": models, "budget": budget, "head_start": timeout / 2}


app = FastAPI(lifespan=lifespan)


async def head_start_of(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> float:
    if bearer is None:
        return 0
    token = os.environ.get("PRIORITY_TOKEN")
    if not token or not secrets.compare_digest(bearer.credentials.encode(), token.encode()):
        challenge = {"WWW-Authenticate": "Bearer"}
        raise HTTPException(HTTPStatus.UNAUTHORIZED, "The token is wrong.", challenge)
    return float(request.state.head_start)


def refusal(name: str, error: Exception) -> HTTPException:
    """The pool's own message can name files and other callers, so it goes only to the log."""
    logger.warning("%r was not served: %s", name, error)
    if isinstance(error, anypool.CreateError):
        status, reason = HTTPStatus.INTERNAL_SERVER_ERROR, "could not be loaded"
    elif isinstance(error, anypool.PoolTimeout | anypool.PoolClosed):
        status, reason = HTTPStatus.SERVICE_UNAVAILABLE, "was not free in time. Try again later"
    else:  # ValueError if it is over the whole budget, PoolError if over what the pin leaves
        status, reason = HTTPStatus.INSUFFICIENT_STORAGE, "does not fit in the memory budget"
    return HTTPException(status, f"Model {name!r} {reason}.")


@app.post("/models/{name}")
async def predict(
    request: Request,
    name: str,
    inputs: dict[str, Any],
    head_start: Annotated[float, Depends(head_start_of)],
) -> dict[str, Any]:
    # Requests wait in the pool and not for a thread, since the queue for threads has no priorities.
    models: anypool.AsyncKeyedPool[str, Model] = request.state.models
    try:
        lease = await models.acquire(name, head_start=head_start)
    except (anypool.PoolError, ValueError) as error:
        raise refusal(name, error) from None
    async with lease as model:
        try:
            return await run_in_threadpool(model.predict, inputs)
        except BadInput as error:
            fault = str(error)  # an error that left the block would have the model unloaded
    raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, fault)


@app.get("/models")
async def list_models(request: Request) -> dict[str, object]:
    models: anypool.AsyncKeyedPool[str, Model] = request.state.models
    return {
        "budget": request.state.budget,
        "used": models.stats().weight,
        "models": {
            name: {"bytes": size, "loaded": models.stats(name).size > 0}
            for name, size in request.state.folder.sizes.items()
        },
    }
