"""Random graphs over tensors of any rank."""

import mxnet as mx
import numpy as np
from image_graphs import RandomImages
from random_graph import CHANNELS, Unfit, Value


class RandomTensors(RandomImages):
    """A graph over sequences, volumes and other tensors, with any of their axes in any role."""

    MAX_STEPS, RANKS = 10, range(2, 7)

    def input_sizes(self):
        rank = self.pick(2, 3, 3, 3, 4, 4, 5)
        extents = [1, 2, 3, 4, 6, 7, 8, 16, 17] + (
            CHANNELS if rank < 4 else [24, 33] if rank == 4 else []
        )
        shape, varies = [self.pick(*extents) for _ in range(rank - 1)], self.rng.integers(rank)
        return [
            (
                self.pick(1, 2, 3, 7),
                *(self.pick(*extents) if i == varies else e for i, e in enumerate(shape)),
            )
            for _ in range(4)
        ]

    def steps(self):
        return (
            [self.dense, self.move, self.window] * 3
            + [self.activation, self.binary, self.other, self.product] * 2
            + [self.norm, self.join, self.recurrent, self.reduction]
        )

    def axis(self, x):
        return int(self.rng.integers(1, len(x.shapes[0])))

    def dense(self, x):
        width = self.fixed(x, -1)
        units = self.pick(width, self.pick(*CHANNELS))
        y = self.node(
            "FullyConnected",
            x,
            **self.filters((units, width), width, units),
            num_hidden=units,
            flatten=False,
        )
        y = self.pick(self.activation, self.norm, lambda y: y)(y)
        return self.add(x, y) if units == width else y

    def window(self, x):
        rank, channels = len(x.shapes[0]) - 2, self.fixed(x, 1)
        if rank not in (1, 2, 3):
            raise Unfit
        kernel = tuple(self.pick(1, 2, 3, 3, 5) for _ in range(rank))
        slide = {
            "kernel": kernel,
            "stride": tuple(self.pick(1, 1, 2) for _ in kernel),
            "pad": tuple(self.pick(0, k // 2, k // 2) for k in kernel),
        }
        op, (groups, filters) = (
            self.pick("Convolution", "Convolution", "Deconvolution", "Pooling"),
            self.grouping(channels),
        )
        if op == "Pooling" or (op, rank) == ("Deconvolution", 3):
            return self.node(
                "Pooling",
                x,
                **slide,
                pool_type=self.pick("max", "avg"),
                global_pool=self.chance(0.15),
            )
        shape = (
            (filters, channels // groups) if op == "Convolution" else (channels, filters // groups)
        )
        weights = self.filters(shape + kernel, channels // groups * np.prod(kernel), filters)
        y = self.node(op, x, **weights, **slide, num_filter=filters, num_group=groups)
        return self.activation(self.norm(y)) if self.chance(0.5) else y

    def move(self, x):
        axis, rank = self.axis(x), len(x.shapes[0])
        return self.pick(
            lambda: self.node("transpose", x, axes=(0, *self.shuffled(range(1, rank)))),
            lambda: self.node("swapaxes", x, dim1=axis, dim2=self.axis(x)),
            lambda: self.node(
                "reshape",
                x,
                shape=(0,) * axis + self.pick((-3, -2), (-1,), (-4, 2, -1, -2), (-4, -1, 4, -2)),
            ),
            lambda: self.node("expand_dims", x, axis=self.pick(axis, -1)),
            lambda: self.node(
                "slice_axis", x, axis=axis, begin=self.pick(0, 1, -1), end=self.pick(None, -1, 3)
            ),
            lambda: self.node("split", x, axis=axis, num_outputs=2, output=self.pick(0, 1)),
            lambda: self.node("stack", x, self.matching(x), axis=self.pick(axis, -1)),
            lambda: self.node("repeat", x, axis=axis, repeats=2),
            lambda: self.node("take", x, weights=[self.rng.integers(0, 9, 5)], axis=axis),
            lambda: self.node("flip", x, axis=axis),
        )()

    def join(self, x):
        axis = self.axis(x)
        return self.node("Concat", *self.shuffled([x, self.matching(x, axis)]), dim=axis)

    def binary(self, x):
        op = self.pick("broadcast_add", "broadcast_sub", "broadcast_mul", "broadcast_minimum")
        if self.chance(0.4):
            shape = [1] + [
                self.pick(1, e[0]) if len(set(e)) == 1 else 1 for e in list(zip(*x.shapes))[1:]
            ]
            return self.node(
                op, x, weights=[self.rng.normal(0, 1, shape[self.rng.integers(len(shape)) :])]
            )
        return self.node(
            op,
            *self.shuffled([x, self.matching(x) if self.chance(0.5) else self.reduction(x, True)]),
        )

    def reduction(self, x, keep=False):
        return self.node(
            self.pick("sum", "mean", "max", "min"),
            x,
            axis=tuple({self.axis(x), self.axis(x)}),
            keepdims=keep or len(x.shapes[0]) < 4 or self.chance(0.5),
        )

    def other(self, x):
        axis = self.pick(-1, self.axis(x))
        return self.pick(
            lambda: self.node(
                self.pick("softmax", "log_softmax", "softmin"),
                x,
                axis=axis,
                temperature=self.pick(None, 2.0),
            ),
            lambda: self.node(
                "LayerNorm",
                x,
                weights=list(self.rng.normal(0.5, 0.5, (2, self.fixed(x, axis)))),
                axis=axis,
                eps=0.01,
            ),
            lambda: self.node("sort", x, axis=axis, is_ascend=self.chance(0.5)),
        )()

    def product(self, x):
        first = self.chance(0.3)
        y = (
            self.node("batch_dot", x, self.matching(x), transpose_a=first, transpose_b=not first)
            if len(x.shapes[0]) > 2
            else x
        )
        if y is x or self.chance(0.3):
            width = self.fixed(y, -1)
            return self.node(
                "dot", y, weights=[self.rng.normal(0, width**-0.5, (width, self.pick(*CHANNELS)))]
            )
        y = self.node("softmax", self.scalar("div", y, 64))
        return self.node("batch_dot", y, x, transpose_b=first)

    def recurrent(self, x):
        mode, gates = self.pick(("lstm", 4), ("gru", 3), ("rnn_tanh", 1))
        width, units, layers, ways = (
            self.fixed(x, -1),
            self.pick(*CHANNELS[:20]),
            self.pick(1, 2),
            self.pick(1, 2),
        )
        size = ways * gates * units * (width + (layers - 1) * ways * units + layers * (units + 2))
        x = self.node("transpose", x, axes=(1, 0, 2))
        self.values.pop()  # Its first axis is not the batch.
        zero = mx.sym.tile(
            mx.sym.zeros_like(x.symbol).slice((0, None, 0), (1, None, 1)), (layers * ways, 1, units)
        )
        self.params[f"n{self.count}_rnn"] = np.float32(
            self.rng.normal(0, (width + units) ** -0.5, size)
        )
        y = mx.sym.RNN(
            x.symbol,
            mx.sym.var(f"n{self.count}_rnn", shape=(size,)),
            *[zero] * (1 + (mode == "lstm")),
            mode=mode,
            state_size=units,
            num_layers=layers,
            bidirectional=ways == 2,
        )
        return self.node(
            "transpose",
            Value(y, [(*shape[:2], ways * units) for shape in x.shapes]),
            axes=(1, 0, 2),
        )

    def head(self, x):
        return self.node("Flatten", x)


class RandomSequences(RandomTensors):
    """The layers and blocks of an image model, over one axis."""

    AXES, RANKS, LONGEST = 1, (3,), 300

    def input_sizes(self):
        channels = self.pick(1, 3, 4, self.pick(*CHANNELS), self.pick(*CHANNELS))
        return [
            (
                self.pick(1, 1, 2, 3),
                channels,
                *self.rng.integers(2, self.LONGEST, self.AXES).tolist(),
            )
            for _ in range(4)
        ]

    steps = RandomImages.steps


class RandomVolumes(RandomSequences):
    """The same over three axes, where MXNet has no dilation and no deconvolution."""

    AXES, RANKS, LONGEST = 3, (5,), 14

    def convolution(self, x, **options):
        return super().convolution(x, **options, dilate=self.ones)

    deconvolution = convolution
