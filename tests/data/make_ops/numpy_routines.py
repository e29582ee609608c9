"""Cases for NumPy mode's routines beyond arithmetic, reductions and simple moves."""

import numpy as np

from .creation import beside_input
from .draw import EXACT, TIGHT
from .numpy_mode import numpy_op


def fed(c, x):
    """The predict API has no inputs without axes."""
    data = c.data(np.atleast_1d(x), dtype=x.dtype)
    return data if x.ndim else c.node("_np_reshape", data, newshape=())


def routine(op, formula, *draws, tol=EXACT):
    """A case for each draw(c), which gives (inputs, attributes).

    An input is a shape, or an array, whose dtype is kept unless it is float64. The formula takes
    the inputs and the attributes, and may be None.
    """

    def build(c):
        inputs, attrs = c.cycle(*draws)(c)
        arrays = [c.distinct(x) if isinstance(x, tuple) else np.asarray(x) for x in inputs]
        arrays = [x.astype("float32") if x.dtype == "float64" else x for x in arrays]
        c.formula = (lambda *_: formula(*arrays, **attrs)) if formula else False
        c.jitter = tol != EXACT
        return c(*[fed(c, x) for x in arrays], **attrs)

    numpy_op(op, len(draws), tol)(build)


def of(*inputs, **attrs):
    """A draw. An input may be a function of the case."""
    return lambda c: ([x(c) if callable(x) else x for x in inputs], attrs)


def ints(shape, lowest=-99, highest=99, dtype="int32"):
    return lambda c: c.index(shape, lowest, highest).astype(dtype)


def flags(*values):
    return np.array(values, bool)


def ldexp(a, b):
    return a * 2.0**b


def with_scalars(name, formula, draw, *scalars, tol=EXACT):
    draws = [of(draw, scalar=scalar) for scalar in scalars]
    routine(f"_npi_{name}_scalar", lambda x, scalar: formula(x, scalar), *draws, tol=tol)


for _name, _f in {"arctan2": np.arctan2, "copysign": np.copysign, "ldexp": ldexp}.items():
    routine("_npi_" + _name, _f, of((2, 3), (2, 3)), of((3, 1), (4,)), tol=TIGHT)
    with_scalars(_name, _f, (2, 3), 1.5, -2, tol=TIGHT)
    with_scalars("r" + _name, lambda x, scalar, f=_f: f(scalar, x), (2, 3), 1.5, -2, tol=TIGHT)
routine("_npi_hypot", np.hypot, of((2, 3), (2, 3)), of((3, 1), (4,)), tol=TIGHT)

for _name in ("bitwise_and", "bitwise_or", "bitwise_xor", "lcm"):
    _f = getattr(np, _name)
    _wide = ints((2, 3), -(2**30), 2**30, "int64")
    routine("_npi_" + _name, _f, of(ints((3, 1)), ints((4,))), of(_wide, _wide))
    with_scalars(_name, _f, ints((5,)), 12, -7)
routine(
    "_npi_bitwise_not", np.invert, of(ints((4,))), of(ints((4,), 0, 255, "uint8")), of(flags(0, 1))
)

routine(
    "_npi_around",
    None,
    of(np.arange(-3, 4) + 0.5),
    of((2, 4), decimals=1),
    of(lambda c: c.uniform(6, -900, 900), decimals=-2),
    of(ints((6,)), decimals=-1),
    of(ints((3,)), decimals=2),
)
_odd = np.array([1.5, np.nan, np.inf, -np.inf])
routine(
    "_npi_nan_to_num",
    np.nan_to_num,
    of(_odd),
    of(_odd, nan=2, posinf=3, neginf=-4),
    of(_odd.astype("float16")),
    of(ints((3,))),
)
routine("_npi_polyval", np.polyval, of((3,), (2, 3)), of((1,), ()), of(ints(3), ints(4)), tol=TIGHT)
routine("_npi_where_scalar2", lambda t, x, y: np.where(t, x, y), of(flags(0, 1, 1), x=2.5, y=-1))

for _rank in (1, 2, 3):
    _f = getattr(np, f"atleast_{_rank}d")
    routine(f"_np_atleast_{_rank}d", _f, of((3,)), of((), (2,), (2, 3), (1, 2, 1, 2)))
