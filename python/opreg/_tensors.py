"""Between arrays and the library's tensors."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _dlpack, _native
from ._errors import Error
from ._native import clamp, decode, encode, library

ShapeLike = Sequence[Optional[int]]

BFLOAT16 = 12
_NAMES = dict(
    enumerate(("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"))
)
_DTYPES = {code: np.dtype(name) for code, name in _NAMES.items()}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_NAMES[BFLOAT16] = "bfloat16"


class TensorInfo(NamedTuple):
    """An input or an output. None stands for what is not known: an extent, the rank, the dtype."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: str | None


def read_info(tensor: _native.Tensor) -> TensorInfo:
    extents = tuple(None if n < 0 else n for n in tensor.shape[: max(tensor.rank, 0)])
    shape = None if tensor.rank < 0 else extents
    return TensorInfo(decode(tensor.name), shape, _NAMES.get(tensor.dtype))


def dtype_of(code: int) -> np.dtype[Any]:
    if code not in _DTYPES:
        raise Error(f"NumPy has no {_NAMES[code]}")
    return _DTYPES[code]


def code_of(name: str, dtype: DTypeLike) -> int:
    if isinstance(dtype, str) and dtype == "bfloat16":
        return BFLOAT16
    code = _CODES.get(np.dtype(dtype))
    if code is None:
        raise Error(f"tensor {name!r} is {np.dtype(dtype)}, and not {', '.join(_NAMES.values())}")
    return code


def describe(name: str, shape: ShapeLike | None, dtype: DTypeLike | None) -> _native.Tensor:
    tensor = _native.Tensor(encode(name), None, -1 if dtype is None else code_of(name, dtype), -1)
    if shape is not None:
        if len(shape) > _native.MAX_RANK:
            raise Error(f"tensor {name!r} has {len(shape)} axes; the limit is {_native.MAX_RANK}")
        tensor.rank = len(shape)
        tensor.shape[: len(shape)] = [-1 if n is None else clamp(operator.index(n)) for n in shape]
    return tensor


def widen_bfloat16(bits: NDArray[Any]) -> NDArray[Any]:
    """NumPy has no bfloat16. It is the upper half of a float32."""
    wide = bits.astype(np.uint32)
    wide <<= np.uint32(16)
    return wide.view(np.float32)


def _convert(name: str, array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Floats may be rounded, but integers must keep their values."""
    if array.dtype.kind in "biu":
        with np.errstate(all="ignore"):
            converted: NDArray[Any] = array.astype(dtype, order="C")
            if np.array_equal(converted, array) and np.array_equal(
                converted.astype(array.dtype), array
            ):
                return converted
        raise Error(f"input {name!r} has integers that the model's {dtype} cannot hold")
    if array.dtype.kind == "f" and np.dtype(dtype).kind == "f":
        return array.astype(dtype, order="C")
    raise Error(f"input {name!r} is {array.dtype}, but the model takes {dtype}")


class Borrowed:
    """The tensors of one call, and the objects that keep their memory alive meanwhile."""

    def __init__(self, stream: int | None = None) -> None:
        self._stream = stream
        self._tensors: list[_native.Tensor] = []
        self._keep: list[object] = []

    def add_input(self, name: str, value: Any, dtype: str | None) -> None:
        if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
            self._add_dlpack(name, value, writable=False)
            return
        array = np.asarray(value)
        if dtype is not None and dtype != "bfloat16" and array.dtype != dtype:
            array = _convert(name, array, dtype)
        elif not (array.flags.c_contiguous and array.flags.aligned):
            array = array.copy(order="C")
        self._add_array(name, array)

    def add_output(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            if not (value.flags.c_contiguous and value.flags.writeable):
                raise Error(f"the array for output {name!r} must be contiguous and writable")
            self._add_array(name, value)
        elif hasattr(value, "__dlpack__"):
            self._add_dlpack(name, value, writable=True)
        else:
            raise TypeError(f"output {name!r} needs an array, not {type(value).__name__}")

    def arguments(self) -> tuple[ctypes.Array[_native.Tensor], int]:
        return (_native.Tensor * len(self._tensors))(*self._tensors), len(self._tensors)

    def _add_array(self, name: str, array: NDArray[Any]) -> None:
        tensor = describe(name, array.shape, array.dtype)
        tensor.data = array.ctypes.data
        self._tensors.append(tensor)
        self._keep.append(array)

    def _add_dlpack(self, name: str, value: Any, *, writable: bool) -> None:
        tensor, capsule = _dlpack.borrow(name, value, self._stream, writable=writable)
        self._tensors.append(tensor)
        self._keep.append(capsule)


class Owner:
    """Frees one output when the last array on it is gone."""

    def __init__(self, tensor: _native.Tensor) -> None:
        self._tensor = tensor
        # Module globals may be gone by the time that this is destroyed.
        self._free, self._address = library.OpregTensorFree, ctypes.addressof(tensor)

    def __del__(self) -> None:
        self._free(self._address)

    def __reduce__(self) -> Any:
        raise TypeError("copy the array, and not its base")

    def to_array(self) -> NDArray[Any]:
        tensor = self._tensor
        is_bfloat16 = tensor.dtype == BFLOAT16
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data, False),
            "shape": tuple(tensor.shape[: tensor.rank]),
            "typestr": "=u2" if is_bfloat16 else _DTYPES[tensor.dtype].str,
        }
        array: NDArray[Any] = np.asarray(self)
        return widen_bfloat16(array) if is_bfloat16 else array
