"""Cases for recurrent layers, attention and text."""

import numpy as np

from .draw import EXACT, SUMS, full
from .formulas import along, rnn_formula, rnn_shapes, softmax, standardise


@full("RNN", 40, SUMS)
def rnn(c):
    mode = c.cycle("lstm", "gru", "rnn_tanh", "lstm", "rnn_relu") if c.i < 34 else "lstm"
    layers, dirs = c.cycle((1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (c.int(1, 3), 2))
    steps, n, width, hidden = c.int(1, 5), c.int(1, 3), c.int(1, 5), c.int(2, 4)
    proj = c.int(1, hidden - 1) if c.i >= 34 else 0
    attrs = dict(
        c.some(p=0.3),
        **({"bidirectional": True} if dirs == 2 else c.some(bidirectional=False)),
        **({"state_outputs": True} if proj or c.flip(0.7) else {}),
        **({"projection_size": proj} if proj else {}),
    )
    count = sum(
        int(np.prod(s))
        for part in rnn_shapes(mode, width, hidden, layers, dirs, proj)
        for s in part
    )
    inputs = [
        c.data((steps, n, width)),
        c.param((count,), -0.7, 0.7),
        c.data((layers * dirs, n, proj or hidden), -1, 1),
    ]
    if mode == "lstm":
        inputs.append(c.data((layers * dirs, n, hidden), -1, 1))
    c.formula = lambda x, blob, h, cell=None: rnn_formula(
        x, blob, h, cell, mode, hidden, layers, dirs, proj
    )[: None if "state_outputs" in attrs else 1]
    return c(*inputs, mode=mode, state_size=hidden, num_layers=layers, **attrs)


@full("_rnn_param_concat", 6, SUMS)
def rnn_param_concat(c):
    """As Gluon exports it: each weight flattened, all joined, then fed to RNN."""
    mode, (width, hidden), (layers, dirs) = (
        c.cycle("lstm", "gru", "rnn_tanh"),
        c.ints(2, 2, 3),
        c.ints(2, 1, 2),
    )
    pieces = [
        c.node("Reshape", c.param(s), shape=(-1,))
        for part in rnn_shapes(mode, width, hidden, layers, dirs, 0)
        for s in part
    ]
    states = [
        c.node("_zeros", shape=(layers * dirs, 0, hidden)) for _ in range(1 + (mode == "lstm"))
    ]
    return c.node(
        "RNN",
        c.data((c.int(2, 4), c.int(1, 3), width)),
        c(*pieces, dim=0),
        *states,
        mode=mode,
        state_size=hidden,
        num_layers=layers,
        bidirectional=dirs == 2,
        state_outputs=c.flip(),
    )


@full("Embedding", 6, EXACT)
def embedding(c):
    rows, slack = c.int(3, 12), 2 * (c.i >= 4)  # indices outside the table are clipped
    c.formula = lambda i, table: table[i.astype(int).clip(0, rows - 1)]
    return c(
        c.data(c.index(c.shape(1, 3), -slack, rows - 1 + slack)),
        input_dim=rows,
        output_dim=c.int(1, 5),
        **c.some(dtype="float32", sparse_grad=False),
    )


@full("SequenceMask SequenceLast SequenceReverse", 6, EXACT)
def sequence(c):
    shape, axis = (
        c.shape(3 if "Reverse" in c.entry.op else 2, 4),
        0 if "Reverse" in c.entry.op else c.i % 2,
    )
    attrs = dict(
        {"axis": 1} if axis else {}, **(c.some(value=c.real(-9, 9)) if "Mask" in c.entry.op else {})
    )
    if c.i % 3 == 0:
        return c(c.data(shape), **attrs)
    return c(
        c.data(shape),
        c.data(c.index(shape[1 - axis], 1, shape[axis])),
        use_sequence_length=True,
        **attrs,
    )


@full("LayerNorm", 10, SUMS)
def layer_norm(c):
    shape = c.ints(c.int(2, 3), 3, 6)
    attrs = dict({"axis": c.axis(len(shape))} if c.i % 2 else {}, **c.some(eps=c.pick(1e-12, 0.1)))
    axis, eps, stats = attrs.get("axis", -1), attrs.get("eps", 1e-5), c.i >= 8
    c.formula = lambda x, g, b: (
        [standardise(x, axis, eps) * along(g, axis, x.ndim) + along(b, axis, x.ndim)]
        + stats * [x.mean(axis, keepdims=True), np.sqrt(x.var(axis, keepdims=True) + eps)]
    )
    return c(c.data(shape), **attrs, **({"output_mean_var": True} if stats else {}))


@full("GroupNorm", 6, SUMS)
def group_norm(c):
    g, attrs = c.cycle(2, 1, 3), c.some(eps=0.1)
    c.formula = lambda x, gamma, beta: (
        standardise(x.reshape(len(x), g, -1), 2, attrs.get("eps", 1e-5)) * gamma[:, None]
        + beta[:, None]
    ).reshape(x.shape)
    return c(
        c.data((c.int(1, 2), g * c.int(1, 3), *c.ints(c.int(1, 2), 3, 4))), num_groups=g, **attrs
    )


@full("softmax", 10)
@full("log_softmax", 4)
def softmax_options(c):
    shape = c.shape(2, 4)
    axis, attrs = (
        c.pick(-1, c.int(0, len(shape) - 1)),
        c.cycle({"temperature": c.real(0.3, 3)}, c.some(temperature=2.0, dtype="float64")),
    )
    t = attrs.get("temperature", 1)
    if c.i < 4:
        c.formula = lambda x: (np.log if "log" in c.entry.op else np.asarray)(softmax(x / t, axis))
        return c(c.data(shape), axis=axis, **attrs)
    c.formula = lambda x, n: softmax(
        np.where(
            along(np.arange(shape[axis]), axis, x.ndim) < np.expand_dims(n, axis), x / t, -np.inf
        ),
        axis,
    )
    return c(
        c.data(shape),
        c.cast(c.data(c.index(tuple(np.delete(shape, axis)), 1, shape[axis])), "int32"),
        axis=axis,
        use_length=True,
        **attrs,
    )


@full("dot", 12, SUMS)
def dot(c):
    (ta, tb), k = c.cycle((0, 0), (0, 1), (1, 0), (1, 1)), c.int(2, 9)
    a, b = [c.ints(1 if c.i < 4 else c.int(1, 2), 1, 4) if c.i != 4 else () for _ in "ab"]
    c.formula = lambda x, y: np.atleast_1d(np.tensordot(x, y, (0 if ta else -1, -1 if tb else 0)))
    return c(
        c.data((k, *a) if ta else (*a, k)),
        c.data((*b, k) if tb else (k, *b)),
        **{key: True for key, on in (("transpose_a", ta), ("transpose_b", tb)) if on},
    )


@full("batch_dot _linalg_gemm2 _linalg_gemm", 8, SUMS)
def batched_product(c):
    (ta, tb), (m, k, n) = c.cycle((0, 0), (0, 1), (1, 0), (1, 1)), c.ints(3, 1, 5)
    linalg = "linalg" in c.entry.op
    lead = c.ints(c.int(0, 2) if linalg else 1 + (c.i >= 4), 1, 3)
    attrs = dict(
        {key: True for key, on in (("transpose_a", ta), ("transpose_b", tb)) if on},
        **(c.some(alpha=c.real(-2, 2)) if linalg else {}),
    )
    inputs = [c.data(lead + ((k, m) if ta else (m, k))), c.data(lead + ((n, k) if tb else (k, n)))]
    if c.entry.op == "_linalg_gemm":
        inputs.append(c.data((*lead, m, n)))
        attrs.update(c.some(beta=c.real(-2, 2)))
    c.formula = lambda a, b, add=0: (
        attrs.get("alpha", 1)
        * (a.swapaxes(-1, -2) if ta else a)
        @ (b.swapaxes(-1, -2) if tb else b)
        + attrs.get("beta", 1) * add
    )
    return c(*inputs, **attrs)


@full(
    " ".join(
        "_contrib_interleaved_matmul_" + n
        for n in ("selfatt_qk", "selfatt_valatt", "encdec_qk", "encdec_valatt")
    ),
    4,
    SUMS,
)
def interleaved_matmul(c):
    own, (n, heads), (tq, tk, d) = "selfatt" in c.entry.op, c.ints(2, 1, 3), c.ints(3, 2, 4)
    tq, parts = (tk, 3) if own else (tq, 2)

    def part(x, k):
        return x.reshape(len(x), n * heads, -1, d)[:, :, k].transpose(1, 0, 2)

    packed = (tk, n, heads * parts * d)
    if c.entry.op.endswith("valatt"):
        c.formula = lambda x, att: (att @ part(x, -1)).transpose(1, 0, 2).reshape(tq, n, -1)
        return c(c.data(packed), c.data((n * heads, tq, tk), 0, 1), heads=heads)
    c.formula = lambda *xs: part(xs[0], 0) @ part(xs[-1], -2).swapaxes(1, 2) / d**0.5
    return c(*[c.data(s) for s in [(tq, n, heads * d)] * (not own) + [packed]], heads=heads)


@full("_contrib_arange_like", 6)
def arange_like(c):
    shape = c.shape(2, 3)
    return c(
        c.data(shape),
        **c.some(start=c.real(-2, 2), step=c.real(0.5, 2)),
        **c.cycle({}, {"axis": c.axis(len(shape))}, {"axis": c.axis(len(shape))}, {"repeat": 2}),
    )