for _name in ("vstack", "hstack", "dstack", "column_stack"):
    _f = getattr(np, _name)
    routine(
        "_npi_" + _name,
        lambda *xs, f=_f: f(xs),
        of((), ()) if _name in ("vstack", "column_stack") else of((1,), (1,)),
        of((3,), (3,), (3,)),
        of((2, 3), (2, 3)),
        of((2, 2, 3), (2, 2, 3)),
    )
routine(
    "_npi_hsplit",
    lambda x, indices, sections=0: np.hsplit(x, sections or indices[1:]),
    of((6,), indices=(), sections=3),
    of((2, 5), indices=(0, 1, 4)),
    of((2, 4, 1, 2), indices=(), sections=2),
)
routine(
    "_npi_dsplit",
    lambda x, indices, axis, sections=0: np.dsplit(x, sections or indices[1:]),
    of((2, 1, 4), indices=(), sections=2, axis=2),
    of((1, 2, 5, 2), indices=(0, 2), axis=2),
)
routine(
    "_npi_rot90",
    np.rot90,
    *[of((2, 3, 4), k=k, axes=axes) for k, axes in [(0, (0, 1)), (1, (0, 2)), (6, (1, 2))]],
    of((2, 3, 4), k=-1, axes=(-1, 0)),
)

routine("_np_diag", np.diag, of((3,), k=-1), of((3, 4), k=1), of((2, 2), k=3))
routine("_np_diagflat", np.diagflat, of((2, 2)), of((3,), k=1))
_diagonals = of((3, 4)), of((2, 3, 4), offset=-1, axis1=2, axis2=1), of(ints((3, 3)), offset=5)
routine("_np_diagonal", np.diagonal, *_diagonals)
routine("_np_trace", np.trace, *_diagonals, tol=TIGHT)
routine("_npi_diag_indices_from", lambda x: np.array(np.diag_indices_from(x)), of((2, 2, 2)))

routine(
    "_npi_diff",
    np.diff,
    of((2, 5)),
    of((4, 3), n=2, axis=0),
    of((3,), n=0),
    of((2, 2), n=3),
    of(ints((5,), -(2**62), 2**62, "int64")),
    tol=TIGHT,
)
routine(
    "_npi_ediff1d",
    None,
    of((2, 3)),
    of((4,), to_begin_scalar=7, to_end_scalar=-2.5),
    of((4,), (2,), (1, 2), to_begin_arr_given=True, to_end_arr_given=True),
    of((1,), (2,), to_end_arr_given=True, to_begin_scalar=1),
    tol=TIGHT,
)


def places(tensor=None, start=None, stop=None, step=None, int_ind=None):
    return slice(start, stop, step) if step else tensor if int_ind is None else int_ind


def delete(x, *obj, axis=None, **attrs):
    return np.delete(x, places(*obj, **attrs), axis)


def insert(x, *others, val=None, axis=None, **attrs):
    values, *obj = others if val is None else (val, *others)
    return np.insert(x, places(*obj, **attrs), values, axis)


routine(
    "_npi_delete",
    delete,
    of((3, 4), int_ind=-2, axis=1),
    of((3, 4), start=1, step=3),
    of((5, 2), stop=0, step=-2, axis=0),
    of((2, 5), np.array([3, 0, 3]), axis=-1),
)
routine(
    "_npi_insert_scalar",
    insert,
    of((2, 3), val=5, int_ind=6),
    of((2, 3), (2,), int_ind=-1, axis=1),
    of((2, 3), ints((3, 2)), int_ind=0, axis=1),
)
routine(
    "_npi_insert_slice",
    insert,
    of((5,), (3,), step=2),
    of((2, 4), (2, 1), start=3, stop=0, step=-1, axis=1),
    of((2, 3), (2, 3), start=1, stop=2, step=1, axis=0),
    of((3,), np.array(4.0), start=2, stop=1, step=1),
)
routine(
    "_npi_insert_tensor",
    insert,
    of((2, 3), (4,), np.array([3, -3, 1, 3]), axis=1),
    of((2, 3), np.array([1]), val=9),
    of((2, 3), (2, 2), np.array([2]), axis=1),
    of((2, 2), (2, 2), np.array(1), axis=1),
)

