"""What the cases are made of. An input is a variable that carries its seeded values."""

from __future__ import annotations

from typing import Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

Symbol = Any
S = mx.sym


class Inputs:
    """Those of one case. Its other variables are weights."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(1)
        self.arrays: dict[str, NDArray[Any]] = {}

    def given(self, array: NDArray[Any]) -> Symbol:
        name = f"data{len(self.arrays)}"
        self.arrays[name] = np.ascontiguousarray(array)
        return S.var(name, dtype=array.dtype)

    def __call__(self, *shape: int, dtype: str = "float32") -> Symbol:
        """Normally distributed floats, or small positive integers."""
        if "int" in dtype:
            return self.given(self.rng.integers(1, 99, shape, dtype))
        return self.given(self.rng.standard_normal(shape, np.float32).astype(dtype, copy=False))

    def positive(self, *shape: int) -> Symbol:
        return self.given(0.01 + 0.98 * self.rng.random(shape, np.float32))

    def distinct(self, count: int) -> Symbol:
        """For results that would otherwise depend on how ties are broken."""
        return self.given(self.rng.permutation(count).astype("float32"))

    def ids(self, limit: int, *shape: int) -> Symbol:
        return self.given(self.rng.integers(0, limit, shape).astype("float32"))

    def boxes(self, count: int, *leading: NDArray[Any] | float, side: float = 1) -> Symbol:
        """Rows of some leading columns and two corners."""
        low = self.rng.uniform(0, side * 2 / 3, (count, 2))
        high = low + self.rng.uniform(side / 12, side / 3, (count, 2))
        columns = [np.broadcast_to(column, count)[:, None] for column in leading]
        return self.given(np.hstack([*columns, low, high]).astype("float32"))

    def positive_definite(self, order: int, batch: int = 1, dtype: str = "float32") -> Symbol:
        noise = self.rng.standard_normal((batch, order, order)) / (4 * order**0.5)
        return self.given((noise + noise.transpose(0, 2, 1) + 1.5 * np.eye(order)).astype(dtype))


def conv(data: Symbol, filters: int, *kernel: int, **attrs: object) -> Symbol:
    attrs = {"pad": tuple(k // 2 for k in kernel), **attrs}
    return S.Convolution(data, num_filter=filters, kernel=kernel, **attrs)


def deconv(
    data: Symbol, filters: int, kernel: int, stride: int, axes: int = 2, groups: int = 1
) -> Symbol:
    window = {"kernel": kernel, "stride": stride, "pad": (kernel - stride + 1) // 2}
    attrs = {name: (value,) * axes for name, value in window.items()}
    return S.Deconvolution(data, num_filter=filters, num_group=groups, **attrs)


def pool(data: Symbol, kind: str, kernel: int, stride: int, axes: int = 2) -> Symbol:
    window = {"kernel": (kernel,) * axes, "stride": (stride,) * axes}
    return S.Pooling(data, pool_type=kind, p_value=2, **window)


def rnn(x: Inputs, mode: str, steps: int, batch: int, size: int, dtype: str = "float32") -> Symbol:
    names = ["state", "state_cell"] if mode == "lstm" else ["state"]
    states = {name: x(1, batch, size, dtype=dtype) for name in names}
    data = x(steps, batch, size, dtype=dtype)
    return S.RNN(data, mode=mode, state_size=size, num_layers=1, **states)
