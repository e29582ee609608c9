"""Cases for elementwise arithmetic and reductions."""

import math

import numpy as np

from .draw import EXACT, cases, core, full
from .formulas import erf, sigmoid

WIDE, POSITIVE, UNIT = (-4, 4), (0.1, 4), (-0.95, 0.95)
UNARY = {  # name: (input range, formula)
    "abs": (WIDE, abs),
    "negative": (WIDE, np.negative),
    "sign": (WIDE, np.sign),
    "square": (WIDE, np.square),
    "reciprocal": (POSITIVE, np.reciprocal),
    "sqrt": (POSITIVE, np.sqrt),
    "rsqrt": (POSITIVE, lambda x: x**-0.5),
    "cbrt": (WIDE, np.cbrt),
    "rcbrt": (POSITIVE, lambda x: 1 / np.cbrt(x)),
    "exp": (WIDE, np.exp),
    "expm1": (WIDE, np.expm1),
    "log": (POSITIVE, np.log),
    "log2": (POSITIVE, np.log2),
    "log10": (POSITIVE, np.log10),
    "log1p": (UNIT, np.log1p),
    "sin": (WIDE, np.sin),
    "cos": (WIDE, np.cos),
    "tan": ((-1.3, 1.3), np.tan),
    "arcsin": (UNIT, np.arcsin),
    "arccos": (UNIT, np.arccos),
    "arctan": (WIDE, np.arctan),
    "sinh": (WIDE, np.sinh),
    "cosh": (WIDE, np.cosh),
    "tanh": (WIDE, np.tanh),
    "arcsinh": (WIDE, np.arcsinh),
    "arccosh": ((1.1, 5), np.arccosh),
    "arctanh": (UNIT, np.arctanh),
    "degrees": (WIDE, np.degrees),
    "radians": (WIDE, np.radians),
    "floor": (WIDE, np.floor),
    "ceil": (WIDE, np.ceil),
    "round": (WIDE, np.round),
    "rint": (WIDE, np.rint),
    "fix": (WIDE, np.trunc),
    "trunc": (WIDE, np.trunc),
    "relu": (WIDE, lambda x: np.maximum(x, 0)),
    "sigmoid": (WIDE, sigmoid),
    "softsign": (WIDE, lambda x: x / (1 + abs(x))),
}
UNARY_FULL = {
    "erf": (WIDE, erf),
    "erfinv": (UNIT, None),
    "gamma": (POSITIVE, np.vectorize(math.gamma)),
    "gammaln": (POSITIVE, np.vectorize(math.lgamma)),
    "_contrib_round_ste": (WIDE, np.round),
    "_contrib_sign_ste": (WIDE, np.sign),
    "_contrib_div_sqrt_dim": (WIDE, lambda x: x / x.shape[-1] ** 0.5),
    "zeros_like": (WIDE, np.zeros_like),
    "ones_like": (WIDE, np.ones_like),
    "shape_array": (WIDE, lambda x: np.array(x.shape)),
    "size_array": (WIDE, lambda x: np.array([x.size])),
}


@core(" ".join(UNARY), 3)
@full(" ".join(UNARY_FULL), 3)
def unary(c):
    bounds, c.formula = {**UNARY, **UNARY_FULL}[c.entry.op]
    return c(c.data(c.shape(), *bounds))


BINARY = {  # formula: (same-shape op, broadcast op, scalar op, reversed scalar op)
    np.add: ("elemwise_add", "broadcast_add", "_plus_scalar", ""),
    np.subtract: ("elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar"),
    np.multiply: ("elemwise_mul", "broadcast_mul", "_mul_scalar", ""),
    np.divide: ("elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar"),
    **{
        f: (
            "_" + n,
            "broadcast_" + n,
            f"_{n}_scalar",
            f"_r{n}_scalar" if n in ("power", "mod") else "",
        )
        for n, f in {
            "power": np.power,
            "maximum": np.maximum,
            "minimum": np.minimum,
            "mod": np.mod,
            "hypot": np.hypot,
            "equal": np.equal,
            "not_equal": np.not_equal,
            "greater": np.greater,
            "greater_equal": np.greater_equal,
            "lesser": np.less,
            "lesser_equal": np.less_equal,
            "logical_and": np.logical_and,
            "logical_or": np.logical_or,
            "logical_xor": np.logical_xor,
        }.items()
    },
}


