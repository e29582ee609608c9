"""Measures a model behind Triton with wrk, beside the same model in one process.

usage: ./dev bench serving MODEL [SHAPE]

The model has one float32 input, of SHAPE (1,3,224,224) in each request. The benchmark fails if a
request does, or if the best throughput misses its target.
"""

from __future__ import annotations

import array
import contextlib
import json
import math
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SECONDS, ROUNDS, CLIENTS = 6, 3, (1, 8, 64)
TARGET = 0.9  # Of the best throughput of Model::Run.
PORT = 28000
URL = f"http://127.0.0.1:{PORT}/v2/models/model"
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("{folder}/body", "rb"):read("*a")
wrk.headers["Inference-Header-Content-Length"] = "{json_size}"
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
        latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout)
end
"""

Row = tuple[float, float, float]  # Requests a second, and the median and p99 in milliseconds.


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


@contextlib.contextmanager
def serve(model: str, shape: list[int], log: Path) -> Iterator[Any]:
    """Yields the model's metadata."""
    extents = ",".join(map(str, [-1, *shape[1:]]))
    command = ["opreg", "serve", model, "--name=model", f"--port={PORT}", f"--shape={extents}"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            while "Started Metrics" not in log.read_text():
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            with urllib.request.urlopen(URL) as response:
                yield json.load(response)
        finally:
            server.terminate()


def write_script(folder: Path, name: str, shape: list[int]) -> Path:
    numbers = array.array("f", (random.uniform(-1, 1) for _ in range(math.prod(shape)))).tobytes()
    tensor = {"name": name, "datatype": "FP32", "shape": shape}
    inputs = [{**tensor, "parameters": {"binary_data_size": len(numbers)}}]
    text = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    (folder / "body").write_bytes(text + numbers)
    (folder / "script.lua").write_text(SCRIPT.format(folder=folder, json_size=len(text)))
    return folder / "script.lua"


def measure_served(script: Path, clients: int) -> Row:
    options = ["-t1", f"-c{clients}", f"-d{SECONDS}s", "--timeout=60s", "-s", script]
    *figures, failures = output_of("wrk", *options, f"{URL}/infer").splitlines()[-1].split()
    if int(failures):
        sys.exit(f"{failures} requests failed")
    rate, median, p99 = map(float, figures)
    time.sleep(p99 / 1e3)  # The server still has the requests that wrk has left.
    return rate, median, p99


def measure_direct(model: str, shape: list[int], callers: int) -> Row:
    options = ["--shape", ",".join(map(str, shape)), "--threads", callers, "--seconds", SECONDS]
    report = json.loads(output_of("opreg", "run", model, "--json", *options))
    return report["requests_per_second"], report["median_ms"], report["p99_ms"]


def main(model: str, extents: str = "1,3,224,224") -> None:
    shape = [int(extent) for extent in extents.split(",")]
    cores = int(output_of("nproc"))
    rows: dict[tuple[str, int], list[Row]] = {}
    with tempfile.TemporaryDirectory() as name, serve(model, shape, Path(name, "log")) as metadata:
        script = write_script(Path(name), metadata["inputs"][0]["name"], shape)
        for _ in range(ROUNDS):  # In turns, since the machine's speed drifts.
            for callers in sorted({1, cores}):
                row = measure_direct(model, shape, callers)
                rows.setdefault(("Model::Run", callers), []).append(row)
            for clients in CLIENTS:
                rows.setdefault(("Triton", clients), []).append(measure_served(script, clients))

    print("| Through | Clients | Per second | Median, ms | p99, ms |\n|---|--:|--:|--:|--:|")
    best = {"Model::Run": 0.0, "Triton": 0.0}
    for (way, clients), rounds in rows.items():
        rate, median, p99 = sorted(rounds)[ROUNDS // 2]
        best[way] = max(best[way], rate)
        print(f"| {way} | {clients} | {rate:,.1f} | {median:.2f} | {p99:.2f} |")
    share = best["Triton"] / best["Model::Run"]
    print(
        f"\nTriton keeps {share:.0%} of the throughput. The target for ResNet-18 is {TARGET:.0%}."
    )
    sys.exit(share < TARGET)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
