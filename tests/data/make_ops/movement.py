"""Cases for the core operators that move elements."""

import numpy as np

from .draw import EXACT, core


@core("Flatten", 4, EXACT)
def flatten(c):
    c.formula = lambda x: x.reshape(len(x), -1)
    return c(c.data(c.shape(*[c.cycle(4, 1, 3, 2)] * 2)))


@core("Reshape", 25, EXACT)
def reshape(c):
    a, b, d, e = shape = c.ints(4, 2, 4)
    plain = [
        (0, -1),
        (-1, e),
        (a * b, d, e),
        (0, 0, -1),
        (0, -1, 0),
        (-2,),
        (0, -2, 1),
        (-3, -2),
        (0, -3, 0),
        (-3, -3),
        (-4, 1, a, -2),
        (0, -4, -1, b, -2),
        (0, -4, b, -1, -3),
        (-1, 0, 0),
        (1, -1, 1),
        (-1,),
        (0, 0, -3, 1),
    ]
    backwards = [(-1, 0), (-1, 0, 0), (-2, -3), (0, -3, 0), (-1, 1, 0)]
    return c(
        c.data(shape),
        **c.cycle(
            *[{"shape": s} for s in plain],
            *[{"shape": s, "reverse": True} for s in backwards],
            {"target_shape": (a, b * d, e)},
            {"target_shape": (0, d * e)},
            {"target_shape": (1, b * d * e), "keep_highest": True},
        ),
    )


def resized(shape, axis, n):
    shape = list(shape)
    shape[axis] = n
    return tuple(shape)


@core("Concat", 10, EXACT)
def concat(c):
    shape = c.shape(2, 4)
    attrs = {"dim": c.axis(len(shape))} if c.i % 4 else {}
    c.formula = lambda *xs: np.concatenate(xs, attrs.get("dim", 1))
    return c(
        *[
            c.data(resized(shape, attrs.get("dim", 1), c.int(1, 3)))
            for _ in range(c.cycle(2, 3, 4, 1, 2))
        ],
        **attrs,
    )


@core("SliceChannel", 10, EXACT)
def slice_channel(c):
    shape, n, squeeze = c.shape(2, 3), c.cycle(2, 3, 4, 1, 2), c.i % 3 == 1
    attrs = {"axis": c.axis(len(shape))} if c.i % 4 else {}
    axis = attrs.get("axis", 1)
    c.formula = lambda x: [p.squeeze(axis) if squeeze else p for p in np.split(x, n, axis)]
    return c(
        c.data(resized(shape, axis, n * (1 if squeeze else c.int(1, 3)))),
        num_outputs=n,
        **attrs,
        **({"squeeze_axis": c.pick(True, 1)} if squeeze else {}),
    )


