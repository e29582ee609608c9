"""Cases for the layers of the core tier."""

import math

import numpy as np

from .draw import EXACT, SUMS, TIGHT, core, full, need
from .formulas import (
    along,
    conv_formula,
    deconv_formula,
    erf,
    pool_formula,
    resize_formula,
    sigmoid,
    softmax,
    standardise,
)


def window(c, nd, dilation=True, kmax=3):
    """Kernel, stride, dilation and padding, and their attributes (defaults often omitted)."""

    def draw(lo, hi):
        return (c.int(lo, hi),) * nd if c.flip() else c.ints(nd, lo, hi)

    kernel, stride = draw(1, kmax), draw(1, 2 + c.flip(0.2))
    dilate = draw(1, 2) if dilation and c.flip(0.45) else (1,) * nd
    pad = tuple(min(p, d * (k - 1)) for p, k, d in zip(draw(0, 2), kernel, dilate))
    attrs = {"kernel": kernel}
    for key, value, default in [("stride", stride, 1), ("pad", pad, 0)] + [
        ("dilate", dilate, 1)
    ] * dilation:
        if set(value) != {default} or c.flip():
            attrs[key] = value
    return kernel, stride, dilate, pad, attrs


def group_sizes(c, style):
    """(groups, input channels, output channels)"""
    g = {
        "dense": 1,
        "wide": 1,
        "grouped": c.int(2, 3),
        "depthwise": c.pick(3, 5, 8, 9),
        "multiplier": c.int(2, 3),
    }[style]
    if style == "wide":
        return 1, c.pick(8, 9, 16, 17), c.pick(7, 8, 17)
    return (
        g,
        g * (1 if style in ("depthwise", "multiplier") else c.int(1 + (g > 1), 3)),
        g * (1 if style == "depthwise" else c.int(1 + (style == "multiplier"), 3)),
    )