def is_predicate(f):
    return f(1.0, 1.0).dtype == bool


def operand(c, f, shape, side):
    if is_predicate(f):
        return c.index(shape, -1, 2)
    if f is np.power and side == 0:
        return c.uniform(shape, 0.2, 3)
    if f in (np.divide, np.mod) and side == 1:
        return c.uniform(shape, 0.4, 2) * (c.index(shape, 0, 1) * 2 - 1)
    return c.uniform(shape, -3, 3)


def broadcast_shapes(c):
    shape = c.shape(2, 5)
    holes = c.ints(len(shape), 0, 2)
    a, b = (tuple(1 if h == side else n for n, h in zip(shape, holes)) for side in (1, 2))
    return c.cycle(
        (a, b),
        (shape, (1, shape[1]) + (1,) * (len(shape) - 2)),
        (shape, b[1:]),
        (a[-1:], shape),
        (shape, (1,)),
    )


def binary(f, form):
    def build(c):
        if form < 2:
            shapes = broadcast_shapes(c) if form else [c.shape()] * 2
            c.formula = f
            return c(*[c.data(operand(c, f, s, side)) for side, s in enumerate(shapes)])
        side = 1 if form == 2 else 0
        scalar = round(float(operand(c, f, (1,), side)[0]), 3)
        c.formula = (lambda x: f(x, scalar)) if side else (lambda x: f(scalar, x))
        return c(c.data(operand(c, f, c.shape(), 1 - side)), scalar=scalar, **c.some(is_int=False))

    return build


for _f, _ops in BINARY.items():
    for _form, _op in enumerate(_ops):
        cases("full" if is_predicate(_f) else "core", _op, 5 if _form == 1 else 3)(
            binary(_f, _form)
        )


@core("add_n", 5)
def add_n(c):
    shape, c.formula = c.shape(), lambda *xs: sum(xs)
    return c(*[c.data(shape) for _ in range(c.cycle(2, 3, 1, 5, 4))])


@core("clip", 3, EXACT)
def clip(c):
    lo, hi = c.cycle((0, 6), (c.real(-3, 0), c.real(0.1, 3)), (0.0, 1e30))
    c.formula = lambda x: np.clip(x, np.float32(lo), np.float32(hi))
    return c(c.data(c.shape(), -8, 8), a_min=lo, a_max=hi)


REDUCE = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "nansum": np.nansum,
    "nanprod": np.nanprod,
}


@core("sum mean max min prod", 10)
@core("nansum nanprod", 5)
def reduction(c):
    shape = c.shape(2, 4)
    nd, x = len(shape), c.uniform(shape, *((0.6, 1.5) if "prod" in c.entry.op else (-2, 2)))
    if "nan" in c.entry.op:
        x[c.rng.rand(*shape) < 0.2] = np.nan
    attrs = dict(
        c.cycle(
            {},
            {"axis": c.axis(nd)},
            {"axis": c.axes(nd)},
            {"axis": c.axes(nd, nd - 1), "exclude": True},
            {"axis": c.pick((), (0, -1), -1)},
        ),
        **c.some(keepdims=c.flip(0.8)),
    )
    axes = {a % nd for a in np.atleast_1d(attrs.get("axis", ()))} or set(range(nd))
    axes = tuple(set(range(nd)) - axes if "exclude" in attrs else axes)
    c.formula = lambda v: np.atleast_1d(
        REDUCE[c.entry.op](v, axes, keepdims=attrs.get("keepdims", False))
    )
    return c(c.data(x), **attrs)
