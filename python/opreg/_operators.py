"""Operators that a program adds: from a plug-in, or written in Python."""

from __future__ import annotations

import ctypes
import itertools
import os
import traceback
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._arrays import copy_of, describe_handle
from ._native import decode, encode, library
from ._tensors import code_of, dtype_of


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Adds a plug-in's operators, kernels and passes, for models that are loaded from now on."""
    library.OpregLoadPlugin(encode(os.fspath(path)))


class Operator:
    """Computes a model's Custom nodes. Subclass it, and pass the class to register_operator.

    It is constructed with a node's attributes as keyword arguments, all of them strings. forward is
    called on the thread of each run, so possibly by several threads at once.
    """

    inputs: Sequence[str] = ("data",)
    outputs: Sequence[str] = ("output",)

    def infer_shapes(self, *shapes: tuple[int, ...]) -> Sequence[Sequence[int]]:
        """The shapes of the outputs, from those of the inputs. By default that of the first."""
        return [shapes[0]] * len(self.outputs)

    def infer_dtypes(self, *dtypes: np.dtype[Any]) -> Sequence[DTypeLike]:
        """The same for dtypes."""
        return [dtypes[0]] * len(self.outputs)

    def forward(self, *arrays: NDArray[Any]) -> ArrayLike | Sequence[ArrayLike]:
        """The output, or a sequence of them if there are several."""
        raise NotImplementedError


def register_operator(op_type: str, operator: Callable[..., Operator]) -> None:
    """Makes `operator` compute the Custom nodes of that op_type, in models loaded from now on."""

    def create(_type: bytes, count: int, keys: Any, values: Any, callbacks: Any) -> None:
        instance = operator(**{decode(keys[i]): decode(values[i]) for i in range(count)})
        _Object(instance).export(_NODE_CALLBACKS, callbacks)

    creator = _callback(c_char_p, c_int, _Texts, _Texts, POINTER(_CallbackList))(create)
    _creators.append(creator)
    library.MXCustomOpRegister(encode(op_type), creator)


# The rest speaks the protocol of MXCustomOpRegister in opreg/c_mxnet_api.h.

_Texts = POINTER(c_char_p)
_Ints = POINTER(c_int)


class _CallbackList(ctypes.Structure):
    _fields_ = (("count", c_int), ("callbacks", POINTER(c_void_p)), ("states", POINTER(c_void_p)))


class _Object:
    """An operator that the library holds, and the memory of its latest answer."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.answer: Any = None

    def export(self, callbacks: Sequence[Any], out: Any) -> None:
        key, table = next(_keys), c_void_p * len(callbacks)
        self._tables = (
            table(*(ctypes.cast(callback, c_void_p) for callback in callbacks)),
            table(*[key] * len(callbacks)),
        )
        out[0] = _CallbackList(len(callbacks), *self._tables)
        _objects[key] = self

    def list_names(self, names: Sequence[str], out: Any) -> None:
        self.answer = out[0] = (c_char_p * (len(names) + 1))(*map(encode, names))

    def one_for_each_output(self, answers: Sequence[Any]) -> Sequence[Any]:
        if len(answers) != len(self.operator.outputs):
            raise ValueError(f"it gave {len(answers)} results for {self.operator.outputs}")
        return answers


_creators: list[Any] = []
_objects: dict[int, _Object] = {}
_keys = itertools.count(1)


def _callback(*types: Any) -> Callable[[Callable[..., None]], Any]:
    """Makes a C function that returns 1, or 0 after it has told the library of an exception."""

    def wrap(body: Callable[..., None]) -> Any:
        def call(*arguments: Any) -> int:
            try:
                body(*arguments)
            except BaseException:
                text = traceback.format_exc().rstrip()
                library.NNAPISetLastError(text.encode(errors="replace"))
                return 0
            return 1

        return CFUNCTYPE(c_int, *types)(call)

    return wrap


@_callback(c_void_p)
def _delete(key: int) -> None:
    del _objects[key]


def _lister(names_of: Callable[[Operator], Sequence[str]]) -> Any:
    def list_names(out: Any, key: int) -> None:
        _objects[key].list_names(names_of(_objects[key].operator), out)

    return _callback(POINTER(_Texts), c_void_p)(list_names)


@_callback(c_int, _Ints, POINTER(_Ints), c_void_p)
def _infer_shapes(_count: int, ranks: Any, extents: Any, key: int) -> None:
    node = _objects[key]
    first = len(node.operator.inputs)
    shapes = [tuple(extents[i][j] for j in range(ranks[i])) for i in range(first)]
    if -1 in itertools.chain(ranks[:first], *shapes):
        return
    answers = node.one_for_each_output(node.operator.infer_shapes(*shapes))
    node.answer = [(c_int * len(shape))(*shape) for shape in answers]
    for i, shape in enumerate(node.answer, first):
        ranks[i], extents[i] = len(shape), shape


@_callback(c_int, _Ints, c_void_p)
def _infer_dtypes(_count: int, codes: Any, key: int) -> None:
    node = _objects[key]
    first = len(node.operator.inputs)
    if -1 in codes[:first]:
        return
    answers = node.one_for_each_output(node.operator.infer_dtypes(*map(dtype_of, codes[:first])))
    for i, name in enumerate(node.operator.outputs):
        codes[first + i] = code_of(name, answers[i])


@_callback(c_int, POINTER(c_void_p), _Ints, _Ints, c_int, c_void_p)
def _forward(count: int, raw: Any, _tags: Any, _requests: Any, _is_train: int, key: int) -> None:
    node, handles = _objects[key], [c_void_p(handle) for handle in raw[:count]]
    first = len(node.operator.inputs)
    try:
        inputs: list[Any] = [copy_of(handle) for handle in handles[:first]]
        results: Any = node.operator.forward(*inputs)
        results = node.one_for_each_output([results] if count == first + 1 else results)
        for handle, result in zip(handles[first:], results):
            shape, code = describe_handle(handle)
            array = np.empty(shape, dtype_of(code))
            if np.shape(result) != array.shape:
                raise ValueError(f"it gave shape {np.shape(result)}, but inferred {array.shape}")
            np.copyto(array, result)
            library.MXNDArraySyncCopyFromCPU(
                handle, c_void_p(array.ctypes.data), c_size_t(array.size)
            )
    finally:
        for handle in handles:
            library.MXNDArrayFree(handle)


@_callback(c_char_p, c_int, c_void_p, _Ints, _Ints, POINTER(_CallbackList), c_void_p)
def _create_kernel(*arguments: Any) -> None:
    *_, callbacks, key = arguments
    _Object(_objects[key].operator).export((_delete, _forward), callbacks)


_NODE_CALLBACKS = (
    _delete,
    _lister(lambda operator: operator.inputs),
    _lister(lambda operator: operator.outputs),
    _lister(lambda _: ()),  # Auxiliary states.
    _infer_shapes,
    None,  # What a backward pass reads.
    _create_kernel,
    _infer_dtypes,
)
