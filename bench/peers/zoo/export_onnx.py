"""Converts a saved model for ONNX Runtime and OpenVINO, with MXNet's own exporter."""

from __future__ import annotations

import functools
from pathlib import Path

import mxnet as mx
import numpy as np
import onnx

OPSET = 13  # The newest that the exporter writes correctly. It has no option for that.


def export(folder: Path, shape: tuple[int, ...]) -> None:
    onnx.defs.onnx_opset_version = lambda: OPSET
    onnx.checker.DEFAULT_CONTEXT.opset_imports = {"": OPSET}
    onnx.helper.make_model = functools.partial(
        onnx.helper.make_model, opset_imports=[onnx.helper.make_opsetid("", OPSET)]
    )
    path = str(folder / "model.onnx")
    files = str(folder / "model-symbol.json"), str(folder / "model-0000.params")
    mx.onnx.export_model(*files, [shape], [np.float32], path)

    # Weights that are also listed as inputs would keep the peers from folding and packing them.
    model = onnx.load(path)
    kept = [entry for entry in model.graph.input if entry.name == "data"]
    del model.graph.input[:]
    model.graph.input.extend(kept)
    onnx.save(model, path)
