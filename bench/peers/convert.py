"""Writes a model as one engine needs it. The arguments: FOLDER FILE, which is a key of CONVERTERS.

It runs in a process of its own, since converters log and may crash, and MXNet has its own Python.
Each int8 model comes from its engine's own tool, with all layers quantised on the one input.
"""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .case import MNN_FILE, MXNET_INT8, NCNN_FILE, ONNX_INT8, OPREG_INT8, Case


def for_ncnn(case: Case, scratch: Path) -> None:
    spec = importlib.util.find_spec("pnnx")  # Importing it would need PyTorch.
    assert spec is not None and spec.origin is not None, "pnnx is not installed"
    work = scratch / "work"  # It writes much else, beside its input.
    work.mkdir()
    shutil.copy(case.onnx, work)
    shape = ",".join(map(str, case.input.shape))
    command = [str(Path(spec.origin).with_name("pnnx")), case.onnx.name, f"inputshape=[{shape}]"]
    subprocess.run([*command, "fp16=0"], cwd=work, check=True)
    for path in work.glob("model.ncnn.*"):
        shutil.move(path, scratch)


def for_mnn(case: Case, scratch: Path) -> None:
    import _tools  # MNN's converter, without the Python wrapper that reports its usage.

    files = ["--modelFile", str(case.onnx), "--MNNModel", str(scratch / MNN_FILE)]
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", *files])


def quantize_onnx(case: Case, scratch: Path) -> None:
    """Weights have 7 bits, as ONNX Runtime advises for processors without VNNI."""
    from onnxruntime import quantization
    from onnxruntime.quantization.shape_inference import quant_pre_process

    class OneBatch:
        batches = iter([{"data": case.input}])

        def get_next(self) -> Any:
            return next(self.batches, None)

    target = scratch / ONNX_INT8
    quant_pre_process(case.onnx, target, skip_symbolic_shape=True)
    options = {"per_channel": True, "reduce_range": True}
    if case.input.ndim == 2:  # Tokens. Their layers take their ranges from each request.
        quantization.quantize_dynamic(target, target, **options)
    else:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            target, target, OneBatch(), activation_type=unsigned, **options
        )


def quantize_mxnet(case: Case, scratch: Path) -> None:
    import mxnet as mx
    from mxnet.contrib.quantization import quantize_model_mkldnn

    model = quantize_model_mkldnn(
        *mx.model.load_checkpoint(str(case.folder / "model"), 0),
        label_names=None,
        calib_mode="naive",
        calib_data=mx.io.NDArrayIter(case.input, batch_size=len(case.input)),
        quantized_dtype="auto",
    )
    mx.model.save_checkpoint(str(scratch / MXNET_INT8).removesuffix("-symbol.json"), 0, *model)


def quantize_opreg(case: Case, scratch: Path) -> None:
    import opreg

    prefix = str(scratch / OPREG_INT8).removesuffix("-symbol.json")
    opreg.quantize(case.symbol, [case.input], prefix, tolerance=float("inf"), progress=None)


CONVERTERS: dict[str, Callable[[Case, Path], None]] = {
    NCNN_FILE: for_ncnn,
    MNN_FILE: for_mnn,
    ONNX_INT8: quantize_onnx,
    MXNET_INT8: quantize_mxnet,
    OPREG_INT8: quantize_opreg,
}


def main() -> None:
    folder, name = Path(sys.argv[1]).resolve(), sys.argv[2]
    target = folder / name
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, name)
        draft.parent.mkdir(exist_ok=True)
        CONVERTERS[name](Case(folder), Path(scratch))
        if not draft.exists():
            sys.exit("the converter wrote nothing")
        # The file that is looked for comes last, so an interrupted run leaves no half of a model.
        for path in sorted(draft.parent.glob("*.*"), key=lambda path: path == draft):
            path.replace(target.with_name(path.name))


main()
