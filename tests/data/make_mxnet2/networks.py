"""Cases of Gluon's layers, and of what MXNet's optimisers make of them."""

from collections.abc import Iterator
from typing import Any

import mxnet as mx
from mxnet import np, npx
from mxnet.gluon import nn, rnn

from .export import Case, Tensor, given, reals

BY_TENSOR = {"quantize_mode": "full", "quantize_granularity": "tensor-wise"}
BY_CHANNEL = {"quantize_mode": "full", "quantize_granularity": "channel-wise"}


def dense(width: int, **options: Any) -> Any:
    return nn.Dense(width, flatten=False, **options)


def apply_each(x: Tensor, *layers: Any) -> list[Tensor]:
    return [layer(x) for layer in layers]


def layers() -> Iterator[Case]:
    image = [reals(1, 4, 4, 3)]
    pools = [
        nn.MaxPool2D(2),
        nn.AvgPool2D(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.GlobalAvgPool2D(),
        nn.MaxPool2D(2, layout="NHWC"),
    ]
    yield Case("pooling", apply_each, image, pools)
    adaptive = mx.nd.contrib.AdaptiveAvgPooling2D
    yield Case(
        "adaptive pooling",
        lambda x: adaptive(x.as_nd_ndarray(), output_size=(3, 2), pool_type="max").as_np_ndarray(),
        image,
    )
    norms = [nn.GroupNorm(2), nn.InstanceNorm(), nn.LayerNorm(), nn.BatchNormReLU()]
    yield Case("norms", apply_each, image, norms)
    activations = [nn.Activation("mish"), nn.Activation("log_sigmoid"), nn.SiLU(), nn.GELU()]
    yield Case(
        "activations", apply_each, [given([-200, -3, -0.5, 0, 2, 90], "float32")], activations
    )
    convolutions = [nn.Conv2DTranspose(1, 3, 2, 1, 1), nn.DeformableConvolution(1, 2)]
    yield Case("convolutions", apply_each, [reals(1, 1, 3, 3)], convolutions)
    recurrent = [rnn.LSTM(2, bidirectional=True, layout="NTC"), rnn.GRU(2, 2)]
    yield Case("recurrent", apply_each, [reals(2, 3, 2)], recurrent)


def self_attention(x: Tensor, mask: Tensor, project: Any) -> Tensor:
    """As GluonNLP writes it, and as oneDNN's passes look for it."""
    parts = np.split(project(x), 3, axis=-1)
    query, key, value = (np.swapaxes(npx.reshape(part, (-2, -2, 2, -1)), 1, 2) for part in parts)
    scores = npx.batch_dot(query, key, transpose_b=True)
    weights = npx.masked_softmax(scores, np.expand_dims(mask, 1).astype("bool"), temperature=1.5)
    return npx.reshape(np.transpose(npx.batch_dot(weights, value), (0, 2, 1, 3)), (-2, -2, -1))


def attention_inputs() -> list[Tensor]:
    return [reals(2, 3, 4), given([[[1, 1, 0], [0, 0, 0], [1, 1, 1]]] * 2, "float32")]


def attention() -> Iterator[Case]:
    yield Case("self-attention", self_attention, attention_inputs(), [dense(12)])
    yield Case(
        "masked along an inner axis",
        lambda x, mask: [
            npx.masked_softmax(x, mask, axis=0),
            npx.masked_log_softmax(x, mask, axis=0, temperature=0.5),
        ],
        [reals(3, 2), given([[1], [0], [1]], "bool")],
    )

    def interleaved(x: Tensor) -> Tensor:
        weights = npx.softmax(npx.interleaved_matmul_selfatt_qk(x, heads=2))
        return npx.interleaved_matmul_selfatt_valatt(x, weights, heads=2)

    yield Case("interleaved", interleaved, [reals(3, 1, 12)])

    def windowed(query: Tensor, key: Tensor, dilation: Tensor, length: Tensor) -> list[Tensor]:
        results = []
        for window in ({"w": 1, "symmetric": True}, {"w": 2, "symmetric": False}):
            scores = npx.sldwin_atten_score(query, key, dilation, **window)
            mask = npx.sldwin_atten_mask_like(scores, dilation, length, **window)
            results += [mask, npx.sldwin_atten_context(scores, key, dilation, **window)]
        return results

    steps = [reals(2, 5, 2, 2), reals(2, 5, 2, 2), given([1, 2]), given([5, 3])]
    yield Case("sliding windows", windowed, steps)


def onednn() -> Iterator[Case]:
    def residual(x: Tensor, first: Any, norm: Any, second: Any, pool: Any, last: Any) -> Tensor:
        y = npx.activation(norm(first(x)), "relu")
        return last(pool(npx.activation(y + second(y), "relu")))

    def summed(x: Tensor, y: Tensor, first: Any, second: Any) -> Tensor:
        terms = (y.as_nd_ndarray(), first(x).as_nd_ndarray())
        return second(mx.nd.elemwise_add(*terms).as_np_ndarray())

    def rearranged(x: Tensor, first: Any, second: Any) -> Tensor:
        return second(np.transpose(npx.reshape(first(x), (-2, 2, -1)), (0, 2, 1)))

    ways: dict[str, dict[str, Any]] = {
        "float": {"fused": True},
        "int8": {"int8": BY_TENSOR},
        "int8 by channel": {"int8": BY_CHANNEL},
    }
    for name, way in ways.items():
        large = {**way, "saturates": True}
        block = [nn.Conv2D(2, 1), nn.BatchNorm(), nn.Conv2D(2, 1), nn.MaxPool2D(), nn.Dense(3)]
        yield Case(f"residual, {name}", residual, [reals(2, 2, 4, 4)], block, **large)
        yield Case(f"sum, {name}", summed, [reals(9, 1), reals(9, 1)], [dense(1), dense(2)], **way)
        if way != ways["int8 by channel"]:
            yield Case(
                f"attention, {name}", self_attention, attention_inputs(), [dense(12)], **large
            )
            yield Case(
                f"batch_dot, {name}", npx.batch_dot, [reals(2, 2, 3), reals(2, 3, 2)], **large
            )
    yield Case(
        "rearranged",
        rearranged,
        [reals(3, 4)],
        [dense(4), dense(3)],
        int8=BY_TENSOR,
        saturates=True,
    )
    yield Case(
        "batch norm with relu",
        lambda x, norm: npx.activation(norm(x), "relu"),
        [reals(2, 3, 2, 2)],
        [nn.BatchNorm(epsilon=0.1)],
        fused=True,
    )


def intgemm() -> Iterator[Case]:
    """The weights are prepared in the graph, since their order depends on the processor."""

    def both_types(x: Tensor, seed: Tensor, rows: Tensor, bias: Tensor) -> list[Tensor]:
        weight = np.sin(np.expand_dims(seed, 1) * np.arange(64))
        prepared = npx.intgemm_prepare_weight(weight, npx.intgemm_maxabsolute(weight))
        taken = npx.intgemm_take_weight(prepared, rows)
        data = npx.intgemm_prepare_data(x, np.full((1,), 4.0))
        whole = npx.intgemm_fully_connected(
            data, taken, num_hidden=8, no_bias=True, out_type="int32"
        )
        real = npx.intgemm_fully_connected(data, taken, np.full((1,), 0.01), bias, num_hidden=8)
        return [whole.astype("float32"), real]

    inputs = [reals(2, 64), reals(16), given([9, 0, 15, 3, 3, 8, 7, 1]), reals(8)]
    yield Case("intgemm", both_types, inputs)
    yield Case(
        "intgemm of floats",
        lambda x, weight, scaling: npx.intgemm_fully_connected(
            x,
            npx.intgemm_prepare_weight(weight, already_quantized=True),
            scaling,
            num_hidden=8,
            no_bias=True,
        ),
        [reals(2, 64), reals(8, 64, low=-60, high=60, dtype="int8"), reals(1)],
    )


def control_flow() -> Iterator[Case]:
    def for_each(x: Tensor, a: Tensor, b: Tensor) -> Any:
        return npx.foreach(lambda row, s: (s[1] * row, [s[0] + s[1], s[0] - row]), x, [a, b])

    yield Case("foreach", for_each, [reals(3, 2), reals(2), reals(2)])
    yield Case(
        "cond",
        lambda a, b: npx.cond(lambda a, b: a < b, lambda a, b: a * b, lambda a, b: a - b, [a, b]),
        [given([2], "float32"), given([3], "float32")],
    )
    yield Case(
        "a mask", lambda x, layer: layer(layer(x)[x[:, 0] > 0]) * 2, [reals(5, 2)], [dense(2)]
    )
    yield Case(
        "dynamic_reshape",
        lambda x, codes: (
            mx.nd.contrib.dynamic_reshape(x.as_nd_ndarray(), codes.as_nd_ndarray()).as_np_ndarray()
            + 1
        ),
        [reals(2, 3, 2), given([0, -1, 1, 3])],
    )
