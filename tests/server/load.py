"""Measures examples/server with wrk, and fails if a request does. `./dev examples server` runs it.

usage: load.py [MODEL]

MODEL is the prefix of a model whose input `data` is a picture of 224 x 224, to measure it too.
"""

import contextlib
import json
import math
import struct
import subprocess
import sys
from pathlib import Path

import harness

SECONDS = 3
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("{body}", "rb"):read("*a")
wrk.headers["{header}"] = "{json_size}"
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def measure(server, model, shape, connections, is_binary=True, is_swapping=False):
    values = [i % 17 / 16 for i in range(math.prod(shape))]
    tensor = {"name": "data", "datatype": "FP32", "shape": shape}
    binary = struct.pack(f"<{len(values)}f", *values) if is_binary else b""
    tensor |= {"parameters": {"binary_data_size": len(binary)}} if is_binary else {"data": values}
    text = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": is_binary}})
    body, script = server.folder.parent / "body", server.folder.parent / "script.lua"
    body.write_bytes(text.encode() + binary)
    script.write_text(SCRIPT.format(body=body, header=harness.JSON_SIZE, json_size=len(text)))

    url = f"http://127.0.0.1:{server.port}/v2/models/{model}/infer"
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{SECONDS}s",
        "--timeout=60s",
        "-s",
        script,
        url,
    ]
    swaps = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        while is_swapping and wrk.poll() is None:
            with contextlib.closing(server.connect()) as connection:
                connection.request("POST", f"/v2/repository/models/{model}/load")
                assert connection.getresponse().status == 200
            swaps += 1
            with contextlib.suppress(subprocess.TimeoutExpired):
                wrk.wait(0.1)
        rate, median, p99, errors = map(float, wrk.stdout.readlines()[-1].split())
    assert rate > 0 and errors == 0, f"{errors:.0f} requests failed"
    case = f"{model}, {'binary' if is_binary else 'JSON'}" + (f", {swaps} swaps" if swaps else "")
    print(f"| {case} | {connections} | {rate:,.0f} | {median / 1e3:.2f} ms | {p99 / 1e3:.2f} ms |")


def main():
    prefix = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else None

    def fill(folder):
        harness.write_digits(folder)
        if prefix:
            for file in prefix.parent.glob(f"{prefix.name}-*"):
                (folder / file.name).symlink_to(file)
            picture = {"name": "data", "datatype": "FP32", "shape": [-1, 3, 224, 224]}
            harness.write_inputs(folder, prefix.name, picture)  # So that it is warmed up.

    print("| Requests | Connections | Per second | Median | p99 |\n|---|---|---|---|---|")
    with harness.Server(fill) as server:
        digit = [1, 1, 8, 8]
        measure(server, "digits", digit, 1)
        measure(server, "digits", digit, 16)
        measure(server, "digits", digit, 16, is_binary=False)
        measure(server, "digits", digit, 16, is_swapping=True)
        for connections in (1, 4) if prefix else ():
            measure(server, prefix.name, [1, 3, 224, 224], connections)


if __name__ == "__main__":
    main()
