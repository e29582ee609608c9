"""NumPy formulas of the layers, against which MXNet is checked."""

import functools
import math
import operator

import numpy as np


def along(v, axis, ndim):
    return v.reshape([-1 if d == axis % ndim else 1 for d in range(ndim)])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def standardise(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


erf = np.vectorize(math.erf)


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def tap_slices(tap, dilate, stride, size):
    return (
        Ellipsis,
        *tuple(
            slice(t * d, t * d + (n - 1) * s + 1, s)
            for t, d, s, n in zip(tap, dilate, stride, size)
        ),
    )


def conv_formula(x, w, b, stride, dilate, pad, groups):
    x = np.pad(x, [(0, 0)] * 2 + [(p, p) for p in pad])
    size = [
        (n - d * (k - 1) - 1) // s + 1
        for n, k, s, d in zip(x.shape[2:], w.shape[2:], stride, dilate)
    ]
    x, y = x.reshape(len(x), groups, -1, *x.shape[2:]), 0
    for tap in np.ndindex(*w.shape[2:]):
        y = y + np.einsum(
            "ngc...,goc->ngo...",
            x[tap_slices(tap, dilate, stride, size)],
            w[(Ellipsis, *tap)].reshape(groups, -1, w.shape[1]),
        )
    y = y.reshape(len(x), -1, *size)
    return y if b is None else y + along(b, 1, y.ndim)


def deconv_formula(x, w, b, stride, dilate, pad, adj, groups):
    size = x.shape[2:]
    span = [
        (n - 1) * s + d * (k - 1) + 1 + a
        for n, k, s, d, a in zip(size, w.shape[2:], stride, dilate, adj)
    ]
    y = np.zeros([len(x), groups, w.shape[1], *span])
    for tap in np.ndindex(*w.shape[2:]):
        y[tap_slices(tap, dilate, stride, size)] += np.einsum(
            "ngc...,gco->ngo...",
            x.reshape(len(x), groups, -1, *size),
            w[(Ellipsis, *tap)].reshape(groups, -1, w.shape[1]),
        )
    y = y.reshape(len(x), -1, *span)[(Ellipsis, *tuple(slice(p, n - p) for p, n in zip(pad, span)))]
    return y if b is None else y + along(b, 1, y.ndim)


def pool_formula(x, kind, kernel, stride, pad, out, include_pad=True, p=1, v1=False):
    if v1:
        x, pad = np.pad(x, [(0, 0)] * 2 + [(q, q) for q in pad]), (0, 0)
    y = np.zeros(x.shape[:2] + tuple(out))
    for at in np.ndindex(*out):
        lo = [o * s - q for o, s, q in zip(at, stride, pad)]
        hi = [min(a + k, n + q) for a, k, n, q in zip(lo, kernel, x.shape[2:], pad)]
        win = x[(Ellipsis, *tuple(slice(max(a, 0), b) for a, b in zip(lo, hi)))].reshape(
            (*x.shape[:2], -1)
        )
        divisor = (
            np.prod(kernel) if v1 else np.prod(np.subtract(hi, lo)) if include_pad else win.shape[2]
        )
        y[(Ellipsis, *at)] = (
            win.max(2)
            if kind == "max"
            else win.sum(2) / divisor
            if kind == "avg"
            else np.cbrt((win**3).sum(2))
            if p == 3
            else (win**p).sum(2) ** (1 / p)
        )
    return y


def resize_formula(x, size, corners):
    for axis, m in zip((2, 3), size):
        n, at = x.shape[axis], np.arange(m)
        src = (
            at * 0.0
            if m == 1
            else at * (n - 1) / (m - 1)
            if corners
            else np.maximum((at + 0.5) * n / m - 0.5, 0)
        )
        lo = src.astype(int)
        t = along(src - lo, axis, 4)
        x = x.take(lo, axis) * (1 - t) + x.take(np.minimum(lo + 1, n - 1), axis) * t
    return x


def rnn_shapes(mode, width, hidden, layers, dirs, proj):
    """Shapes of the pieces of an RNN parameter blob: (weights, biases), in blob order."""
    rows, out = hidden * {"lstm": 4, "gru": 3}.get(mode, 1), proj or hidden
    weights = [
        [(rows, out * dirs if k >= dirs else width), (rows, out)] + [(proj, hidden)] * bool(proj)
        for k in range(layers * dirs)
    ]
    return functools.reduce(operator.iadd, weights, []), [(rows,)] * (2 * layers * dirs)


def rnn_formula(x, blob, h0, c0, mode, hidden, layers, dirs, proj):
    ws, bs = rnn_shapes(mode, x.shape[2], hidden, layers, dirs, proj)
    parts = [
        p.reshape(s)
        for p, s in zip(np.split(blob, np.cumsum([np.prod(s) for s in ws + bs])), ws + bs)
    ]
    weights, biases, last_h, last_c = iter(parts[: len(ws)]), iter(parts[len(ws) :]), [], []
    for layer in range(layers):
        both = []
        for d in range(dirs):
            wx, wh, wp = next(weights), next(weights), next(weights) if proj else None
            bx, bh, ys = next(biases), next(biases), []
            h, cell = h0[layer * dirs + d], None if c0 is None else c0[layer * dirs + d]
            for xt in x[:: 1 - 2 * d]:
                a, b = xt @ wx.T + bx, h @ wh.T + bh
                if mode == "lstm":
                    i, f, g, o = np.split(a + b, 4, 1)
                    cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
                    h = sigmoid(o) * np.tanh(cell)
                    h = h @ wp.T if proj else h
                elif mode == "gru":
                    (ar, az, an), (br, bz, bn) = np.split(a, 3, 1), np.split(b, 3, 1)
                    z = sigmoid(az + bz)
                    h = (1 - z) * np.tanh(an + sigmoid(ar + br) * bn) + z * h
                else:
                    h = np.tanh(a + b) if mode == "rnn_tanh" else np.maximum(a + b, 0)
                ys.append(h)
            both.append(np.stack(ys[:: 1 - 2 * d]))
            last_h.append(h)
            last_c.append(cell)
        x = np.concatenate(both, 2)
    return [x, np.stack(last_h)] + ([np.stack(last_c)] if mode == "lstm" else [])


def corners(b):
    return np.concatenate([b[..., :2] - b[..., 2:] / 2, b[..., :2] + b[..., 2:] / 2], -1)


def centres(b):
    return np.concatenate([(b[..., :2] + b[..., 2:]) / 2, b[..., 2:] - b[..., :2]], -1)


def iou(a, b):
    both = np.maximum(
        np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0
    ).prod(-1)
    return both / ((a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - both)