@core("Convolution", 44, SUMS)
@core("Convolution_v1", 10, SUMS)
def convolution(c):
    v1 = c.entry.op.endswith("v1")
    nd = 2 if v1 else c.cycle(2, 2, 1, 2, 3, 2, 2)
    g, cin, cout = group_sizes(
        c, c.cycle("dense", "grouped", "depthwise", "dense", "multiplier", "wide")
    )
    kernel, stride, dilate, pad, attrs = window(c, nd, kmax=c.pick(3, 3, 5, 7) if nd < 3 else 3)
    size = tuple(
        max(d * (k - 1) + 1 - 2 * p, 1) + c.int(1, (9, 5, 2)[nd - 1])
        for k, d, p in zip(kernel, dilate, pad)
    )
    batch = c.int(1, 2)
    need(batch * (cin + cout) * np.prod(size) + cin * cout // g * np.prod(kernel) < 1700)
    attrs.update(
        c.some(no_bias=c.flip(0.7), workspace=256),
        **({"num_group": g} if g > 1 else c.some(num_group=1)),
    )
    if not v1:
        attrs.update(
            c.some(layout=("NCW", "NCHW", "NCDHW")[nd - 1], cudnn_tune="limited_workspace")
        )
    c.formula = lambda x, w, b=None: conv_formula(x, w, b, stride, dilate, pad, g)
    return c(c.data((batch, cin, *size)), num_filter=cout, **attrs)


@core("Deconvolution", 40, SUMS)
def deconvolution(c):
    nd = c.cycle(2, 2, 1, 2, 2, 2, 3)
    g, cin, cout = group_sizes(c, c.cycle("dense", "grouped", "dense", "depthwise", "multiplier"))
    kernel, stride, dilate, pad, attrs = window(c, nd, kmax=4)
    need(
        all(s == 1 and nd < 3 for s, d in zip(stride, dilate) if d > 1)
    )  # MXNet gets the rest wrong or refuses it
    size, adj, how = c.ints(nd, 2, 4), (0,) * nd, c.cycle("plain", "adj", "plain", "target")
    span = [(n - 1) * s + d * (k - 1) + 1 for n, k, s, d in zip(size, kernel, stride, dilate)]
    if how == "adj":
        adj = attrs["adj"] = tuple(c.int(0, s - 1) for s in stride)
        need(any(adj))
    elif how == "target" and nd < 3:  # overrides any pad attribute
        excess = c.ints(nd, 0, 3)
        attrs["target_shape"] = tuple(n - e for n, e in zip(span, excess))
        pad, adj = [(e + 1) // 2 for e in excess], [e % 2 for e in excess]
    need(all(n > 2 * p and a < s for n, p, a, s in zip(span, pad, adj, stride)))
    need(cout * np.prod(span) + cin * cout // g * np.prod(kernel) < 700)
    attrs.update(c.some(no_bias=c.flip(0.2)), **({"num_group": g} if g > 1 else {}))
    c.formula = lambda x, w, b=None: deconv_formula(x, w, b, stride, dilate, pad, adj, g)
    return c(c.data((c.int(1, 2), cin, *size)), num_filter=cout, **attrs)


@core("FullyConnected", 15, SUMS)
def fully_connected(c):
    attrs = dict(c.cycle({}, {"flatten": False}, {"flatten": True}), **c.some(no_bias=c.flip(0.7)))
    shape = c.shape(2, 4) if c.i % 5 else (c.int(1, 3), c.int(17, 37))
    c.formula = lambda x, w, b=0: (
        (x.reshape(len(x), -1) if attrs.get("flatten", True) else x) @ w.T + b
    )
    return c(c.data(shape), num_hidden=c.int(1, 9), **attrs)


@core("BatchNorm", 24)
@core("BatchNorm_v1", 8)
@full("_contrib_SyncBatchNorm _contrib_BatchNormWithReLU", 6)
def batch_norm(c):
    op = c.entry.op
    shape = c.shape(
        *[c.cycle(4, 2, 4, 3, 5) if op == "BatchNorm" else 4 if "ReLU" in op else c.cycle(4, 4, 2)]
        * 2
    )
    attrs = dict(
        c.cycle({}, {"fix_gamma": False}, {"fix_gamma": True}, {"fix_gamma": False}),
        **c.some(eps=c.pick(2e-5, 1e-5, 0.01), use_global_stats=c.flip(), momentum=0.99),
    )
    if op == "BatchNorm" and c.i % 3 == 2:
        attrs["axis"] = c.axis(len(shape))
    if "Sync" in op:
        attrs.update(key=f"bn{c.i}", ndev=1)

    def formula(x, *stats):
        gamma, beta, mean, var = (along(v, attrs.get("axis", 1), x.ndim) for v in stats)
        y = (x - mean) / np.sqrt(var + attrs.get("eps", 1e-3)) * (
            1 if attrs.get("fix_gamma", True) else gamma
        ) + beta
        return np.maximum(y, 0) if "ReLU" in op else y

    c.formula = formula
    return c(c.data(shape), **attrs)


@core("Activation", 15)
def activation(c):
    kind, c.formula = c.cycle(
        ("relu", lambda x: np.maximum(x, 0)),
        ("sigmoid", sigmoid),
        ("tanh", np.tanh),
        ("softrelu", lambda x: np.logaddexp(0, x)),
        ("softsign", lambda x: x / (1 + abs(x))),
    )
    top, c.tol = (4, TIGHT) if c.i < 10 else (120, SUMS)  # large values must not overflow
    return c(c.data(c.shape(1, 5), -top, top), act_type=kind)


@core("LeakyReLU", 28)
def leaky_relu(c):
    kind, shape = c.cycle("leaky", "prelu", "elu", "selu", "gelu", "rrelu", "prelu"), c.shape(2, 4)
    attrs = {} if c.i == 0 else dict(c.some(slope=c.real(0.01, 1.5)), act_type=kind)
    inputs, slope = [c.data(shape, -4, 4)], attrs.get("slope", 0.25)
    if kind == "prelu" and c.i % 7 == 6:  # one shared slope, as Gluon's PReLU has
        inputs.append(c.param((1,)))
    if kind == "rrelu":
        attrs.update(c.some(lower_bound=c.real(0.05, 0.12), upper_bound=c.real(0.35, 0.6)))
        slope = (attrs.get("lower_bound", 0.125) + attrs.get("upper_bound", 0.334)) / 2
    c.formula = {
        "prelu": lambda x, g: np.where(x > 0, x, x * along(g, 1, x.ndim)),
        "elu": lambda x: np.where(x > 0, x, slope * np.expm1(x)),
        "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
        "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    }.get(kind, lambda x: np.where(x > 0, x, x * slope))
    return c(*inputs, **attrs)[0]  # rrelu has a second output, undefined at inference


@core("Pooling", 64)
@core("Pooling_v1", 15)
def pooling(c):
    v1 = c.entry.op.endswith("v1")
    kind = (
        c.cycle("max", "avg", "sum")
        if v1
        else c.cycle("max", "avg", "sum", "avg", "max", "lp", "avg")
    )
    how = c.cycle("valid", "full", "global", "full", "valid")
    nd = 2 if v1 else c.cycle(2, 2, 1, 2, 3, 2)
    kernel, stride, _, pad, attrs = window(c, nd, dilation=False, kmax=4 if nd < 3 else 3)
    size = tuple(k + c.int(0, (8, 5, 2)[nd - 1]) for k in kernel)
    need(np.prod(kernel) > 1 and all(2 * p <= k for p, k in zip(pad, kernel)))
    rnd = math.floor if how == "valid" else math.ceil
    out = [1 + rnd((n + 2 * p - k) / s) for n, k, s, p in zip(size, kernel, stride, pad)]
    need(all((o - 1) * s - p < n for o, s, p, n in zip(out, stride, pad, size)))  # no empty window
    need(how != "full" or any((n + 2 * p - k) % s for n, k, s, p in zip(size, kernel, stride, pad)))
    if how == "global":  # kernel, stride and pad are then ignored
        attrs = dict(attrs if v1 or c.flip(0.7) else {}, global_pool=True)
        kernel, stride, pad, out = size, (1,) * nd, (0,) * nd, (1,) * nd
    elif how != "valid" or c.flip():
        attrs["pooling_convention"] = how
    if kind != "max" or c.flip():
        attrs["pool_type"] = kind
    if kind == "avg" and not v1:
        attrs.update(c.some(count_include_pad=c.flip(0.25)))
    if kind == "lp":
        attrs["p_value"] = c.int(1, 3)
    x = c.uniform((c.int(1, 2), c.int(1, 3), *size), *((0.1, 2) if kind == "lp" else (-3, 1)))
    last = not v1 and c.i % 11 == 10
    if last:
        attrs["layout"] = ("NWC", "NHWC", "NDHWC")[nd - 1]
    y = pool_formula(
        x,
        kind,
        kernel,
        stride,
        pad,
        out,
        attrs.get("count_include_pad", True),
        attrs.get("p_value", 1),
        v1,
    )
    c.formula = lambda _: np.moveaxis(y, 1, -1) if last else y
    return c(c.data(np.moveaxis(x, 1, -1) if last else x), **attrs)


@core("LRN", 8)
def lrn(c):
    n, a = (
        c.cycle(3, 5, 1, 5),
        c.some(alpha=c.real(0.01, 0.9), beta=c.real(0.4, 1), knorm=c.real(1, 3)),
    )
    c.formula = lambda x: (
        x
        * (
            a.get("knorm", 2)
            + a.get("alpha", 1e-4)
            / n
            * np.stack(
                [
                    (x[:, max(k - n // 2, 0) : k + n // 2 + 1] ** 2).sum(1)
                    for k in range(x.shape[1])
                ],
                1,
            )
        )
        ** -a.get("beta", 0.75)
    )
    return c(c.data(c.image(2, 4, c.int(5, 9)), -20, 20), nsize=n, **a)


@core("Dropout", 4, EXACT)
def dropout(c):
    c.formula = lambda x: x
    return c(
        c.data(c.shape(2, 4)),
        **c.some(p=c.real(0.1, 0.9), mode="training", axes=(1,), cudnn_off=False),
    )


@core("softmax log_softmax", 9)
@full("softmin", 4)
def softmax_family(c):
    shape, top = c.shape(1, 4), c.cycle(3, 3, 150)
    attrs = {"axis": c.axis(len(shape))} if c.i % 4 else {}
    c.formula = lambda x: {"log_softmax": np.log}.get(c.entry.op, np.asarray)(
        softmax(-x if c.entry.op == "softmin" else x, attrs.get("axis", -1))
    )
    return c(c.data(shape, -top, top), **attrs)


@core("SoftmaxActivation", 6)
def softmax_activation(c):
    attrs = c.cycle({}, {"mode": "channel"}, {"mode": "instance"})
    channel = attrs.get("mode") == "channel"
    c.formula = lambda x: softmax(x, 1 if channel else -1)
    return c(c.data(c.shape(3 if channel or c.i > 2 else 2, 4)), **attrs)


@core("SoftmaxOutput", 15)
def softmax_output(c):
    attrs, ranks = c.cycle(
        ({}, (2, 2)),
        ({"multi_output": True}, (3, 4)),
        ({"preserve_shape": True}, (3, 4)),
        ({}, (3, 3)),
        ({"multi_output": True}, (2, 4)),
    )
    c.formula = lambda x: softmax(
        x if attrs else x.reshape(len(x), -1), 1 if "multi_output" in attrs else -1
    ).reshape(x.shape)
    return c(
        c.data(c.shape(*ranks), -5, 5),
        **attrs,
        **c.some(use_ignore=True, ignore_label=255, normalization="valid", grad_scale=0.5),
    )


@core("LinearRegressionOutput MAERegressionOutput LogisticRegressionOutput SVMOutput", 3)
def regression_output(c):
    svm = c.entry.op == "SVMOutput"
    c.formula = sigmoid if "Logistic" in c.entry.op else lambda x: x
    return c(
        c.data(c.shape(2, 2) if svm else c.cycle(c.shape(2, 2), (c.int(2, 5), 1), c.shape(3, 4))),
        **({} if svm else c.some(grad_scale=2.5)),
    )


@core("MakeLoss make_loss BlockGrad _copy", 3, EXACT)
@full("_contrib_gradientmultiplier cast_storage", 2, EXACT)
def identity(c):
    c.formula = lambda x: x
    return c(
        c.data(c.shape()),
        **{
            "MakeLoss": c.some(grad_scale=3.0, normalization="batch"),
            "cast_storage": {"stype": "default"},
            "_contrib_gradientmultiplier": {"scalar": -0.5},
        }.get(c.entry.op, {}),
    )


@core("L2Normalization", 12)
def l2_normalization(c):
    mode = c.cycle(None, "channel", "spatial", "instance")
    attrs = dict(c.some(eps=c.real(0.01, 0.5)), **({"mode": mode} if mode else {}))
    shape = c.shape(3 if mode in ("spatial", "channel") else 2, 4)
    axes = (1,) if mode == "channel" else tuple(range(1 + (mode == "spatial"), len(shape)))
    c.formula = lambda x: x / np.sqrt((x * x).sum(axes, keepdims=True) + attrs.get("eps", 1e-10))
    return c(c.data(shape), **attrs)


@core("InstanceNorm", 6, SUMS)
def instance_norm(c):
    attrs = c.some(eps=c.pick(1e-5, 0.1))
    c.formula = lambda x, g, b: (
        standardise(x, tuple(range(2, x.ndim)), attrs.get("eps", 1e-3)) * along(g, 1, x.ndim)
        + along(b, 1, x.ndim)
    )
    return c(c.data(c.ints(2, 1, 3) + c.ints(c.cycle(2, 1, 3), 3, 4)), **attrs)


@core("UpSampling", 16)
def upsampling(c):
    how, scale, (n, ch, h, w) = (
        c.cycle("one", "bilinear", "concat", "bilinear", "sum"),
        c.int(1, 4),
        c.image(2, 3),
    )
    if how == "bilinear":
        scale = max(scale, 2)
        c.formula = lambda x, k: deconv_formula(
            x, k, None, (scale,) * 2, (1, 1), (scale // 2,) * 2, (0, 0), ch
        )
        return c(
            c.data((n, ch, h, w)),
            scale=scale,
            sample_type="bilinear",
            num_filter=ch,
            num_args=c.pick(1, 2),
        )
    inputs = [c.data((n, ch, h, w))]
    if how != "one":
        scale = c.pick(2, 4)
        for factor in [c.pick(1, 2), 2][: c.int(1, 2)]:
            inputs.append(c.data((n, ch if how == "sum" else 1, h * factor, w * factor)))
    join = sum if how == "sum" else lambda xs: np.concatenate(xs, 1)
    c.formula = lambda *xs: join(
        [x.repeat(h * scale // x.shape[2], 2).repeat(w * scale // x.shape[3], 3) for x in xs]
    )
    return c(
        *inputs,
        scale=scale,
        sample_type="nearest",
        **({"multi_input_mode": "sum"} if how == "sum" else c.some(num_filter=ch)),
    )


@core("_contrib_BilinearResize2D", 24)
def bilinear_resize(c):
    mode = c.cycle(
        "size",
        "scale",
        "like",
        "size",
        "odd_scale",
        "to_even_down",
        "to_even_up",
        "to_odd_down",
        "to_odd_up",
        "size",
        "scale",
    )
    shape, attrs = (
        c.image(2, 6),
        c.cycle({}, {"align_corners": False}, {"align_corners": True}).copy(),
    )
    inputs, size, scales = (
        [c.data(shape)],
        c.ints(2, 1, 9),
        [c.pick(0.5, 0.75, 1.5, 2.0) for _ in "hw"],
    )
    if mode == "size":
        attrs.update(height=size[0], width=size[1])
    elif mode == "like":
        inputs.append(c.data((shape[0], 1, *size)))
    elif mode.endswith("scale"):
        attrs.update(scale_height=scales[0], scale_width=scales[1])
        size = [
            int((n - 1) * s) + 1 if n % 2 and mode == "odd_scale" else int(n * s)
            for n, s in zip(shape[2:], scales)
        ]
    else:
        size = [n + (n % 2 != ("odd" in mode)) * (1 if "up" in mode else -1) for n in shape[2:]]
    if mode not in ("size", "scale"):
        attrs["mode"] = mode
    c.formula = lambda x, like=None: resize_formula(x, size, attrs.get("align_corners", True))
    return c(*inputs, **attrs)


@core("_contrib_AdaptiveAvgPooling2D", 10)
def adaptive_pool(c):
    size = c.cycle(c.ints(2, 1, 5), (c.int(1, 4),), c.ints(2, 2, 8), None, c.int(2, 3))

    def formula(x):
        for axis, m in zip((2, 3), np.broadcast_to(size or 1, 2)):
            n = x.shape[axis]
            x = np.stack(
                [
                    x.take(range(k * n // m, -(-(k + 1) * n // m)), axis).mean(axis)
                    for k in range(m)
                ],
                axis,
            )
        return x

    c.formula = formula
    return c(c.data(c.image(3, 9)), **({"output_size": size} if size else {}))