_everything = {"return_index": True, "return_inverse": True, "return_counts": True}
routine(
    "_npi_unique",
    np.unique,
    of(ints((3, 4), -3, 3, "float32")),
    of(ints((9,), 2**62, 2**62 + 3, "int64"), **_everything),
    of(ints((2, 7), -1, 0), axis=1, **_everything),
    of(ints((6, 2), 0, 1), axis=0, return_counts=True),
)
routine(
    "_npi_bincount",
    lambda *xs, minlength=0, has_weights=False: np.bincount(*xs, minlength=minlength),
    of(ints((9,), 0, 5)),
    of(ints((4,), 0, 2, "int64"), minlength=6),
    of(ints((9,), 0, 3), (9,), has_weights=True),
    tol=TIGHT,
)
routine(
    "_npi_histogram",
    None,
    of((4, 5), bin_cnt=4, range=(-1, 1.5)),
    of(ints((12,), 0, 9), bin_cnt=4, range=(0, 8)),
    of(ints((12,), 0, 7), bin_cnt=6, range=(0.1, 7)),
    of(ints((12,), 0, 255, "uint8"), bin_cnt=8, range=(0, 256)),
    of((15,), np.array([-1.0, 0, 0.5, 3])),
    tol=TIGHT,
)


def percentile(x, q=None, q_scalar=None, **attrs):
    return np.percentile(x, q_scalar if q is None else q, **attrs)


routine(
    "_npi_percentile",
    percentile,
    of((3, 4), q_scalar=37.5),
    of(ints((2, 3, 4)), np.array([0.0, 62, 100]), axis=(0, 2), keepdims=True),
    *[
        of((6, 2), np.array([25.0, 40, 75]), axis=(0,), interpolation=method)
        for method in ("lower", "higher", "midpoint", "nearest")
    ],
    tol=TIGHT,
)


def weights(shape):
    return lambda c: c.uniform(shape, 0.5, 2)


routine(
    "_npi_average",
    None,
    of((3, 4), weighted=False),
    of((3, 4), weighted=False, axis=(1,), returned=True),
    of((2, 3, 2), weights((2, 3, 2)), axis=(0, 2), returned=True),
    of((3, 4), weights(3), axis=(0,), returned=True),
    of(ints((2, 3)), ints((2, 3), 1, 5)),
    tol=TIGHT,
)
routine("_npx_constraint_check", lambda x, msg: x.all(), of(flags(1, 1), msg="never"))
routine("_npi_share_memory", lambda a, b: np.array(False), of((2,), (3,)))


def assign(x, mask, tensor=None, value=None, start_axis=0):
    x = x.copy()
    x[(slice(None),) * start_axis + (mask,)] = value if tensor is None else tensor
    return x


routine(
    "_npi_boolean_mask_assign_scalar",
    assign,
    of((3, 2), flags(1, 0, 1), value=7),
    of((2, 3), flags(0, 1, 1), value=-0.5, start_axis=1),
)
routine(
    "_npi_boolean_mask_assign_tensor",
    assign,
    of((3, 2), flags(1, 0, 1), (2, 2)),
    of((3, 2), flags(1, 0, 1), (2,)),
    of((3, 2), flags(1, 0, 1), (1,)),
    of((2, 3, 2), flags(0, 1, 1), (2, 2, 2), start_axis=1),
    of((2, 3, 2), flags(0, 1, 1), (2, 1, 2), start_axis=1),
)


def creation(op, *choices):
    def build(c):
        return beside_input(c, c(**c.cycle(*choices)))

    numpy_op(op, len(choices))(build)


creation(
    "_npi_hanning _npi_hamming _npi_blackman", {"M": 7}, {"M": 1}, {"M": 4, "dtype": "float64"}
)
creation("_npi_identity", {"shape": (3, 3)}, {"shape": (2, 2), "dtype": "int32"})
creation("_npi_indices", {"dimensions": (2, 3)}, {"dimensions": (2, 1, 2), "dtype": "float32"})
creation(
    "_npi_logspace",
    {"start": -1, "stop": 2, "num": 5},
    {"start": 3, "stop": 0, "num": 3, "base": 2, "endpoint": False},
)
