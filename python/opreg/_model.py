from __future__ import annotations

import ctypes
import dataclasses
import math
import operator
import os
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import Error
from ._native import clamp, decode, encode, library
from ._tensors import Borrowed, Owner, ShapeLike, TensorInfo, describe, read_info

_Self = TypeVar("_Self", bound="Model")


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
    """Owns an object of the library. ctypes holds this for the time of each call that takes it."""

    def __init__(self, create: Callable[[Any], None], free: Callable[[Any], None]) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        # Not at exit, when daemon threads may still be running.
        weakref.finalize(self, free, self._as_parameter_).atexit = False
        create(self._as_parameter_)


class _OfOneProcess:
    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be pickled: make one in each process")


class Cancellation(_OfOneProcess):
    """Ends runs from another thread. Thread-safe."""

    def __init__(self) -> None:
        self._handle = _Handle(library.OpregCancellationCreate, library.OpregCancellationFree)

    def request(self) -> None:
        """All runs that have this, or get it later, raise Cancelled before their next step."""
        library.OpregCancellationRequest(self._handle)


def _is_path(source: object) -> bool:
    """Text is a path, unless it starts as a symbol does."""
    if isinstance(source, str):
        return source.lstrip("\ufeff \t\r\n")[:1] not in ("{", "")
    return isinstance(source, os.PathLike)


def _contents(source: Any) -> bytes:
    if _is_path(source):
        try:
            return Path(source).read_bytes()
        except OSError as error:
            raise Error(f"cannot read {os.fsdecode(source)!r}: {error.strerror}") from error
    if isinstance(source, str):
        return source.encode()
    return source if isinstance(source, bytes) else bytes(memoryview(source))


def _load(
    path: Any, symbol: Any, params: Any, epoch: int | None, options: Any, handle: Any
) -> None:
    if (path is None) == (symbol is None):
        raise TypeError("a Model needs either a path, or a symbol with its params")
    if path is None and _is_path(symbol) and params is None:
        path = symbol
    if epoch is not None and (path is None or params is not None):
        raise TypeError("an epoch needs a path, and no params")
    if epoch is not None and operator.index(epoch) < 0:
        raise Error(f"the epoch is negative: {epoch}")

    if path is None:
        text, data = _contents(symbol), b"" if params is None else _contents(params)
        library.OpregModelFromMemory(text, len(text), data, len(data), options, handle)
    elif params is None or _is_path(params) or len(params) == 0:
        number = -1 if epoch is None else clamp(operator.index(epoch))
        file = encode(os.fsdecode(params)) if _is_path(params) else None
        library.OpregModelLoadCheckpoint(encode(os.fsdecode(path)), number, file, options, handle)
    else:
        raise TypeError("the contents of params go with a symbol, and not with a path")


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
        options.cancellation = cancellation._handle._as_parameter_
    return options


class Model(_OfOneProcess):
    """A loaded model. Thread-safe, and the GIL is released while it loads or runs.

    Args:
        path: The PREFIX of PREFIX-symbol.json, either file, or a folder with one model.
        epoch: The checkpoint to take. By default it is the latest.
        symbol, params: The two files, or their contents, in place of a path. A `params` file may
            also go with a path, and a `symbol` file alone counts as one.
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
        epoch: int | None = None,
        symbol: str | os.PathLike[str] | bytes | None = None,
        params: str | os.PathLike[str] | bytes | None = None,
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
        self._open: _Handle | None = _Handle(
            lambda handle: _load(path, symbol, params, epoch, options, handle),
            library.OpregModelFree,
        )
        self._inputs = tuple(
            map(read_info, self._list(library.OpregModelGetInputs, _native.Tensor))
        )
        self._outputs = tuple(
            map(read_info, self._list(library.OpregModelGetOutputs, _native.Tensor))
        )
        self._devices = tuple(
            f"gpu:{device.index}" if device.type == _native.GPU else "cpu"
            for device in self._list(library.OpregModelGetDevices, _native.Device)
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
        return self._devices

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

    async def run_async(
        self,
        *inputs: Any,
        timeout: float | None = None,
        threads: int = 0,
        executor: Executor | None = None,
    ) -> list[NDArray[Any]]:
        """As `run`, but on a thread of `executor`, or of the event loop's own.

        Cancelling the task ends the run before its next step. The timeout includes the wait for a
        thread. The inputs are read in place, so leave them unchanged meanwhile.
        """
        import asyncio  # Here, since it takes a while, and its users have it already.

        cancellation, start = Cancellation(), time.monotonic()

        def run() -> list[NDArray[Any]]:
            left = None if timeout is None else timeout - (time.monotonic() - start)
            return self.run(*inputs, timeout=left, cancellation=cancellation, threads=threads)

        try:
            return await asyncio.get_running_loop().run_in_executor(executor, run)
        finally:
            cancellation.request()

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
        handle = self._handle  # The names are the model's.
        library.OpregModelInferOutputs(handle, *self._describe(shapes), outputs, len(outputs))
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

    def close(self) -> None:
        """Frees the model as soon as the runs in progress have ended. Later calls raise Error.

        Arrays that it has returned stay valid. Leaving a `with` block closes it too.
        """
        self._open = None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = ([info.name for info in side] for side in (self._inputs, self._outputs))
        state = "on " + ", ".join(self._devices) if self._open else "closed"
        return f"<opreg.Model {inputs} -> {outputs} {state}>"

    @property
    def _handle(self) -> _Handle:
        handle = self._open
        if handle is None:
            raise Error("the model is closed")
        return handle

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
