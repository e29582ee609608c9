"""How each engine is loaded and set up."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .case import MNN_FILE, MXNET_INT8, NCNN_FILE, ONNX_INT8, OPREG_INT8, Case
from .options import BFLOAT16, INT8
from .predict_api import Predictors, Request
from .worker import Failure

OPREG, MXNET, ONNX_RUNTIME, OPENVINO = "opreg", "MXNet", "ONNX Runtime", "OpenVINO"
NCNN, MNN = "ncnn", "MNN"
PEERS = (MXNET, ONNX_RUNTIME, OPENVINO, NCNN, MNN)

# The model that each engine reads. ncnn and MNN take no part in int8.
FLOAT_FILES = {
    **dict.fromkeys((OPREG, MXNET), "model-symbol.json"),
    **dict.fromkeys((ONNX_RUNTIME, OPENVINO), "model.onnx"),
    NCNN: NCNN_FILE,
    MNN: MNN_FILE,
}
INT8_FILES = {OPREG: OPREG_INT8, MXNET: MXNET_INT8, ONNX_RUNTIME: ONNX_INT8, OPENVINO: ONNX_INT8}

BEYOND_AVX2 = (ONNX_RUNTIME, NCNN, MNN)  # They ask the CPU, and have no such setting.
AVX2_ENVIRONMENT = {
    "OPREG_MAX_ISA": "avx2",
    "DNNL_MAX_CPU_ISA": "AVX2",  # MXNet's oneDNN
    "OPENBLAS_CORETYPE": "Haswell",  # MXNet's matrix products
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # OpenVINO
}


def prepare_environment(avx2: bool, precision: str) -> None:
    """For the processes that start from now on. Nothing is left that would slow an engine."""
    for name in (*AVX2_ENVIRONMENT, "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "OPREG_NUM_THREADS"):
        os.environ.pop(name, None)
    os.environ.update(AVX2_ENVIRONMENT if avx2 else {}, ORT_DISABLE_TELEMETRY="1")
    os.environ.pop("OPREG_PRECISION", None)
    if precision == BFLOAT16:
        os.environ["OPREG_PRECISION"] = BFLOAT16


def files_for(precision: str) -> dict[str, str]:
    """Of the engines that take part."""
    return INT8_FILES if precision == INT8 else FLOAT_FILES


def convert(engine: str, folder: Path, precision: str) -> None:
    """Makes the engine's model if it is missing. opreg's int8 is always made anew."""
    name = files_for(precision)[engine]
    if engine not in (OPREG, MXNET) and not (folder / "model.onnx").exists():
        raise Failure("MXNet cannot export the model to ONNX")
    if name != OPREG_INT8 and (folder / name).exists():
        return
    python = os.environ["MXNET_PYTHON"] if engine == MXNET else sys.executable
    command = [python, "-m", f"{__package__}.convert", str(folder), name]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise Failure(f"cannot make {name}: {last_line[-200:]}")


def limit_threads(threads: int) -> None:
    """Of opreg and MXNet, if they are not loaded yet."""
    os.environ["OMP_NUM_THREADS"] = str(threads)


def library(engine: str) -> str:
    """The path of one that has the predict API, from ./dev."""
    return os.environ[{OPREG: "OPREG_LIBRARY", MXNET: "LIBMXNET"}[engine]]


def start(engine: str, case: Case, threads: int, precision: str) -> Request:
    limit_threads(threads)
    name = files_for(precision)[engine]
    if engine == ONNX_RUNTIME:
        return start_onnx_runtime(case, case.folder / name, threads)
    if engine == OPENVINO:
        return start_openvino(case, case.folder / name, threads, precision)
    if engine == NCNN:
        return start_ncnn(case, threads, precision)
    if engine == MNN:
        return start_mnn(case, threads)
    return Predictors(Case(case.folder, name)).load(library(engine)).start(case.input)


def start_onnx_runtime(case: Case, path: Path, threads: int) -> Request:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    inputs = {"data": case.input}
    return lambda: session.run(None, inputs)


def start_openvino(case: Case, path: Path, threads: int, precision: str) -> Request:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        # By default it rounds to bfloat16 where it can.
        "INFERENCE_PRECISION_HINT": "bf16" if precision == BFLOAT16 else "f32",
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    inputs = {"data": case.input}
    return lambda: list(request.infer(inputs).values())


def in_expected_shapes(case: Case, outputs: Iterable[Any]) -> list[NDArray[Any]]:
    """ncnn has no batch axis, and MNN may add axes."""
    return [np.reshape(got, want.shape) for got, want in zip(outputs, case.expected)]


def start_ncnn(case: Case, threads: int, precision: str) -> Request:
    import ncnn

    if len(case.input) != 1:
        raise Failure("it has no batches")
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = precision == BFLOAT16
    graph = case.folder / NCNN_FILE
    if net.load_param(str(graph)) != 0 or net.load_model(str(graph.with_suffix(".bin"))) != 0:
        raise Failure("it cannot load the model")

    def request() -> list[NDArray[Any]]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(case.input[0]).clone())
            outputs = [np.array(extractor.extract(name)[1]) for name in net.output_names()]
        return in_expected_shapes(case, outputs)

    return request


def start_mnn(case: Case, threads: int) -> Request:
    import MNN as mnn

    def on_host(array: NDArray[np.float32]) -> Any:
        return mnn.Tensor(array.shape, mnn.Halide_Type_Float, array, mnn.Tensor_DimensionType_Caffe)

    interpreter = mnn.Interpreter(str(case.folder / MNN_FILE))
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    data, source = interpreter.getSessionInput(session, "data"), on_host(case.input)
    outputs = list(interpreter.getSessionOutputAll(session).values())
    copies = [on_host(np.zeros(output.getShape(), np.float32)) for output in outputs]

    def request() -> list[NDArray[Any]]:
        data.copyFrom(source)
        interpreter.runSession(session)
        for output, copy in zip(outputs, copies):
            output.copyToHostTensor(copy)
        return in_expected_shapes(case, (copy.getNumpyData() for copy in copies))

    return request
