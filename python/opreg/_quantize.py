from __future__ import annotations

import ctypes
import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._errors import Cancelled, Error
from ._native import decode, encode, encode_all, library
from ._tensors import Borrowed


class Costs(NamedTuple):
    """Of a model: its files, its weights as the kernels hold them, and the first sample's time."""

    file_bytes: int
    weight_bytes: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class QuantizeReport:
    """What `quantize` wrote, and how it compares with the float model on the samples."""

    symbol_file: str
    parameter_file: str
    samples: int
    held_out: int  # Those that `error` is of. If 0, it is of those that calibrated.
    int8_layers: int
    float_layers: Mapping[str, str]  # With the reasons. Where int8 hurts most comes first.
    has_dynamic_ranges: bool  # Some layers measure their data in each request.
    before: Costs
    after: Costs
    error: float  # RMS of the outputs, before any softmax, over their standard deviation.
    agreement: float | None  # The share of top classes that are unchanged.


def _draw(text: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _draw_bar(stage: str, done: int, total: int) -> None:
    _draw(f"[{'#' * (30 * done // total):30}] {stage}, {done} of {total}")


def _borrow(sample: Any) -> Borrowed:
    if isinstance(sample, (str, os.PathLike)):
        raise TypeError(f"a sample needs arrays, not the path {sample!r}: load it first")
    arrays = sample if isinstance(sample, tuple) else (sample,)
    borrowed = Borrowed()
    for name, array in sample.items() if isinstance(sample, Mapping) else (("", a) for a in arrays):
        # A copy, since a generator may fill the same array again.
        borrowed.add_input(name, np.asarray(array).copy(), None)
    return borrowed


def _read(report: _native.QuantizeReport) -> QuantizeReport:
    before, after = (
        Costs(costs.file_bytes, costs.weight_bytes, costs.seconds)
        for costs in (report.before, report.after)
    )
    layers = report.float_layers[: report.num_float_layers]
    return QuantizeReport(
        decode(report.symbol_file),
        decode(report.parameter_file),
        report.samples,
        report.held_out,
        report.int8_layers,
        {decode(layer.name): decode(layer.reason) for layer in layers},
        bool(report.has_dynamic_ranges),
        before,
        after,
        report.error,
        None if report.agreement < 0 else report.agreement,
    )


def quantize(
    model: str | os.PathLike[str],
    samples: Iterable[Any],
    out: str | os.PathLike[str],
    *,
    tolerance: float | None = None,
    keep_float: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
    progress: Callable[[str, int, int], object] | None = _draw_bar,
) -> QuantizeReport:
    """Writes a float32 model in int8, as OUT-symbol.json and OUT-0000.params. Thread-safe.

    Args:
        model: A path, as for Model. Its files are never replaced.
        samples: Typical requests. Each is an array with its batch axis, a tuple of arrays in the
            order of the model's inputs, or a mapping from names to arrays. One array or mapping may
            stand for the list. Each picture of a batch counts as a sample.
        tolerance: Layers stay in float32 until the report's error is at most this (0.1).
        keep_float: Layers that stay in float32 in any case.
        outputs: What the new model computes, as for Model.
        progress: Gets the stage, the steps done and their total, on another thread. What it raises
            ends the work. By default a bar is drawn, if stderr is a terminal.
    """
    if isinstance(samples, (str, os.PathLike, Mapping, np.ndarray)):
        samples = [samples]
    if tolerance == 0:  # To the library, that is the default.
        raise Error("the tolerance must be above 0, but is 0")
    borrowed = [_borrow(sample) for sample in samples]
    requests = (_native.Sample * len(borrowed))(*(_native.Sample(*b.arguments()) for b in borrowed))
    raised: list[BaseException] = []

    def on_progress(_: int, stage: bytes, done: int, total: int) -> int:
        try:
            if progress is not None:
                progress(decode(stage), done, total)
        except BaseException as error:  # ctypes would print it and go on.
            raised.append(error)
        return len(raised)

    options = _native.QuantizeOptions(
        ctypes.sizeof(_native.QuantizeOptions),
        tolerance or 0,
        None,
        _native.Progress(on_progress),
        None,
        *encode_all(outputs),
        *encode_all(keep_float),
    )
    source, prefix = (encode(os.fsdecode(path)) for path in (model, out))

    def work(_keep_alive: object) -> QuantizeReport:
        report = ctypes.POINTER(_native.QuantizeReport)()
        try:
            library.OpregQuantize(source, requests, len(requests), prefix, options, report)
            return _read(report.contents)
        finally:
            library.OpregQuantizeReportFree(report)
            if progress is _draw_bar:
                _draw("")

    # On the main thread, Ctrl-C would be raised as the callback is entered, where nothing sees it.
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(work, borrowed).result()
        except Cancelled:
            raise raised[0] from None
        except BaseException as error:
            raised.append(error)  # It stops the work, should that still be going on.
            raise
