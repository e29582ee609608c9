"""Cases for loops and branches."""

import functools
import operator

import mxnet as mx
import numpy as np

from .draw import extended


@extended("_foreach", 8)
def foreach(c):
    steps, n, width = c.ints(3, 2, 4)
    x, y, state, w = (
        c.data((steps, n, width)),
        c.data((steps, n, width)),
        c.data((n, width)),
        c.param((width, width)),
    )

    def layer(v):
        return mx.sym.tanh(mx.sym.FullyConnected(v, w, num_hidden=width, no_bias=True))

    def nested(row, s):
        return mx.sym.contrib.foreach(
            lambda e, t: (e * t, t), row, mx.sym.sum(s, axis=0), name="inner"
        )[0], s + row

    body, sources, states = c.cycle(
        (lambda v, s: (v + s, v * s), x, state),
        (lambda v, s: (layer(v + s),) * 2, x, state),
        (
            lambda v, s: ([v[0] * s[0], layer(v[1])], [s[0] + v[1], s[1] - v[0]]),
            [x, y],
            [state, state * 2],
        ),
        (nested, x, state),
    )
    return used_only(c, mx.sym.contrib.foreach(body, sources, states, name="loop"))


def used_only(c, parts):
    """Group the (nested) results and forget the variables that they do not use."""

    def flat(p):
        return (
            functools.reduce(operator.iadd, map(flat, p), [])
            if isinstance(p, (list, tuple))
            else [p]
        )

    sym = mx.sym.Group(flat(parts))
    c.inputs, c.params = (
        {k: v for k, v in d.items() if k in sym.list_inputs()} for d in (c.inputs, c.params)
    )
    return sym


@extended("_while_loop", 6)
def while_loop(c):
    steps, shape = c.int(2, 5), c.shape(1, 2)
    count, limit, x, w = (
        c.data(np.zeros(1)),
        c.data(np.full(1, steps)),
        c.data(shape),
        c.param(shape),
    )
    per_step, final = mx.sym.contrib.while_loop(
        lambda i, v: i < limit,
        lambda i, v: ([v * w], [i + 1, mx.sym.tanh(v + w)]),
        [count, x],
        max_iterations=steps + c.cycle(0, 2, -1),
        name="loop",
    )
    # Rows of the per-step output beyond the last iteration are undefined.
    return used_only(
        c,
        [
            mx.sym.slice_axis(per_step[0], axis=0, begin=0, end=steps)
            if c.i % 3 == 1
            else per_step,
            final,
        ],
    )


@extended("_cond", 4)
def cond(c):
    shape = c.shape(1, 3)
    flag, x, w = c.data(np.full(1, c.cycle(2, -1))), c.data(shape), c.param(shape)
    keep = 1 + (c.i >= 2)
    return used_only(
        c,
        mx.sym.contrib.cond(
            flag > 0,
            lambda: [x * w, mx.sym.exp(x)][:keep],
            lambda: [x - w, -x][:keep],
            name="branch",
        ),
    )


@extended("_CachedOp", 2)
def cached_op(c):
    """MXNet can load one only if its subgraph is text in an attribute."""
    x = c.data((2, 3))
    body = mx.sym.Group([c.node("sin", mx.sym.var("a")) * mx.sym.var("b"), mx.sym.var("z") + 1])
    return c(c.node("FullyConnected", x, num_hidden=3), x, c.param((2,)), subgraph=body.tojson())
