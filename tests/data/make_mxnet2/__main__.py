"""Usage: python -m make_mxnet2 OUT_DIR"""

import json
import sys
from pathlib import Path

import mxnet as mx

from . import networks, routines
from .export import export
from .inventory import list_operators

GROUPS = (
    networks.layers,
    networks.attention,
    networks.onednn,
    networks.intgemm,
    networks.control_flow,
    routines.functions,
    routines.movement,
    routines.creation,
    routines.algebra,
)


def main() -> None:
    mx.npx.set_np()
    folder = Path(sys.argv[1], "ops", "mxnet2")
    folder.mkdir(parents=True, exist_ok=True)
    for group in GROUPS:
        lines = [json.dumps(export(case), separators=(",", ":")) + "\n" for case in group()]
        (folder / f"{group.__name__}.jsonl").write_text("".join(lines))
    Path(sys.argv[1], "mxnet2_operators.tsv").write_text("".join(list_operators()))


main()