@core("Crop", 9, EXACT)
def crop(c):
    shape = c.image(5, 8)
    size, inputs, attrs = (
        c.ints(2, 2, 4),
        [c.data(shape)],
        c.cycle({}, {"center_crop": True}, {"offset": None}).copy(),
    )
    if "offset" in attrs:
        attrs["offset"] = tuple(c.int(0, n - m) for n, m in zip(shape[2:], size))
    top, left = (
        [(n - m) // 2 for n, m in zip(shape[2:], size)]
        if "center_crop" in attrs
        else attrs.get("offset", (0, 0))
    )
    if c.i % 2:
        attrs["h_w"] = size
    else:
        inputs.append(c.data((shape[0], c.int(1, 3), *size)))
    c.formula = lambda x, like=None: x[:, :, top : top + size[0], left : left + size[1]]
    return c(*inputs, **attrs)


@core("Pad", 12, EXACT)
def pad(c):
    mode, nd = c.cycle("constant", "edge", "reflect"), c.cycle(2, 2, 2, 3)
    width = (0,) * 4 + c.ints(2 * nd, 0, 2)
    attrs = {"constant_value": c.real(-3, 3)} if mode == "constant" and c.i else {}
    c.formula = lambda x: np.pad(
        x, np.reshape(width, (-1, 2)), mode, **{k + "s": np.float32(v) for k, v in attrs.items()}
    )
    return c(c.data((1, c.int(1, 2), *c.ints(nd, 3, 7 - nd))), mode=mode, pad_width=width, **attrs)


@core("transpose", 8, EXACT)
def transpose(c):
    shape = c.shape(*[c.cycle(3, 4, 2, 4, 5, 6, 4, 3)] * 2)
    attrs = {"axes": c.perm(len(shape))} if c.i % 6 else {}
    c.formula = lambda x: x.transpose(attrs.get("axes"))
    return c(c.data(shape), **attrs)


@core("SwapAxis", 5, EXACT)
def swap_axis(c):
    shape = c.shape(2, 5)
    a, b = c.perm(len(shape))[:2]
    b -= len(shape) * (c.i == 4)
    c.formula = lambda x: x.swapaxes(a, b)
    return c(c.data(shape), dim2=b, **({"dim1": a} if a else {}))


def draw_slices(c, shape, stepped):
    """Python slices over the leading axes, and the begin/end/step attributes for them."""

    def bound(n):
        return c.pick(None, c.int(0, n - 1), c.int(-n, -1))

    cuts = []
    for n in shape[: c.int(1, len(shape))]:
        cut = slice(0, 0)
        while not range(n)[cut] or (cut.stop == -1 and (cut.step or 1) < 0):
            cut = slice(
                bound(n),
                c.pick(bound(n), bound(n), n),
                c.pick(None, 1, 2, -1, -2) if stepped else None,
            )
        cuts.append(cut)
    attrs = {"begin": tuple(s.start for s in cuts), "end": tuple(s.stop for s in cuts)}
    return tuple(cuts), dict(attrs, **({"step": tuple(s.step for s in cuts)} if stepped else {}))


@core("slice", 16, EXACT)
def slice_op(c):
    shape = c.ints(c.int(1, 4), 3, 4)
    cuts, attrs = draw_slices(c, shape, c.i % 3 > 0)
    c.formula = lambda x: x[cuts]
    return c(c.data(shape), **attrs)


@core("slice_axis", 8, EXACT)
def slice_axis(c):
    shape = c.shape()
    axis = c.axis(len(shape))
    (cut,), _ = draw_slices(c, (shape[axis],), False)
    c.formula = lambda x: x.take(range(shape[axis])[cut], axis)
    return c(c.data(shape), axis=axis, begin=cut.start or 0, end=cut.stop)


@core("slice_like", 6, EXACT)
def slice_like(c):
    shape = c.shape(2, 4)
    attrs = (
        {"axes": tuple(a - len(shape) * c.flip(0.3) for a in c.axes(len(shape)))} if c.i % 3 else {}
    )
    return c(c.data(shape), c.data(tuple(c.int(1, n) for n in shape)), **attrs)


@core("expand_dims", 4, EXACT)
def expand_dims(c):
    shape = c.shape()
    axis = c.cycle(0, -1, c.axis(len(shape) + 1), c.axis(len(shape) + 1))
    c.formula = lambda x: np.expand_dims(x, axis)
    return c(c.data(shape), axis=axis)


@core("squeeze", 5, EXACT)
def squeeze(c):
    shape = (1, 1, 1) if c.i == 4 else (1, c.int(2, 5), 1, c.int(2, 4), 1)
    return c(
        c.data(shape),
        **c.cycle({}, {"axis": c.pick(0, 2)}, {"axis": c.pick((0, 2), (2, 4))}, {"axis": -1}, {}),
    )


@core("Cast", 14, EXACT)
def cast(c):
    dtype = c.cycle("float16", "int32", "uint8", "float64", "int8", "int64", "float32")
    x = c.data(c.shape(), *((0, 255) if dtype == "uint8" else (-100, 100)))
    c.jitter = False
    c.formula = lambda v: v.astype(dtype)
    return c(x, dtype=dtype) if c.i < 7 else c(c(x, dtype=dtype), dtype="float32")


@core("amp_cast", 4, EXACT)
def amp_cast(c):
    y, c.jitter = c(c.data(c.shape()), dtype=c.cycle("float16", "float32", "float16")), False
    return y if c.i < 2 else c(y, dtype="float32")


@core("amp_multicast", 4, EXACT)
def amp_multicast(c):
    shape, c.jitter = c.shape(), False
    inputs = [
        c.data(shape),
        c.param(shape, dtype="float16") if c.i % 2 else c.cast(c.data(shape), "float16"),
    ]
    wanted = "float16" if c.i >= 2 else "float32"
    c.formula = lambda a, b: [a.astype(wanted), b.astype("float16")]
    return c(*inputs, num_outputs=2, **({"cast_narrow": True} if c.i >= 2 else {}))
