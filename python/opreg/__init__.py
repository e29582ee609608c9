"""Runs MXNet models on NumPy arrays, from any number of threads.

model = opreg.Model("resnet18")
(scores,) = model.run(image)
"""

from ._arrays import load_arrays
from ._errors import (
    Cancelled,
    DeadlineExceeded,
    DeviceFailed,
    DeviceOutOfMemory,
    Error,
    MemoryLimitExceeded,
)
from ._model import Cancellation, Counters, Model, StepTime
from ._native import library as _library
from ._operators import Operator, load_plugin, register_operator
from ._quantize import Costs, QuantizeReport, quantize
from ._tensors import TensorInfo

__all__ = [
    "Cancellation",
    "Cancelled",
    "Costs",
    "Counters",
    "DeadlineExceeded",
    "DeviceFailed",
    "DeviceOutOfMemory",
    "Error",
    "MemoryLimitExceeded",
    "Model",
    "Operator",
    "QuantizeReport",
    "StepTime",
    "TensorInfo",
    "load_arrays",
    "load_plugin",
    "quantize",
    "register_operator",
]
__version__: str = _library.OpregGetVersion().decode()
