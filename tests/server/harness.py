"""Starts examples/server, which $OPREG_SERVER names, on a free port of the loopback interface."""

import http.client
import json
import math
import os
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

SERVER = os.environ["OPREG_SERVER"]
DEMO = Path(__file__).resolve().parents[2] / "demo/data"
JSON_SIZE = "Inference-Header-Content-Length"


def write_symbol(path, *nodes):
    """A node is a variable's name, or (name, op, indices of its inputs, attributes)."""
    nodes = [(node, "null", [], {}) if isinstance(node, str) else node for node in nodes]
    used = {index for node in nodes for index in node[2]}
    symbol = {
        "nodes": [
            {"name": name, "op": op, "inputs": [[i, 0, 0] for i in inputs], "attrs": attrs}
            for name, op, inputs, attrs in nodes
        ],
        "arg_nodes": [i for i, node in enumerate(nodes) if node[1] == "null"],
        "heads": [[i, 0, 0] for i in range(len(nodes)) if i not in used],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    path.write_text(json.dumps(symbol))


def write_params(path, **arrays):
    """Writes float32 vectors, or (shape, bytes), and makes the file appear whole."""
    data = struct.pack("<3Q", 0x112, 0, len(arrays))
    for array in arrays.values():
        if isinstance(array, list):
            array = [len(array)], struct.pack(f"<{len(array)}f", *array)
        shape, elements = array
        data += struct.pack(f"<Iii{len(shape)}q3i", 0xF993FAC9, 0, len(shape), *shape, 1, 0, 0)
        data += elements
    data += struct.pack("<Q", len(arrays))
    for name in arrays:
        data += struct.pack("<Q", len(name) + 4) + b"arg:" + name.encode()
    partial = path.with_name(".partial")
    partial.write_bytes(data)
    partial.replace(path)


def write_scale(folder, factor, epoch=0):
    """The model `scale`, with y_output = x * factor."""
    if epoch == 0:
        write_symbol(folder / "scale-symbol.json", "x", "w", ("y", "broadcast_mul", [0, 1], {}))
    write_params(folder / f"scale-{epoch:04}.params", w=[factor])


def write_echo(folder, datatype):
    """The model `echo_DATATYPE`, with the outputs same_output and flipped_output."""
    name = f"echo_{datatype}"
    flipped = ("flipped", "reverse", [0], {"axis": "0"})
    write_symbol(folder / f"{name}-symbol.json", "x", ("same", "_copy", [0], {}), flipped)
    write_params(folder / f"{name}-0000.params")
    write_inputs(folder, name, {"name": "x", "datatype": datatype, "shape": [-1]})


def write_inputs(folder, model, *inputs):
    (folder / f"{model}.inputs.json").write_text(json.dumps({"inputs": inputs}))


def write_digits(folder):
    """The demo's model, in a subfolder `digits`."""
    shutil.copytree(DEMO, folder / "digits")
    write_inputs(folder, "digits", {"name": "data", "datatype": "FP32", "shape": [-1, 1, 8, 8]})


def read_held_out():
    """The demo's images, labels and MXNet's answers, as flat tuples."""
    data = (DEMO / "held_out.nd").read_bytes()
    offset, arrays = 24, []
    for _ in range(3):
        (rank,) = struct.unpack_from("<i", data, offset + 8)
        size = math.prod(struct.unpack_from(f"<{rank}q", data, offset + 12))
        offset += 24 + 8 * rank
        arrays.append(struct.unpack_from(f"<{size}f", data, offset))
        offset += 4 * size
    return arrays


class Server:
    """A context manager. `fill` writes the models, and the server must end cleanly."""

    def __init__(self, fill, *options):
        self.temporary = tempfile.TemporaryDirectory(prefix="opreg-")
        self.folder = Path(self.temporary.name) / "models"
        self.folder.mkdir()
        fill(self.folder)
        command = [SERVER, self.folder, "--port", "0", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.greeting = self.process.stdout.readline()
        match = re.fullmatch(r"Serving .* on 127\.0\.0\.1:(\d+)\n", self.greeting)
        if not match:
            self.process.kill()
            raise AssertionError(f"the server said {self.greeting!r}")
        self.port = int(match[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()
        self.temporary.cleanup()
        assert self.process.returncode == 0, f"the server exited with {self.process.returncode}"

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
