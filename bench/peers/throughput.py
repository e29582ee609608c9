"""Requests per second on two CPUs: callers in one process, against two processes.

Callers hold Python's lock between calls, so this suits models that take a millisecond or more.
"""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from .case import Case
from .display import print_table, rounded, say
from .engines import MXNET, OPREG, library, limit_threads
from .predict_api import Predictors, Request
from .worker import Failure, Turn, Worker, let_threads_fall_asleep

TURNS, SECONDS_PER_TURN = 3, 2.0
CPUS = 2
BASELINE = f"{CPUS} processes of one thread"
# Processes, and callers in each.
SETUPS = {BASELINE: (CPUS, 1), "2 callers": (1, 2), "16 callers": (1, 16)}


def prepare(engine: str, folder: Path, callers: int) -> Turn:
    """Each caller has a predictor. A single one stays on its own thread."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPUS])
    if callers == 1:
        limit_threads(1)
    case = Case(folder)
    predictors = Predictors(case).load(library(engine))
    requests = [predictors.start(case.input) for _ in range(callers)]
    if not all(case.accepts(request()) for request in requests):
        raise Failure(f"the output of {engine} is wrong")
    pool = ThreadPoolExecutor(callers)

    def requests_per_second() -> float:
        start = time.perf_counter()

        def call(request: Request) -> int:
            served = 0
            while time.perf_counter() < start + SECONDS_PER_TURN:
                request()
                served += 1
            return served

        return sum(pool.map(call, requests)) / (time.perf_counter() - start)

    return requests_per_second


def take_turn(workers: Sequence[Worker]) -> float:
    """They run at once, and their rates add up."""
    let_threads_fall_asleep()
    for worker in workers:
        worker.start_turn()
    return float(sum(worker.finish_turn() for worker in workers))


def report(folder: Path) -> None:
    say(f"Throughput: {folder.name}, for about a minute")
    with ExitStack() as stack:
        groups = {
            (engine, setup): [
                stack.enter_context(Worker(prepare, engine, folder, callers))
                for _ in range(processes)
            ]
            for engine in (MXNET, OPREG)
            for setup, (processes, callers) in SETUPS.items()
        }
        rounds = [{key: take_turn(group) for key, group in groups.items()} for _ in range(TURNS)]
    rates = {key: statistics.median(each[key] for each in rounds) for key in groups}

    def cell(engine: str, setup: str) -> str:
        rate = rates[engine, setup]
        return f"{rounded(rate)} ({rate / rates[engine, BASELINE]:.2f})"

    rows = [["Served by", MXNET, OPREG, "Ratio"]]
    for setup in SETUPS:
        ratio = rates[OPREG, setup] / rates[MXNET, setup]
        rows.append([setup, cell(MXNET, setup), cell(OPREG, setup), f"{ratio:.2f}"])
    print_table(
        f"Requests per second for {folder.name} on {CPUS} CPUs, and as a share of the first row.\n"
        "Callers are threads of one process with default settings.",
        rows,
    )
