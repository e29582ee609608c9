"""What the converters of timm's image classifiers share."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download
from mxnet_writer import Graph
from safetensors.numpy import load_file

CLASS_NAMES = "microsoft/resnet-50"  # timm's repositories have none, and these are ImageNet's too.


def convolve(graph: Graph, conv: str, norm: str, x: int, stride: int = 1) -> int:
    """A convolution and its batch norm. It is depthwise if its filters have one channel."""
    filters, channels, side, _ = graph.checkpoint[f"{conv}.weight"].shape
    window = {"kernel": (side,) * 2, "stride": (stride,) * 2, "pad": (side // 2,) * 2}
    counts = {"num_filter": filters, "num_group": filters if channels == 1 else 1}
    weight = graph.weight(f"{conv}.weight")
    x = graph.op("Convolution", conv, x, weight, no_bias=True, **window, **counts)
    weights = [graph.weight(f"{norm}.{part}") for part in ("weight", "bias")]
    weights += [graph.weight(f"{norm}.running_{p}", is_statistic=True) for p in ("mean", "var")]
    return graph.op("BatchNorm", norm, x, *weights, eps=1e-5, fix_gamma=False)


def convert(repository: str, features: Callable[[Graph, int], int], folder: Path) -> None:
    """Writes `features` of a picture and their classifier, and what else classify.py reads."""
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
    settings = config["pretrained_cfg"]
    graph = Graph(load_file(hf_hub_download(repository, "model.safetensors")))
    x = features(graph, graph.input("data", __shape__=(1, *settings["input_size"])))
    x = graph.op("Pooling", "global_pool", x, pool_type="avg", kernel=(1, 1), global_pool=True)
    x = graph.linear(settings["classifier"], x)
    graph.save(graph.op("softmax", "probabilities", x), folder)
    (folder / "preprocessing.json").write_text(json.dumps(settings, indent=1))
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())["id2label"]
    lines = (names[str(i)] + "\n" for i in range(config["num_classes"]))
    (folder / "synset.txt").write_text("".join(lines), encoding="utf-8")
