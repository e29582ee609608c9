from __future__ import annotations

import ctypes
import dataclasses
import math
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import Error
from ._native import clamp, decode, encode, library
from ._tensors import Borrowed, Owner, ShapeLike, TensorInfo, describe, read_info


class StepTime(NamedTuple):
    """One kernel call of a run. Fusion makes one step of several nodes."""

    node: str
    op: str
    kernel: str
    flops: float
    seconds: float


@dataclasses.dataclass(frozen=True)
class Counters:
    """The runs that have ended, by how they did, and their time; then the state of the moment."""

    # In the order of the library's numbers.
    succeeded: int
    failed: int
    cancelled: int
    deadline_exceeded: int
    memory_limit_exceeded: int
    nanoseconds: int
    running: int
    working_bytes: int
    failed_devices: int


class _Handle:
    """Owns an object of the library."""

    def __init__(self, create: Callable[[Any], None], free: Callable[[Any], None]) -> None:
        self._handle = ctypes.c_void_p()
        # Not at exit, when daemon threads may still be running.
        weakref.finalize(self, free, self._handle).atexit = False
        create(self._handle)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be pickled: make one in each process")


class Cancellation(_Handle):
    """Ends runs from another thread. Thread-safe."""

    def __init__(self) -> None:
        super().__init__(library.OpregCancellationCreate, library.OpregCancellationFree)

    def request(self) -> None:
        """All runs that have this, or get it later, raise Cancelled before their next step."""
        library.OpregCancellationRequest(self._handle)


def _array(kind: Any, items: Sequence[Any]) -> tuple[Any, int]:
    return (kind * len(items))(*items), len(items)


def _names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _parse_device(text: str) -> _native.Device:
    device = _native.Device()
    library.OpregDeviceParse(encode(text), device)
    return device


def _run_options(
    timeout: float | None, cancellation: Cancellation | None, threads: int
) -> _native.RunOptions:
    options = _native.RunOptions(ctypes.sizeof(_native.RunOptions), threads=clamp(threads))
    if timeout is not None:
        seconds = min(max(timeout, 0), 1e10)  # That is more nanoseconds than 64 bits hold.
        options.timeout_ns = clamp(math.ceil(seconds * 1e9)) or -1  # To the library, 0 is none.
    if cancellation is not None:
        options.cancellation = cancellation._handle
    return options


