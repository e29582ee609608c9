"""Builds a graph and saves it with its weights in MXNet's format, with nothing but NumPy."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LIST_MAGIC, ARRAY_MAGIC = 0x112, 0xF993FAC9
DENSE, CPU, FLOAT32 = 0, 1, 0


class Graph:
    """A value is the number of the node that makes it. Weights keep the checkpoint's names."""

    def __init__(self, checkpoint: Mapping[str, NDArray[Any]]) -> None:
        self.checkpoint = checkpoint
        self._nodes: list[dict[str, Any]] = []
        self._arrays: dict[str, NDArray[Any]] = {}

    def input(self, name: str, **attrs: object) -> int:
        return self.op("null", name, **attrs)

    def weight(self, name: str, *, is_statistic: bool = False) -> int:
        self._arrays[("aux:" if is_statistic else "arg:") + name] = self.checkpoint[name]
        return self.op("null", name)

    def op(self, op: str, name: str, *inputs: int, **attrs: object) -> int:
        texts = {key: str(value) for key, value in attrs.items()}
        entries = [[node, 0, 0] for node in inputs]
        self._nodes.append({"op": op, "name": name, "attrs": texts, "inputs": entries})
        return len(self._nodes) - 1

    def linear(self, name: str, x: int, **attrs: object) -> int:
        weights = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        size = len(self.checkpoint[f"{name}.bias"])
        return self.op("FullyConnected", name, x, *weights, num_hidden=size, **attrs)

    def save(self, output: int, folder: Path) -> None:
        """Writes model-symbol.json and model-0000.params."""
        folder.mkdir(parents=True, exist_ok=True)
        symbol = {
            "nodes": self._nodes,
            "arg_nodes": [i for i, node in enumerate(self._nodes) if node["op"] == "null"],
            "heads": [[output, 0, 0]],
            "attrs": {"mxnet_version": ["int", 10901]},
        }
        (folder / "model-symbol.json").write_text(json.dumps(symbol, indent=1))
        with (folder / "model-0000.params").open("wb") as file:
            file.write(struct.pack("<3Q", LIST_MAGIC, 0, len(self._arrays)))
            for array in self._arrays.values():
                file.write(struct.pack("<I2i", ARRAY_MAGIC, DENSE, array.ndim))
                file.write(struct.pack(f"<{array.ndim}q3i", *array.shape, CPU, 0, FLOAT32))
                file.write(np.asarray(array, "<f4").tobytes())
            file.write(struct.pack("<Q", len(self._arrays)))
            for name in map(str.encode, self._arrays):
                file.write(struct.pack("<Q", len(name)) + name)
