"""Cases for densities and likelihoods. The samplers are tested by their moments instead."""

from typing import Any

import numpy as np

from .draw import SUMS, Draw, extended

# The range of the samples, whether they are whole, and the range of each parameter.
DENSITIES = {
    "uniform": ((-2, 2), False, [(-1, 0), (0.5, 2)]),
    "normal": ((-2, 2), False, [(-1, 1), (0.5, 2)]),
    "gamma": ((0.1, 3), False, [(0.3, 4), (0.5, 2)]),
    "exponential": ((0.1, 3), False, [(0.3, 3)]),
    "poisson": ((0, 8), True, [(0.5, 6)]),
    "negative_binomial": ((0, 8), True, [(0.5, 6), (0.1, 0.9)]),
    "generalized_negative_binomial": ((0, 8), True, [(0.5, 6), (0.1, 2)]),
}


@extended(" ".join("_random_pdf_" + name for name in DENSITIES), 4)
def density(c: Draw) -> Any:
    bounds, is_whole, ranges = DENSITIES[c.entry.op.removeprefix("_random_pdf_")]
    shape = c.ints(c.int(1, 2), 1, 3)
    samples = (c.index if is_whole else c.uniform)(shape + c.ints(c.i % 3, 2, 3), *bounds)
    return c(
        c.data(samples),
        *[c.data(shape, *bounds) for bounds in ranges],
        **c.cycle({}, {"is_log": True}),
    )


@extended("_random_pdf_dirichlet", 6, SUMS)
def dirichlet(c: Draw) -> Any:
    batch, repeats = c.cycle(((), ()), ((2,), ()), ((2,), (3,)))
    kinds = c.int(2, 4)
    weights = c.uniform((*batch, *repeats, kinds), 0.2, 1)
    return c(
        c.data(weights / weights.sum(-1, keepdims=True)),
        c.data((*batch, kinds), 0.5, 3),
        is_log=c.i % 2 == 0,
    )


@extended("_contrib_hawkesll", 4, SUMS)
def hawkes(c: Draw) -> Any:
    n, marks, steps = c.int(1, 3), c.int(1, 3), c.int(2, 6)
    return c(
        c.data((n, marks), 0.2, 2),
        c.param((marks,), 0.1, 0.9),
        c.param((marks,), 0.5, 3),
        c.data((n, marks), 0, 2),
        c.data((n, steps), 0.1, 1),
        c.cast(c.data(c.index((n, steps), 0, marks - 1)), "int32"),
        c.data(c.index((n,), 0, steps)),
        c.data(np.full(n, steps + 0.5)),
    )
