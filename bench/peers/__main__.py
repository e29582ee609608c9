"""Makes the models that are missing, and runs the measures. ./dev says where the engines are."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from . import chart, engines, latency, startup, throughput
from .display import say
from .options import Model, choose_models, parse
from .worker import Failure


def find_or_make(model: Model, models_dir: Path) -> Path:
    folder = models_dir / model.folder_name
    if not folder.exists():
        say(f"Making {folder}")
        command = [os.environ["MXNET_PYTHON"], "-m", f"{__package__}.zoo", str(folder), model.name]
        made = subprocess.run([*command, *map(str, model.shape)], capture_output=True, text=True)
        if made.returncode != 0:
            raise Failure(f"cannot make {folder.name}: {made.stderr.strip()[-1000:]}")
    return folder


def processor() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


def main() -> None:
    options = parse()
    folders = {
        measure: [find_or_make(m, options.models_dir) for m in choose_models(options, measure)]
        for measure in options.measure
    }
    engines.prepare_environment(options.avx2, options.precision)
    machine = processor() + (", held to AVX2" if options.avx2 else "")
    print(
        f"{machine}, {len(os.sched_getaffinity(0))} CPUs. "
        f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}, "
        f"ncnn {version('ncnn')}, MNN {version('mnn')}."
    )
    if "latency" in folders:
        leads = latency.report(folders["latency"], options.threads, options.avx2, options.precision)
        if options.chart:
            if not leads:
                raise Failure("there is nothing to draw: no peer but MXNet ran any model")
            threads = f"{options.threads} thread{'s' * (options.threads > 1)}"
            options.chart.write_text(
                chart.draw(leads, f"{options.precision}, {threads}, {machine}.")
            )
    for folder in folders.get("footprint", []):
        startup.report_footprint(folder)
    for folder in folders.get("throughput", []):
        throughput.report(folder)
    for folder in folders.get("resize", []):
        startup.report_resize(folder)


try:
    main()
except (Failure, OSError) as error:
    sys.exit(f"./dev bench: {error}")
except KeyboardInterrupt:
    sys.exit(130)
