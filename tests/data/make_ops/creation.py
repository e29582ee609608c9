"""Cases for creation, shapes and linear algebra."""

import mxnet as mx
import numpy as np

from .draw import EXACT, SUMS, TIGHT, cases, full
from .layers import window
from .movement import resized


def beside_input(c, sym):
    """A graph needs an input: add a second head that copies one."""
    return mx.sym.Group([sym, c.node("_copy", c.data((2,)))])


@full("_zeros _ones _full", 5, EXACT)
def filled(c):
    shape, attrs = (
        c.shape(2, 3),
        {"value": c.int(1, 9) + 0.5 * (c.i != 1)} if c.entry.op == "_full" else {},
    )
    if c.i < 3:
        return beside_input(
            c,
            c(
                shape=shape,
                **attrs,
                **c.cycle({}, {"dtype": "int32"}, {"dtype": "float32", "ctx": ""}),
            ),
        )
    return c.node(
        "elemwise_add", c(shape=resized(shape, 0, 0), **attrs), c.data(shape)
    )  # 0 = take it from the consumer


@full("_zeros", 9, SUMS)
def begin_states(c):
    """Recurrent graphs from the mx.rnn API: begin states are _zeros with 0 as the batch size."""
    hidden, steps, cells = c.int(2, 4), 2, mx.rnn
    cell = c.cycle(
        lambda: cells.RNNCell(hidden),
        lambda: cells.LSTMCell(hidden),
        lambda: cells.GRUCell(hidden),
        lambda: cells.FusedRNNCell(hidden, c.int(1, 2), c.pick("lstm", "gru"), c.flip()),
        lambda: cells.BidirectionalCell(
            cells.RNNCell(hidden, prefix="l_"), cells.RNNCell(hidden, prefix="r_")
        ),
        lambda: cells.FusedRNNCell(hidden, 1, "lstm", True),
    )()
    c.label = "begin-state"
    return cell.unroll(
        steps, c.data((c.int(1, 3), steps, c.int(2, 4))), layout="NTC", merge_outputs=True
    )[0]


@full("_arange", 7)
def arange(c):
    start, n = c.int(-3, 3), c.int(2, 7)
    if c.i == 6:
        return c.node("elemwise_add", c(start=start, infer_range=True), c.data((n,)))
    return beside_input(
        c,
        c(
            **c.cycle(
                {"start": n},
                {"start": start, "stop": start + n},
                {"start": start, "stop": start + n + 0.1, "step": 0.75},
                {"start": start, "stop": start - n, "step": -2.0},
                {"start": start, "stop": start + n, "repeat": c.int(2, 3)},
                {
                    "start": start,
                    "stop": start + n,
                    "step": 1.0,
                    "repeat": 1,
                    "infer_range": False,
                    "dtype": "int32",
                },
            )
        ),
    )


def simple(tier, count, tol=TIGHT, numpy_mode=False, **builders):
    for op, build in builders.items():
        cases(tier, op, count, tol, numpy_mode)(build)


def positive_definite(c):
    a = c.uniform(c.ints(c.int(0, 1), 1, 3) + (c.int(2, 4),) * 2, -1, 1)
    return a @ a.swapaxes(-1, -2) + np.eye(a.shape[-1])


def lower_triangle(c):
    return np.linalg.cholesky(positive_definite(c))


def with_shape(build, lo=1, hi=4):
    return lambda c: build(c, c.shape(lo, hi))


simple(
    "full",
    4,
    _linspace=lambda c: beside_input(
        c, c(start=c.real(-3, 0), stop=c.real(1, 4), num=c.int(2, 9), endpoint=c.i % 2 == 0)
    ),
    _eye=lambda c: beside_input(
        c, c(N=c.int(2, 5), **c.some(M=c.int(2, 5), k=c.int(-1, 1), dtype="int32"))
    ),
    logical_not=lambda c: c(c.data(c.index(c.shape(), -1, 1))),
    hard_sigmoid=lambda c: c(
        c.data(c.shape(), -5, 5), **c.some(alpha=c.real(0.1, 0.4), beta=c.real(0.3, 0.7))
    ),
    smooth_l1=lambda c: c(c.data(c.shape()), scalar=c.cycle(1.0, c.real(0.5, 3))),
    _contrib_quadratic=lambda c: c(
        c.data(c.shape()), **c.some(a=c.real(-2, 2), b=c.real(-2, 2), c=c.real(-2, 2))
    ),
    _contrib_index_array=with_shape(lambda c, s: c(c.data(s), **c.some(axes=c.axes(len(s)))), 2, 3),
    _identity_with_attr_like_rhs=with_shape(lambda c, s: c(c.data(s), c.data(s))),
    moments=with_shape(
        lambda c, s: c(c.data(s), axes=c.axes(len(s)), **c.some(keepdims=True)), 2, 4
    ),
    _np_cumsum=with_shape(
        lambda c, s: c(c.data(s), **({"axis": c.int(0, len(s) - 1)} if c.i else {}))
    ),
    khatri_rao=lambda c: c(*[c.data((c.int(2, 3), 3)) for _ in range(c.int(2, 3))]),
)
simple(
    "full",
    3,
    SUMS,
    _linalg_det=lambda c: c(c.data(positive_definite(c))),
    _linalg_slogdet=lambda c: c(c.data(positive_definite(c))),
    _linalg_inverse=lambda c: c(c.data(positive_definite(c))),
    _linalg_potrf=lambda c: c(c.data(positive_definite(c))),
    _linalg_potri=lambda c: c(c.data(lower_triangle(c))),
    _linalg_sumlogdiag=lambda c: c(c.data(positive_definite(c))),
    _linalg_syrk=lambda c: c(c.data(c.shape(2, 3)), **c.some(transpose=True, alpha=c.real(0.5, 2))),
    _linalg_extractdiag=lambda c: c(c.data(positive_definite(c)), **c.some(offset=c.int(-1, 1))),
    _linalg_makediag=lambda c: c(c.data(c.ints(c.int(1, 2), 2, 4)), **c.some(offset=c.int(-1, 1))),
    _linalg_extracttrian=lambda c: c(c.data(positive_definite(c)), **c.some(lower=False)),
    _linalg_maketrian=lambda c: c(c.data((c.int(1, 3), c.pick(3, 6))), **c.some(lower=False)),
)
simple(
    "full",
    6,
    EXACT,
    tile=lambda c: c(
        c.data(c.ints(c.int(1, 3), 2, 3)),
        reps=c.cycle((c.int(2, 3),), c.ints(2, 2, 3), (2, 1, 1), (1, 1, 2, 2)),
    ),
    repeat=with_shape(
        lambda c, s: c(
            c.data(s), repeats=c.int(1, 3), **({"axis": c.axis(len(s))} if c.i % 3 else {})
        ),
        1,
        3,
    ),
    reverse=with_shape(
        lambda c, s: c(c.data(s), axis=c.cycle(c.int(0, len(s) - 1), c.axes(len(s))))
    ),
    stack=with_shape(
        lambda c, s: c(
            *[c.data(s) for _ in range(c.int(1, 3))],
            **({"axis": c.axis(len(s) + 1)} if c.i else {}),
        ),
        1,
        3,
    ),
    diag=lambda c: c(
        c.data(c.ints(c.cycle(1, 2, 3), 3, 4)),
        **c.some(k=c.int(-2, 2)),
        **({"axis1": 2, "axis2": 0} if c.i == 5 else {}),
    ),
)


