"""The time of one request in each engine, with the copies in and out.

A shared machine is slow for seconds at a time. So the engines take many short turns, and the lead
compares turns that follow each other, which meet the same noise.
"""

from __future__ import annotations

import itertools
import os
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from . import engines
from .case import Case
from .display import print_table, rounded, say
from .engines import BEYOND_AVX2, MXNET, OPREG, PEERS
from .options import BFLOAT16, FLOAT32
from .worker import Failure, Turn, Worker, let_threads_fall_asleep

SECONDS_PER_TURN = 0.04
# The rounds go on until both of these are reached.
LEAST_ROUNDS, SECONDS_PER_ENGINE = 12, 1.3
MOST_ERROR = 0.9  # Below float32. An output of zeros has 1.

Times = Mapping[str, Sequence[float]]  # For each engine, its milliseconds in each round.


def prepare(engine: str, folder: Path, threads: int, precision: str) -> Turn:
    """The first turn gives the relative error, and each later one a time."""
    if threads == 1:  # Each virtual CPU has noise of its own, so all engines get the same one.
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    case = Case(folder)
    request = engines.start(engine, case, threads, precision)
    outputs = request()
    is_right = case.accepts(outputs) if precision == FLOAT32 else case.fits(outputs)
    if not is_right or not (error := case.relative_error(outputs)) < MOST_ERROR:
        raise Failure("its output is wrong")

    def median_milliseconds() -> float:
        times: list[float] = []
        end = time.perf_counter() + SECONDS_PER_TURN
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            request()
            times.append(time.perf_counter() - start)
        # The first refills the caches. If it fills the turn too, that is a small part of it.
        return 1000 * statistics.median(times[1:] or times)

    return itertools.chain([error], iter(median_milliseconds, None)).__next__


def fastest(times: Times, rivals: Sequence[str]) -> str | None:
    timed = [rival for rival in rivals if times.get(rival)]
    return min(timed, key=lambda rival: statistics.median(times[rival]), default=None)


def take_turns(workers: Mapping[str, Worker], rivals: Sequence[str], threads: int) -> Times:
    """In each round opreg goes first, and the rival that has been fastest so far goes next."""
    times: dict[str, list[float]] = {engine: [] for engine in workers}
    end = time.perf_counter() + SECONDS_PER_ENGINE * len(workers)
    while len(times[OPREG]) < LEAST_ROUNDS or time.perf_counter() < end:
        for engine in dict.fromkeys([OPREG, fastest(times, rivals) or OPREG, *workers]):
            if threads > 1:
                let_threads_fall_asleep()
            times[engine].append(workers[engine].take_turn())
    return times


def race(
    folder: Path, peers: Sequence[str], rivals: Sequence[str], threads: int, precision: str
) -> tuple[Times, dict[str, float]]:
    """The times and the errors of opreg, and of the peers that can run the model."""
    with ExitStack() as stack:
        workers = {}
        for engine in (OPREG, *peers):
            try:
                engines.convert(engine, folder, precision)
                worker = Worker(prepare, engine, folder, threads, precision)
                workers[engine] = stack.enter_context(worker)
            except Failure as failure:
                if engine == OPREG:
                    raise Failure(f"opreg fails on {folder.name}: {failure}") from None
                say(f"  {engine} is left out: {failure}")
        errors = {engine: worker.take_turn() for engine, worker in workers.items()}
        return take_turns(workers, rivals, threads), errors


def caption(threads: int, uncounted: Sequence[str], precision: str) -> str:
    text = (
        f"Milliseconds per request in {precision} on {threads} thread{'s' * (threads > 1)}. "
        "The lead is the median, over the rounds, of the\nfastest peer's time over opreg's. "
        "A dash means that the peer cannot load the model or gives a wrong output.\n"
        "A lead over MXNet alone is in brackets, and is left out of the mean."
    )
    if precision == BFLOAT16:
        text += "\nOnly opreg, OpenVINO and ncnn are asked for it. The others run float32."
    if uncounted:
        text += f"\nNot held to AVX2, and so not counted towards the lead: {', '.join(uncounted)}."
    return text


def report(folders: Sequence[Path], threads: int, avx2: bool, precision: str) -> dict[str, float]:
    """Prints the tables, and returns the lead on each model that more than MXNet can run."""
    peers = [peer for peer in PEERS if peer in engines.files_for(precision)]
    uncounted = [peer for peer in peers if avx2 and peer in BEYOND_AVX2]
    rivals = [peer for peer in peers if peer not in uncounted]
    columns = [*peers, OPREG]
    rows, error_rows, leads = [["Model", *columns, "Lead"]], [["Model", *columns]], {}
    for index, folder in enumerate(folders, 1):
        say(f"Latency, {index} of {len(folders)}: {folder.name}")
        times, errors = race(folder, peers, rivals, threads, precision)
        cells = {engine: rounded(statistics.median(ms)) for engine, ms in times.items()}
        figures = ", ".join(f"{engine} {cell} ms" for engine, cell in cells.items())
        say(f"  {figures}, in {len(times[OPREG])} rounds")
        cells["Lead"] = "-"
        if rival := fastest(times, rivals):
            lead = statistics.median(a / b for a, b in zip(times[rival], times[OPREG]))
            is_contested = any(peer in times for peer in rivals if peer != MXNET)
            cells["Lead"] = f"{lead:.2f}" if is_contested else f"({lead:.2f})"
            if is_contested:
                leads[folder.name] = lead
        rows.append([folder.name, *(cells.get(column, "-") for column in rows[0][1:])])
        shares = {engine: f"{error:.1%}" for engine, error in errors.items()}
        error_rows.append([folder.name, *(shares.get(engine, "-") for engine in columns)])
    if len(leads) > 1:
        for name, summarize in ("Geometric mean", statistics.geometric_mean), ("Lowest", min):
            rows.append([name, *[""] * len(columns), f"{summarize(list(leads.values())):.2f}"])
    print_table(caption(threads, uncounted, precision), rows)
    if precision != FLOAT32:
        print_table("The relative error of the outputs, against float32.", error_rows)
    return leads
