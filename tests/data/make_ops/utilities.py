"""Cases for the operators that check tensors, and for those of sparse storage and of old."""

import numpy as np

from .draw import EXACT, extended


def sparse(c, data, stype="row_sparse"):
    return c.node("cast_storage", data, stype=stype)


def dense(c, sym):
    return c.node("cast_storage", sym, stype="default")


@extended("_contrib_allclose", 3, EXACT, numpy_mode=True)
def allclose(c):
    """Its output has no axes, which only NumPy mode allows."""
    x = c.uniform((2, 3), 1, 2)
    return c(c.data(x), c.data(x + 0.01), **c.cycle({}, {"atol": 0.02}, {"rtol": 0.02}))


@extended("all_finite multi_all_finite", 3, EXACT)
def all_finite(c):
    last = c.data(np.array([1.5, c.cycle(2, np.inf, np.nan)]))
    return c(last) if c.entry.op == "all_finite" else c(c.data((2, 3)), last, num_arrays=2)


@extended("multi_sum_sq", 1)
def sums_of_squares(c):
    c.formula = lambda *xs: np.array([np.square(x).sum() for x in xs])
    return c(c.data((2, 3)), c.data((4,)), num_arrays=2)


@extended("softmax_cross_entropy", 2)
def cross_entropy(c):
    return c(c.data((4, 5), *c.cycle((-2, 2), (-30, 30))), c.data(c.index(4, 0, 4)))


@extended("_square_sum", 2)
def square_sum(c):
    return dense(c, c(sparse(c, c.data((3, 4))), axis=c.cycle(0, 1), keepdims=c.cycle(False, True)))


@extended("_sparse_retain", 1, EXACT)
def retain(c):
    return dense(c, c(sparse(c, c.data((4, 2))), c.data(np.array([0, 3]))))


@extended("_contrib_getnnz", 2, EXACT)
def nonzeros(c):
    return c(sparse(c, c.data(c.index((3, 4), -1, 1)), "csr"), **c.cycle({}, {"axis": 1}))


@extended("_grad_add _scatter_elemwise_div", 1)
def of_two(c):
    return c(c.data((2, 3)), c.data((2, 3), 1, 2))


@extended("_scatter_plus_scalar _scatter_minus_scalar", 1)
def with_scalar(c):
    return c(c.data((2, 3)), scalar=1.5)


@extended("fill_element_0index", 1, EXACT)
def fill_elements(c):
    return c(c.data((3, 4)), c.data((3,)), c.data(c.index(3, 0, 3)))


@extended("_onehot_encode", 1, EXACT)
def one_hot(c):
    return c(c.data(c.index(3, 0, 3)), c.data((3, 4)))
