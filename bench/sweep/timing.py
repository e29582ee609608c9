"""One case in both libraries, through the predict API and with the copies in and out."""

from __future__ import annotations

import ctypes
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from ctypes import byref, c_int, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

from ..peers.predict_api import CPU, bind, call, describe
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
        count, names, starts, extents = describe(model.inputs)
        codes = [DTYPES.index(array.dtype.name) for array in model.inputs.values()]
        call(
            library,
            "MXPredCreateEx",
            *(model.symbol, model.params, len(model.params), *CPU),
            *(count, names, starts, extents),
            *(count, names, (c_int * len(codes))(*codes), byref(self._handle)),
        )
        self.outputs = [np.empty(shape, dtype) for shape, dtype in model.outputs]
        self._request = bind(library, self._handle, model.inputs, self.outputs)

    def close(self) -> None:
        call(self._library, "MXPredFree", self._handle)

    def milliseconds(self) -> float:
        start = time.perf_counter()
        self._request()
        return 1000 * (time.perf_counter() - start)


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
