"""The consumer's side of DLPack's Python protocol."""

from __future__ import annotations

import ctypes
from typing import Any

from . import _native
from ._errors import Error
from ._native import encode, library

_VERSION = (1, 0)
_CUDA = 2
_READ_ONLY, _IS_COPIED = 1, 2
_VERSIONED, _LEGACY = b"dltensor_versioned", b"dltensor"

# Prototypes of our own, since other modules share the attributes of ctypes.pythonapi.
_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Header(ctypes.Structure):
    """What comes before the DLTensor in a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def _export(producer: Any, **stream: int) -> object:
    """Falls back on the protocol's older forms, whose producers refuse the newer keywords."""
    for keywords in {**stream, "max_version": _VERSION}, stream:
        try:
            return producer.__dlpack__(**keywords)
        except TypeError:
            if not keywords:
                raise
    return producer.__dlpack__()


def _export_ready(producer: Any, callers_stream: int | None) -> object:
    """A capsule on whose tensor no work is pending, but for what that stream waits for."""
    locate = getattr(producer, "__dlpack_device__", None)
    device_type, index = locate() if locate else (None, 0)
    if device_type != _CUDA:
        return _export(producer)
    if callers_stream is not None:
        return _export(producer, stream=callers_stream or 1)  # DLPack's name for CUDA's stream 0.
    stream = _native.Stream()
    try:
        library.OpregStreamTake(_native.Device(_native.GPU, index), stream)
        return _export(producer, stream=stream.native_handle)
    finally:
        library.OpregStreamFinish(stream)


def _find_tensor(name: str, capsule: object) -> tuple[int, int]:
    """The address of the DLTensor, and its flags."""
    if _is_capsule(capsule, _LEGACY):
        return _open_capsule(capsule, _LEGACY), 0
    if not _is_capsule(capsule, _VERSIONED):
        raise Error(f"tensor {name!r}: __dlpack__ gave {capsule!r}, and no unused DLPack capsule")
    address = _open_capsule(capsule, _VERSIONED)
    header = _Header.from_address(address)
    if header.major != _VERSION[0]:
        raise Error(
            f"tensor {name!r} is in DLPack {header.major}.{header.minor}, "
            f"but version {_VERSION[0]} was asked for"
        )
    return address + ctypes.sizeof(_Header), header.flags


def borrow(
    name: str, producer: Any, stream: int | None, *, writable: bool
) -> tuple[_native.Tensor, object]:
    """A view of the producer's memory, and the capsule that keeps that alive.

    The capsule is not marked as used, so it releases the tensor itself.
    """
    capsule = _export_ready(producer, stream)
    address, flags = _find_tensor(name, capsule)
    if writable and flags & _READ_ONLY:
        raise Error(f"the tensor for output {name!r} is read-only")
    if writable and flags & _IS_COPIED:
        raise Error(f"the tensor for output {name!r} cannot be written in place: it gave a copy")
    tensor = _native.Tensor()
    library.OpregTensorFromDLPack(encode(name), address, tensor)
    tensor.name = encode(name)  # Now it keeps the bytes alive.
    return tensor, capsule
