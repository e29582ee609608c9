"""Measures a GPU against opreg's targets, beside PyTorch with CUDA graphs.

Both engines get ResNet-50, MobileNet v2 and BERT with the same random weights, and their outputs
must agree. A request goes from an array on the host to an array on the host. PyTorch replays a
graph, with cuDNN's autotuning and its own fused attention, and in 16 bits its tensors are 16-bit
and channels-last. Without PyTorch, opreg is timed alone and compared with itself on the CPU.

"queued" is the time of a request among many that are queued at once with their tensors on the GPU,
so that the GPU is never idle. It stands for the time of the kernels, and needs PyTorch.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import io
import itertools
import json
import math
import multiprocessing
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

Array = Any
Value = Any  # A tensor of PyTorch's, or an entry of a symbol.


@functools.cache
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

    def convolve(
        self, name: str, x: Value, shape: tuple[int, int, int], stride: int, groups: int = 1
    ) -> Value:
        filters, channels, side = shape
        weight = self.weight(name, filters, channels // groups, side, side)
        attrs: dict[str, Any] = {"kernel": (side, side), "num_filter": filters, "no_bias": True}
        attrs["num_group"] = groups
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

    def relu6(self, x: Value) -> Value:
        return self.op("clip", x, a_min=0, a_max=6)

    def gelu(self, x: Value) -> Value:
        return self.op("LeakyReLU", x, act_type="gelu")

    def max_pool(self, x: Value) -> Value:
        return self.op("Pooling", x, kernel=(3, 3), stride=(2, 2), pad=(1, 1))

    def average(self, x: Value) -> Value:
        return self.op("Flatten", self.op("Pooling", x, pool_type="avg", global_pool=True))


class TorchLayers:
    """Computes the same layers."""

    def __init__(self, device: str, dtype: Any, channels_last: bool) -> None:
        import torch

        def convert(x: Value) -> Value:
            is_image = channels_last and x.dim() == 4
            layout = torch.channels_last if is_image else torch.preserve_format
            return x.to(device, dtype, memory_format=layout)

        @functools.cache
        def weight(name: str, *shape: int) -> Value:
            return convert(torch.from_numpy(draw(name, shape)))

        self.convert = convert
        self.weight = weight
        self.f = torch.nn.functional

    def convolve(
        self, name: str, x: Value, shape: tuple[int, int, int], stride: int, groups: int = 1
    ) -> Value:
        filters, channels, side = shape
        weight = self.weight(name, filters, channels // groups, side, side)
        x = self.f.conv2d(self.convert(x), weight, None, stride, side // 2, groups=groups)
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

    def relu6(self, x: Value) -> Value:
        return x.clamp_(0, 6)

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


def mobilenet_v2(layers: SymbolLayers | TorchLayers, x: Value) -> Value:
    x = layers.relu6(layers.convolve("first", x, (32, 3, 3), 2))
    channels = 32
    # The width of each stage, its blocks, and the stride of the first.
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for stage, (width, blocks, stride) in enumerate(stages):
        for block in range(blocks):
            name, wide, y = f"{stage}.{block}", channels * (6 if stage > 0 else 1), x
            if stage > 0:
                y = layers.relu6(layers.convolve(f"{name}.expand", y, (wide, channels, 1), 1))
            y = layers.convolve(f"{name}.each", y, (wide, wide, 3), 1 if block else stride, wide)
            y = layers.convolve(f"{name}.project", layers.relu6(y), (width, wide, 1), 1)
            x = layers.add(y, x) if block else y
            channels = width
    x = layers.relu6(layers.convolve("last", x, (1280, channels, 1), 1))
    return layers.dense("classes", layers.average(x), 1000, 1280)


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


NETWORKS = {network.__name__: network for network in (resnet50, mobilenet_v2, bert)}
# How far the engines may differ, as a share of the largest output.
TOLERANCES = {"float32": 2e-4, "tf32": 2e-2, "float16": 5e-2, "bfloat16": 2e-1}
MOST_OVERHEAD_SECONDS = 0.3e-3
LEAST_MEAN_LEAD = 1.2
CALLERS, LEAST_SCALING = 4, 2


class Case(NamedTuple):
    network: str
    batch: int
    precision: str

    def make_input(self) -> Array:
        generator = np.random.default_rng(0)
        if self.network == "bert":
            return np.floor(generator.random((self.batch, 128), np.float32) * 30000)
        return generator.random((self.batch, 3, 224, 224), np.float32)


class Result(NamedTuple):
    output: Array
    seconds: float  # The median of a request.
    queued: float = math.nan
    scaling: float = math.nan  # The throughput of CALLERS threads, over that of one.


@functools.cache
def save(network: str) -> tuple[str, bytes]:
    layers = SymbolLayers()
    head = NETWORKS[network](layers, layers.op("null", name="data"))
    version = {"mxnet_version": ["int", 10901]}
    symbol = {"nodes": layers.nodes, "arg_nodes": [], "heads": [head], "attrs": version}
    params = io.BytesIO()
    np.savez(params, **layers.arrays)
    return json.dumps(symbol), params.getvalue()


def time_requests(request: Callable[[], object], seconds: float) -> list[float]:
    for _ in range(3):  # Each engine has captured its graph by then.
        request()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        request()
        times.append(time.perf_counter() - start)
    return times


def throughput(request: Callable[[], object], callers: int, seconds: float) -> float:
    def serve(end: float) -> int:
        count = 0
        while count == 0 or time.perf_counter() < end:
            request()
            count += 1
        return count

    with ThreadPoolExecutor(callers) as threads:
        list(threads.map(time_requests, [request] * callers, [0] * callers))  # Each warms up.
        start = time.perf_counter()
        return sum(threads.map(serve, [start + seconds] * callers)) / (time.perf_counter() - start)


def time_queued(model: Any, data: Array, output: Array, device: str, seconds: float) -> float:
    import torch

    place = device.replace("gpu", "cuda")
    x, y = torch.from_numpy(data).to(place), torch.from_numpy(output).to(place)
    stream, depth = torch.cuda.Stream(place), 10

    def burst() -> None:
        for _ in range(depth):
            model.run_into(x, out=y, stream=stream.cuda_stream)
        stream.synchronize()

    with torch.cuda.stream(stream):
        return statistics.median(time_requests(burst, seconds)) / depth


def measure_opreg(case: Case, device: str, seconds: float, with_torch: bool = False) -> Result:
    import opreg

    symbol, params = save(case.network)
    tf32 = case.precision == "tf32"
    precision = "float32" if tf32 else case.precision
    model = opreg.Model(
        symbol=symbol, params=params, devices=device, allow_tf32=tf32, precision=precision
    )
    data = case.make_input()
    request = functools.partial(model.run, data)
    if seconds == 0:
        return Result(request()[0], math.nan)
    median = statistics.median(time_requests(request, seconds))
    result = Result(request()[0], median)
    if case.batch > 1:
        return result
    if with_torch:
        result = result._replace(queued=time_queued(model, data, result.output, device, seconds))
    return result._replace(
        scaling=throughput(request, CALLERS, seconds) / throughput(request, 1, seconds)
    )


def measure_torch(case: Case, device: str, seconds: float) -> Result:
    import torch

    tf32 = case.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
    dtype = getattr(torch, "float32" if tf32 else case.precision)
    place = device.replace("gpu", "cuda")
    layers = TorchLayers(place, dtype, channels_last=case.precision != "float32")
    data = torch.from_numpy(case.make_input())
    x = data.to(place)

    def forward() -> Value:
        return NETWORKS[case.network](layers, x).float()

    with torch.inference_mode():
        y = forward()  # This makes the weights, and lets cuDNN choose.
        graph = None
        if x.is_cuda:
            torch.cuda.set_device(place)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = forward()

        def request() -> Array:
            x.copy_(data)
            if graph is None:
                return forward().numpy()
            graph.replay()
            return y.cpu().numpy()

        median = statistics.median(time_requests(request, seconds))
        return Result(request(), median)


def judge(rows: list[tuple[Case, Result, Result]]) -> None:
    """Prints each target that was measured."""

    def report(target: str, figure: float, is_met: bool) -> None:
        if not math.isnan(figure):
            print(f"{'met' if is_met else 'MISSED':<7} {figure:6.2f}  {target}")

    for case, own, _ in rows:
        if case[:2] == ("resnet50", 1):
            overhead = own.seconds - own.queued
            target = f"ms beyond the kernels of one ResNet-50 image, {case.precision}"
            report(target, 1000 * overhead, overhead <= MOST_OVERHEAD_SECONDS)
    leads = [other.seconds / own.seconds for _, own, other in rows]
    report("the least lead over PyTorch", min(leads), min(leads) >= 1)
    mean = math.exp(statistics.fmean(map(math.log, leads)))
    report("the geometric mean of the leads", mean, mean >= LEAST_MEAN_LEAD)
    least = min((own.scaling for case, own, _ in rows if case.batch == 1), default=math.nan)
    report(f"the least gain from {CALLERS} callers", least, least >= LEAST_SCALING)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="gpu:0")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure")
    parser.add_argument("--networks", nargs="+", choices=list(NETWORKS), default=list(NETWORKS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument(
        "--precisions", nargs="+", choices=list(TOLERANCES), default=list(TOLERANCES)
    )
    args = parser.parse_args()
    has_torch = importlib.util.find_spec("torch") is not None
    if not has_torch:
        print("PyTorch is not installed, so there is nothing to compare the times with.")
    can_queue = has_torch and args.device != "cpu"

    print(
        f"{args.device + ', ms':<28} {'opreg':>8} {'queued':>8} {'PyTorch':>8} {'lead':>6} "
        f"{f'{CALLERS} callers':>10} {'difference':>11}"
    )
    rows = []
    all_agree = True
    # Each engine has a process of its own, so that neither changes the other's state in CUDA.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as ours, ProcessPoolExecutor(1, spawn) as theirs:
        for precision, network, batch in itertools.product(
            args.precisions, args.networks, args.batches
        ):
            case = Case(network, batch, precision)
            own = ours.submit(measure_opreg, case, args.device, args.seconds, can_queue).result()
            if has_torch:
                other = theirs.submit(measure_torch, case, args.device, args.seconds).result()
            else:
                other = theirs.submit(measure_opreg, case, "cpu", 0).result()
            rows.append((case, own, other))
            difference = np.abs(own.output - other.output).max() / np.abs(other.output).max()
            agrees = bool(difference < TOLERANCES[precision])
            all_agree = all_agree and agrees
            print(
                f"{f'{network} x{batch} {precision}':<28} {1000 * own.seconds:8.2f} "
                f"{1000 * own.queued:8.2f} {1000 * other.seconds:8.2f} "
                f"{other.seconds / own.seconds:6.2f} {own.scaling:10.2f} "
                f"{difference:11.1e}{'' if agrees else '  WRONG'}",
                flush=True,
            )
    judge(rows)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
