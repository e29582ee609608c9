"""Writes one model, as ../case.py reads it. The arguments: FOLDER NAME EXTENT..."""

from __future__ import annotations

import os
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import mxnet as mx

from . import seeded, trained
from .export_onnx import export
from .network import Network

BUILDERS = {
    "tiny_cnn": seeded.tiny_cnn,
    "bilstm_tagger": seeded.bilstm_tagger,
    "resnet18_trained": trained.resnet18,
    "bert_ner_trained": trained.bert_ner,
}


def write(network: Network, folder: Path) -> None:
    folder.mkdir()
    mx.model.save_checkpoint(str(folder / "model"), 0, network.symbol, *network.split_params())
    mx.nd.save(str(folder / "inputs.nd"), {"data": network.data})
    mx.nd.save(str(folder / "outputs.nd"), network.run())
    # The exporter lacks some operators. The report then says that two peers have no model.
    with suppress(AttributeError, NotImplementedError):
        export(folder, network.data.shape)


def main() -> None:
    folder, name, shape = Path(sys.argv[1]), sys.argv[2], tuple(map(int, sys.argv[3:]))
    warnings.simplefilter("ignore")
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # Its fused operators get some models wrong.
    network = BUILDERS[name](shape) if name in BUILDERS else seeded.from_gluoncv(name, shape)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, name)  # An interrupted run leaves no half of a model.
        write(network, draft)
        draft.rename(folder)


main()
