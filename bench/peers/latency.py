"""The time of one request in each engine, with the copies in and out."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from . import engines
from .case import Case
from .display import print_table, rounded, say
from .engines import ONNX_RUNTIME, OPREG, PEERS
from .worker import Failure, Turn, Worker, take_turns

TURNS, SECONDS_PER_TURN = 5, 0.2


def prepare(engine: str, folder: Path, threads: int) -> Turn:
    case = Case(folder)
    request = engines.start(engine, case, threads)
    if not case.accepts(request()):
        raise Failure("its output is wrong")

    def median_milliseconds() -> float:
        times: list[float] = []
        end = time.perf_counter() + SECONDS_PER_TURN
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            request()
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)

    return median_milliseconds


def race(folder: Path, threads: int) -> dict[str, float]:
    """Milliseconds for opreg, and for the peers that can run the model."""
    with ExitStack() as stack:
        teams = {}
        for engine in (OPREG, *PEERS):
            try:
                teams[engine] = [stack.enter_context(Worker(prepare, engine, folder, threads))]
            except Failure as failure:
                if engine == OPREG:
                    raise Failure(f"opreg fails on {folder.name}: {failure}") from None
                say(f"  {engine} is left out: {failure}")
        return take_turns(teams, TURNS)


def report(folders: Sequence[Path], threads: int, avx2: bool) -> dict[str, float]:
    """Prints the table, and returns the lead on each model that has one."""
    rivals = [peer for peer in PEERS if not (avx2 and peer == ONNX_RUNTIME)]
    rows, leads = [["Model", *PEERS, OPREG, "Lead"]], {}
    for index, folder in enumerate(folders, 1):
        say(f"Latency, {index} of {len(folders)}: {folder.name}")
        times = race(folder, threads)
        say("  " + ", ".join(f"{engine} {rounded(ms)} ms" for engine, ms in times.items()))
        row = [folder.name, *(rounded(times[e]) if e in times else "-" for e in (*PEERS, OPREG))]
        if best := min((times[peer] for peer in rivals if peer in times), default=None):
            leads[folder.name] = best / times[OPREG]
        rows.append([*row, f"{leads[folder.name]:.2f}" if best else "-"])
    if len(leads) > 1:
        for name, summarize in ("Geometric mean", statistics.geometric_mean), ("Lowest", min):
            rows.append([name, "", "", "", "", f"{summarize(list(leads.values())):.2f}"])
    caption = (
        f"Milliseconds per request on {threads} thread{'s' * (threads > 1)}. "
        "The lead is the fastest peer's time over opreg's.\n"
        "A dash means that the peer cannot load the model or gives a wrong output."
    )
    if avx2:
        caption += "\nONNX Runtime cannot be held to AVX2, so it does not count towards the lead."
    print_table(caption, rows)
    return leads
