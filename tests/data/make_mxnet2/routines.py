"""Cases of the NumPy routines that MXNet 2.0 added, renamed or changed."""

from collections.abc import Iterator

from mxnet import np, npx
from mxnet.ndarray.numpy import _internal as npi

from .export import Case, given, reals

NAN = float("nan")


def functions() -> Iterator[Case]:
    pair = [
        given([7.5, -7.5, 2, NAN, 50, 0], "float32"),
        given([2, 2, -0.75, 1, 49, 3], "float32"),
    ]
    whole = [given([12, -7, 7, 0, 100]), given([18, 2, 3, 5, 1])]
    for name in ("floor_divide", "fmod", "fmax", "fmin", "logaddexp", "logical_and", "logical_xor"):
        f = getattr(np, name)
        yield Case(name, lambda a, b, f=f: [f(a, b), f(a, 1.5), f(-3.0, b)], pair)
    for name in ("floor_divide", "fmod", "gcd"):
        f = getattr(np, name)
        yield Case(name + " of integers", lambda a, b, f=f: [f(a, b), f(a, 2), f(-9, b)], whole)
    yield Case(
        "shifts", lambda a, b: [np.bitwise_left_shift(a, b), np.bitwise_right_shift(a, b)], whole
    )
    yield Case("digamma", npx.digamma, [given([0.01, 0.7, 1, 5.5, 300, -0.3, -4.6], "float32")])
    yield Case(
        "integers give floats", lambda a: [np.sqrt(a), np.floor(a), np.sign(a)], [given([4, 9, 2])]
    )
    yield Case(
        "reductions",
        lambda x: [
            np.sum(x, 1),
            np.prod(x, (0, 1), keepdims=True),
            np.max(x),
            np.min(x, -1),
            np.cumsum(x),
            np.trace(x),
        ],
        [reals(2, 3)],
    )
    yield Case(
        "misspelt attributes",
        lambda x: [np.sort(x, descending=True), np.argsort(x, descending=True), np.around(x, 1)],
        [reals(2, 3)],
    )
    yield Case("truth", lambda x: [np.all(x, 0), np.any(x)], [given([[1, 0], [2, 3]])])
    points = [reals(6, low=-2, high=7), given([1, 2, 4], "float32"), reals(3)]
    yield Case(
        "interp",
        lambda x, xp, fp: [
            np.interp(x, xp, fp, left=9),
            np.interp(x, xp, fp, period=2.5),
            np.interp(3.0, xp, fp),
        ],
        [tensor.astype("float64") for tensor in points],
    )


def movement() -> Iterator[Case]:
    cube = [reals(2, 3, 2)]
    yield Case(
        "axes",
        lambda x: [
            np.transpose(x),
            np.moveaxis(x, 0, -1),
            np.rollaxis(x, 2),
            np.rollaxis(x, 0, -1),
            np.squeeze(x[:1]),
            np.roll(x, 1, 1),
            np.copy(x),
        ],
        cube,
    )
    yield Case("stack and split", lambda x: [np.stack([x, x], -1), *np.array_split(x, 2, 1)], cube)
    yield Case("flat join", lambda a, b: np.concatenate([a, b], None), [reals(2, 2), reals(3)])
    yield Case("of a scalar", lambda x: [np.squeeze(x.sum(), 0), x.sum().argmax(-1) + x], cube)
    yield Case(
        "written in Python",
        lambda x: [np.resize(x, (5, 3)), np.resize(x, 2), np.zeros_like(np.empty_like(x))],
        cube,
    )
    yield Case("repeats", lambda x: [np.repeat(x, [2, 0, 1], 1), np.repeat(x, 2)], cube)
    yield Case("indexing", lambda x: [x[1], x[:, 0, :], x[::-1, 1:]], cube)
    yield Case("triangles", lambda x: [np.triu(x), np.triu(x, -1), np.diagonal(x)], cube)
    yield Case(
        "index_add and index_update",
        lambda x, at, v: [npx.index_add(x, at, v), npx.index_update(x, at[:, :2], v[0, 0])],
        [*cube, given([[1, 0, 1], [2, 0, 2]]), reals(3, 1)],
    )
    yield Case(
        "advanced indexing",
        lambda x, at: [
            npi.advanced_indexing(x, at),
            npi.advanced_indexing(x, at[0] > 0),
            npi.advanced_indexing_multiple(x, at),
        ],
        [*cube, given([[1, 0], [1, 1]])],
    )


def creation() -> Iterator[Case]:
    one = [reals(1)]
    yield Case("full", lambda x: [x + np.full((2,), 2.5), x + np.full((2,), 3, "float32")], one)
    yield Case("linspace", lambda x: [x + np.linspace(1, 4, 5), x + np.linspace(0.5, 1, 3)], one)
    yield Case("tri", lambda x: [x + np.tri(3), x + np.tri(2, 4, 1)], one)
    for n, k, m in ((3, 0, 3), (5, -2, 2), (2, 1, 5)):
        yield Case(
            f"tril_indices {n} {k} {m}",
            lambda x, n=n, k=k, m=m: [x + part for part in np.tril_indices(n, k, m)],
            [given([0], "int64")],
        )


def algebra() -> Iterator[Case]:
    yield Case("kron and dot", lambda a, b: [np.kron(a, b), np.dot(a, b)], [reals(2, 3), reals(3)])
    yield Case(
        "cross",
        lambda a, b: [np.cross(a, a * a), np.cross(b, b * b, axis=0), np.cross(a[0], b)],
        [reals(2, 3), reals(2, 2)],
    )
    for shape in ((2, 3, 2), (2, 3)):
        yield Case(f"qr {shape}", np.linalg.qr, [reals(*shape)])
    flat = given([[1, 2], [2, 4], [3, 6]], "float32")
    yield Case(
        "matrix_rank",
        lambda a, tol: [np.linalg.matrix_rank(a), np.linalg.matrix_rank(a, tol)],
        [np.stack([flat, reals(3, 2)]), given([[0.001], [3]], "float32")],
    )
    for name, a in {"tall": reals(3, 2), "wide": reals(3, 4), "deficient": flat}.items():
        yield Case(
            f"lstsq, {name}",
            lambda a, b: [part.astype("float32") for part in np.linalg.lstsq(a, b, rcond=1e-4)],
            [a, reals(3, 2)],
        )
