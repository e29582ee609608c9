"""Random graphs over images, of what the tuned kernels and the fusion passes handle."""

import numpy as np
from random_graph import CHANNELS, RandomGraph


class RandomImages(RandomGraph):
    """Layers of every kind, with shared values and weights, and with inner outputs."""

    def input_sizes(self):
        channels = self.pick(1, 3, 3, 4, self.pick(*CHANNELS), self.pick(*CHANNELS))
        side = self.pick(4, 9, 16, 16, 30, 30, 60, 200 if channels < 40 else 60)
        return [
            (
                self.pick(1, 1, 2, 3, 5 if side < 60 else 1),
                channels,
                *(
                    int(self.rng.integers(max(1, side // self.pick(2, 2, 8)), side + 1))
                    for _ in "hw"
                ),
            )
            for _ in range(4)
        ]

    def steps(self):
        return (
            [self.convolution, self.layer] * 5
            + [self.residual, self.pooling, self.join] * 3
            + [
                self.norm,
                self.activation,
                self.binary,
                self.move,
                self.deconvolution,
                self.bottleneck,
            ]
            * 2
            + [
                self.branches,
                self.branches,
                self.gate,
                self.other,
                self.dense_block,
                self.twins,
                self.twins,
            ]
        )

    def grouping(self, channels, filters=None):
        divisors = [
            g for g in range(1, channels + 1) if channels % g == 0 and (filters or g) % g == 0
        ]
        groups = self.pick(1, 1, 1, divisors[-1], self.pick(*divisors))
        each = (
            self.pick(*CHANNELS)
            if groups == 1
            else self.pick(*[channels // groups] * 4, 1, 2, 3, 8)
        )
        return groups, filters or groups * each

    def convolution(
        self, x, filters=None, kernel=None, stride=None, groups=None, same=False, dilate=None
    ):
        channels = x.shapes[0][1]
        if groups is None:
            groups, filters = self.grouping(channels, filters)
        kernel = kernel or (
            self.per_axis(1, 1, 3, 3, 3, 5, 7) if same else self.per_axis(1, 1, 2, 3, 3, 3, 4, 5, 7)
        )
        stride = stride or (self.ones if same else self.per_axis(1, 1, 1, 2, 2, 3))
        dilate = dilate or self.per_axis(1, 1, 1, 1, 1, 2, 3)
        pad = tuple(k // 2 * d for k, d in zip(kernel, dilate))
        if not same and self.chance(0.5):
            pad = self.per_axis(0, 0, 0, 1, 2, 3)
        shape = (filters, channels // groups, *kernel)
        return self.node(
            "Convolution",
            x,
            **self.filters(shape, np.prod(shape[1:]), filters),
            num_filter=filters,
            kernel=kernel,
            stride=stride,
            pad=pad,
            dilate=dilate,
            num_group=groups,
        )

    def deconvolution(self, x):
        channels, stride, kernel = (
            x.shapes[0][1],
            self.per_axis(1, 2, 2, 2, 3, 4),
            self.per_axis(1, 2, 3, 4, 4, 5, 6, 8),
        )
        groups, filters = self.grouping(channels)
        # MXNet is wrong with both a stride and a dilation.
        dilate = self.per_axis(1, 1, 2) if stride == self.ones else self.ones
        weights = self.filters(
            (channels, filters // groups, *kernel), channels // groups * kernel[0], filters
        )
        return self.node(
            "Deconvolution",
            x,
            **weights,
            num_filter=filters,
            kernel=kernel,
            stride=stride,
            dilate=dilate,
            num_group=groups,
            pad=tuple(self.pick(0, (k - 1) // 2) for k in kernel),
            adj=tuple(self.pick(0, 0, s - 1) for s in stride),
        )

    def norm(self, x):
        fixed = [
            axis
            for axis in (*range(1, len(x.shapes[0])), -1)
            if len({shape[axis] for shape in x.shapes}) == 1
        ]
        axis = self.pick(self.pick(*fixed), *{1} & {*fixed})
        size, rng = x.shapes[0][axis], self.rng
        gamma = rng.uniform(0.5, 1.5, size) * rng.choice([1, 1, 1, 1, -1, 0], size)
        weights = [
            gamma,
            rng.normal(self.pick(0, 0, -0.7), 0.4, size),
            rng.normal(0, 0.4, size),
            rng.uniform(0.5, 2, size),
        ]
        return self.node(
            "BatchNorm",
            x,
            weights=weights,
            axis=axis,
            fix_gamma=self.chance(0.3),
            eps=self.pick(1e-5, 1e-3, 0.1),
        )

    def activation(self, x):
        kind = self.pick(
            *["relu"] * 7,
            "clip",
            "clip",
            "leaky",
            "prelu",
            "prelu",
            "smooth",
            "lu",
            "hard_swish",
            "scalar",
            "unary",
        )
        if kind in ("relu", "smooth"):
            act = "relu" if kind == "relu" else self.pick("sigmoid", "tanh", "softrelu", "softsign")
            return self.node("Activation", x, act_type=act)
        if kind == "clip":
            return self.node("clip", x, a_min=self.pick(0, 0, -1, 0.25), a_max=self.pick(6, 1, 0.5))
        if kind == "leaky":
            return self.node("LeakyReLU", x, slope=self.pick(0.1, 0.25, 0, 1.5, -0.5))
        if kind == "prelu":
            return self.node(
                "LeakyReLU",
                x,
                weights=[self.rng.normal(0.2, 0.7, self.pick(1, *[self.fixed(x, 1)] * 2))],
                act_type="prelu",
            )
        if kind == "lu":
            return self.node("LeakyReLU", x, act_type=self.pick("elu", "selu", "gelu"))
        if kind == "hard_swish":  # Or something that only looks like it.
            gate = self.node(
                "clip",
                self.scalar("plus", x, self.pick(3, 3, 3, 2)),
                a_min=self.pick(0, 0, 0, -1),
                a_max=self.pick(6, 6, 6, 5),
            )
            return self.node(
                "elemwise_mul", *self.shuffled([x, self.scalar("div", gate, self.pick(6, 6, 6, 4))])
            )
        if kind == "scalar":
            return self.scalar(
                self.pick("plus", "minus", "rminus", "mul", "div", "maximum", "minimum"),
                x,
                self.pick(-2, 0.5, 1),
            )
        return self.node(
            self.pick(
                "relu",
                "abs",
                "negative",
                "sigmoid",
                "identity",
                "Dropout",
                "BlockGrad",
                "hard_sigmoid",
            ),
            x,
        )

    def layer(self, x, **options):
        x = self.pick(
            self.convolution,
            self.convolution,
            self.convolution,
            self.convolution if options else self.deconvolution,
        )(x, **options)
        for step in self.pick(
            *[(self.norm, self.activation)] * 3,
            (self.activation,),
            (self.norm,),
            (self.activation, self.norm),
        ):
            x = step(x)
        return x

    def add(self, x, y):
        y = self.node(
            self.pick("elemwise_add", "elemwise_add", "broadcast_add", "add_n"),
            *self.shuffled([x, y]),
        )
        return self.pick(self.activation, self.activation, self.norm, lambda y: y)(y)

    def residual(self, x):
        y = self.layer(x, same=True) if self.chance(0.5) else x
        y = self.pick(self.layer, self.convolution)(y, filters=x.shapes[0][1], same=True)
        y = self.add(x, y)
        return (
            self.layer(y, kernel=self.ones, stride=self.per_axis(2, 2, 3), same=True)
            if self.chance(0.3)
            else y
        )

    def bottleneck(self, x):
        wide = self.pick(16, 24, 48, 72, 96, 100, 144)
        y = self.layer(x, filters=wide, kernel=self.ones, groups=1, same=True)
        y = self.layer(
            y,
            filters=wide,
            kernel=self.per_axis(3, 3, 5),
            groups=wide,
            stride=self.per_axis(1, 1, 2),
            same=True,
        )
        y = self.layer(y, filters=x.shapes[0][1], kernel=self.ones, groups=1, same=True)
        return self.add(x, y) if y.shapes == x.shapes else y

    def pooling(self, x):
        kernel, kind = (
            self.per_axis(1, 2, 2, 3, 3, 4, 5),
            self.pick("max", "max", "max", "avg", "avg", "avg", "sum", "lp"),
        )
        stride, pad = self.per_axis(1, 2, 2, 3), tuple(self.pick(0, k // 2) for k in kernel)
        no_empty_window = all(s + p <= k for s, p, k in zip(stride, pad, kernel))
        return self.node(
            "Pooling",
            x,
            kernel=kernel,
            stride=stride,
            pad=pad,
            pool_type=kind,
            p_value=2,
            global_pool=self.chance(0.1),
            count_include_pad=self.chance(0.6),
            pooling_convention=self.pick("valid", "full") if no_empty_window else "valid",
        )

    def binary(self, x):
        op = self.pick(
            "elemwise_add", "elemwise_add", "elemwise_sub", "elemwise_mul", "broadcast_maximum"
        )
        if self.chance(0.3):
            constant = self.rng.normal(0, 1, (1, self.pick(1, x.shapes[0][1]), 1, 1))
            return self.node(
                self.pick("broadcast_add", "broadcast_mul", "broadcast_sub"), x, weights=[constant]
            )
        return self.node(op, *self.shuffled([x, self.matching(x)]))

    def join(self, x):
        axis = self.pick(1, 1, 1, 1, 2, 3)
        parts = [x] + [self.matching(x, axis) for _ in range(self.pick(0, 1, 1, 2, 3))]
        return self.node("Concat", *self.shuffled(parts), dim=axis)

    def branches(self, x):
        parts = [
            self.pick(self.layer, self.convolution)(x, same=True) for _ in range(self.pick(2, 2, 3))
        ]
        return self.node("Concat", *self.shuffled(parts + [x] * self.pick(0, 0, 1)), dim=1)

    def twins(self, x):
        """Layers that may share their filters, but differ in all else, as in a feature pyramid."""
        groups, filters = self.grouping(x.shapes[0][1], x.shapes[0][1])
        options = {
            "groups": groups,
            "filters": filters,
            "kernel": self.per_axis(1, 3, 3, 3, 5),
            "same": True,
        }
        for _ in range(self.pick(2, 3)):
            y = self.pick(self.layer, self.convolution)(x, **options, stride=self.per_axis(1, 1, 2))
            x = self.add(x, y) if x.shapes == y.shapes else y
        return x

    def dense_block(self, x):
        for _ in range(self.pick(2, 3)):
            x = self.node(
                "Concat", x, self.convolution(self.activation(self.norm(x)), same=True), dim=1
            )
        return self.activation(self.norm(x))

    def gate(self, x):
        y = self.node("Pooling", x, kernel=self.ones, global_pool=True, pool_type="avg")
        y = self.layer(
            self.layer(y, kernel=self.ones, same=True),
            filters=x.shapes[0][1],
            kernel=self.ones,
            same=True,
        )
        return self.node(
            self.pick("broadcast_mul", "broadcast_mul", "broadcast_add"), *self.shuffled([x, y])
        )

    def move(self, x):
        axis, channels = self.pick(1, 1, 2, 3), x.shapes[0][1]
        parts = self.pick(*(n for n in (1, 2, 3, 4) if channels % n == 0))
        return self.pick(
            lambda: self.node(
                "slice_axis", x, axis=axis, begin=self.pick(0, 1, 2), end=self.pick(None, -1, 3)
            ),
            lambda: self.node(
                "slice",
                x,
                begin=(None, None, 0, self.pick(0, 1)),
                end=(None,) * 4,
                step=(1, 1, *self.per_axis(1, 2)),
            ),
            lambda: self.node("split", x, num_outputs=parts, output=self.pick(0, parts - 1)),
            lambda: self.node(
                "reshape",
                self.node(
                    "swapaxes",
                    self.node("reshape", x, shape=(0, -4, parts, -1, -2)),
                    dim1=1,
                    dim2=2,
                ),
                shape=(0, -3, -2),
            ),
            lambda: self.node("transpose", x, axes=(0, 1, 3, 2)),
            lambda: self.node(
                "pad",
                x,
                mode=self.pick("constant", "edge"),
                constant_value=self.pick(0, 0, 1),
                pad_width=(0,) * 4 + self.per_axis(0, 1, 2) + self.per_axis(0, 1),
            ),
            lambda: self.node("UpSampling", x, scale=self.pick(2, 3), sample_type="nearest"),
            lambda: self.node(
                "BilinearResize2D", x, height=self.pick(1, 7, 20), width=self.pick(1, 8, 20)
            ),
            lambda: self.node("AdaptiveAvgPooling2D", x, output_size=self.per_axis(1, 2, 3, 6)),
            lambda: self.node(self.pick("depth_to_space", "space_to_depth"), x, block_size=2),
            lambda: self.node("slice_like", x, self.pick(*self.values), axes=(2, 3)),
            lambda: self.node("flip", x, axis=axis),
        )()

    def other(self, x):
        affine = list(self.rng.normal(0.5, 0.5, (2, x.shapes[0][1])))
        return self.pick(
            lambda: self.node(self.pick("softmax", "log_softmax"), x, axis=self.pick(1, 1, 2, -1)),
            lambda: self.node("SoftmaxActivation", x, mode=self.pick("channel", "instance")),
            lambda: self.node("LRN", x, nsize=self.pick(3, 5), alpha=0.1),
            lambda: self.node(
                "L2Normalization", x, mode=self.pick("channel", "instance", "spatial"), eps=0.01
            ),
            lambda: self.node("InstanceNorm", x, weights=affine, eps=0.01),
            lambda: self.node("LayerNorm", x, weights=affine, axis=1, eps=0.01),
            lambda: self.node(
                self.pick("mean", "max"), x, axis=self.pick(1, 2, (2, 3)), keepdims=True
            ),
        )()

    def head(self, x):
        if self.chance(0.3):
            return self.node("Flatten", self.node("transpose", x, axes=(0, 2, 3, 1)))
        if len({shape[1:] for shape in x.shapes}) > 1:
            x = self.node(
                "Pooling", x, kernel=self.ones, global_pool=True, pool_type=self.pick("avg", "max")
            )
        width, units = int(np.prod(x.shapes[0][1:])), self.pick(*CHANNELS)
        x = self.node(
            "FullyConnected", x, **self.filters((units, width), width, units), num_hidden=units
        )
        return self.pick(self.activation, lambda x: self.node("softmax", x), lambda x: x)(x)


class RandomBackbone(RandomImages):
    """Wider, plainer layers on larger images: for Winograd, skipped zeros and pipelines."""

    MAX_STEPS = 5

    def input_sizes(self):
        channels, side = self.pick(
            (3, 160), (16, 100), (24, 80), (32, 60), (48, 40), (64, 40), (100, 24), (128, 16)
        )
        return [
            (
                self.pick(1, 1, 2, 3),
                channels,
                *(int(self.rng.integers(side // 4, side + 1)) for _ in "hw"),
            )
            for _ in range(4)
        ]

    def steps(self):
        return (
            [self.plain] * 4
            + [self.bottleneck] * 3
            + [self.pooling, self.residual, self.twins, self.branches, self.deconvolution]
        )

    def convolution(self, x, **options):
        return super().convolution(x, **options, dilate=(1, 1))

    def plain(self, x):
        filters = self.pick(x.shapes[0][1], self.pick(*CHANNELS[9:]))
        groups = self.pick(1, 1, 1, 2) if x.shapes[0][1] % 2 == filters % 2 == 0 else 1
        y = self.layer(
            x,
            filters=filters,
            groups=groups,
            kernel=(self.pick(1, 2, 3, 3, 3, 5),) * 2,
            stride=(1, 1),
        )
        return self.add(x, y) if x.shapes == y.shapes else y
