"""MXNet's C predict API through ctypes, for any library that exports it."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_uint32, c_void_p
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray

from .case import Case

Request = Callable[[], "list[NDArray[Any]]"]
CPU = (1, 0)


def describe_input(shape: Sequence[int]) -> tuple[object, ...]:
    """As arguments of create and reshape. Apart, so that a short call's time is not ctypes'."""
    return (
        1,
        (c_char_p * 1)(b"data"),
        (c_uint32 * 2)(0, len(shape)),
        (c_uint32 * len(shape))(*shape),
    )


class Predictors:
    """Makes and runs predictors of one model. Each of those serves one thread at a time."""

    def __init__(self, case: Case) -> None:
        self._symbol, self._params = case.symbol.read_bytes(), case.params.read_bytes()
        self._output_count = len(case.expected)

    def load(self, library: str) -> Predictors:
        self._library = ctypes.CDLL(library)
        self._library.MXGetLastError.restype = c_char_p
        return self

    def create(self, described: tuple[object, ...]) -> c_void_p:
        handle = c_void_p()
        model = self._symbol, self._params, len(self._params)
        self._call("MXPredCreate", *model, *CPU, *described, byref(handle))
        return handle

    def reshape(self, old: c_void_p, described: tuple[object, ...]) -> c_void_p:
        handle = c_void_p()
        self._call("MXPredReshape", *described, old, byref(handle))
        return handle

    def free(self, handle: c_void_p) -> None:
        self._call("MXPredFree", handle)

    def bind(self, handle: c_void_p, data: NDArray[np.float32]) -> Request:
        """A function that copies `data` in, runs the model, and copies the outputs out."""
        outputs = [np.empty(self._shape(handle, i), np.float32) for i in range(self._output_count)]
        calls: list[tuple[Any, ...]] = [
            ("MXPredSetInput", b"data", data.ctypes.data_as(c_void_p), data.size),
            ("MXPredForward",),
        ]
        for index, output in enumerate(outputs):
            calls.append(("MXPredGetOutput", index, output.ctypes.data_as(c_void_p), output.size))

        def request() -> list[NDArray[Any]]:
            for function, *arguments in calls:
                self._call(function, handle, *arguments)
            return outputs

        return request

    def start(self, data: NDArray[np.float32]) -> Request:
        """The same on a new predictor, which lives as long as the process."""
        return self.bind(self.create(describe_input(data.shape)), data)

    def _shape(self, handle: c_void_p, index: int) -> list[int]:
        extents, rank = POINTER(c_uint32)(), c_uint32()
        self._call("MXPredGetOutputShape", handle, index, byref(extents), byref(rank))
        return extents[: rank.value]

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments) != 0:
            message = self._library.MXGetLastError().decode(errors="replace")
            raise RuntimeError(f"{function}: {message}")
