"""The cases, by family. Each takes its inputs and n, and is n times a deployed layer's work."""

from __future__ import annotations

from collections.abc import Callable

import mxnet as mx

from .layers import Inputs, Symbol, conv, deconv, pool, rnn

S, C, L = mx.sym, mx.sym.contrib, mx.sym.linalg
Case = Callable[[Inputs, int], Symbol]
F64 = "float64"


def cubic(order: int, n: int) -> int:
    """The order of a matrix whose factorisation is n times the work."""
    return int(order * n ** (1 / 3))


def inner(data: Symbol, channels: int) -> Symbol:
    """An image as a layer inside a network gets it."""
    return S.relu(conv(data, channels, 1, 1))


def head(data: Symbol) -> Symbol:
    return conv(data, 8, 1, 1)


def bottlenecks(data: Symbol, channels: int, *kernel: int) -> Symbol:
    """Two of a ResNet's blocks, between a first layer and a global average."""
    point = (1,) * len(kernel)
    x = S.relu(S.BatchNorm(conv(data, channels, *point)))
    for _ in range(2):
        y = S.relu(S.BatchNorm(conv(x, channels // 4, *point)))
        y = S.relu(S.BatchNorm(conv(y, channels // 4, *kernel)))
        x = S.relu(x + S.BatchNorm(conv(y, channels, *point)))
    return S.Pooling(x, pool_type="avg", global_pool=True)


def unary(name: str) -> Case:
    return lambda x, n: getattr(S, name)(x.positive(n, 200_000))


def binary(name: str, dtype: str = "float32") -> Case:
    return lambda x, n: getattr(S, name)(x(n, 200_000, dtype=dtype), x(n, 200_000, dtype=dtype))


def cast(source: str, target: str) -> Case:
    return lambda x, n: S.cast(x(n, 500_000, dtype=source), dtype=target)


def along(name: str, axis: int | tuple[int, ...], *shape: int, dtype: str = "float32") -> Case:
    return lambda x, n: getattr(S, name)(x(n * shape[0], *shape[1:], dtype=dtype), axis=axis)


def factor(name: str, order: int, dtype: str = "float32") -> Case:
    return lambda x, n: getattr(L, name)(x.positive_definite(cubic(order, n), dtype=dtype))


def factor_many(name: str, order: int, batch: int) -> Case:
    return lambda x, n: getattr(L, name)(x.positive_definite(order, n * batch))


def triangular(name: str, **attrs: bool) -> Case:
    return lambda x, n: getattr(L, name)(
        x.positive_definite(cubic(384, n)), x(1, cubic(384, n), cubic(384, n)), **attrs
    )


CONVOLUTION: dict[str, Case] = {
    "3x3": lambda x, n: conv(x(n, 64, 56, 56), 64, 3, 3),
    "1d": lambda x, n: conv(x(n, 128, 1000), 128, 5),
    "1d_depthwise": lambda x, n: conv(x(n, 256, 1000), 256, 31, num_group=256),
    "1d_one_channel": lambda x, n: conv(x(n, 1, 16000), 64, 251, stride=(10,)),
    "3d": lambda x, n: conv(x(n, 16, 8, 28, 28), 32, 3, 3, 3),
    "3d_depthwise": lambda x, n: conv(x(n, 32, 8, 28, 28), 32, 3, 3, 3, num_group=32),
    "dilated": lambda x, n: conv(x(n, 128, 33, 33), 64, 3, 3, dilate=(24, 24), pad=(24, 24)),
    "grouped": lambda x, n: conv(x(n, 128, 56, 56), 128, 3, 3, num_group=32),
    "multiplier": lambda x, n: conv(x(n, 32, 56, 56), 64, 3, 3, num_group=32),
    "to_one_channel": lambda x, n: conv(x(n, 32, 128, 128), 1, 5, 5),
    "blur": lambda x, n: conv(x(n, 3, 256, 256), 3, 11, 11, num_group=3),
    "one_channel": lambda x, n: conv(x(n, 1, 512, 512), 1, 3, 3),
    "pointwise_narrow": lambda x, n: conv(x(n, 3, 512, 512), 3, 1, 1),
    "depthwise_13": lambda x, n: head(
        conv(inner(x(n, 8, 28, 28), 128), 128, 13, 13, num_group=128)
    ),
    "depthwise_31": lambda x, n: head(conv(inner(x(n, 8, 28, 28), 64), 64, 31, 31, num_group=64)),
    "depthwise_dilated": lambda x, n: head(
        conv(inner(x(n, 8, 65, 65), 128), 128, 3, 3, num_group=128, dilate=(6, 6))
    ),
    "depthwise_1x21": lambda x, n: head(conv(inner(x(n, 8, 56, 56), 64), 64, 1, 21, num_group=64)),
    "depthwise_9": lambda x, n: head(
        conv(inner(x(n, 8, 56, 56), 64), 64, 9, 9, num_group=64, pad=(0, 0))
    ),
    "patches": lambda x, n: conv(x(n, 3, 224, 224), 192, 16, 16, stride=(16, 16), pad=(0, 0)),
    "3d_chain": lambda x, n: conv(S.relu(conv(x(n, 16, 8, 28, 28), 32, 1, 3, 3)), 32, 3, 1, 1),
    "1d_chain": lambda x, n: conv(pool(S.relu(conv(x(n, 32, 4000), 32, 3)), "max", 2, 2, 1), 32, 3),
    "1d_blocks": lambda x, n: bottlenecks(x(n, 16, 4000), 128, 3),
    "3d_blocks": lambda x, n: bottlenecks(x(n, 16, 8, 28, 28), 128, 1, 3, 3),
    "1d_narrow": lambda x, n: conv(x(n, 1, 160_000), 2, 63),
    "3d_narrow": lambda x, n: conv(x(n, 1, 32, 64, 64), 1, 3, 3, 3),
    "depthwise_alone": lambda x, n: conv(x(n, 64, 56, 56), 64, 3, 3, num_group=64),
    "float64": lambda x, n: conv(x(n, 64, 28, 28, dtype=F64), 64, 3, 3),
    "float64_first": lambda x, n: conv(x(n, 3, 112, 112, dtype=F64), 32, 7, 7, stride=(2, 2)),
    "float64_deep": lambda x, n: conv(x(n, 256, 7, 7, dtype=F64), 256, 3, 3),
    "float64_1x1": lambda x, n: conv(x(n, 128, 28, 28, dtype=F64), 128, 1, 1),
    "float64_depthwise": lambda x, n: conv(x(n, 64, 28, 28, dtype=F64), 64, 3, 3, num_group=64),
    "deformable": lambda x, n: C.DeformableConvolution(
        x(n, 64, 28, 28), x(n, 18, 28, 28), kernel=(3, 3), pad=(1, 1), num_filter=64
    ),
    "im2col": lambda x, n: S.im2col(x(n, 16, 56, 56), kernel=(3, 3), pad=(1, 1)),
    "col2im": lambda x, n: S.col2im(x(n, 144, 54 * 54), output_size=(56, 56), kernel=(3, 3)),
    "correlation": lambda x, n: S.Correlation(
        x(n, 32, 24, 32), x(n, 32, 24, 32), max_displacement=4, pad_size=4
    ),
}

DECONVOLUTION: dict[str, Case] = {
    "4x4": lambda x, n: deconv(x(n, 128, 16, 16), 128, 4, 2),
    "3x3": lambda x, n: deconv(x(n, 64, 32, 32), 64, 3, 2),
    "2x2": lambda x, n: head(deconv(x(n, 16, 128, 128), 64, 2, 2)),
    "grouped": lambda x, n: head(deconv(inner(x(n, 8, 32, 32), 256), 256, 4, 2, groups=16)),
    "depthwise": lambda x, n: head(deconv(inner(x(n, 8, 64, 64), 64), 64, 4, 2, groups=64)),
    "groups_of_4": lambda x, n: head(deconv(inner(x(n, 8, 48, 48), 64), 64, 4, 2, groups=16)),
    "two_groups": lambda x, n: deconv(x(n, 128, 32, 32), 64, 3, 2, groups=2),
    "depthwise_alone": lambda x, n: deconv(x(n, 64, 64, 64), 64, 4, 2, groups=64),
    "depthwise_picture": lambda x, n: deconv(x(n, 3, 128, 128), 3, 8, 4, groups=3),
    "to_32": lambda x, n: head(deconv(inner(x(n, 8, 64, 64), 32), 32, 4, 2)),
    "stride_1": lambda x, n: deconv(x(n, 64, 40, 40), 32, 3, 1),
    "small_maps": lambda x, n: deconv(x(8 * n, 256, 4, 4), 48, 4, 2),
    "depthwise_16x16": lambda x, n: deconv(x(n, 21, 28, 28), 21, 16, 8, groups=21),
    "16x16": lambda x, n: deconv(x(n, 21, 28, 28), 21, 16, 8),
    "9x9_to_one": lambda x, n: deconv(x(n, 56, 64, 64), 1, 9, 3),
    "9x9_stride_1": lambda x, n: deconv(x(n, 32, 64, 64), 1, 9, 1),
    "to_picture": lambda x, n: deconv(x(n, 64, 64, 64), 3, 4, 2),
    "from_one_pixel": lambda x, n: S.Deconvolution(
        x(8 * n, 100, 1, 1), kernel=(4, 4), num_filter=512
    ),
    "1d": lambda x, n: deconv(x(n, 128, 200), 64, 16, 8, axes=1),
    "3d": lambda x, n: deconv(x(n, 64, 8, 16, 16), 32, 2, 2, axes=3),
    "3d_4": lambda x, n: deconv(x(n, 32, 8, 8, 8), 32, 4, 2, axes=3),
    "float64": lambda x, n: deconv(x(n, 64, 16, 16, dtype=F64), 64, 4, 2),
}

POOLING: dict[str, Case] = {
    "max": lambda x, n: pool(x(n, 64, 112, 112), "max", 3, 2),
    "max_2x2": lambda x, n: pool(x(n, 64, 112, 112), "max", 2, 2),
    "max_small_maps": lambda x, n: pool(x(4 * n, 512, 14, 14), "max", 2, 2),
    "max_13x13": lambda x, n: pool(x(n, 128, 32, 32), "max", 13, 1),
    "max_one_channel": lambda x, n: pool(x(n, 1, 512, 512), "max", 3, 1),
    "average": lambda x, n: pool(x(n, 64, 56, 56), "avg", 3, 1),
    "lp": lambda x, n: pool(x(n, 64, 56, 56), "lp", 2, 2),
    "1d": lambda x, n: pool(x(n, 128, 4000), "max", 4, 4, axes=1),
    "3d": lambda x, n: pool(x(n, 32, 16, 28, 28), "max", 3, 2, axes=3),
    "3d_inner": lambda x, n: pool(conv(x(n, 4, 16, 28, 28), 32, 1, 1, 1), "max", 3, 2, axes=3),
    "global": lambda x, n: S.Pooling(x(4 * n, 2048, 7, 7), pool_type="avg", global_pool=True),
    "global_max": lambda x, n: S.Pooling(x(n, 64, 80, 80), pool_type="max", global_pool=True),
    "float64": lambda x, n: pool(x(n, 64, 56, 56, dtype=F64), "max", 3, 2),
    "adaptive": lambda x, n: C.AdaptiveAvgPooling2D(x(n, 128, 60, 60), output_size=6),
}

NORMALIZATION: dict[str, Case] = {
    "batch": lambda x, n: S.BatchNorm(x(n, 64, 80, 80)),
    "batch_of_rows": lambda x, n: S.BatchNorm(x(100_000 * n, 4)),
    "batch_float64": lambda x, n: S.BatchNorm(x(n, 64, 56, 56, dtype=F64)),
    "layer": lambda x, n: S.LayerNorm(x(512 * n, 768)),
    "layer_of_4": lambda x, n: S.LayerNorm(x(50_000 * n, 4)),
    "layer_of_channels": lambda x, n: S.LayerNorm(x(n, 96, 56, 56), axis=1),
    "instance": lambda x, n: S.InstanceNorm(x(n, 32, 128, 128)),
    "group": lambda x, n: S.GroupNorm(x(n, 128, 56, 56), num_groups=32),
    "l2": lambda x, n: S.L2Normalization(x(512 * n, 512)),
    "l2_of_channels": lambda x, n: S.L2Normalization(x(n, 256, 38, 38), mode="channel"),
    "lrn": lambda x, n: S.LRN(x(n, 96, 55, 55), nsize=5),
    "lrn_other_power": lambda x, n: S.LRN(x(n, 96, 55, 55), nsize=3, beta=0.5),
    "softmax": along("softmax", -1, 400, 1000),
    "softmax_of_2": along("softmax", -1, 200_000, 2),
    "softmax_of_4": along("softmax", -1, 100_000, 4),
    "softmax_of_21": along("softmax", -1, 20_000, 21),
    "softmax_of_channels": along("softmax", 1, 1, 21, 128, 128),
    "softmax_of_columns": along("softmax", 1, 1, 1000, 400),
    "softmax_over_pairs": along("softmax", 1, 100, 2000, 2),
    "softmax_float64": along("softmax", -1, 200, 1000, dtype=F64),
    "softmax_with_length": lambda x, n: S.softmax(
        x(2000 * n, 128), x(2000 * n, dtype="int32"), use_length=True
    ),
    "softmax_temperature": lambda x, n: S.softmax(x(400 * n, 1000), temperature=2),
    "log_softmax_of_3": along("log_softmax", -1, 100_000, 3),
    "log_softmax_of_channels": along("log_softmax", 1, 1, 21, 128, 128),
}

ELEMENTWISE: dict[str, Case] = {
    **{
        name: unary(name)
        for name in [
            "relu",
            "sigmoid",
            "tanh",
            "exp",
            "log",
            "sqrt",
            "erf",
            "sin",
            "arctan",
            "floor",
            "round",
            "sign",
            "log1p",
        ]
    },
    **{
        name: binary(f"broadcast_{name}")
        for name in ["add", "div", "maximum", "greater", "equal", "logical_and", "mod", "hypot"]
    },
    **{
        f"add_{t}": binary("elemwise_add", t)
        for t in ["int32", "int64", "uint8", "float16", "float64"]
    },
    "mul_int32": binary("broadcast_mul", "int32"),
    "div_int32": binary("broadcast_div", "int32"),
    "greater_int32": binary("broadcast_greater", "int32"),
    "scalar_int32": lambda x, n: x(n, 400_000, dtype="int32") * 3 + 1,
    "abs_int32": lambda x, n: S.abs(x(n, 400_000, dtype="int32")),
    "clip_int32": lambda x, n: S.clip(x(n, 400_000, dtype="int32"), 3, 50),
    "broadcast_int32": lambda x, n: S.broadcast_add(
        x(100_000 * n, 4, dtype="int32"), x(1, 4, dtype="int32")
    ),
    "scalar_int64": lambda x, n: 5 - x(n, 200_000, dtype="int64"),
    "mul_int8": binary("broadcast_mul", "int8"),
    "maximum_int32": binary("broadcast_maximum", "int32"),
    "maximum_float64": binary("broadcast_maximum", F64),
    "greater_float64": binary("broadcast_greater", F64),
    "relu_float64": lambda x, n: S.relu(x(n, 200_000, dtype=F64)),
    "tanh_float64": lambda x, n: S.tanh(x(n, 100_000, dtype=F64)),
    "power": lambda x, n: x.positive(n, 200_000) ** 1.5,
    "greater_scalar": lambda x, n: x(n, 400_000) > 0.5,
    "add_n": lambda x, n: S.add_n(*(x(n, 200_000) for _ in range(4))),
    "where": lambda x, n: S.where(x.ids(2, n, 200_000), x(n, 200_000), x(n, 200_000)),
    "smooth_l1": lambda x, n: S.smooth_l1(x(n, 200_000), scalar=1),
    "prelu": lambda x, n: S.LeakyReLU(x(n, 64, 80, 80), act_type="prelu"),
    "cast_uint8": cast("uint8", "float32"),
    "cast_to_uint8": lambda x, n: S.cast(x.ids(256, n, 500_000), dtype="uint8"),
    "cast_to_int32": cast("float32", "int32"),
    "cast_to_float16": cast("float32", "float16"),
    "cast_float16": cast("float16", "float32"),
    "cast_to_float64": cast("float32", F64),
    "broadcast_channels": lambda x, n: S.broadcast_mul(x(n, 64, 80, 80), x(1, 64, 1, 1)),
    "broadcast_last_3": lambda x, n: S.broadcast_sub(x(n, 400, 400, 3), x(1, 1, 1, 3)),
    "broadcast_over_2": lambda x, n: S.broadcast_mul(x(4 * n, 50_000, 2), x(1, 50_000, 1)),
    "broadcast_middle": lambda x, n: S.broadcast_add(x(n * 20_000, 5, 4), x(n * 20_000, 1, 4)),
    "broadcast_outer": lambda x, n: S.broadcast_sub(x(400 * n, 1, 2), x(1, 400, 2)),
}

REDUCTION: dict[str, Case] = {
    "sum_rows": along("sum", 1, 500, 1000),
    "sum_columns": along("sum", 0, 500, 1000),
    "sum_of_3": along("sum", 1, 150_000, 3),
    "sum_into_3": along("sum", 0, 150_000, 3),
    "sum_float64": along("sum", 1, 250, 1000, dtype=F64),
    "sum_int32": along("sum", 1, 500, 1000, dtype="int32"),
    "mean_pixels": along("mean", (2, 3), 1, 256, 40, 40),
    "mean_channels": along("mean", 1, 1, 256, 40, 40),
    "mean_apart": along("mean", (0, 2), 10, 256, 200),
    "max_rows": along("max", 1, 500, 1000),
    "max_of_4": along("max", 1, 100_000, 4),
    "max_channels": along("max", 1, 1, 256, 40, 40),
    "prod": along("prod", 1, 100_000, 2),
    "norm": along("norm", 1, 500, 1000),
    "argmax_rows": along("argmax", 1, 500, 1000),
    "argmax_of_2": along("argmax", 1, 200_000, 2),
    "argmax_channels": along("argmax", 1, 1, 21, 128, 128),
    "cumsum": along("cumsum", 1, 400, 1000),
    "cumsum_columns": along("cumsum", 0, 400, 1000),
    "moments": lambda x, n: S.moments(x(400 * n, 1000), axes=(1,)),
}

MOVEMENT: dict[str, Case] = {
    "transpose": lambda x, n: S.transpose(x(700 * n, 700)),
    "transpose_to_planes": lambda x, n: S.transpose(x(n, 400, 400, 3), (0, 3, 1, 2)),
    "transpose_to_pixels": lambda x, n: S.transpose(x(n, 4, 400, 400), (0, 2, 3, 1)),
    "transpose_heads": lambda x, n: S.transpose(x(n, 512, 12, 64), (0, 2, 1, 3)),
    "transpose_reversed": lambda x, n: S.transpose(x(64 * n, 80, 80)),
    "transpose_uint8": lambda x, n: S.transpose(x(n, 400, 400, 3, dtype="uint8"), (0, 3, 1, 2)),
    "transpose_float64": lambda x, n: S.transpose(x(512 * n, 512, dtype=F64)),
    "depth_to_space": lambda x, n: S.depth_to_space(x(n, 64, 80, 80), 2),
    "space_to_depth": lambda x, n: S.space_to_depth(x(n, 16, 160, 160), 2),
    "split_last_4": lambda x, n: S.split(x(100_000 * n, 4), 4, axis=-1),
    "split_pairs": lambda x, n: S.split(x(100_000 * n, 4), 2, axis=-1),
    "split_channels": lambda x, n: S.split(x(n, 128, 56, 56), 2),
    "concat_last_4": lambda x, n: S.concat(*(x(100_000 * n, 1) for _ in range(4)), dim=-1),
    "concat_pairs": lambda x, n: S.concat(x(100_000 * n, 2), x(100_000 * n, 2), dim=-1),
    "concat_channels": lambda x, n: S.concat(x(n, 64, 56, 56), x(n, 64, 56, 56)),
    "stack_last": lambda x, n: S.stack(x(n, 200_000), x(n, 200_000), axis=-1),
    "slice_last": lambda x, n: S.slice_axis(x(100_000 * n, 6), axis=1, begin=2, end=6),
    "slice_steps": lambda x, n: S.slice(x(n, 640, 640), (0, 0, 0), (n, 640, 640), (1, 2, 2)),
    "reverse_last_3": lambda x, n: S.reverse(x(n, 400, 400, 3), axis=3),
    "tile": lambda x, n: S.tile(x(50_000 * n, 2), (1, 4)),
    "repeat": lambda x, n: S.repeat(x(n, 200_000), 2, axis=1),
    "broadcast_to": lambda x, n: S.broadcast_to(x(100_000 * n, 1), (0, 4)),
    "pad": lambda x, n: S.pad(x(n, 32, 112, 112), "constant", (0, 0, 0, 0, 1, 1, 1, 1)),
    "pad_reflect": lambda x, n: S.pad(x(n, 32, 112, 112), "reflect", (0, 0, 0, 0, 4, 4, 4, 4)),
    "swap_pairs": lambda x, n: S.swapaxes(x(100_000 * n, 2, 2), 1, 2),
    "shuffle_channels": lambda x, n: S.swapaxes(x(n, 4, 32, 56 * 56), 1, 2),
    "split_last_85": lambda x, n: S.split_v2(x(5000 * n, 85), (2, 4, 5), axis=-1),
    "concat_int32": lambda x, n: S.concat(
        *(x(50_000 * n, 2, dtype="int32") for _ in range(2)), dim=-1
    ),
    "sequence_mask": lambda x, n: S.SequenceMask(x(100, 16 * n, 256), x.ids(100, 16 * n), True),
    "sequence_reverse": lambda x, n: S.SequenceReverse(x(100, 16 * n, 256)),
}

INDEXING: dict[str, Case] = {
    "embedding": lambda x, n: S.Embedding(x.ids(5000, 512 * n), input_dim=5000, output_dim=768),
    "embedding_of_4": lambda x, n: S.Embedding(
        x.ids(100_000, 100_000 * n), input_dim=100_000, output_dim=4
    ),
    "embedding_of_16": lambda x, n: S.Embedding(
        x.ids(100_000, 30_000 * n), input_dim=100_000, output_dim=16
    ),
    "take_elements": lambda x, n: S.take(x(100_000), x.ids(100_000, 200_000 * n)),
    "take_columns": lambda x, n: S.take(x(500 * n, 1000), x.ids(1000, 500), axis=1),
    "pick": lambda x, n: S.pick(x(100_000 * n, 4), x.ids(4, 100_000 * n)),
    "gather_nd": lambda x, n: S.gather_nd(x(300, 300, 4), x.ids(300, 2, 50_000 * n)),
    "scatter_nd": lambda x, n: S.scatter_nd(
        x(50_000 * n, 4), S.expand_dims(x.distinct(50_000 * n), 0), (50_000 * n, 4)
    ),
    "one_hot": lambda x, n: S.one_hot(x.ids(21, 20_000 * n), 21),
    "topk_1": lambda x, n: S.topk(x(200 * n, 1000), k=1),
    "topk_5": lambda x, n: S.topk(x(8 * n, 50_000), k=5),
    "topk_1000": lambda x, n: S.topk(x.distinct(200_000 * n), k=1000, ret_typ="both"),
    "topk_of_8": lambda x, n: S.topk(x(20_000 * n, 8), k=2),
    "topk_channels": lambda x, n: S.topk(x(n, 21, 100, 100), k=3, axis=1),
    "topk_mask": lambda x, n: S.topk(x(200 * n, 1000), k=10, ret_typ="mask"),
    "topk_50": lambda x, n: S.topk(x(200 * n, 1000), k=50, ret_typ="value"),
    "sort_of_4": lambda x, n: S.sort(x(20_000 * n, 4)),
    "sort": lambda x, n: S.sort(x(20 * n, 1000)),
    "argsort": lambda x, n: S.argsort(x.distinct(30_000 * n)),
}

PRODUCT: dict[str, Case] = {
    "dense": lambda x, n: S.FullyConnected(x(64 * n, 768), num_hidden=768),
    "dense_to_one": lambda x, n: S.FullyConnected(x(2000 * n, 256), num_hidden=1),
    "dense_of_3": lambda x, n: S.FullyConnected(x(100_000 * n, 3), num_hidden=3),
    "dense_float64": lambda x, n: S.FullyConnected(x(64 * n, 512, dtype=F64), num_hidden=512),
    "dense_float64_row": lambda x, n: S.FullyConnected(x(1, 1024, dtype=F64), num_hidden=512 * n),
    "square": lambda x, n: S.dot(x(384 * n, 384), x(384, 384)),
    "transposed": lambda x, n: S.dot(x(384 * n, 384), x(384 * n, 384), transpose_a=True),
    "square_float64": lambda x, n: S.dot(x(256 * n, 256, dtype=F64), x(256, 256, dtype=F64)),
    "vectors": lambda x, n: S.dot(x(400_000 * n), x(400_000 * n)),
    "vectors_float64": lambda x, n: S.dot(x(200_000 * n, dtype=F64), x(200_000 * n, dtype=F64)),
    "matrix_vector": lambda x, n: S.dot(x(500 * n, 1000), x(1000, 1)),
    "vector_matrix": lambda x, n: S.dot(x(1, 500 * n), x(500 * n, 1000)),
    "row_by_rows": lambda x, n: S.dot(x(1, 512), x(1000 * n, 512), transpose_b=True),
    "outer": lambda x, n: S.dot(x(500 * n, 1), x(1, 1000)),
    "columns_by_vector": lambda x, n: S.dot(x(500 * n, 1000), x(500 * n, 1), transpose_a=True),
    "two_columns": lambda x, n: S.dot(x(500 * n, 1000), x(1000, 2)),
    "points": lambda x, n: S.dot(x(200_000 * n, 2), x(2, 2)),
    "batch_of_8x8": lambda x, n: S.batch_dot(x(4000 * n, 8, 8), x(4000 * n, 8, 8)),
    "batch_float64": lambda x, n: S.batch_dot(
        x(12 * n, 128, 64, dtype=F64), x(12 * n, 64, 128, dtype=F64)
    ),
    "gram_of_3": lambda x, n: S.dot(x(100_000 * n, 3), x(100_000 * n, 3), transpose_a=True),
    "batch": lambda x, n: S.batch_dot(x(12 * n, 128, 64), x(12 * n, 128, 64), transpose_b=True),
    "batch_of_3x3": lambda x, n: S.batch_dot(x(10_000 * n, 3, 3), x(10_000 * n, 3, 3)),
    "batch_of_vectors": lambda x, n: S.batch_dot(x(2000 * n, 1, 128), x(2000 * n, 128, 1)),
    "gemm": lambda x, n: L.gemm(x(n, 256, 256), x(n, 256, 256), x(n, 256, 256)),
    "syrk": lambda x, n: L.syrk(x(n, 256, 512)),
    "attention": lambda x, n: C.interleaved_matmul_selfatt_qk(x(128, n, 2304), heads=12),
    "lstm": lambda x, n: rnn(x, "lstm", 20 * n, 4, 256),
    "lstm_small": lambda x, n: rnn(x, "lstm", 500 * n, 1, 16),
    "gru": lambda x, n: rnn(x, "gru", 20, 8 * n, 256),
    "lstm_float64": lambda x, n: rnn(x, "lstm", 10 * n, 8, 256, F64),
    "gru_float64": lambda x, n: rnn(x, "gru", 20 * n, 1, 256, F64),
}

FACTORIZATION: dict[str, Case] = {
    **{name: factor(name, 384) for name in ["potrf", "potri", "inverse", "slogdet"]},
    **{f"{name}_float64": factor(name, 384, F64) for name in ["potrf", "inverse"]},
    **{name: factor(name, 256) for name in ["gelqf", "syevd"]},
    **{f"{name}_of_4": factor_many(name, 4, 2000) for name in ["potrf", "inverse", "det", "syevd"]},
    **{f"{name}_of_32": factor_many(name, 32, 100) for name in ["potrf", "inverse"]},
    "trsm": triangular("trsm"),
    "trsm_right": triangular("trsm", rightside=True),
    "trmm": triangular("trmm"),
    "trmm_transposed": triangular("trmm", transpose=True),
    "trsm_float64": lambda x, n: L.trsm(
        x.positive_definite(256, n, F64), x(n, 256, 512, dtype=F64)
    ),
    "trsm_of_4": lambda x, n: L.trsm(x.positive_definite(4, 2000 * n), x(2000 * n, 4, 4)),
    "syevd_float64": factor("syevd", 256, F64),
    "sumlogdiag": factor("sumlogdiag", 512),
    "trsm_vector": lambda x, n: L.trsm(x.positive_definite(512, n), x(n, 512, 1)),
}

IMAGE: dict[str, Case] = {
    "nearest": lambda x, n: S.UpSampling(x(n, 64, 40, 40), scale=2, sample_type="nearest"),
    "bilinear": lambda x, n: S.UpSampling(
        x(n, 21, 64, 64), scale=2, sample_type="bilinear", num_filter=21, num_args=2
    ),
    "resize": lambda x, n: C.BilinearResize2D(x(n, 21, 40, 40), height=160, width=160),
    "resize_picture": lambda x, n: S.image.resize(x(n, 480, 640, 3, dtype="uint8"), (224, 224)),
    "to_tensor": lambda x, n: S.image.to_tensor(x(n, 400, 400, 3, dtype="uint8")),
    "normalize": lambda x, n: S.image.normalize(x(n, 3, 400, 400), (0.4, 0.5, 0.6), (2, 3, 4)),
    "sampler": lambda x, n: S.BilinearSampler(x(n, 32, 64, 64), x.positive(n, 2, 64, 64)),
    "grid": lambda x, n: S.GridGenerator(x(n, 6), "affine", (256, 256)),
    "transformer": lambda x, n: S.SpatialTransformer(
        x(n, 16, 64, 64), x.positive(n, 6), (64, 64), "affine", "bilinear"
    ),
}

DETECTION: dict[str, Case] = {
    "box_iou": lambda x, n: C.box_iou(x.boxes(500 * n), x.boxes(500)),
    "box_nms": lambda x, n: C.box_nms(x.boxes(2000 * n, 0, x.rng.random(2000 * n)), topk=400),
    "box_nms_all": lambda x, n: C.box_nms(x.boxes(1000 * n, 0, x.rng.random(1000 * n))),
    "box_decode": lambda x, n: C.box_decode(x(n, 50_000, 4), x.positive(1, 50_000, 4)),
    "roi_align": lambda x, n: C.ROIAlign(
        x(1, 256, 50, 50), x.boxes(20 * n, 0, side=800), (7, 7), 1 / 16
    ),
    "roi_align_inner": lambda x, n: C.ROIAlign(
        inner(x(1, 8, 50, 50), 256), x.boxes(20 * n, 0, side=800), (7, 7), 1 / 16, 2
    ),
    "roi_pooling": lambda x, n: S.ROIPooling(
        x(1, 256, 50, 50), x.boxes(20 * n, 0, side=800), (7, 7), 1 / 16
    ),
    "roi_align_picture": lambda x, n: C.ROIAlign(
        x(1, 3, 480, 640), x.boxes(10 * n, 0, side=480), (112, 112), 1
    ),
    "roi_align_few": lambda x, n: C.ROIAlign(
        x(n, 64, 200, 200), x.boxes(8 * n, 0, side=800), (7, 7), 1 / 4
    ),
    "roi_align_sensitive": lambda x, n: C.ROIAlign(
        x(1, 490, 38, 38), x.boxes(200 * n, 0, side=600), (7, 7), 1 / 16, 2, True
    ),
    "priors": lambda x, n: C.MultiBoxPrior(x(1, 1, 64 * n, 64), (0.1, 0.2), (1, 2, 0.5)),
    "psroi_pooling": lambda x, n: C.PSROIPooling(
        x(1, 392, 38, 38), x.boxes(300 * n, 0, side=600), 1 / 16, 8, 7
    ),
    "multibox": lambda x, n: C.MultiBoxDetection(
        S.softmax(x(n, 21, 8732), axis=1),
        x(n, 4 * 8732),
        S.expand_dims(x.boxes(8732), 0),
        nms_topk=400,
    ),
    "proposal": lambda x, n: C.MultiProposal(
        x.positive(n, 24, 38, 38), x(n, 48, 38, 38) / 8, x.positive(n, 3) + 600, rpn_min_size=0
    ),
}

OTHER: dict[str, Case] = {
    "ctc_loss": lambda x, n: S.ctc_loss(x(100, 4 * n, 40), x.ids(39, 4 * n, 20) + 1),
    "quantize": lambda x, n: C.quantize_v2(x(n, 400_000), out_type="int8"),
    "arange_like": lambda x, n: C.arange_like(x(n, 400_000)),
    "diag": lambda x, n: S.diag(x(20_000 * n, 4, 4), axis1=1, axis2=2),
}

FAMILIES = {
    "convolution": CONVOLUTION,
    "deconvolution": DECONVOLUTION,
    "pooling": POOLING,
    "normalization": NORMALIZATION,
    "elementwise": ELEMENTWISE,
    "reduction": REDUCTION,
    "movement": MOVEMENT,
    "indexing": INDEXING,
    "product": PRODUCT,
    "factorization": FACTORIZATION,
    "image": IMAGE,
    "detection": DETECTION,
    "other": OTHER,
}
CASES = {
    f"{family}/{name}": case for family, cases in FAMILIES.items() for name, case in cases.items()
}
