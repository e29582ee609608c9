"""What predictors cost to make and to keep, in opreg and in MXNet, with default settings."""

from __future__ import annotations

import itertools
import mmap
import random
import statistics
import time
from pathlib import Path
from typing import Callable

import numpy as np

from .case import Case
from .display import print_table, rounded, say
from .engines import MXNET, OPREG, library
from .predict_api import Predictors, describe
from .worker import Failure, Turn, Worker

PROCESSES = 5  # For each engine. A figure is their median.
PREDICTORS = 8


def milliseconds() -> float:
    return 1000 * time.perf_counter()


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


def prepare_footprint(engine: str, folder: Path) -> Turn:
    case = Case(folder)
    predictors, described = Predictors(case), describe({"data": case.input})

    def measure() -> dict[str, float]:
        empty, start = resident_mib(), milliseconds()
        outputs = predictors.load(library(engine)).start(case.input)()
        first, creates = milliseconds() - start, []
        first_memory = resident_mib() - empty
        for _ in range(PREDICTORS - 1):
            start = milliseconds()
            handle = predictors.create(described)
            creates.append(milliseconds() - start)
            predictors.bind(handle, case.input)()
        memory = resident_mib() - empty
        if not case.accepts(outputs):
            raise Failure(f"the output of {engine} is wrong")
        return {
            "Memory of one predictor that has run, MiB": first_memory,
            f"Memory of {PREDICTORS} predictors that have run, MiB": memory,
            "Each further create, ms": statistics.median(creates),
            "From loading the library to the first output, ms": first,
        }

    return measure


def other_shapes(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Batches up to 8, and sides so near that tiny_cnn's dense layer still fits."""
    sides = (range(side - 2, side + 2) for side in shape[2:])
    shapes = [
        other for other in itertools.product(range(1, 9), shape[1:2], *sides) if other != shape
    ]
    random.Random(1).shuffle(shapes)
    return shapes


def prepare_resize(engine: str, folder: Path) -> Turn:
    case = Case(folder)
    predictors = Predictors(case).load(library(engine))
    latest = predictors.create(describe({"data": case.input}))
    predictors.bind(latest, case.input)()

    def measure() -> dict[str, float]:
        nonlocal latest
        times: dict[str, list[float]] = {}
        for index, shape in enumerate(other_shapes(case.input.shape)):
            data = np.resize(case.input, shape)
            described = describe({"data": data})
            start = milliseconds()
            if index % 2 == 0:
                call, handle = "Create", predictors.create(described)
            else:
                call, handle = "Reshape", predictors.reshape(latest, described)
            made = milliseconds() - start
            # An engine may put work off until the first request.
            request = predictors.bind(handle, data)
            start = milliseconds()
            request()
            answered = made + milliseconds() - start
            times.setdefault(f"{call}, ms", []).append(made)
            times.setdefault(f"{call} and the first request, ms", []).append(answered)
            predictors.free(latest)
            latest = handle
        return {name: statistics.median(values) for name, values in times.items()}

    return measure


def compare(caption: str, prepare: Callable[[str, Path], Turn], folder: Path) -> None:
    runs: dict[str, list[dict[str, float]]] = {MXNET: [], OPREG: []}
    for _, engine in itertools.product(range(PROCESSES), runs):
        with Worker(prepare, engine, folder) as worker:
            runs[engine].append(worker.take_turn())
    rows = [["Measure", MXNET, OPREG, "Ratio"]]
    for name in runs[OPREG][0]:
        theirs, ours = (statistics.median(run[name] for run in runs[engine]) for engine in runs)
        rows.append([name, rounded(theirs), rounded(ours), f"{ours / theirs:.3f}"])
    print_table(caption, rows)


def report_footprint(folder: Path) -> None:
    say(f"Footprint: {folder.name}")
    compare(f"Predictors of {folder.name} in a new process.", prepare_footprint, folder)


def report_resize(folder: Path) -> None:
    say(f"New sizes: {folder.name}")
    compare(f"{folder.name}, already loaded, at sizes not seen before.", prepare_resize, folder)
