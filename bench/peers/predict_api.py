"""MXNet's C predict API through ctypes, for any library that exports it."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_uint32, c_void_p
from itertools import accumulate
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray

from .case import Case

Request = Callable[[], "list[NDArray[Any]]"]
Arrays = Mapping[str, "NDArray[Any]"]
CPU = (1, 0)


def call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if getattr(library, function)(*arguments) != 0:
        library.MXGetLastError.restype = c_char_p
        message = library.MXGetLastError().decode(errors="replace")
        raise RuntimeError(f"{function} of {library._name}: {' '.join(message.split())[-300:]}")


def describe(inputs: Arrays) -> tuple[object, ...]:
    """As arguments of create and reshape. Apart, so that a short call's time is not ctypes'."""
    extents = [extent for array in inputs.values() for extent in array.shape]
    return (
        len(inputs),
        (c_char_p * len(inputs))(*(name.encode() for name in inputs)),
        (c_uint32 * (len(inputs) + 1))(0, *accumulate(array.ndim for array in inputs.values())),
        (c_uint32 * len(extents))(*extents),
    )


def bind(
    library: ctypes.CDLL, handle: c_void_p, inputs: Arrays, outputs: list[NDArray[Any]]
) -> Request:
    """A function that copies `inputs` in, runs the model, and copies its results to `outputs`."""
    calls: list[tuple[Any, ...]] = [
        *(
            ("MXPredSetInput", name.encode(), a.ctypes.data_as(c_void_p), a.size)
            for name, a in inputs.items()
        ),
        ("MXPredForward",),
        *(
            ("MXPredGetOutput", i, a.ctypes.data_as(c_void_p), a.size)
            for i, a in enumerate(outputs)
        ),
    ]

    def request() -> list[NDArray[Any]]:
        for function, *arguments in calls:
            call(library, function, handle, *arguments)
        return outputs

    return request


class Predictors:
    """Makes and runs predictors of one model. Each of those serves one thread at a time."""

    def __init__(self, case: Case) -> None:
        self._symbol, self._params = case.symbol.read_bytes(), case.params.read_bytes()
        self._output_count = len(case.expected)

    def load(self, library: str) -> Predictors:
        self._library = ctypes.CDLL(library)
        return self

    def create(self, described: tuple[object, ...]) -> c_void_p:
        handle = c_void_p()
        model = self._symbol, self._params, len(self._params)
        call(self._library, "MXPredCreate", *model, *CPU, *described, byref(handle))
        return handle

    def reshape(self, old: c_void_p, described: tuple[object, ...]) -> c_void_p:
        handle = c_void_p()
        call(self._library, "MXPredReshape", *described, old, byref(handle))
        return handle

    def free(self, handle: c_void_p) -> None:
        call(self._library, "MXPredFree", handle)

    def bind(self, handle: c_void_p, data: NDArray[np.float32]) -> Request:
        outputs = [np.empty(self._shape(handle, i), np.float32) for i in range(self._output_count)]
        return bind(self._library, handle, {"data": data}, outputs)

    def start(self, data: NDArray[np.float32]) -> Request:
        """The same on a new predictor, which lives as long as the process."""
        return self.bind(self.create(describe({"data": data})), data)

    def _shape(self, handle: c_void_p, index: int) -> list[int]:
        extents, rank = POINTER(c_uint32)(), c_uint32()
        call(self._library, "MXPredGetOutputShape", handle, index, byref(extents), byref(rank))
        return extents[: rank.value]
