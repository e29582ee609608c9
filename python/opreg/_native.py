"""opreg/c_api.h for ctypes, which releases the GIL for each call."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ._errors import (
    Cancelled,
    DeadlineExceeded,
    DeviceFailed,
    DeviceOutOfMemory,
    Error,
    MemoryLimitExceeded,
)

MAX_RANK = 12
GPU = 1


class Device(ctypes.Structure):
    _fields_ = (("type", c_int32), ("index", c_int32))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("device", Device),
        ("owner", c_void_p),
    )


class Stream(ctypes.Structure):
    _fields_ = (("native_handle", c_void_p), ("owner", c_void_p))


class LoadOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("devices", POINTER(Device)),
        ("num_devices", c_size_t),
        ("inputs", POINTER(Tensor)),
        ("num_inputs", c_size_t),
        ("outputs", POINTER(c_char_p)),
        ("num_outputs", c_size_t),
        ("threads", c_int32),
        ("allow_tf32", c_int32),
        ("memory_limit", c_int64),
        ("precision", c_int32),
    )


class StepTime(ctypes.Structure):
    _fields_ = (
        ("node", c_char_p),
        ("op", c_char_p),
        ("kernel", c_char_p),
        ("flops", c_double),
        ("nanoseconds", c_int64),
    )


class Profile(ctypes.Structure):
    _fields_ = (("steps", POINTER(StepTime)), ("num_steps", c_size_t))


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("timeout_ns", c_int64),
        ("cancellation", c_void_p),
        ("profile", POINTER(POINTER(Profile))),
        ("threads", c_int64),
        ("stream", POINTER(Stream)),
    )


class Sample(ctypes.Structure):
    _fields_ = (("inputs", POINTER(Tensor)), ("num_inputs", c_size_t))


Progress = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_int64, c_int64)


class QuantizeOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("tolerance", c_double),
        ("parameters", c_char_p),
        ("progress", Progress),
        ("context", c_void_p),
        ("outputs", POINTER(c_char_p)),
        ("num_outputs", c_size_t),
        ("keep_float", POINTER(c_char_p)),
        ("num_keep_float", c_size_t),
    )


class FloatLayer(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("reason", c_char_p))


class ModelCosts(ctypes.Structure):
    _fields_ = (("file_bytes", c_int64), ("weight_bytes", c_int64), ("seconds", c_double))


class QuantizeReport(ctypes.Structure):
    _fields_ = (
        ("symbol_file", c_char_p),
        ("parameter_file", c_char_p),
        ("samples", c_int64),
        ("held_out", c_int64),
        ("int8_layers", c_int64),
        ("float_layers", POINTER(FloatLayer)),
        ("num_float_layers", c_size_t),
        ("has_dynamic_ranges", c_int32),
        ("before", ModelCosts),
        ("after", ModelCosts),
        ("error", c_double),
        ("agreement", c_double),
    )


def encode(text: str) -> bytes:
    if "\0" in text:
        raise Error(f"{text!r} has a NUL character")
    return text.encode(errors="surrogateescape")


def encode_all(names: str | Sequence[str]) -> tuple[Any, int]:
    """An array of C strings, and its length."""
    texts = [encode(name) for name in ([names] if isinstance(names, str) else names)]
    return (c_char_p * len(texts))(*texts), len(texts)


def decode(text: bytes) -> str:
    """Names in a model file need not be UTF-8."""
    return text.decode(errors="surrogateescape")


def clamp(number: int, bits: int = 64) -> int:
    """The nearest signed integer of that width. ctypes would drop the high bits."""
    return max(-(1 << bits - 1), min(number, (1 << bits - 1) - 1))


_ERRORS = {
    -2: Cancelled,
    -3: DeadlineExceeded,
    -4: MemoryLimitExceeded,
    -5: MemoryError,
    -6: DeviceOutOfMemory,
    -7: DeviceFailed,
}


def _raise_on_failure(status: Any, *_: Any) -> Any:
    del _  # The traceback would keep a closed model alive.
    if status != 0:
        message = library.OpregGetLastError().decode(errors="replace")
        raise _ERRORS.get(status, Error)(message)


def _open() -> ctypes.CDLL:
    if path := os.environ.get("OPREG_LIBRARY"):
        return ctypes.CDLL(path)
    soname = "libopreg.so.0"
    try:  # A process has one opreg, and the shim of another installation may have come first.
        return ctypes.CDLL(soname, os.RTLD_NOLOAD)
    except OSError:
        return ctypes.CDLL(str(Path(__file__).parent / "lib" / soname))


def _load() -> ctypes.CDLL:
    try:
        loaded = _open()
    except OSError as error:
        raise ImportError(
            f"cannot load opreg's library ({error}); install the package with pip, "
            "or set OPREG_LIBRARY to the path of a libopreg.so"
        ) from error

    handle_out, tensors = POINTER(c_void_p), (POINTER(Tensor), c_size_t)
    with_status: dict[str, tuple[Any, ...]] = {
        "DeviceParse": (c_char_p, POINTER(Device)),
        "TensorFromDLPack": (c_char_p, c_void_p, POINTER(Tensor)),
        "StreamTake": (POINTER(Device), POINTER(Stream)),
        "StreamFinish": (POINTER(Stream),),
        "CancellationCreate": (handle_out,),
        "CancellationRequest": (c_void_p,),
        "ModelLoadCheckpoint": (c_char_p, c_int64, c_char_p, POINTER(LoadOptions), handle_out),
        "ModelFromMemory": (*(c_char_p, c_size_t) * 2, POINTER(LoadOptions), handle_out),
        "ModelGetInputs": (c_void_p, POINTER(POINTER(Tensor)), POINTER(c_size_t)),
        "ModelGetOutputs": (c_void_p, POINTER(POINTER(Tensor)), POINTER(c_size_t)),
        "ModelGetDevices": (c_void_p, POINTER(POINTER(Device)), POINTER(c_size_t)),
        "ModelInferOutputs": (c_void_p, *tensors, *tensors),
        "ModelWarmUp": (c_void_p, *tensors),
        "ModelRun": (c_void_p, *tensors, *tensors, POINTER(RunOptions)),
        "ModelRunInto": (c_void_p, *tensors, *tensors, POINTER(RunOptions)),
        "ModelCount": (c_void_p, c_int, POINTER(Device), POINTER(c_int64)),
        "ModelReleaseMemory": (c_void_p,),
        "LoadPlugin": (c_char_p,),
        "Quantize": (
            *(c_char_p, POINTER(Sample), c_size_t, c_char_p),
            *(POINTER(QuantizeOptions), POINTER(POINTER(QuantizeReport))),
        ),
    }
    for name, arguments in with_status.items():
        function = getattr(loaded, "Opreg" + name)
        function.argtypes, function.errcheck = arguments, _raise_on_failure
    for name in (
        *("GetShapeEx64", "GetDType", "Load", "LoadFromBuffer"),
        *("SyncCopyToCPU", "SyncCopyFromCPU"),
    ):
        getattr(loaded, "MXNDArray" + name).errcheck = _raise_on_failure
    loaded.MXCustomOpRegister.errcheck = _raise_on_failure
    for name in ("Tensor", "Profile", "Cancellation", "Model", "QuantizeReport"):
        function = getattr(loaded, f"Opreg{name}Free")
        function.argtypes, function.restype = (c_void_p,), None
    loaded.OpregGetLastError.restype = loaded.OpregGetVersion.restype = c_char_p
    return loaded


library = _load()
