"""Cases for the operators of NumPy mode."""

import numpy as np

from .arithmetic import UNARY, WIDE, binary
from .creation import beside_input, simple
from .draw import EXACT, SUMS, TIGHT, cases
from .movement import resized
from .registry import CANONICAL


def numpy_op(ops, count=3, tol=TIGHT):
    return cases("extended", ops, count, tol, numpy_mode=True)


NP_UNARY = {"_npi_" + {"abs": "absolute"}.get(k, k): v for k, v in UNARY.items()}
NP_UNARY.update(_npx_relu=UNARY["relu"], _npx_sigmoid=UNARY["sigmoid"], _np_copy=(WIDE, np.copy))


@numpy_op(" ".join(n for n in NP_UNARY if CANONICAL.get(n) == n), 2)
def numpy_unary(c):
    bounds, c.formula = NP_UNARY[c.entry.op]
    return c(c.data(c.shape(), *bounds))


for _name in [
    "add",
    "subtract",
    "multiply",
    "true_divide",
    "mod",
    "power",
    "equal",
    "not_equal",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
]:
    for _form, _op in enumerate(("_npi_%s", "_npi_%s_scalar", "_npi_r%s_scalar"), 1):
        if _op % _name in CANONICAL:
            numpy_op(_op % _name)(binary(getattr(np, _name), _form))


@numpy_op("_np_sum _np_max _np_min _np_prod _npi_mean _npi_std _npi_var _npi_argmax _npi_argmin", 4)
def numpy_reduction(c):
    shape, name = c.shape(2, 3), c.entry.op.split("_")[-1]
    attrs = c.cycle({}, {"axis": c.axis(len(shape))}, {"axis": c.axis(len(shape))}, {"axis": -1})
    if not name.startswith("arg"):
        attrs.update(
            c.cycle({}, {}, {"keepdims": True}, {"axis": c.axes(len(shape))}),
            **(c.some(ddof=1) if name in ("std", "var") else {}),
        )
    c.formula = lambda x: getattr(np, name)(x, **attrs)
    return c(c.data(c.distinct(shape, 0.5, 1.5)), **attrs)


@numpy_op("_npi_matmul _np_dot", 5, SUMS)
def numpy_product(c):
    n, m, k, p = c.ints(4, 2, 4)
    c.formula = np.matmul if "matmul" in c.entry.op else np.dot
    return c(
        *map(
            c.data,
            c.cycle(
                ((m, k), (k, p)),
                ((n, m, k), (k, p)),
                ((n, m, k), (n, k, p)),
                ((m, k), (k,)),
                ((k,), (k,)),
            ),
        )
    )


@numpy_op("_npi_einsum", 4, SUMS)
def einsum(c):
    text, size = (
        c.cycle("ij,jk->ik", "bij,bkj->bik", "bihd,bjhd->bhij", "ijk->ki"),
        dict(zip("bijkhd", c.ints(6, 2, 3))),
    )
    c.formula = lambda *xs: np.einsum(text, *xs)
    return c(
        *[c.data(tuple(size[k] for k in term)) for term in text.split("->")[0].split(",")],
        subscripts=text,
        optimize=0,
    )


@numpy_op("_npx_reshape", 6, EXACT)
def npx_reshape(c):
    """Its own codes: -2 copy, -3 drop a 1, -4 copy the rest, -5 merge, -6 split."""
    a, b, d = c.ints(3, 2, 4)
    return c(
        c.data((a, 2 * b, 1, d)),
        newshape=c.cycle(
            (-2, -1), (-2, -2, -3, -2), (-5, -4), (-2, -6, 2, -1, -4), (-1, d), (-1, -2)
        ),
        reverse=c.i == 5,
    )


def like_numpy(op, f, draw, count=3):
    """draw(c, shape) gives (input shapes or arrays, attributes); f takes the same attributes."""

    def build(c):
        inputs, attrs = draw(c, c.shape(2, 3))
        c.formula = lambda *xs: f(*xs, **attrs)
        return c(*map(c.data, inputs), **attrs)

    numpy_op(op, count)(build)


like_numpy(
    "_np_reshape",
    np.reshape,
    lambda c, s: ([s], {"newshape": c.cycle((-1,), s[::-1], (s[0], 1, -1))}),
)
like_numpy("_np_transpose", np.transpose, lambda c, s: ([s], {"axes": c.perm(len(s))}))
like_numpy(
    "_np_squeeze",
    np.squeeze,
    lambda c, s: ([(1, *s, 1)], c.cycle({}, {"axis": 0}, {"axis": -1})),
)
like_numpy(
    "_np_moveaxis",
    np.moveaxis,
    lambda c, s: ([s], {"source": (c.axis(len(s)),), "destination": (c.axis(len(s)),)}),
)
like_numpy("_np_roll", np.roll, lambda c, s: ([s], {"shift": c.int(-3, 3), "axis": c.axis(len(s))}))
like_numpy("_npi_flip", np.flip, lambda c, s: ([s], {"axis": c.axes(len(s))}))
like_numpy("_npi_tril", np.tril, lambda c, s: ([s], {"k": c.int(-1, 1)}))
like_numpy(
    "_npi_broadcast_to",
    np.broadcast_to,
    lambda c, s: ([resized(s, c.axis(len(s)), 1)], {"shape": (2, *s)}),
)
like_numpy(
    "_npi_concatenate",
    lambda *xs, axis: np.concatenate(xs, axis),
    lambda c, s: ([s] * c.int(2, 3), {"axis": c.axis(len(s))}),
)
like_numpy(
    "_npi_stack",
    lambda *xs, axis: np.stack(xs, axis),
    lambda c, s: ([s] * c.int(2, 3), {"axis": c.axis(len(s))}),
)
like_numpy("_npi_where", np.where, lambda c, s: ([c.index(s, 0, 1), s, s[1:]], {}))
like_numpy("_npi_full_like", np.full_like, lambda c, s: ([s], {"fill_value": c.real(-3, 3)}))
like_numpy("_npi_tensordot_int_axes", np.tensordot, lambda c, s: ([s, (*s[-1:], 3)], {"axes": 1}))

like_numpy(
    "_npi_pad",
    np.pad,
    lambda c, s: (
        [s],
        {
            "pad_width": tuple(c.ints(2, 0, 1) for _ in s),
            "mode": c.cycle("constant", "edge", "reflect"),
        },
    ),
)
simple(
    "extended",
    2,
    TIGHT,
    True,
    _npi_zeros=lambda c: beside_input(c, c(shape=c.shape(), dtype=c.cycle("float32", "int32"))),
    _npi_ones=lambda c: beside_input(c, c(shape=c.shape(), dtype=c.cycle("float32", "int32"))),
    _npi_arange=lambda c: beside_input(
        c, c(start=c.int(-3, 1), stop=c.int(3, 9), step=c.cycle(1, 2), dtype="float32")
    ),
)
