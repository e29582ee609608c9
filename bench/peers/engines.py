"""How each engine is loaded and set up."""

from __future__ import annotations

import os

from .case import Case
from .predict_api import Predictors, Request

OPREG, MXNET, ONNX_RUNTIME, OPENVINO = "opreg", "MXNet", "ONNX Runtime", "OpenVINO"
PEERS = (MXNET, ONNX_RUNTIME, OPENVINO)

# ONNX Runtime asks the CPU, and has no such setting.
AVX2_ENVIRONMENT = {
    "OPREG_MAX_ISA": "avx2",
    "DNNL_MAX_CPU_ISA": "AVX2",  # MXNet's oneDNN
    "OPENBLAS_CORETYPE": "Haswell",  # MXNet's matrix products
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # OpenVINO
}


def prepare_environment(avx2: bool) -> None:
    """For the processes that start from now on. Nothing is left that would slow an engine."""
    for name in (*AVX2_ENVIRONMENT, "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "OPREG_NUM_THREADS"):
        os.environ.pop(name, None)
    os.environ.update(AVX2_ENVIRONMENT if avx2 else {}, ORT_DISABLE_TELEMETRY="1")


def limit_threads(threads: int) -> None:
    """Of opreg and MXNet, if they are not loaded yet."""
    os.environ["OMP_NUM_THREADS"] = str(threads)


def library(engine: str) -> str:
    """The path of one that has the predict API, from ./dev."""
    return os.environ[{OPREG: "OPREG_LIBRARY", MXNET: "LIBMXNET"}[engine]]


def start(engine: str, case: Case, threads: int) -> Request:
    limit_threads(threads)
    if engine == ONNX_RUNTIME:
        return start_onnx_runtime(case, threads)
    if engine == OPENVINO:
        return start_openvino(case, threads)
    return Predictors(case).load(library(engine)).start(case.input)


def start_onnx_runtime(case: Case, threads: int) -> Request:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(case.onnx, options, ["CPUExecutionProvider"])
    inputs = {"data": case.input}
    return lambda: session.run(None, inputs)


def start_openvino(case: Case, threads: int) -> Request:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # By default it rounds to bfloat16 where it can.
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(case.onnx, "CPU", settings).create_infer_request()
    inputs = {"data": case.input}
    return lambda: list(request.infer(inputs).values())