class Model(_Handle):
    """A loaded model. Thread-safe, and the GIL is released while it loads or runs.

    Args:
        path: The PREFIX of PREFIX-symbol.json, either file, or a folder with one model.
        symbol, params: The contents of the two files, in place of a path.
        devices: Such as "cpu" or ["gpu:0", "gpu:1"]. Each run goes to the least busy.
        shapes, dtypes: By name, what inputs are held to. None is any extent.
        outputs: Nodes, or outputs of nodes, to compute in place of the model's own outputs.
        threads: The most that one run uses. 0 is the limit of the process.
        memory_limit: The most working memory, in bytes, of all runs together. 0 is no limit.
        allow_tf32: Lets a GPU round the float32 operands of products to 10 bits.
        precision: "bfloat16" lets a device that has the instructions round those to 8 bits.
            "float16" lets a GPU round them to that dtype.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        symbol: str | bytes | None = None,
        params: bytes = b"",
        devices: str | Sequence[str] = "cpu",
        shapes: Mapping[str, ShapeLike] | None = None,
        dtypes: Mapping[str, DTypeLike] | None = None,
        outputs: str | Sequence[str] = (),
        threads: int = 0,
        memory_limit: int = 0,
        allow_tf32: bool = False,
        precision: DTypeLike = "float32",
    ) -> None:
        shapes, dtypes = shapes or {}, dtypes or {}
        inputs = [
            describe(name, shapes.get(name), dtypes.get(name)) for name in {**shapes, **dtypes}
        ]
        options = _native.LoadOptions(
            ctypes.sizeof(_native.LoadOptions),
            *_array(_native.Device, [_parse_device(text) for text in _names(devices)]),
            *_array(_native.Tensor, inputs),
            *_native.encode_all(outputs),
            clamp(threads, 32),
            allow_tf32,
            clamp(memory_limit),
            describe("precision", None, precision).dtype,
        )

        def load(handle: ctypes.c_void_p) -> None:
            if path is not None and symbol is None and not params:
                library.OpregModelLoad(encode(os.fsdecode(path)), options, handle)
            elif path is None and symbol is not None:
                text = symbol.encode() if isinstance(symbol, str) else symbol
                data = params if isinstance(params, bytes) else bytes(memoryview(params))
                library.OpregModelFromMemory(text, len(text), data, len(data), options, handle)
            else:
                raise TypeError("a Model needs either a path, or a symbol with its params")

        super().__init__(load, library.OpregModelFree)
        self._inputs = tuple(
            map(read_info, self._list(library.OpregModelGetInputs, _native.Tensor))
        )
        self._outputs = tuple(
            map(read_info, self._list(library.OpregModelGetOutputs, _native.Tensor))
        )
        self._dtypes = {info.name: info.dtype for info in self._inputs}

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """In the order in which `run` takes them, and with what is known before any run."""
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._outputs

    @property
    def devices(self) -> tuple[str, ...]:
        devices = self._list(library.OpregModelGetDevices, _native.Device)
        return tuple(f"gpu:{d.index}" if d.type == _native.GPU else "cpu" for d in devices)

    def run(
        self,
        *inputs: Any,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
        threads: int = 0,
    ) -> list[NDArray[Any]]:
        """Computes on the calling thread, and returns new arrays in the order of `outputs`.

        Args:
            inputs: Arrays in the order of `inputs`, or one mapping from names to arrays. A
                contiguous array of the right dtype, or an object with __dlpack__, is not copied.
            timeout: In seconds. Like the cancellation, it is checked before each step.
            threads: Lowers the model's own limit for this run.
        """
        options = _run_options(timeout, cancellation, threads)
        return [owner.to_array() for owner in self._run(inputs, options)]

    def run_into(
        self,
        *inputs: Any,
        out: Any,
        timeout: float | None = None,
        cancellation: Cancellation | None = None,
        threads: int = 0,
        stream: int | None = None,
    ) -> None:
        """As `run`, but straight into `out`: an array, a list of them, or a mapping from names.

        They must have the exact shapes and dtypes. Outputs that are not wanted may be left out.

        `stream` is the handle of a CUDA stream. The run uses tensors on a GPU in the order of that
        stream, and if no tensor is on the host, it may return before the GPU is done.
        """
        sources, targets = self._borrow(inputs, stream), Borrowed(stream)
        values = tuple(out) if isinstance(out, (list, tuple)) else (out,)
        for name, value in _name(values, self._outputs, "outputs"):
            targets.add_output(name, value)
        options = _run_options(timeout, cancellation, threads)
        if stream is not None:
            options.stream = ctypes.pointer(_native.Stream(stream))
        library.OpregModelRunInto(self._handle, *sources.arguments(), *targets.arguments(), options)

    def profile(self, *inputs: Any, threads: int = 0) -> list[StepTime]:
        """Runs once, and returns the time of each step."""
        profile = ctypes.POINTER(_native.Profile)()
        options = _run_options(None, None, threads)
        options.profile = ctypes.pointer(profile)
        try:
            self._run(inputs, options)
            return [
                StepTime(
                    decode(s.node), decode(s.op), decode(s.kernel), s.flops, s.nanoseconds / 1e9
                )
                for s in profile.contents.steps[: profile.contents.num_steps]
            ]
        finally:
            library.OpregProfileFree(profile)

    def infer_outputs(self, *shapes: ShapeLike | Mapping[str, ShapeLike]) -> list[TensorInfo]:
        """The outputs for inputs of these shapes. An extent that depends on the data is None."""
        outputs = (_native.Tensor * len(self._outputs))()
        library.OpregModelInferOutputs(self._handle, *self._describe(shapes), outputs, len(outputs))
        return [read_info(output) for output in outputs]

    def warm_up(self, *shapes: ShapeLike | Mapping[str, ShapeLike]) -> None:
        """Runs zeros of these shapes on every device, so that the first real run is quick."""
        library.OpregModelWarmUp(self._handle, *self._describe(shapes))

    def counters(self, device: str | None = None) -> Counters:
        """Of one device, or of all together."""
        where = None if device is None else _parse_device(device)
        counts = [ctypes.c_int64() for _ in dataclasses.fields(Counters)]
        for counter, count in enumerate(counts):
            library.OpregModelCount(self._handle, counter, where, count)
        return Counters(*(count.value for count in counts))

    def release_memory(self) -> None:
        """Frees the working memory that is kept for later runs."""
        library.OpregModelReleaseMemory(self._handle)

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self._inputs, self._outputs))
        return f"<opreg.Model {inputs} -> {outputs} on {', '.join(self.devices)}>"

    def _list(self, get: Any, kind: Any) -> list[Any]:
        items, count = ctypes.POINTER(kind)(), ctypes.c_size_t()
        get(self._handle, items, count)
        return [items[i] for i in range(count.value)]

    def _describe(self, shapes: tuple[Any, ...]) -> tuple[Any, int]:
        named = _name(shapes, self._inputs, "inputs")
        return _array(_native.Tensor, [describe(name, shape, None) for name, shape in named])

    def _borrow(self, inputs: tuple[Any, ...], stream: int | None = None) -> Borrowed:
        borrowed = Borrowed(stream)
        for name, value in _name(inputs, self._inputs, "inputs"):
            borrowed.add_input(name, value, self._dtypes.get(name))
        return borrowed

    def _run(self, inputs: tuple[Any, ...], options: _native.RunOptions) -> list[Owner]:
        borrowed = self._borrow(inputs)
        outputs = (_native.Tensor * len(self._outputs))()
        owners = [Owner(output) for output in outputs]  # First, so that an interrupt leaks nothing.
        library.OpregModelRun(self._handle, *borrowed.arguments(), outputs, len(outputs), options)
        return owners


def _name(values: tuple[Any, ...], infos: Sequence[TensorInfo], noun: str) -> list[tuple[str, Any]]:
    """Pairs the arguments of a call with names: those of one mapping, or else by position."""
    if len(values) == 1 and isinstance(values[0], Mapping):
        return list(values[0].items())
    names = [info.name for info in infos]
    if len(values) > len(names):
        raise Error(f"{len(values)} {noun} were given, but the model has only {names}")
    return list(zip(names, values))
