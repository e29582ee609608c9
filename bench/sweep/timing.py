"""One case in both libraries, through the predict API and with the copies in and out."""

from __future__ import annotations

import ctypes
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from ctypes import byref, c_char_p, c_int, c_uint32, c_void_p
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

from .cases import Case
from .layers import Inputs

DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64"]  # By their codes.
LEAST_ROUNDS, LEAST_SECONDS = 3, 0.06
TOLERANCE = 2e-3  # Of the norm of an output.


@dataclass(frozen=True)
class Model:
    symbol: bytes
    params: bytes
    inputs: Mapping[str, NDArray[Any]]
    outputs: Sequence[tuple[tuple[int, ...], Any]]  # Shapes and dtypes.


@dataclass(frozen=True)
class Result:
    opreg_ms: float
    mxnet_ms: float
    ratio: float  # The median over the rounds, whose two turns meet the same noise.
    agrees: bool


def make_model(case: Case, scale: int) -> Model:
    x = Inputs()
    symbol = case(x, scale)
    shapes, out_shapes, aux_shapes = symbol.infer_shape(**{k: v.shape for k, v in x.arrays.items()})
    dtypes, out_dtypes, aux_dtypes = symbol.infer_type()
    weights = {
        f"arg:{name}": mx.nd.array(0.05 * x.rng.standard_normal(shape, np.float32), dtype=dtype)
        for name, shape, dtype in zip(symbol.list_arguments(), shapes, dtypes)
        if name not in x.arrays
    }
    for name, shape, dtype in zip(symbol.list_auxiliary_states(), aux_shapes, aux_dtypes):
        weights[f"aux:{name}"] = mx.nd.ones(shape, dtype=dtype)
    with tempfile.NamedTemporaryFile() as file:
        mx.nd.save(file.name, weights)
        params = Path(file.name).read_bytes()
    return Model(symbol.tojson().encode(), params, x.arrays, list(zip(out_shapes, out_dtypes)))


class Predictor:
    """Serves one thread at a time."""

    def __init__(self, library: ctypes.CDLL, model: Model) -> None:
        self._library, self._handle = library, c_void_p()
        arrays, count = model.inputs.values(), len(model.inputs)
        names = (c_char_p * count)(*(name.encode() for name in model.inputs))
        starts = (c_uint32 * (count + 1))(0, *accumulate(a.ndim for a in arrays))
        extents = (c_uint32 * starts[count])(*(extent for a in arrays for extent in a.shape))
        dtypes = (c_int * count)(*(DTYPES.index(a.dtype.name) for a in arrays))
        self._call(
            "MXPredCreateEx",
            *(model.symbol, model.params, len(model.params), 1, 0),
            *(count, names, starts, extents, count, names, dtypes, byref(self._handle)),
        )
        self.outputs = [np.empty(shape, dtype) for shape, dtype in model.outputs]
        self._calls: list[tuple[Any, ...]] = [
            *(
                ("MXPredSetInput", k, c_void_p(a.ctypes.data), a.size)
                for k, a in zip(names, arrays)
            ),
            ("MXPredForward",),
            *(
                ("MXPredGetOutput", index, c_void_p(a.ctypes.data), a.size)
                for index, a in enumerate(self.outputs)
            ),
        ]

    def close(self) -> None:
        self._call("MXPredFree", self._handle)

    def milliseconds(self) -> float:
        start = time.perf_counter()
        for function, *arguments in self._calls:
            self._call(function, self._handle, *arguments)
        return 1000 * (time.perf_counter() - start)

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments) != 0:
            self._library.MXGetLastError.restype = c_char_p
            message = self._library.MXGetLastError().decode(errors="replace")
            raise RuntimeError(f"{self._library._name}: {' '.join(message.split())[-300:]}")


def are_close(got: NDArray[Any], want: NDArray[Any]) -> bool:
    sample = slice(None, None, 1 + want.size // 50_000)
    got, want = (array.ravel()[sample].astype("float64") for array in (got, want))
    return bool(np.linalg.norm(got - want) <= TOLERANCE * np.linalg.norm(want))


def race(opreg: ctypes.CDLL, mxnet: ctypes.CDLL, model: Model) -> Result:
    with closing(Predictor(opreg, model)) as ours, closing(Predictor(mxnet, model)) as theirs:
        ours.milliseconds()
        theirs.milliseconds()
        rounds: list[tuple[float, float]] = []
        end = time.perf_counter() + LEAST_SECONDS
        while len(rounds) < LEAST_ROUNDS or time.perf_counter() < end:
            rounds.append((ours.milliseconds(), theirs.milliseconds()))
        return Result(
            statistics.median(a for a, _ in rounds),
            statistics.median(b for _, b in rounds),
            statistics.median(a / b for a, b in rounds),
            all(map(are_close, ours.outputs, theirs.outputs)),
        )
