"""Draws the cases and writes them, with an inventory."""

import argparse
import collections
import importlib
import json
import os
import re
import sys

import mxnet as mx

from .draw import TABLE, TIERS
from .registry import CANONICAL
from .run import brief, build, objection, run_all, worker

# Importing each of these adds its builders to TABLE.
AREAS = (
    "layers",
    "movement",
    "arithmetic",
    "detection",
    "sequences",
    "indexing",
    "creation",
    "images",
    "control_flow",
    "int8",
    "integers",
    "numpy_mode",
    "numpy_routines",
    "numpy_linalg",
    "utilities",
    "probability",
)

CLASSES = [  # first match on the canonical name; anything else is an inference operator
    ("backward", r"(?i)backward|^_NoGradient$|^_grad_add$"),
    (
        "random",
        r"random|^_sample_|^_shuffle$|_sample$|^_npi_(bernoulli|choice|exponential|gamma|gumbel|logistic|multinomial"
        r"|normal|normal_n|pareto|powerd|rayleigh|uniform|uniform_n|weibull)$",
    ),
    ("numpy", r"^_np[ix]?_(?!cumsum)"),
    (
        "training-only",
        r"_update|^multi_|all_finite|^reset_arrays|CTCLoss|MultiBoxTarget|box_encode|KLSparseReg|hawkesll"
        r"|softmax_cross_entropy|calibrate_entropy|^_square_sum|^_sparse_retain",
    ),
    (
        "internal",
        r"^_(CachedOp|CrossDevice|CustomFunction|NDArray|Native|cv|imdecode|set_value|onehot_encode"
        r"|scatter_(elemwise|minus|plus)|contrib_(dgl|edge_id|getnnz))|^Custom$",
    ),
]


def write_inventory(path, kept):
    tiers, counts, spelled = {}, collections.Counter(), collections.Counter()
    for (tier, op), found in sorted(kept.items(), key=lambda item: TIERS.index(item[0][0])):
        tiers.setdefault(op, tier)
        counts[op] += len(found)
        for case in found:
            spelled.update(
                {n["op"] for n in case["symbol"]["nodes"] if CANONICAL.get(n["op"]) == op}
            )
    with open(path, "w") as f:
        print(
            "name",
            "canonical",
            "class",
            "tier",
            "cases",
            "cases_with_this_spelling",
            sep="\t",
            file=f,
        )
        for name, op in sorted(CANONICAL.items()):
            kind = next((k for k, pattern in CLASSES if re.search(pattern, op)), "inference")
            print(name, op, kind, tiers.get(op, "-"), counts[op], spelled[name], sep="\t", file=f)


def main():
    parser = argparse.ArgumentParser(prog="make_ops", description=__doc__)
    parser.add_argument("out_dir")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--only", default="", help='regular expression searched in "<tier>/<op name>"'
    )
    options = parser.parse_args()
    for area in AREAS:
        importlib.import_module("." + area, __package__)
    todo = [
        (e, i)
        for e in TABLE
        if re.search(options.only, e.tier + "/" + e.op)
        for i in range(e.count)
    ]
    kept, dropped = collections.defaultdict(list), []
    for attempt in range(
        3
    ):  # a dropped draw is replaced by another of the same kind, twice at most
        built, again = [], []
        for entry, i in todo:
            try:
                built.append(build(entry, i, options.seed, attempt))
            except mx.MXNetError as error:
                dropped.append((entry.tier, entry.op, i, "refused: " + brief(error), "", ""))
                again.append((entry, i))
        jobs = [
            {"case": case, "numpy_mode": d.entry.numpy_mode, "jitter": d.jitter}
            for d, case in built
        ]
        for (draw, case), plain, onednn in zip(built, run_all(jobs, False), run_all(jobs, True)):
            reason = objection(draw, plain, onednn)
            if reason:
                dropped.append(
                    (
                        draw.entry.tier,
                        draw.entry.op,
                        draw.i,
                        reason,
                        draw.attrs,
                        [v.shape for v in draw.inputs.values()],
                    )
                )
                again.append((draw.entry, draw.i))
            else:
                case["name"] += (
                    " (oneDNN only)"
                    if "error" in plain
                    else " (plain only)"
                    if "error" in onednn
                    else ""
                )
                case["outputs"] = plain.get("outputs") or onednn["outputs"]
                kept[draw.entry.tier, draw.entry.op].append(case)
        todo = again
    for (tier, op), found in kept.items():
        os.makedirs(os.path.join(options.out_dir, tier), exist_ok=True)
        with open(os.path.join(options.out_dir, tier, op + ".jsonl"), "w") as f:
            f.writelines(
                json.dumps(case, separators=(",", ":")) + "\n"
                for case in sorted(found, key=lambda k: k["name"])
            )
    os.makedirs(options.out_dir, exist_ok=True)
    with open(os.path.join(options.out_dir, "dropped.tsv"), "w") as f:
        for row in [
            ("tier", "op", "case", "reason", "attributes", "input_shapes"),
            *sorted(dropped, key=lambda r: r[:3]),
        ]:
            print(*row, sep="\t", file=f)
    write_inventory(os.path.join(options.out_dir, "inventory.tsv"), kept)
    for tier in TIERS:
        sizes = [len(found) for (t, _), found in kept.items() if t == tier]
        print(f"{tier}: {len(sizes)} operators, {sum(sizes)} cases")
    print(f"{len(dropped)} draws dropped, {len(todo)} cases left without a replacement")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        worker(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        main()
