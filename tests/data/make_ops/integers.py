"""Cases on integers that no float holds, and whose results overflow.

MXNet itself rounds in abs, square, mod, power and the like, so tests/ops/integer_test.cc has those.
"""

import numpy as np

from .draw import EXACT, cases

DTYPES = ("int64", "int32", "int8", "uint8")


def integers(ops, numpy_mode=False):
    def register(build):
        def draw(c):
            c.dtype = c.label = c.cycle(*DTYPES)
            c.formula = False
            return build(c)

        return cases("integers", ops, len(DTYPES), EXACT, numpy_mode)(draw)

    return register


def spread(c, shape, lowest=None):
    limits = np.iinfo(c.dtype)
    values = c.rng.randint(limits.min if lowest is None else lowest, limits.max, shape, c.dtype)
    return c.data(values, dtype=c.dtype)


def neighbours(c, shape):
    """Distinct, and so close to the largest integer that a float64 cannot tell them apart."""
    steps = c.rng.permutation(int(np.prod(shape))).reshape(shape)
    return c.data(np.iinfo(c.dtype).max - steps, dtype=c.dtype)


@integers("elemwise_add elemwise_sub elemwise_mul add_n")
def same_shape(c):
    return c(spread(c, (2, 3)), spread(c, (2, 3)))


@integers("broadcast_div")
def quotient(c):
    return c(spread(c, (2, 3)), c.data(c.index((1, 3), 2, 9), dtype=c.dtype))


@integers("broadcast_equal broadcast_greater broadcast_maximum _minimum _lesser_equal")
def comparison(c):
    return c(neighbours(c, (4,)), neighbours(c, (4,)))


@integers("_npi_not_equal _npi_less", numpy_mode=True)
def numpy_comparison(c):
    return c(neighbours(c, (3, 1)), neighbours(c, (3,)))


@integers("_plus_scalar _rminus_scalar _mul_scalar _div_scalar _maximum_scalar")
def with_scalar(c):
    return c(spread(c, (5,)), scalar=c.cycle(1103515245, 1103515245, 77.5, 201))


@integers("negative relu")
def unary(c):
    return c(spread(c, (5,)))


@integers("clip")
def clip(c):
    return c(spread(c, (8,)), a_min=-20.5, a_max=c.cycle(2**62, 2**30, 90.5, 300))


@integers("sum mean prod")
def total(c):
    return c(spread(c, (2, 9)), axis=c.pick(0, 1))


@integers("max min argmax argmin sort argsort")
def order(c):
    return c(neighbours(c, (3, 4)), axis=c.pick(0, 1))


@integers("_np_cumsum", numpy_mode=True)
def running_total(c):
    return c(spread(c, (2, 3)), axis=1)


@integers("_npi_einsum", numpy_mode=True)
def product(c):
    return c(spread(c, (2, 3)), spread(c, (3, 2)), subscripts="ij,jk->ik", optimize=0)


@integers("_npi_pad", numpy_mode=True)
def extreme_padding(c):
    return c(neighbours(c, (2, 3)), pad_width=((1, 0), (0, 1)), mode=c.cycle("maximum", "minimum"))


@integers("Cast")
def cast(c):
    return c(spread(c, (5,)), dtype=c.cycle("int32", "uint8", "int64", "int8"))
