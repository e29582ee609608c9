"""The command line. It needs no package, so ./dev can check it before installing any."""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

FLOAT32, BFLOAT16, INT8 = "float32", "bfloat16", "int8"
PICTURE = (1, 3, 224, 224)
ZOO = {
    "tiny_cnn": (1, 3, 24, 24),
    "resnet18_trained": PICTURE,
    "resnet50_v1": PICTURE,
    "densenet121": PICTURE,
    "inceptionv3": (1, 3, 299, 299),
    "mobilenet1.0": PICTURE,
    "mobilenetv2_1.0": PICTURE,
    "mobilenetv3_large": PICTURE,
    "squeezenet1.1": PICTURE,
    "simple_pose_resnet18_v1b": (1, 3, 256, 192),
    "ssd_512_mobilenet1.0_voc": (1, 3, 512, 512),
    "yolo3_mobilenet1.0_voc": (1, 3, 416, 416),
    "bert_ner_trained": (1, 128),
    "bilstm_tagger": (1, 40),
}
# The measures, with the models that each takes if none is given.
MEASURES = {
    "latency": list(ZOO),
    "footprint": ["resnet50_v1"],
    "throughput": ["resnet50_v1"],
    "resize": ["tiny_cnn"],
}


@dataclass(frozen=True)
class Model:
    name: str
    shape: tuple[int, ...]

    @property
    def folder_name(self) -> str:
        if self.shape == ZOO.get(self.name, PICTURE):
            return self.name
        return f"{self.name}@{'x'.join(map(str, self.shape))}"


def positive(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"expected a positive integer, but found '{text}'")
    return int(text)


def parse_model(text: str) -> Model:
    name, has_shape, extents = text.partition(":")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise argparse.ArgumentTypeError(f"expected the name of a model, but found '{name}'")
    if has_shape:
        return Model(name, tuple(map(positive, re.split("[,x]", extents))))
    return Model(name, ZOO.get(name, PICTURE))


def choose_models(options: argparse.Namespace, measure: str) -> list[Model]:
    models = options.models or map(parse_model, MEASURES[measure])
    return [Model(m.name, (options.batch or m.shape[0], *m.shape[1:])) for m in models]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Compares opreg with MXNet, ONNX Runtime, OpenVINO, ncnn and MNN.",
        epilog=f"The default models: {', '.join(ZOO)}.",
    )
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        type=parse_model,
        metavar="MODEL[:SHAPE]",
        help="a default model, one of GluonCV's, or a folder in --models-dir; "
        "for example resnet101_v1:1,3,320,320",
    )
    add(
        "--measure",
        action="append",
        choices=MEASURES,
        help="may be repeated (all, or latency alone if models or a precision are given)",
    )
    add(
        "--precision",
        choices=(FLOAT32, BFLOAT16, INT8),
        default=FLOAT32,
        help="for latency; below float32, each engine's error is shown too (float32)",
    )
    add("--threads", type=positive, default=1, metavar="N", help="per request, for latency (1)")
    add("--batch", type=positive, metavar="N", help="replaces the first extent of every shape")
    add("--avx2", action="store_true", help="hold opreg, MXNet and OpenVINO to AVX2")
    add("--chart", type=Path, metavar="FILE", help="draw the leads in latency as SVG")
    add(
        "--models-dir",
        type=Path,
        default=Path(__file__).parents[2] / "build/models",
        metavar="DIR",
        help="where models are kept, and made if they are missing (build/models)",
    )
    options = parser.parse_intermixed_args()
    is_narrow = options.precision != FLOAT32
    if not options.measure:
        options.measure = ["latency"] if options.models or is_narrow else list(MEASURES)
    if is_narrow and set(options.measure) != {"latency"}:
        parser.error(f"--precision {options.precision} is only for --measure latency")
    if options.chart and "latency" not in options.measure:
        parser.error("--chart needs --measure latency")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder '{options.chart.parent}'")
    return options


if __name__ == "__main__":
    parse()