@full("_linalg_trmm _linalg_trsm", 4, SUMS)
def triangular(c):
    a = lower_triangle(c)
    return c(
        c.data(a), c.data(a.shape), **c.some(transpose=True, rightside=True, alpha=c.real(0.5, 2))
    )


@full("norm", 8)
def norm(c):
    shape = c.shape(2, 4)
    return c(
        c.data(shape),
        **c.cycle(
            {},
            {"axis": c.axis(len(shape))},
            {"axis": c.axis(len(shape)), "ord": 1},
            {"axis": tuple(sorted(c.perm(len(shape))[:2])), "ord": 2},
        ),
        **(c.some(keepdims=True) if c.i % 4 else {}),
    )


@full("_split_v2", 8, EXACT)
def split_v2(c):
    shape, n = c.shape(2, 3), c.int(2, 3)
    axis = c.axis(len(shape))
    if c.i % 2:  # the Python front end puts a 0 before the split points
        return c(
            c.data(resized(shape, axis, 7)),
            axis=axis,
            indices=(0, c.int(1, 2), c.int(3, 6))[:n],
            sections=0,
            squeeze_axis=False,
        )
    squeeze = c.i % 4 == 2
    return c(
        c.data(resized(shape, axis, n if squeeze else 2 * n)),
        axis=axis,
        indices=(),
        sections=n,
        squeeze_axis=squeeze,
    )


@full("reshape_like", 6, EXACT)
def reshape_like(c):
    a, b, d = c.ints(3, 2, 4)
    lhs, rhs, attrs = c.cycle(
        ((a * b, d), (a, b * d), {}),
        ((a, b, d), (d * a * b,), {}),
        ((a * b, d), (a, b, 2), {"lhs_begin": 0, "lhs_end": 1, "rhs_begin": 0, "rhs_end": 2}),
        (
            (d, a, b),
            (2, a * b),
            {"lhs_begin": -2, "lhs_end": None, "rhs_begin": 1, "rhs_end": None},
        ),
    )
    return c(c.data(lhs), c.data(rhs), **attrs)


@full("broadcast_to broadcast_axis broadcast_like", 5, EXACT)
def broadcast(c):
    shape = c.shape(2, 4)
    axes = c.axes(len(shape))
    x, sizes = (
        c.data(tuple(1 if k in axes else n for k, n in enumerate(shape))),
        tuple(shape[k] for k in axes),
    )
    if c.entry.op == "broadcast_to":  # 0 keeps a dimension
        return c(x, shape=tuple(n if k in axes or c.i % 2 else 0 for k, n in enumerate(shape)))
    if c.entry.op == "broadcast_axis":
        return c(x, axis=axes, size=sizes) if len(axes) > 1 else c(x, axis=axes[0], size=sizes[0])
    return (
        c(x, c.data(sizes), lhs_axes=axes, rhs_axes=tuple(range(len(axes))))
        if c.i % 2
        else c(x, c.data(shape))
    )


@full("depth_to_space space_to_depth", 4, EXACT)
def block_shuffle(c):
    b, (n, ch, h, w) = c.cycle(2, 3), c.ints(4, 1, 2)
    return c(
        c.data(
            (n, (ch + 1) * b * b, h, w)
            if c.entry.op.startswith("depth")
            else (n, ch + 1, h * b, w * b)
        ),
        block_size=b,
    )


@full("im2col col2im", 4)
def columns(c):
    kernel, stride, dilate, pad, attrs = window(c, 2, kmax=2)
    shape = c.image(3, 5)
    if c.entry.op == "im2col":
        return c(c.data(shape), **attrs)
    places = np.prod(
        [
            (n + 2 * p - d * (k - 1) - 1) // s + 1
            for n, k, s, d, p in zip(shape[2:], kernel, stride, dilate, pad)
        ]
    )
    return c(
        c.data((shape[0], shape[1] * kernel[0] * kernel[1], int(places))),
        output_size=shape[2:],
        **attrs,
    )
