"""Reads MXNet's files of arrays."""

from __future__ import annotations

import os
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import decode, encode, library
from ._tensors import BFLOAT16, dtype_of, widen_bfloat16


def load_arrays(source: str | os.PathLike[str] | bytes) -> Any:
    """The arrays of a .params or .nd file, or of its contents, as mx.nd.load gives them.

    Returns a dict if the file has names, which keep their "arg:" and "aux:", and else a list.
    Sparse arrays come dense, bfloat16 comes as float32, and an array without data as None.
    """
    count, handles = c_uint32(), POINTER(c_void_p)()
    num_names, texts = c_uint32(), POINTER(c_char_p)()
    results = byref(count), byref(handles), byref(num_names), byref(texts)
    if isinstance(source, (str, os.PathLike)):
        library.MXNDArrayLoad(encode(os.fsdecode(source)), *results)
    else:
        contents = bytes(memoryview(source))
        library.MXNDArrayLoadFromBuffer(contents, c_size_t(len(contents)), *results)
    # Both lists last only until the next call.
    unread = [c_void_p(handle) for handle in handles[: count.value]][::-1]
    names = [decode(text) for text in texts[: num_names.value]]
    arrays = []
    try:
        while unread:  # Only one at a time is in memory twice.
            arrays.append(copy_of(unread[-1]))
            library.MXNDArrayFree(unread.pop())
    finally:
        for handle in unread:
            library.MXNDArrayFree(handle)
    return dict(zip(names, arrays)) if names else arrays


def describe_handle(handle: c_void_p) -> tuple[list[int], int]:
    """The shape of one of the library's arrays, and the code of its dtype."""
    rank, extents, code = c_int(), POINTER(c_int64)(), c_int()
    library.MXNDArrayGetShapeEx64(handle, byref(rank), byref(extents))
    library.MXNDArrayGetDType(handle, byref(code))
    return extents[: max(rank.value, 0)], code.value


def copy_of(handle: c_void_p) -> NDArray[Any] | None:
    shape, code = describe_handle(handle)
    if code < 0:
        return None
    array = np.empty(shape, np.uint16 if code == BFLOAT16 else dtype_of(code))
    library.MXNDArraySyncCopyToCPU(handle, c_void_p(array.ctypes.data), c_size_t(array.size))
    return widen_bfloat16(array) if code == BFLOAT16 else array
