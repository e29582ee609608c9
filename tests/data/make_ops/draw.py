"""Drawing one case, and the table of builders."""

import base64
import collections
import ctypes
import functools
import json
import tempfile

import mxnet as mx
import numpy as np
from mxnet.base import _LIB, c_str_array, check_call

from .attribute_formulas import FORMULAS
from .registry import ARITY_KEY, CANONICAL, op_handle, spellings

# (rtol, atol)
EXACT, TIGHT, SUMS, PIXELS, HALF = (
    (0.0, 0.0),
    (1e-4, 1e-5),
    (1e-4, 1e-4),
    (1e-4, 1e-3),
    (2e-3, 2e-3),
)
TIERS = ("core", "full", "extended", "integers")
TABLE = []
Entry = collections.namedtuple("Entry", "tier op count tol build numpy_mode")


class Redraw(Exception):
    """The drawn attributes do not fit together."""


def need(condition):
    if not condition:
        raise Redraw


class Draw:
    """Random choices and graph building for case number i of a table entry."""

    def __init__(self, entry, i, rng):
        self.entry, self.i, self.rng = entry, i, rng
        self.inputs, self.params = {}, {}
        self.tol, self.nodes, self.attrs = entry.tol, 0, {}
        # NumPy check, called with the graph's variables in graph order. False if there is none.
        self.formula = None
        self.label = ""  # added to the case name
        self.jitter = True  # False where ties or exact boundaries are intended and well defined

    def int(self, lo, hi):
        return int(self.rng.randint(lo, hi + 1))

    def ints(self, n, lo, hi):
        return tuple(self.int(lo, hi) for _ in range(n))

    def real(self, lo, hi):
        return round(float(self.rng.uniform(lo, hi)), 3)

    def flip(self, p=0.5):
        return bool(self.rng.rand() < p)

    def pick(self, *items):
        return items[self.int(0, len(items) - 1)]

    def cycle(self, *items):
        return items[self.i % len(items)]  # covered under every seed

    def uniform(self, shape, lo=-2.0, hi=2.0):
        return self.rng.uniform(lo, hi, shape)

    def index(self, shape, lo, hi):
        return self.rng.randint(lo, hi + 1, shape)

    def axis(self, ndim):
        return self.int(-ndim, ndim - 1)

    def perm(self, n):
        return tuple(int(v) for v in self.rng.permutation(n))

    def axes(self, ndim, most=None):
        return tuple(sorted(self.perm(ndim)[: self.int(1, most or ndim)]))

    def some(self, **attrs):
        return {k: v for k, v in attrs.items() if self.flip()}

    def shape(self, lo=1, hi=4):
        ndim = self.int(lo, hi)
        return self.ints(ndim, 2, (19, 7, 5, 4, 3, 3)[ndim - 1])

    def image(self, lo=3, hi=7, channels=None):
        return (self.int(1, 2), channels or self.int(1, 3), *self.ints(2, lo, hi))

    def distinct(self, shape, lo=-2.0, hi=2.0):
        n = int(np.prod(shape))
        return (lo + (hi - lo) * (self.rng.permutation(n) + self.uniform(n, 0.2, 0.8)) / n).reshape(
            shape
        )

    def data(self, value, lo=-2.0, hi=2.0, dtype="float32"):
        """A model input, from an array or from a shape tuple."""
        name = "data%s" % (len(self.inputs) or "")
        self.inputs[name] = np.asarray(
            self.uniform(value, lo, hi) if isinstance(value, tuple) else value, dtype
        )
        return mx.sym.var(name)

    def param(self, value, lo=-1.0, hi=1.0, dtype="float32"):
        name = f"const{len(self.params)}"
        self.params[name] = np.asarray(
            self.uniform(value, lo, hi) if isinstance(value, tuple) else value, dtype
        )
        return mx.sym.var(
            name, shape=self.params[name].shape, dtype=dtype
        )  # as Gluon exports a parameter

    def node(self, op, *inputs, **attrs):
        """Any operator. Trailing inputs left out become variables, filled in by finish()."""
        if ARITY_KEY[op]:
            attrs.setdefault(ARITY_KEY[op], len(inputs))
        handle = ctypes.c_void_p()
        check_call(
            _LIB.MXSymbolCreateAtomicSymbol(
                op_handle(op),
                len(attrs),
                c_str_array(list(attrs)),
                c_str_array([str(v) for v in attrs.values()]),
                ctypes.byref(handle),
            )
        )
        sym = mx.sym.Symbol(handle)
        sym._compose(*inputs, name=f"n{self.nodes}")
        self.nodes += 1
        return sym

    def __call__(self, *inputs, **attrs):
        """The operator under test."""
        self.attrs = attrs
        return self.node(self.entry.op, *inputs, **attrs)

    def cast(self, sym, dtype):
        return sym if dtype == "float32" else self.node("Cast", sym, dtype=dtype)

    def finish(self, sym):
        known = {**self.inputs, **self.params}
        args, aux = sym.list_arguments(), sym.list_auxiliary_states()
        missing = [n for n in args + aux if n not in known and not n.endswith("label")]
        if missing:
            arg_shapes, _, aux_shapes = sym.infer_shape(
                **{n: known[n].shape for n in args if n in known}
            )
            shapes = dict(zip(args + aux, arg_shapes + aux_shapes))
            for name in missing:
                lo, hi = (
                    (0.05, 1.5)
                    if name.endswith("_var")
                    else (-1.5, 1.5)
                    if name.endswith("gamma")
                    else (-0.8, 0.8)
                )
                self.params[name] = self.uniform(shapes[name], lo, hi).astype("float32")
        known.update(self.params)
        self.expected = None
        if self.formula is None and self.entry.op in FORMULAS:
            self.formula = functools.partial(FORMULAS[self.entry.op], self.attrs)
        if self.formula:
            want = self.formula(
                *[known[n].astype("float64") for n in sym.list_inputs() if n in known]
            )
            self.expected = [
                np.asarray(w) for w in (want if isinstance(want, (list, tuple)) else [want])
            ]
        graph = json.loads(sym.tojson(remove_amp_cast=False))
        if not self.entry.numpy_mode:
            for node in graph["nodes"]:
                if node["op"] == self.entry.op:
                    node["op"] = self.cycle(*spellings(self.entry.op))
        with tempfile.NamedTemporaryFile() as f:
            mx.nd.save(
                f.name,
                {
                    ("aux:" if n in aux else "arg:") + n: mx.nd.array(v, dtype=v.dtype)
                    for n, v in self.params.items()
                },
            )
            params = base64.b64encode(f.read()).decode()
        label = self.label and self.label + "-"
        return {
            "name": f"{self.entry.tier}/{self.entry.op}/{label}{self.i:02}",
            "symbol": graph,
            "params": params,
            "inputs": {n: pack(v) for n, v in self.inputs.items()},
            "outputs": None,
            "rtol": self.tol[0],
            "atol": self.tol[1],
        }


def cases(tier, ops, count, tol=TIGHT, numpy_mode=False):
    """Decorator: add a builder to the table for each of the space-separated operators."""

    def register(build):
        for op in ops.split():
            n = count if numpy_mode else max(count, len(spellings(CANONICAL[op])))
            TABLE.append(Entry(tier, CANONICAL[op], n, tol, build, numpy_mode))
        return build

    return register


def core(*a, **k):
    return cases("core", *a, **k)


def full(*a, **k):
    return cases("full", *a, **k)


def extended(*a, **k):
    return cases("extended", *a, **k)


def pack(a):
    return {
        "dtype": a.dtype.name,
        "shape": list(a.shape),
        "data": base64.b64encode(a.astype(a.dtype.newbyteorder("<")).tobytes()).decode(),
    }


def unpack(t):
    return np.frombuffer(
        base64.b64decode(t["data"]), np.dtype(t["dtype"]).newbyteorder("<")
    ).reshape(t["shape"])
