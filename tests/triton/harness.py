"""Starts `opreg serve` on free ports of the loopback interface."""

import contextlib
import os
import random
import socket
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

BUILD = Path(os.environ["OPREG_BUILD"])
PATIENCE = 120  # Seconds, for what takes a fraction of one.
Refusal = InferenceServerException


def free_ports():
    """The first of three, below those that the system gives to clients."""
    while True:
        first = random.randrange(20000, 30000)
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            for port in range(first, first + 3):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)


def tensors(protocol, inputs, **options):
    for name, array in inputs.items():
        tensor = protocol.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        yield tensor.set_data_from_numpy(array, **options)


class Server:
    """A context manager. The server must end cleanly."""

    def __init__(self, *arguments, **variables):
        self.port = free_ports()
        self.output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            ["opreg", "serve", "--port", str(self.port), *map(str, arguments)],
            stdout=self.output,
            stderr=self.output,
            env=os.environ | {name: str(value) for name, value in variables.items()},
        )
        wait_for(lambda: "Started Metrics" in self.log() or self.process.poll() is not None)
        assert self.process.returncode is None, self.log()
        self.http = tritonclient.http.InferenceServerClient(f"127.0.0.1:{self.port}")
        self.grpc = tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{self.port + 1}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.grpc.close()
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()[-4000:]
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.output.close()

    def log(self):
        return os.pread(self.output.fileno(), 1 << 24, 0).decode(errors="replace")

    def infer(self, model, output="y_output", options=None, **inputs):
        """Over gRPC. Any thread may call it."""
        given = list(tensors(tritonclient.grpc, inputs))
        return self.grpc.infer(model, given, **options or {}).as_numpy(output)

    def start(self, model, **inputs):
        """A Future of the result, whose `call` can cancel the request."""
        future = Future()

        def finish(result, error):
            future.set_exception(error) if error else future.set_result(result)

        future.call = self.grpc.async_infer(model, list(tensors(tritonclient.grpc, inputs)), finish)
        return future

    def counts(self, model):
        """Runs, rows, and the requests that succeeded and that failed."""
        (stats,) = self.http.get_inference_statistics(model)["model_stats"]
        outcomes = [stats["inference_stats"][key]["count"] for key in ("success", "fail")]
        return stats["execution_count"], stats["inference_count"], *outcomes

    def shapes(self, model):
        metadata = self.http.get_model_metadata(model)
        return {t["name"]: t["shape"] for t in metadata["inputs"] + metadata["outputs"]}


class WithRepository(unittest.TestCase):
    """One server for the class. Each test writes its models, and loads them."""

    options = ()

    @classmethod
    def variables(cls):
        return {}

    @classmethod
    def setUpClass(cls):
        cls.repository = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        arguments = [cls.repository, *cls.options, "--", "--model-control-mode=explicit"]
        cls.server = cls.enterClassContext(Server(*arguments, **cls.variables()))

    def setUp(self):
        self.name = self.id().rpartition(".")[2]
        self.folder = self.repository / self.name

    def load(self):
        self.server.grpc.load_model(self.name)
        return self.server.http.get_model_config(self.name)

    def infer(self, **arguments):
        return self.server.infer(self.name, **arguments)


def floats(*rows):
    return np.array(rows, np.float32)
