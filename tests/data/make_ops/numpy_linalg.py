"""Cases for NumPy mode's linear algebra."""

import numpy as np

from .draw import SUMS
from .numpy_mode import numpy_op
from .numpy_routines import ints, of, routine


def regular(*shape, to=None):
    return lambda c: (c.uniform(shape, -1, 1) + 4 * np.eye(shape[-1])).reshape(to or shape)


def definite(*shape):
    def draw(c):
        a = regular(*shape)(c)
        return a @ a.swapaxes(-1, -2)

    return draw


routine("_npi_cholesky", np.linalg.cholesky, of(definite(3, 3)), of(definite(2, 2, 2)), tol=SUMS)
routine(
    "_npi_solve",
    np.linalg.solve,
    of(regular(3, 3), (3,)),
    of(regular(2, 3, 3), (2, 3, 2)),
    of(regular(2, 2, 2), (2, 2)),
    of(np.array([[1, 2], [3, 5]], "int32"), (2, 1)),
    tol=SUMS,
)
routine("_npi_svd", None, of((3, 3)), of((2, 2, 4)), of((1, 3)), tol=SUMS)
for _op in ("_npi_eigh", "_npi_eigvalsh"):
    routine(_op, None, of((3, 3)), of((2, 3, 3), UPLO="U"), of(ints((2, 2), -9, 9)), tol=SUMS)
routine(
    "_npi_pinv_scalar_rcond",
    np.linalg.pinv,
    of((2, 4)),
    of((2, 4, 2)),
    of(np.diag([4, 2, 0.1]), rcond=0.1),
    tol=SUMS,
)
routine(
    "_npi_pinv",
    np.linalg.pinv,
    of((2, 3, 2), np.array(1e-6)),
    of(np.array([np.diag([4.0, 1])] * 2), np.array([0.1, 0.5])),
    tol=SUMS,
)
routine(
    "_npi_tensorinv",
    np.linalg.tensorinv,
    of(regular(4, 4, to=(2, 2, 4))),
    of(regular(6, 6, to=(6, 2, 3)), ind=1),
    tol=SUMS,
)
routine(
    "_npi_tensorsolve",
    lambda a, b, a_axes=None: np.linalg.tensorsolve(a, b, a_axes),
    of(regular(6, 6, to=(2, 3, 3, 2)), (2, 3)),
    of(regular(4, 4, to=(2, 2, 4)), (4,), a_axes=(0, 1)),
    tol=SUMS,
)


@numpy_op("_npi_eig _npi_eigvals", 2, SUMS)
def eigenvalues(c):
    """Their order and the signs of the vectors are arbitrary, so the graph takes those away."""
    shape = c.cycle((3, 3), (2, 2, 2))
    basis = regular(*shape)(c)
    result = c(c.data(basis * c.distinct(shape[:-1])[..., None, :] @ np.linalg.inv(basis)))
    if c.entry.op == "_npi_eigvals":
        return c.node("sort", result)
    values = c.node("expand_dims", result[0], axis=-2)
    return c.node("sort", c.node("_npi_multiply", values, c.node("abs", result[1])))


def norm(x, ord=2, axis=None, keepdims=False, flag=-1):
    return np.linalg.norm(x, {-2: None, 1: "fro", 2: "nuc"}.get(flag, ord), axis, keepdims)


routine(
    "_npi_norm",
    norm,
    of((2, 3, 2), flag=-2),
    of((5,)),
    *[of((3, 4), ord=order, axis=(-1,), keepdims=order > 0) for order in (0, 1, 2, 3.5, -1)],
    of((2, 3, 4), axis=(0, 2), flag=1),
    of((2, 3, 4), axis=(1, 2), flag=2),
    of((3, 4), ord=1),
    of((3, 2, 4), ord=-1, axis=(2, 0), keepdims=True),
    of((3, 2, 4), ord=2, axis=(0, 2), flag=0),
    of((2, 3), ord=-2),
    tol=SUMS,
)
