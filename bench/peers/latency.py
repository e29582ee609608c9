"""The time of one request in each engine, with the copies in and out.

A shared machine is slow for seconds at a time. So the engines take many short turns, and the lead
compares turns that follow each other, which meet the same noise.
"""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from . import engines
from .case import Case
from .display import print_table, rounded, say
from .engines import ONNX_RUNTIME, OPREG, PEERS
from .worker import Failure, Turn, Worker, let_threads_fall_asleep

SECONDS_PER_TURN = 0.04
# The rounds go on until both of these are reached.
LEAST_ROUNDS, SECONDS_PER_ENGINE = 12, 1.3

Times = Mapping[str, Sequence[float]]  # For each engine, its milliseconds in each round.


def prepare(engine: str, folder: Path, threads: int) -> Turn:
    if threads == 1:  # Each virtual CPU has noise of its own, so all engines get the same one.
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    case = Case(folder)
    request = engines.start(engine, case, threads)
    if not case.accepts(request()):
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

    return median_milliseconds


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


def race(folder: Path, rivals: Sequence[str], threads: int) -> Times:
    """Of opreg, and of the peers that can run the model."""
    with ExitStack() as stack:
        workers = {}
        for engine in (OPREG, *PEERS):
            try:
                workers[engine] = stack.enter_context(Worker(prepare, engine, folder, threads))
            except Failure as failure:
                if engine == OPREG:
                    raise Failure(f"opreg fails on {folder.name}: {failure}") from None
                say(f"  {engine} is left out: {failure}")
        return take_turns(workers, rivals, threads)


def report(folders: Sequence[Path], threads: int, avx2: bool) -> dict[str, float]:
    """Prints the table, and returns the lead on each model that has one."""
    rivals = [peer for peer in PEERS if not (avx2 and peer == ONNX_RUNTIME)]
    rows, leads = [["Model", *PEERS, OPREG, "Lead"]], {}
    for index, folder in enumerate(folders, 1):
        say(f"Latency, {index} of {len(folders)}: {folder.name}")
        times = race(folder, rivals, threads)
        cells = {engine: rounded(statistics.median(ms)) for engine, ms in times.items()}
        figures = ", ".join(f"{engine} {cell} ms" for engine, cell in cells.items())
        say(f"  {figures}, in {len(times[OPREG])} rounds")
        if rival := fastest(times, rivals):
            pairs = zip(times[rival], times[OPREG])
            leads[folder.name] = statistics.median(theirs / ours for theirs, ours in pairs)
        lead = f"{leads[folder.name]:.2f}" if rival else "-"
        rows.append([folder.name, *(cells.get(engine, "-") for engine in (*PEERS, OPREG)), lead])
    if len(leads) > 1:
        for name, summarize in ("Geometric mean", statistics.geometric_mean), ("Lowest", min):
            rows.append([name, "", "", "", "", f"{summarize(list(leads.values())):.2f}"])
    caption = (
        f"Milliseconds per request on {threads} thread{'s' * (threads > 1)}. "
        "The lead is the median, over the rounds, of the fastest\npeer's time over opreg's. "
        "A dash means that the peer cannot load the model or gives a wrong output."
    )
    if avx2:
        caption += "\nONNX Runtime cannot be held to AVX2, so it does not count towards the lead."
    print_table(caption, rows)
    return leads
