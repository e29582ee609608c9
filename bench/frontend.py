"""Times MXNet's Python package on opreg and on MXNet's own library, and fails on a missed target.

usage: python -m bench.frontend SHIM
"""

from __future__ import annotations

import ctypes
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .peers.predict_api import CPU, Request, bind, call, describe

NETWORKS = "resnet18_v1", "mobilenetv2_1.0"
SHAPE, CLASSES = (1, 3, 224, 224), 1000
MOST_OVER_PREDICT_API = 1.05
WITHOUT_TARGET = "a * a new scalar"  # Each such call compiles.

Calls = dict[str, Callable[[], object]]


def time_in_turns(calls: Calls, rounds: int, repeats: int) -> dict[str, float]:
    """The seconds of each in its best round. They take turns, so that all meet the same noise."""
    best = dict.fromkeys(calls, float("inf"))
    for _, (name, run) in itertools.product(range(rounds), calls.items()):
        run()
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        best[name] = min(best[name], (time.perf_counter() - start) / repeats)
    return best


def small_calls(mx: Any) -> Calls:
    a, scalars = mx.nd.ones((4, 4)), itertools.count()
    return {
        "a + a": lambda: a + a,
        "a + a, and wait": lambda: (a + a).wait_to_read(),
        WITHOUT_TARGET: lambda: a * next(scalars),
    }


def predict_api(mx: Any, prefix: str, image: Any) -> Request:
    library, handle, inputs = mx.base._LIB, ctypes.c_void_p(), {"data": image}
    symbol, weights = (Path(prefix + end).read_bytes() for end in ("-symbol.json", "-0000.params"))
    model = symbol, weights, len(weights)
    call(library, "MXPredCreate", *model, *CPU, *describe(inputs), ctypes.byref(handle))
    return bind(library, handle, inputs, [np.empty(CLASSES, np.float32)])


def network_calls(mx: Any, name: str, prefix: str) -> Calls:
    image = mx.nd.random.uniform(shape=SHAPE)
    eager, hybridized = (mx.gluon.model_zoo.vision.get_model(name) for _ in range(2))
    eager.initialize()
    hybridized.initialize()
    hybridized.hybridize(static_alloc=True, static_shape=True)
    hybridized(image)
    hybridized.export(prefix)
    module = mx.mod.Module.load(prefix, 0, label_names=None)
    module.bind([("data", SHAPE)], for_training=False)

    def run_module() -> None:
        module.forward(mx.io.DataBatch([image]))
        module.get_outputs()[0].asnumpy()

    return {
        f"{name}, eager": lambda: eager(image).asnumpy(),
        f"{name}, hybridized": lambda: hybridized(image).asnumpy(),
        f"{name}, Module": run_module,
        f"{name}, predict API": predict_api(mx, prefix, image.asnumpy()),
    }


def measure() -> dict[str, float]:
    import mxnet as mx  # With the library that the environment names.

    seconds = time_in_turns(small_calls(mx), rounds=7, repeats=1000)
    for name in NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            seconds |= time_in_turns(network_calls(mx, name, f"{folder}/model"), 10, 4)
    return seconds


def measure_on(shim: str | None) -> dict[str, float]:
    environment = {"OMP_NUM_THREADS": "1", **os.environ, "MXNET_SUBGRAPH_VERBOSE": "0"}
    environment.pop("MXNET_LIBRARY_PATH", None)
    if shim is not None:
        environment["MXNET_LIBRARY_PATH"] = os.path.abspath(shim)
    command = [sys.executable, "-B", "-m", "bench.frontend"]
    return dict(json.loads(subprocess.check_output(command, env=environment)))


def main(shim: str) -> int:
    ours, theirs, misses = measure_on(shim), measure_on(None), 0
    print(f"{'milliseconds':32}{'opreg':>10}{'MXNet':>10}")
    for name, seconds in ours.items():
        network, _, way = name.partition(", ")
        target = theirs[name]
        if way in ("hybridized", "Module"):
            target = min(target, MOST_OVER_PREDICT_API * ours[f"{network}, predict API"])
        is_missed = seconds > target and name != WITHOUT_TARGET
        misses += is_missed
        print(f"{name:32}{1e3 * seconds:10.3f}{1e3 * theirs[name]:10.3f}", "missed" * is_missed)
    return int(misses > 0)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(main(sys.argv[1]))
    print(json.dumps(measure()))
