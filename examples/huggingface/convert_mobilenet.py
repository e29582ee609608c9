"""Converts timm's MobileNet v2 from Hugging Face to MXNet's format, for classify.py."""

from __future__ import annotations

import argparse
from pathlib import Path

from mxnet_writer import Graph
from timm_layers import convert, convolve

WEIGHTS = "timm/mobilenetv2_100.ra_in1k"
STAGES = (2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)  # Blocks, and the stride of the first.


def with_relu6(graph: Graph, conv: str, norm: str, x: int, stride: int = 1) -> int:
    return graph.op("clip", f"{norm}.act", convolve(graph, conv, norm, x, stride), a_min=0, a_max=6)


def inverted_residual(graph: Graph, name: str, x: int, stride: int) -> int:
    x = with_relu6(graph, f"{name}.conv_pw", f"{name}.bn1", x)
    x = with_relu6(graph, f"{name}.conv_dw", f"{name}.bn2", x, stride)
    return convolve(graph, f"{name}.conv_pwl", f"{name}.bn3", x)


def mobilenet(graph: Graph, x: int) -> int:
    x = with_relu6(graph, "conv_stem", "bn1", x, 2)
    x = with_relu6(graph, "blocks.0.0.conv_dw", "blocks.0.0.bn1", x)
    x = convolve(graph, "blocks.0.0.conv_pw", "blocks.0.0.bn2", x)
    for stage, (blocks, stride) in enumerate(STAGES, 1):
        x = inverted_residual(graph, f"blocks.{stage}.0", x, stride)
        for index in range(1, blocks):
            name = f"blocks.{stage}.{index}"
            x = graph.op("elemwise_add", f"{name}.add", inverted_residual(graph, name, x, 1), x)
    return with_relu6(graph, "conv_head", "bn2", x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the model")
    convert(WEIGHTS, mobilenet, parser.parse_args().folder)


if __name__ == "__main__":
    main()
