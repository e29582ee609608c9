"""Converts timm's ResNet-18 from Hugging Face to MXNet's format, for classify.py."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from mxnet_writer import Graph
from safetensors.numpy import load_file

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # timm's repository has none, and these are ImageNet's too.


def convolve(graph: Graph, conv: str, norm: str, x: int, stride: int = 1) -> int:
    """A convolution and its batch norm."""
    filters, _, side, _ = graph.checkpoint[f"{conv}.weight"].shape
    window = {"kernel": (side,) * 2, "stride": (stride,) * 2, "pad": (side // 2,) * 2}
    weight = graph.weight(f"{conv}.weight")
    x = graph.op("Convolution", conv, x, weight, num_filter=filters, no_bias=True, **window)
    weights = [graph.weight(f"{norm}.{part}") for part in ("weight", "bias")]
    weights += [graph.weight(f"{norm}.running_{p}", is_statistic=True) for p in ("mean", "var")]
    return graph.op("BatchNorm", norm, x, *weights, eps=1e-5, fix_gamma=False)


def block(graph: Graph, name: str, x: int) -> int:
    shrinks = f"{name}.downsample.0.weight" in graph.checkpoint
    y = convolve(graph, f"{name}.conv1", f"{name}.bn1", x, 2 if shrinks else 1)
    y = convolve(graph, f"{name}.conv2", f"{name}.bn2", graph.op("relu", f"{name}.act1", y))
    if shrinks:
        x = convolve(graph, f"{name}.downsample.0", f"{name}.downsample.1", x, 2)
    return graph.op("relu", f"{name}.act2", graph.op("elemwise_add", f"{name}.add", y, x))


def resnet18(graph: Graph) -> int:
    x = convolve(graph, "conv1", "bn1", graph.input("data", __shape__=(1, 3, 224, 224)), 2)
    x = graph.op("relu", "act1", x)
    x = graph.op("Pooling", "maxpool", x, pool_type="max", kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    for stage in range(1, 5):
        for index in range(2):
            x = block(graph, f"layer{stage}.{index}", x)
    x = graph.op("Pooling", "global_pool", x, pool_type="avg", kernel=(1, 1), global_pool=True)
    return graph.op("softmax", "probabilities", graph.linear("fc", x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the model")
    folder = parser.parse_args().folder

    graph = Graph(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    graph.save(resnet18(graph), folder)
    config = json.loads(Path(hf_hub_download(WEIGHTS, "config.json")).read_bytes())
    (folder / "preprocessing.json").write_text(json.dumps(config["pretrained_cfg"], indent=1))
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())["id2label"]
    lines = (names[str(i)] + "\n" for i in range(config["num_classes"]))
    (folder / "synset.txt").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
