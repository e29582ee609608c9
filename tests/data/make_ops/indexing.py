"""Cases for indexing and ordering."""

import numpy as np

from .draw import EXACT, full, need
from .movement import draw_slices, resized


def indices(c, shape, n, wild):
    """Indices into n items as floats, sometimes cast to an integer type; out of range if wild."""
    return c.cast(
        c.data(c.index(shape, -n - 1, 2 * n) if wild else c.index(shape, 0, n - 1)),
        c.pick("float32", "float32", "int32"),
    )


def fit(i, n, mode):
    return i.astype(int) % n if mode == "wrap" else i.astype(int).clip(0, n - 1)


@full("take", 12, EXACT)
def take(c):
    shape = c.shape(1, 3)
    attrs = dict(
        c.cycle({}, {"mode": "wrap"}, {"mode": "clip"}),
        **({"axis": c.axis(len(shape))} if c.i % 4 else {}),
    )
    axis = attrs.get("axis", 0)
    c.formula = lambda x, i: x.take(fit(i, shape[axis], attrs.get("mode")), axis)
    return c(c.data(shape), indices(c, c.ints(c.int(1, 2), 1, 4), shape[axis], c.i >= 3), **attrs)


@full("pick", 10, EXACT)
def pick(c):
    shape = c.shape(2, 4)
    attrs = dict(
        c.cycle({}, {"mode": "wrap"}, {"mode": "clip"}),
        **c.some(axis=c.axis(len(shape)), keepdims=True),
    )
    axis = attrs.get("axis", -1)
    c.formula = lambda x, i: np.take_along_axis(
        x, np.expand_dims(fit(i, shape[axis], attrs.get("mode")), axis), axis
    ).reshape(resized(shape, axis, 1) if "keepdims" in attrs else i.shape)
    return c(
        c.data(shape), indices(c, tuple(np.delete(shape, axis)), shape[axis], c.i >= 3), **attrs
    )


@full("batch_take", 3, EXACT)
def batch_take(c):
    n, k = c.shape(2, 2)
    return c(c.data((n, k)), c.cast(c.data(c.index(n, 0, k - 1)), "int32"))


@full("gather_nd", 6, EXACT)
def gather_nd(c):
    shape, lead = c.shape(2, 4), c.ints(c.int(1, 2), 1, 3)
    c.formula = lambda x, i: x[tuple(i.astype(int))]
    return c(
        c.data(shape),
        c.data(
            np.stack([c.index(lead, -n * (c.i == 5), n - 1) for n in shape[: c.int(1, len(shape))]])
        ),
    )


@full("scatter_nd _scatter_set_nd", 4, EXACT)
def scatter_nd(c):
    shape = c.shape(2, 3)
    m, count = c.int(1, len(shape)), c.int(1, shape[0])
    where = np.stack(np.unravel_index(c.perm(int(np.prod(shape[:m])))[:count], shape[:m]))
    if c.entry.op == "scatter_nd":
        return c(c.data((count, *shape[m:])), c.data(where), shape=shape)
    return c(
        c.node("_mul_scalar", c.data(shape), scalar=2),
        c.data((count, *shape[m:])),
        c.data(where),
        shape=shape,
    )


@full("one_hot", 6, EXACT)
def one_hot(c):
    depth = c.int(2, 6)
    return c(
        indices(c, c.shape(1, 2), depth, c.i % 2),
        depth=depth,
        **c.cycle(
            {},
            {"on_value": c.real(0.5, 2), "off_value": c.real(-1, 0.2)},
            {"dtype": "int32", "on_value": c.int(1, 5)},
        ),
    )


@full("where", 6, EXACT)
def where(c):
    shape = c.shape(2, 4)
    c.formula = lambda k, x, y: np.where(k.reshape(k.shape + (1,) * (x.ndim - k.ndim)), x, y)
    return c(c.data(c.index(c.cycle(shape, shape, shape[:1]), -1, 1)), c.data(shape), c.data(shape))


@full("topk", 20, EXACT)
def topk(c):
    shape = c.shape(1, 3)
    attrs = dict(
        c.cycle({}, *[{"ret_typ": t} for t in ("value", "both", "mask", "indices")]),
        **c.some(axis=c.axis(len(shape)), is_ascend=c.flip(0.7)),
    )
    if attrs.get("ret_typ") in ("both", "indices"):
        attrs.update(c.some(dtype="int32"))
    if c.i >= 2:
        attrs["k"] = 0 if c.i == 17 else c.int(1, shape[attrs.get("axis", -1)])
    if c.i in (16, 19):
        attrs["axis"] = None
    return c(c.data(c.distinct(shape)), **attrs)


@full("sort argsort", 6, EXACT)
def sort(c):
    shape = c.shape(2, 3)
    return c(
        c.data(c.distinct(shape)),
        **c.cycle({}, *[{"axis": c.axis(len(shape))}] * 4, {"axis": None}),
        **c.some(is_ascend=c.flip(0.3), **({"dtype": "int32"} if c.entry.op == "argsort" else {})),
    )


@full("argmax argmin", 6, EXACT)
def arg_extreme(c):
    shape = c.shape(1, 4)
    return c(
        c.data(c.distinct(shape)),
        **(dict(c.some(keepdims=True), axis=c.axis(len(shape))) if c.i else {}),
    )


@full("argmax_channel", 3, EXACT)
def argmax_channel(c):
    return c(c.data(c.distinct(c.shape(2, 2))))


@full("_ravel_multi_index _unravel_index", 3, EXACT)
def ravel_index(c):
    shape = c.shape(2, 3)
    flat = c.index(c.int(2, 6), 0, np.prod(shape) - 1)
    return c(
        c.data(flat if "unravel" in c.entry.op else np.stack(np.unravel_index(flat, shape))),
        shape=shape,
    )


@full("_contrib_index_copy", 3, EXACT)
def index_copy(c):
    n, k = c.shape(2, 2)
    rows = np.array(c.perm(n)[: c.int(1, n)])
    return c(c.data((n, k)), c.data(rows), c.data((len(rows), k)))


@full("_contrib_boolean_mask", 3, EXACT)
def boolean_mask(c):
    shape, c.formula = (
        c.shape(2, 3),
        lambda x, keep: x[keep != 0],
    )  # the output shape depends on the values
    keep = c.index(shape[0], 0, 1)
    need(keep.any())
    return c(c.data(shape), c.data(keep))


@full("_slice_assign _slice_assign_scalar", 4, EXACT)
def slice_assign(c):
    shape = c.ints(c.int(1, 3), 3, 5)
    cuts, attrs = draw_slices(c, shape, c.i % 2)
    if "scalar" in c.entry.op:
        return c(c.data(shape), scalar=c.real(-9, 9), **attrs)
    return c(c.data(shape), c.data(np.empty(shape)[cuts].shape), **attrs)
