"""Converts one of timm's ResNets from Hugging Face to MXNet's format, for classify.py."""

from __future__ import annotations

import argparse
from pathlib import Path

from mxnet_writer import Graph
from timm_layers import convert, convolve


def block(graph: Graph, name: str, x: int, stride: int) -> int:
    """Of two convolutions, or a bottleneck of three."""
    is_bottleneck = f"{name}.conv3.weight" in graph.checkpoint
    y = x
    for index, step in enumerate((1, stride, 1) if is_bottleneck else (stride, 1), 1):
        if index > 1:
            y = graph.op("relu", f"{name}.act{index - 1}", y)
        y = convolve(graph, f"{name}.conv{index}", f"{name}.bn{index}", y, step)
    if f"{name}.downsample.0.weight" in graph.checkpoint:
        x = convolve(graph, f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
    return graph.op("relu", f"{name}.act{index}", graph.op("elemwise_add", f"{name}.add", y, x))


def resnet(graph: Graph, x: int) -> int:
    x = graph.op("relu", "act1", convolve(graph, "conv1", "bn1", x, 2))
    x = graph.op("Pooling", "maxpool", x, pool_type="max", kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    for stage in range(1, 5):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in graph.checkpoint:
            x = block(graph, f"layer{stage}.{index}", x, 2 if stage > 1 and index == 0 else 1)
            index += 1
    return x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the model")
    parser.add_argument("--depth", type=int, choices=(18, 50), default=18)
    arguments = parser.parse_args()
    convert(f"timm/resnet{arguments.depth}.a1_in1k", resnet, arguments.folder)


if __name__ == "__main__":
    main()
