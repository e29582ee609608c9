"""Writes small models into a model repository."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np

DEMO = Path(__file__).resolve().parents[2] / "demo/data"


def write(folder, *nodes, config="", version=1, epoch=0, **weights):
    """A node is a variable's name, or (name, op, indices of its inputs, attributes)."""
    nodes = [(node, "null", [], {}) if isinstance(node, str) else node for node in nodes]
    used = {index for node in nodes for index in node[2]}
    symbol = {
        "nodes": [
            {"name": name, "op": op, "inputs": [entry(i) for i in inputs], "attrs": attrs}
            for name, op, inputs, attrs in nodes
        ],
        "arg_nodes": [i for i, node in enumerate(nodes) if node[1] == "null"],
        "heads": [[i, 0, 0] for i in range(len(nodes)) if i not in used],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    files = folder / str(version)
    files.mkdir(parents=True, exist_ok=True)
    (files / "net-symbol.json").write_text(json.dumps(symbol))
    (files / f"net-{epoch:04}.params").write_bytes(pack(weights))
    configure(folder, config)


def entry(source):
    """Of a node's index, or of that with the number of its output."""
    return [*source, 0] if isinstance(source, tuple) else [source, 0, 0]


def pack(weights):
    data = struct.pack("<3Q", 0x112, 0, len(weights))
    for array in map(np.float32, weights.values()):
        data += struct.pack(
            f"<Iii{array.ndim}q3i", 0xF993FAC9, 0, array.ndim, *array.shape, 1, 0, 0
        )
        data += array.tobytes()
    data += struct.pack("<Q", len(weights))
    for name in weights:
        data += struct.pack("<Q", len(name) + 4) + b"arg:" + name.encode()
    return data


def configure(folder, config):
    (folder / "config.pbtxt").write_text(f'backend: "opreg"\n{config}\n')


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'


def unary(folder, op, config, **attrs):
    """y_output = op(x)."""
    write(folder, "x", ("y", op, [0], {key: str(v) for key, v in attrs.items()}), config=config)


def scale(folder, factor, config='input { name: "x" dims: [-1, 2] }', **where):
    """y_output = x * factor."""
    write(folder, "x", "w", ("y", "broadcast_mul", [0, 1], {}), config=config, w=[factor], **where)


def slow(folder, config):
    """Takes minutes for a million numbers, in short steps."""
    steps = [(f"s{i}", ["cumsum", "sin"][i % 2], [i], {"axis": "1"} if i % 2 == 0 else {})
             for i in range(10_000)]  # fmt: skip
    write(folder, "x", *steps, config=config)


def digits(folder, config=None):
    shutil.copytree(DEMO, folder / "1")
    if config is not None:
        configure(folder, config)


def held_out():
    """The demo's pictures, and the digits that MXNet reads in them."""
    data, at, arrays = (DEMO / "held_out.nd").read_bytes(), 24, []
    for _ in range(3):
        (rank,) = struct.unpack_from("<i", data, at + 8)
        shape = struct.unpack_from(f"<{rank}q", data, at + 12)
        at += 24 + 8 * rank
        arrays.append(np.frombuffer(data, np.float32, np.prod(shape), at).reshape(shape))
        at += arrays[-1].nbytes
    return arrays[0], arrays[2]
