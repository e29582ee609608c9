"""Cases for quantised models."""

import json

import mxnet as mx
import numpy as np

from .draw import extended


@extended("_contrib_quantize_v2 _contrib_dequantize", 4)
def quantize(c):
    top, signed, shape = c.real(1, 6), c.i % 2 == 0, c.shape(2, 4)
    low, kind, unit = (-top, "int8", top / 127.5) if signed else (0.0, "uint8", top / 255.5)
    steps = c.index(shape, *((-126, 126) if signed else (1, 254)))
    q = c.node(
        "_contrib_quantize_v2",
        c.data((steps + c.uniform(shape, -0.3, 0.3)) * unit),
        out_type=kind if c.i < 2 else "auto",
        min_calib_range=low,
        max_calib_range=top,
    )
    if c.entry.op.endswith("v2"):
        c.formula = lambda _: [steps, [low], [top]]
        return q
    c.formula = lambda _: steps * unit
    return c(q[0], q[1], q[2], out_type="float32")


@extended("_contrib_quantize_asym", 3)
def quantize_asym(c):
    low, high, shape = c.real(-3, 0.5), c.real(1, 4), c.shape(3, 3)
    steps = c.index(shape, 1, 254) + c.uniform(shape, -0.3, 0.3)
    steps.flat[:2] = 0, 255
    c.formula = lambda _: [np.rint(steps), [255 / (high - low)], [-255 * low / (high - low)]]
    data = c.data(low + steps * (high - low) / 255)
    return c(data, **({"min_calib_range": low, "max_calib_range": high} if c.i else {}))


@extended("_contrib_quantized_rnn", 3)
def quantized_rnn(c):
    """Checked against the float LSTM, to 5% of the largest output."""
    directions = c.cycle(1, 2)
    steps, n, hidden = c.int(2, 4), c.int(1, 2), c.int(3, 4)
    attrs = {"mode": "lstm", "state_size": hidden, "num_layers": 1}
    attrs.update(bidirectional=directions == 2, state_outputs=c.i == 2)
    count = directions * 4 * hidden * (2 * hidden + 2)
    x = c.data((steps, n, hidden), -1, 1)
    rest = [c.param((count,), -0.45, 0.45)]
    rest += [c.data((directions, n, hidden), -0.9, 0.9) for _ in "hc"]
    arrays = {k: mx.nd.array(v) for k, v in {**c.inputs, **c.params}.items()}
    want = [y.asnumpy() for y in c.node("RNN", x, *rest, **attrs).bind(mx.cpu(), arrays).forward()]
    c.formula, c.jitter = lambda *_: want, False
    c.tol = (0.0, round(0.05 * float(max(abs(y).max() for y in want)), 4))
    # Without VNNI, MXNet's sums saturate unless the upper half of the range stays unused.
    q = c.node("_contrib_quantize_asym", x, min_calib_range=-1, max_calib_range=3)
    return c(q[0], *rest, q[1], q[2], **attrs)


@extended("_contrib_calibrate_entropy", 4)
def calibrate_entropy(c):
    values = c.cycle(c.rng.laplace, c.rng.normal)(0, 1, c.pick(300, 5000))
    counts, edges = np.histogram(values, 2 * c.int(20, 50) + 1, (-9, 9))
    return c(c.data(counts), c.data(edges), num_quantized_bins=c.pick(7, 15))


@extended("_sg_mkldnn_conv _sg_mkldnn_fully_connected", 8)
@extended(
    " ".join(
        "_contrib_quantized_" + n
        for n in [
            "fully_connected",
            "pooling",
            "flatten",
            "act",
            "concat",
            "elemwise_add",
            "batch_norm",
        ]
    ),
    3,
)
def quantized_model(c):
    """A small float network put through MXNet's quantiser, and checked against its float result.

    The tolerance is 5% of the largest output, so these test wiring and scales, not rounding."""
    from mxnet.contrib.quantization import quantize_model, quantize_model_mkldnn

    n, ch, size, op = c.int(1, 2), c.int(2, 4), c.int(4, 5), c.entry.op
    x = c.data((n, ch, size, size), c.pick(0, -2), 2)

    def conv(v, **more):
        return c.node(
            "Convolution", v, kernel=(3, 3), pad=(1, 1), num_filter=ch, no_bias=c.flip(0.3), **more
        )

    def relu(v):
        return c.node("Activation", v, act_type="relu")

    def norm(v):
        return c.node("BatchNorm", v, fix_gamma=False)

    def pool(v):
        return c.node("Pooling", v, kernel=(2, 2), stride=(2, 2), pool_type=c.cycle("max", "avg"))

    def dense(v):
        return c.node("FullyConnected", v, num_hidden=c.int(3, 6))

    def residual():
        y = relu(conv(x))
        return conv(relu(c.node("elemwise_add", conv(relu(conv(y))), y)))

    def shared():
        y = conv(x)
        return c.node("elemwise_add", pool(y), pool(relu(y)))

    sym = {
        "conv": c.cycle(
            lambda: conv(x),
            lambda: relu(norm(conv(x))),
            lambda: conv(relu(conv(x, num_group=ch))),
            residual,
        ),
        "connected": c.cycle(lambda: dense(x), lambda: dense(relu(dense(x)))),
        "flatten": lambda: dense(c.node("Flatten", relu(conv(x)))),
        "pooling": lambda: pool(relu(conv(x))),
        "concat": lambda: c.node("Concat", relu(conv(x)), relu(conv(x))),
        "add": shared,
        "act": lambda: conv(relu(pool(conv(x)))),
        "norm": lambda: conv(norm(pool(conv(x)))),
    }[op.split("_")[-1]]()
    c.finish(sym)
    aux = {k: mx.nd.array(v) for k, v in c.params.items() if k in sym.list_auxiliary_states()}
    args, batch = (
        {k: mx.nd.array(v) for k, v in c.params.items() if k not in aux},
        mx.nd.array(c.inputs["data"]),
    )
    want = sym.bind(mx.cpu(), dict(args, data=batch), aux_states=aux).forward()[0].asnumpy()
    sym, args, aux = (
        quantize_model if op == "_contrib_quantized_fully_connected" else quantize_model_mkldnn
    )(
        sym,
        args,
        aux,
        label_names=(),
        calib_mode="naive",
        calib_data=mx.io.NDArrayIter(batch, batch_size=n),
        quantized_dtype="auto",
        quantize_mode="full",
        logger=None,
    )
    if op not in [node["op"] for node in json.loads(sym.tojson())["nodes"]]:
        raise mx.MXNetError("the quantiser did not emit this operator")
    c.params = {k: v.asnumpy() for k, v in {**args, **aux}.items()}
    c.formula, c.tol, c.jitter = (
        lambda *_: want,
        (0.0, round(0.05 * float(abs(want).max()), 4)),
        False,
    )
    return sym
