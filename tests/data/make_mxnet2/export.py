"""Turns a function into a case, by way of Gluon's export."""

import base64
import json
import struct
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy
from mxnet.contrib.quantization import quantize_net
from mxnet.gluon.block import _flatten

Tensor = Any
NO_PARAMETERS = struct.pack("<4Q", 0x112, 0, 0, 0)
rng = numpy.random.RandomState(0)


def reals(*shape: int, low: float = -1, high: float = 1, dtype: str = "float32") -> Tensor:
    return mx.np.array(rng.uniform(low, high, shape), dtype=dtype)


def given(elements: Any, dtype: str = "int32") -> Tensor:
    return mx.np.array(elements, dtype=dtype)


@dataclass
class Case:
    """`function` gets the inputs, and then the layers."""

    name: str
    function: Callable[..., Any]
    inputs: Sequence[Tensor]
    layers: Sequence[Any] = ()
    fused: bool = False  # By optimize_for, for oneDNN.
    int8: dict[str, str] = field(default_factory=dict)  # The arguments of quantize_net, if any.
    saturates: bool = False  # As MXNet's int8 sums do without VNNI. The float outputs judge then.


class Block(mx.gluon.HybridBlock):  # type: ignore[misc]
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.function = case.function
        self.layers = mx.gluon.nn.HybridSequential()
        self.layers.add(*case.layers)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs, *self.layers)


def pack(array: Any) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": data}


def run(block: Any, inputs: Sequence[Tensor]) -> list[Any]:
    return [output.asnumpy() for output in _flatten(block(*inputs), "outputs")[0]]


def without_hints(node: dict[str, Any]) -> dict[str, Any]:
    """Drops what only training and profiling read, which would be half of the file."""
    hints = ("__init__", "__lr_mult__", "__wd_mult__", "__profiler_scope__", "__storage_type__")
    return {key: value for key, value in node.items() if key not in hints}


def export(case: Case) -> dict[str, Any]:
    block = Block(case)
    block.initialize(mx.init.Uniform(0.5))
    block(*case.inputs)
    for name, parameter in block.collect_params().items():
        bounds = (0.5, 1.5) if name.endswith(("gamma", "var")) else (-0.5, 0.5)
        parameter.set_data(mx.np.array(rng.uniform(*bounds, parameter.shape)))
    block.hybridize()
    outputs = run(block, case.inputs)
    rtol, atol = (1e-4, 1e-5) if all(y.dtype.kind == "f" for y in outputs) else (0, 0)
    if case.fused:
        block.optimize_for(*case.inputs, backend="ONEDNN")
        outputs = run(block, case.inputs)
    if case.int8:
        samples = mx.gluon.data.ArrayDataset(*case.inputs)
        loader = mx.gluon.data.DataLoader(samples, batch_size=len(samples))
        block = quantize_net(block, calib_mode="naive", calib_data=loader, **case.int8)
        block.hybridize()
        rounded = run(block, case.inputs)
        outputs = outputs if case.saturates else rounded
        rtol, atol = 0, round(0.05 * max(float(abs(y).max()) for y in outputs), 4)
    with tempfile.TemporaryDirectory() as folder:
        block.export(folder + "/model", remove_amp_cast=False)
        text = Path(folder, "model-symbol.json").read_text()
        weights = Path(folder, "model-0000.params")
        parameters = weights.read_bytes() if weights.exists() else NO_PARAMETERS
    symbol = json.loads(text, object_hook=without_hints)
    used = {node["name"] for node in symbol["nodes"]}
    names = [variable.name for variable in block._cached_graph[0]]
    return {
        "name": "mxnet2/" + case.name,
        "symbol": symbol,
        "params": base64.b64encode(parameters).decode(),
        "inputs": {n: pack(x.asnumpy()) for n, x in zip(names, case.inputs) if n in used},
        "outputs": [pack(y) for y in outputs],
        "rtol": rtol,
        "atol": atol,
    }
