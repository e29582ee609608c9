"""Times opreg beside PyTorch with cuDNN, on ResNet-50 and BERT with the same random weights.

A request goes from an array on the host to an array on the host. PyTorch runs eagerly, with cuDNN's
autotuning and its own fused attention. Each engine has a process of its own, and their outputs
must agree. Without PyTorch, opreg is timed alone and compared with itself on the CPU.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import io
import json
import multiprocessing
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

Array = Any
Value = Any  # A tensor of PyTorch's, or an entry of a symbol.
Predict = Callable[[Array], Array]


def draw(name: str, shape: tuple[int, ...]) -> Array:
    """Weights under which activations keep their size. Vectors are between 0.5 and 1."""
    uniform = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32)
    if len(shape) == 1:
        return 0.5 + uniform / 2
    return (2 * uniform - 1) * np.float32(np.sqrt(3 / np.prod(shape[1:])))


class SymbolLayers:
    """Writes a network as MXNet would have saved it."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}

    def op(self, op: str, *inputs: Value, name: str = "", **attrs: Any) -> Value:
        name = name or f"node{len(self.nodes)}"
        texts = {key: str(value) for key, value in attrs.items()}
        self.nodes.append({"op": op, "name": name, "attrs": texts, "inputs": list(inputs)})
        return [len(self.nodes) - 1, 0, 0]

    def weight(self, name: str, *shape: int) -> Value:
        self.arrays[name] = draw(name, shape)
        return self.op("null", name=name)

    def convolve(self, name: str, x: Value, shape: tuple[int, int, int], stride: int) -> Value:
        filters, channels, side = shape
        weight = self.weight(name, filters, channels, side, side)
        attrs: dict[str, Any] = {"kernel": (side, side), "num_filter": filters, "no_bias": True}
        x = self.op("Convolution", x, weight, stride=(stride,) * 2, pad=(side // 2,) * 2, **attrs)
        terms = [self.weight(f"{name}.{i}", filters) for i in range(4)]
        return self.op("BatchNorm", x, *terms, fix_gamma=False, eps=1e-5)

    def dense(self, name: str, x: Value, rows: int, columns: int) -> Value:
        terms = self.weight(name, rows, columns), self.weight(f"{name}.bias", rows)
        return self.op("FullyConnected", x, *terms, num_hidden=rows, flatten=False)

    def normalize(self, name: str, x: Value, width: int) -> Value:
        return self.op("LayerNorm", x, *(self.weight(f"{name}.{i}", width) for i in range(2)))

    def embed(self, name: str, x: Value, rows: int, width: int) -> Value:
        table = self.weight(name, rows, width)
        return self.op("Embedding", x, table, input_dim=rows, output_dim=width)

    def attend(self, projections: list[Value], heads: int, width: int) -> Value:
        def split(x: Value) -> Value:
            x = self.op("Reshape", x, shape=(0, 0, heads, -1))
            return self.op("transpose", x, axes=(0, 2, 1, 3))

        queries, keys, values = map(split, projections)
        scores = self.op("batch_dot", queries, keys, transpose_b=True)
        shares = self.op("softmax", self.op("_div_scalar", scores, scalar=(width / heads) ** 0.5))
        joined = self.op("transpose", self.op("batch_dot", shares, values), axes=(0, 2, 1, 3))
        return self.op("Reshape", joined, shape=(0, 0, -1))

    def add(self, a: Value, b: Value) -> Value:
        return self.op("elemwise_add", a, b)

    def relu(self, x: Value) -> Value:
        return self.op("Activation", x, act_type="relu")

    def gelu(self, x: Value) -> Value:
        return self.op("LeakyReLU", x, act_type="gelu")

    def max_pool(self, x: Value) -> Value:
        return self.op("Pooling", x, kernel=(3, 3), stride=(2, 2), pad=(1, 1))

    def average(self, x: Value) -> Value:
        return self.op("Flatten", self.op("Pooling", x, pool_type="avg", global_pool=True))


class TorchLayers:
    """Computes the same layers."""

    def __init__(self, device: str) -> None:
        import torch

        @functools.cache
        def weight(name: str, *shape: int) -> Value:
            return torch.from_numpy(draw(name, shape)).to(device)

        self.weight = weight
        self.f = torch.nn.functional

    def convolve(self, name: str, x: Value, shape: tuple[int, int, int], stride: int) -> Value:
        filters, channels, side = shape
        x = self.f.conv2d(
            x, self.weight(name, filters, channels, side, side), None, stride, side // 2
        )
        gamma, beta, mean, variance = (self.weight(f"{name}.{i}", filters) for i in range(4))
        return self.f.batch_norm(x, mean, variance, gamma, beta)

    def dense(self, name: str, x: Value, rows: int, columns: int) -> Value:
        return self.f.linear(x, self.weight(name, rows, columns), self.weight(f"{name}.bias", rows))

    def normalize(self, name: str, x: Value, width: int) -> Value:
        return self.f.layer_norm(
            x, (width,), *(self.weight(f"{name}.{i}", width) for i in range(2))
        )

    def embed(self, name: str, x: Value, rows: int, width: int) -> Value:
        return self.f.embedding(x.long(), self.weight(name, rows, width))

    def attend(self, projections: list[Value], heads: int, width: int) -> Value:
        split = (x.unflatten(2, (heads, width // heads)).transpose(1, 2) for x in projections)
        return self.f.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)

    def add(self, a: Value, b: Value) -> Value:
        return a.add_(b)

    def relu(self, x: Value) -> Value:
        return x.relu_()

    def gelu(self, x: Value) -> Value:
        return self.f.gelu(x)

    def max_pool(self, x: Value) -> Value:
        return self.f.max_pool2d(x, 3, 2, 1)

    def average(self, x: Value) -> Value:
        return x.mean((2, 3))


def resnet50(layers: SymbolLayers | TorchLayers, x: Value) -> Value:
    x = layers.max_pool(layers.relu(layers.convolve("stem", x, (64, 3, 7), 2)))
    channels = 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        for block in range(blocks):
            name = f"{stage}.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            y = layers.relu(layers.convolve(f"{name}.a", x, (width, channels, 1), stride))
            y = layers.relu(layers.convolve(f"{name}.b", y, (width, width, 3), 1))
            y = layers.convolve(f"{name}.c", y, (4 * width, width, 1), 1)
            if block == 0:
                x = layers.convolve(f"{name}.shortcut", x, (4 * width, channels, 1), stride)
            x = layers.relu(layers.add(y, x))
            channels = 4 * width
    return layers.dense("classes", layers.average(x), 1000, channels)


def bert(layers: SymbolLayers | TorchLayers, x: Value) -> Value:
    """The twelve layers of BERT-base, with a head that tags words."""
    width = 768
    x = layers.normalize("words.norm", layers.embed("words", x, 30522, width), width)
    for i in range(12):
        y = layers.attend([layers.dense(f"{i}.{p}", x, width, width) for p in "qkv"], 12, width)
        y = layers.dense(f"{i}.out", y, width, width)
        x = layers.normalize(f"{i}.first", layers.add(y, x), width)
        y = layers.gelu(layers.dense(f"{i}.up", x, 4 * width, width))
        y = layers.dense(f"{i}.down", y, width, 4 * width)
        x = layers.normalize(f"{i}.second", layers.add(y, x), width)
    return layers.dense("tags", x, 9, width)


class Case(NamedTuple):
    network: Callable[[Any, Value], Value]
    shape: tuple[int, ...]
    tf32: bool

    def make_input(self) -> Array:
        uniform = np.random.default_rng(0).random(self.shape, np.float32)
        return np.floor(uniform * 30000) if self.network is bert else uniform


@functools.cache
def save(network: Callable[[Any, Value], Value]) -> tuple[str, bytes]:
    layers = SymbolLayers()
    head = network(layers, layers.op("null", name="data"))
    version = {"mxnet_version": ["int", 10901]}
    symbol = {"nodes": layers.nodes, "arg_nodes": [], "heads": [head], "attrs": version}
    params = io.BytesIO()
    np.savez(params, **layers.arrays)
    return json.dumps(symbol), params.getvalue()


def load_opreg(case: Case, device: str) -> Predict:
    import opreg

    symbol, params = save(case.network)
    model = opreg.Model(symbol=symbol, params=params, devices=device, allow_tf32=case.tf32)
    return lambda data: model.run(data)[0]


def load_torch(case: Case, device: str) -> Predict:
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = case.tf32
    place = device.replace("gpu", "cuda")
    layers = TorchLayers(place)

    def predict(data: Array) -> Array:
        with torch.inference_mode():
            return case.network(layers, torch.from_numpy(data).to(place)).cpu().numpy()

    return predict


def measure(
    load: Callable[[Case, str], Predict], case: Case, device: str, seconds: float
) -> tuple[float, Array]:
    """The median time of a request, and its output."""
    predict, data = load(case, device), case.make_input()
    output = predict(data)
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        predict(data)
        times.append(time.perf_counter() - start)
    return statistics.median(times or [float("nan")]), output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu:0")
    parser.add_argument("--seconds", type=float, default=2, help="for each engine and case")
    args = parser.parse_args()
    has_torch = importlib.util.find_spec("torch") is not None
    peer = (load_torch, args.device, args.seconds) if has_torch else (load_opreg, "cpu", 0)
    if not has_torch:
        print("PyTorch is not installed, so there is nothing to compare the times with.")

    shapes = [(resnet50, (1, 3, 224, 224)), (resnet50, (32, 3, 224, 224)), (bert, (1, 128))]
    modes = (False,) if args.device == "cpu" else (False, True)
    cases = [Case(network, shape, tf32) for tf32 in modes for network, shape in shapes]
    print(f"{args.device:<20} {'opreg ms':>9} {'PyTorch ms':>11} {'ratio':>6} {'difference':>11}")
    all_agree = True
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as ours, ProcessPoolExecutor(1, spawn) as theirs:
        for case in cases:
            own, output = ours.submit(measure, load_opreg, case, args.device, args.seconds).result()
            other, expected = theirs.submit(measure, peer[0], case, *peer[1:]).result()
            difference = np.abs(output - expected).max() / np.abs(expected).max()
            agrees = bool(difference < (2e-2 if case.tf32 else 2e-4))
            all_agree = all_agree and agrees
            name = f"{case.network.__name__} x{case.shape[0]}{' TF32' if case.tf32 else ''}"
            print(
                f"{name:<20} {1000 * own:9.2f} {1000 * other:11.2f} {own / other:6.2f} "
                f"{difference:11.1e}{'' if agrees else '  WRONG'}",
                flush=True,
            )
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
