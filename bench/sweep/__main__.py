"""Runs the cases and lists the worst. ./dev says where opreg is."""

from __future__ import annotations

import ctypes
import os
import sys

from ..peers import engines
from ..peers.display import print_table, rounded, say
from ..peers.options import FLOAT32
from .options import parse

# The most that opreg's time may be, over MXNet's.
TARGET, FACTORIZATION_TARGET = 1.25, 2.0


def main() -> None:
    options = parse()
    engines.prepare_environment(avx2=False, precision=FLOAT32)
    engines.limit_threads(1)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ["MXNET_SUBGRAPH_VERBOSE"] = "0"
    # MXNet reads all that as it is loaded.
    from mxnet.base import _LIB as mxnet

    from .cases import CASES
    from .timing import make_model, race

    opreg = ctypes.CDLL(engines.library(engines.OPREG))
    names = list(filter(options.pattern.search, CASES))
    if not names:
        raise RuntimeError(f"no case matches '{options.pattern.pattern}'")
    rows, failures = [], 0
    for name in names:
        target = FACTORIZATION_TARGET if name.startswith("factorization/") else TARGET
        for scale in options.scale or (1, 10):
            try:
                result = race(opreg, mxnet, make_model(CASES[name], scale))
            except RuntimeError as error:
                say(f"{name} x{scale} fails: {error}")
                failures += 1
                continue
            verdict = "differs" if not result.agrees else "slow" if result.ratio > target else ""
            failures += verdict != ""
            cells = [rounded(result.mxnet_ms), rounded(result.opreg_ms), f"{result.ratio:.2f}"]
            say(f"{name} x{scale}: {cells[2]} of MXNet's {cells[0]} ms {verdict}".rstrip())
            rank = (not result.agrees, result.ratio / target)
            rows.append((rank, [name, str(scale), *cells, verdict]))
    worst = [row for _, row in sorted(rows, reverse=True)[: options.worst]]
    print_table(
        f"The worst {len(worst)} of {len(rows)} cases, in milliseconds on one thread.\n"
        f"The target is {TARGET} times MXNet's, and {FACTORIZATION_TARGET} for factorisations.",
        [["Case", "Scale", "MXNet", "opreg", "Times", "Verdict"], *worst],
    )
    if failures:
        raise RuntimeError(f"{failures} of the cases fail, differ or are slow")


try:
    main()
except (RuntimeError, OSError) as error:
    sys.exit(f"./dev bench sweep: {error}")
except KeyboardInterrupt:
    sys.exit(130)
