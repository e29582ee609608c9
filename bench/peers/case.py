"""A model's folder: its files, an input, and the outputs that MXNet's unfused operators give."""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-3  # Of the largest expected magnitude.

# What convert.py adds to the folder.
NCNN_FILE, MNN_FILE, ONNX_INT8 = "model.ncnn.param", "model.mnn", "int8/model.onnx"
MXNET_INT8, OPREG_INT8 = "int8/mxnet-symbol.json", "int8/opreg-symbol.json"


def read_arrays(path: Path) -> list[NDArray[np.float32]]:
    """From a file in which MXNet 1.x saved dense arrays of float32."""
    data, at = path.read_bytes(), 0

    def take(layout: str) -> tuple[Any, ...]:
        nonlocal at
        values = struct.unpack_from("<" + layout, data, at)
        at += struct.calcsize("<" + layout)
        return values

    arrays = []
    _magic, _reserved, count = take("3Q")
    for _ in range(count):
        _magic, _storage, rank = take("I2i")
        *shape, _device, _index, dtype = take(f"{rank}q3i")
        if dtype != 0:
            raise ValueError(f"{path}: expected float32, but found dtype {dtype}")
        arrays.append(np.frombuffer(data, np.float32, math.prod(shape), at).reshape(shape).copy())
        at += arrays[-1].nbytes
    return arrays


class Case:
    """The model has one input, named "data"."""

    def __init__(self, folder: Path, symbol: str = "model-symbol.json") -> None:
        self.folder = folder
        self.symbol = folder / symbol
        self.params = folder / symbol.replace("-symbol.json", "-0000.params")
        self.onnx = folder / "model.onnx"
        (self.input,) = read_arrays(folder / "inputs.nd")
        self.expected = read_arrays(folder / "outputs.nd")

    @property
    def detects(self) -> bool:
        """Whether the outputs are classes, scores and boxes."""
        return [o.shape[2:] for o in self.expected[:3]] == [(1,), (1,), (4,)]

    def fits(self, outputs: list[NDArray[Any]]) -> bool:
        return [(o.shape, o.dtype) for o in outputs] == [(o.shape, o.dtype) for o in self.expected]

    def relative_error(self, outputs: list[NDArray[Any]]) -> float:
        """Of the worst output. Of a detector only the scores count, since boxes swap places."""
        pairs = list(zip(outputs, self.expected))
        errors = [np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs]
        return float(errors[1] if self.detects else np.max(errors))

    def accepts(self, outputs: list[NDArray[Any]]) -> bool:
        if not self.fits(outputs):
            return False
        if self.detects:
            return self._accepts_detections(outputs)
        return all(
            np.allclose(got, want, 0, TOLERANCE * np.abs(want).max(), equal_nan=True)
            for got, want in zip(outputs, self.expected)
        )

    def _accepts_detections(self, outputs: list[NDArray[Any]]) -> bool:
        """Nearly equal scores may swap places, so rows are matched as a set. -1 is padding."""
        count = self.expected[0].size
        got, want = (
            np.hstack([o.reshape(count, -1) for o in arrays]) for arrays in (outputs, self.expected)
        )
        scales = [
            np.full(o.size // count, np.abs(o[o != -1]).max(initial=0)) for o in self.expected
        ]
        limits = 2 * TOLERANCE * np.concatenate(scales)
        real = want[want[:, 0] >= 0]
        missing = sum(not (np.abs(got - row) <= limits).all(1).any() for row in real)
        extra = (got[:, 0] >= 0).sum() - len(real)
        return bool(max(missing, extra) <= 0.05 * len(real))
