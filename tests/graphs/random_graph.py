"""What random graphs are built with. A subclass gives input_sizes, steps, head and activation."""

import contextlib
from collections import namedtuple

import mxnet as mx
import numpy as np

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 72, 80, 96]
CHANNELS += [128, 130, 192, 256]
MAX_ELEMENTS, MAX_PRODUCTS, MAX_WEIGHTS = 1_500_000, 150_000_000, 700_000  # Of one node.

Value = namedtuple("Value", "symbol shapes")  # A shape for each input size.


class Unfit(Exception):
    """The node is invalid, or too large, at one of the sizes."""


class RandomGraph:
    """A graph that is valid at four input sizes. No node mixes the samples of a batch."""

    MAX_STEPS, RANKS = 8, (4,)
    AXES = 2  # Of a window.

    def __init__(self, seed):
        self.rng, self.params, self.latest, self.count = np.random.default_rng(seed), {}, {}, 0
        self.sizes = self.input_sizes()
        self.values = [Value(mx.sym.var("data"), self.sizes)]
        for _ in range(self.rng.integers(1, self.MAX_STEPS + 1)):
            self.attempt(
                self.pick(*self.steps()),
                self.values[-1] if self.chance(0.8) else self.pick(*self.values),
            )
        last = self.values[-1] if len(self.values) > 1 else self.activation(self.values[0])
        outputs = [self.attempt(self.head, last) or last if self.chance(0.3) else last]
        outputs += [self.pick(*self.values[1:]) for _ in range(self.pick(0, 0, 0, 1, 2))]
        self.symbol = mx.sym.Group([value.symbol for value in outputs])

    def pick(self, *choices):
        if not choices:
            raise Unfit
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return self.rng.random() < share

    def fixed(self, x, axis):
        """An extent that weights depend on."""
        if len({shape[axis] for shape in x.shapes}) > 1:
            raise Unfit
        return x.shapes[0][axis]

    def attempt(self, step, x):
        try:
            return step(x)
        except Unfit:
            return None

    def variable(self, name, array, role):
        """A new weight, or an earlier one with the same role and shape."""
        key = (role, array.shape)
        if key not in self.latest or self.chance(0.4):
            self.params[name], self.latest[key] = array, mx.sym.var(name, shape=array.shape)
        return self.latest[key]

    def node(self, op, *inputs, weights=(), output=0, **attrs):
        """`weights` are arrays, which become the inputs after `inputs`."""
        self.count += 1
        name, make = f"n{self.count}", getattr(mx.sym, op, None) or getattr(mx.sym.contrib, op)
        stored = [
            self.variable(f"{name}_w{i}", np.float32(array), (op.lower().removeprefix("de"), i))
            for i, array in enumerate(weights)
        ]
        probe = make(*(mx.sym.var(f"x{i}") for i in range(len(inputs))), *stored, **attrs)
        try:
            with contextlib.redirect_stdout(None):  # MXNet prints the shapes that it refuses.
                shapes = [
                    probe.infer_shape(**{f"x{i}": shape for i, shape in enumerate(given)})[1][
                        output
                    ]
                    for given in zip(*(x.shapes for x in inputs))
                ]
        except (mx.MXNetError, TypeError):
            raise Unfit from None
        if any(min(shape) < 1 or np.prod(shape) > MAX_ELEMENTS for shape in shapes):
            raise Unfit
        if (
            weights
            and max(np.prod(shape) / shape[1] for shape in shapes) * weights[0].size > MAX_PRODUCTS
        ):
            raise Unfit
        value = Value(
            make(*(x.symbol for x in inputs), *stored, name=name, **attrs)[output], shapes
        )
        if len(shapes[0]) in self.RANKS:
            self.values.append(value)
        return value

    def filters(self, shape, fan_in, outputs):
        if np.prod(shape) > MAX_WEIGHTS:
            raise Unfit
        weights = [self.rng.normal(0, (1.5 / fan_in) ** 0.5, shape)]
        weights += [self.rng.normal(0, 0.5, outputs)] * self.pick(0, 1)
        return {"weights": weights, "no_bias": len(weights) == 1}

    def per_axis(self, *choices):
        first = self.pick(*choices)
        rest = (first if self.chance(0.8) else self.pick(*choices) for _ in range(1, self.AXES))
        return first, *rest

    @property
    def ones(self):
        return (1,) * self.AXES

    def scalar(self, op, x, number):
        self.values.append(
            Value(getattr(mx.sym._internal, f"_{op}_scalar")(x.symbol, scalar=number), x.shapes)
        )
        return self.values[-1]

    def shuffled(self, values):
        return [values[i] for i in self.rng.permutation(len(values))]

    def matching(self, x, axis=None):
        def rest(value):
            return [
                [extent for i, extent in enumerate(shape) if i != axis] for shape in value.shapes
            ]

        return self.pick(*(y for y in self.values if rest(y) == rest(x)))

    def weights(self, dtype="float32"):
        """The arguments and the auxiliary states."""
        return [
            {name: mx.nd.array(self.params[name], dtype=dtype) for name in names if name != "data"}
            for names in (self.symbol.list_arguments(), self.symbol.list_auxiliary_states())
        ]

    def evaluate(self, data):
        args, aux = self.weights(data.dtype)
        executor = self.symbol.bind(
            mx.cpu(),
            {**args, "data": mx.nd.array(data, dtype=data.dtype)},
            aux_states=aux,
            grad_req="null",
        )
        return [output.asnumpy() for output in executor.forward()]

    def is_sound(self, data, outputs):
        """Whether MXNet's other implementation, without oneDNN, gives the same."""
        try:
            exact = self.evaluate(np.float64(data))
        except mx.MXNetError:
            return False
        return all(
            np.abs(got - want).max() <= 1e-4 * np.abs(want).max() < 1e20
            for got, want in zip(outputs, exact)
        )
