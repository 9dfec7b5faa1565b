"""The real memory of the models recipe and of model_server.py, as written, under eight clients.

The models are public ones from Hugging Face, and are kept in build/models.
"""

import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen, urlretrieve

from harness import begin_table, print_row, verdict

ROOT = Path(__file__).parents[2]
DOWNLOADS = ROOT / "build/models"
BUDGET_MB = 450
CLIENTS = 8
SECONDS = 20

TEXT = {name: [[1] * 64] for name in ("input_ids", "attention_mask", "token_type_ids")}
PIPER = {"input": [list(range(1, 41))], "input_lengths": [40], "scales": [0.667, 1.0, 0.8]}
KOKORO = {"input_ids": [list(range(1, 21))], "style": [[0.0] * 256], "speed": [1.0]}
VOICES = "rhasspy/piper-voices/resolve/main/en"
MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx", TEXT),
    "ljspeech": (f"{VOICES}/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", PIPER),
    "cori": (f"{VOICES}/en_GB/cori/high/en_GB-cori-high.onnx", PIPER),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX/resolve/main/onnx/model.onnx", KOKORO),
}
FOLDERS = {
    "Four models of 64 to 326 MB": list(MODELS),
    "Ten voices of 64 MB": ["ljspeech"] * 10,
}


def download():
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    for name, (path, _) in MODELS.items():
        if not (DOWNLOADS / name).exists():
            urlretrieve(f"https://huggingface.co/{path}", DOWNLOADS / "partial")
            (DOWNLOADS / "partial").rename(DOWNLOADS / name)


def megabytes(pid, field):
    """VmHWM is the kernel's own record of the peak, so none is missed between samples."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def load_with(predict, pid):
    """Returns how many predictions were made, and the idle and peak resident sizes."""

    def client(seed):
        choose, count = random.Random(seed).choice, 0
        while time.monotonic() < end:
            name = choose(names)
            predict(name, MODELS[name.partition("-")[0]][1])
            count += 1
        return count

    names = sorted(path.stem for path in Path(os.environ["MODELS"]).iterdir())
    idle, end = megabytes(pid, "VmRSS"), time.monotonic() + SECONDS
    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(client, range(CLIENTS))), idle, megabytes(pid, "VmHWM")


def inside_recipe():
    """The clients take the place of the recipe's last block."""
    import numpy as np

    def predict(name, inputs):
        tensors = {key: np.array(value) for key, value in inputs.items()}
        tensors |= {key: it.astype(np.float32) for key, it in tensors.items() if it.dtype == float}
        with recipe["models"].acquire(name) as model:
            model.session.run(None, tensors)

    page = (ROOT / "docs/guides/models.md").read_text()
    recipe = {}
    exec(re.search(r"```python\n(.*?)^with models", page, re.S | re.M)[1], recipe)
    print(json.dumps(load_with(predict, os.getpid())))


def measure_recipe():
    return json.loads(subprocess.check_output([sys.executable, __file__, "recipe"]))


def measure_server():
    def predict(name, inputs):
        headers = {"Content-Type": "application/json"}
        with urlopen(Request(f"{url}/{name}", json.dumps(inputs).encode(), headers)) as response:
            response.read()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/models"
        options = ["--log-level=error", f"--fd={listener.fileno()}", "--app-dir=python/examples"]
        command = [sys.executable, "-m", "uvicorn", *options, "model_server:app"]
        with subprocess.Popen(command, cwd=ROOT, pass_fds=[listener.fileno()]) as server:
            try:
                urlopen(url).close()
                return load_with(predict, server.pid)
            finally:
                server.terminate()


def main():
    download()
    begin_table(
        f"Real memory with a budget of {BUDGET_MB} MB, in MB",
        "Folder | Program | Predictions | Idle | Peak | Above idle, over the budget | Target",
    )
    for title, names in FOLDERS.items():
        with TemporaryDirectory(dir=DOWNLOADS) as folder:
            for number, name in enumerate(names):
                os.link(DOWNLOADS / name, f"{folder}/{name}-{number}.onnx")
            os.environ.update(MODELS=folder, BUDGET_MB=str(BUDGET_MB))
            for program, measure in ("Recipe", measure_recipe), ("Server", measure_server):
                count, idle, peak = measure()
                over = (peak - idle) / BUDGET_MB
                figures = str(count), f"{idle:.0f}", f"{peak:.0f}", f"{over:.2f}x"
                print_row(title, program, *figures, verdict(over, at_most=1.25))


if __name__ == "__main__":
    os.environ.update(ORT_DISABLE_TELEMETRY="1", no_proxy="127.0.0.1")
    inside_recipe() if sys.argv[1:] == ["recipe"] else main()
