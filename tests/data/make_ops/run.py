"""Running cases in MXNet, and judging the results."""

import base64
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import zlib

import mxnet as mx
import numpy as np
from mxnet.ndarray._internal import _imperative_invoke

from .draw import Draw, Redraw, pack, unpack
from .registry import op_handle

# MXNet runs these only imperatively, some into the input of this number.
IMPERATIVE = {
    "_npi_bincount": None,
    "_npi_delete": None,
    "_npi_unique": None,
    "_npi_boolean_mask_assign_scalar": 0,
    "_npi_boolean_mask_assign_tensor": 0,
    "fill_element_0index": 0,
    "_onehot_encode": 1,
}


def close(got, want, rtol, atol):
    return len(got) == len(want) and all(
        g.shape == w.shape and np.allclose(g.astype("float64"), w.astype("float64"), rtol, atol)
        for g, w in zip(got, want)
    )


def run_imperatively(node, inputs):
    attrs, target = node.get("attrs", {}), IMPERATIVE[node["op"]]
    handle, out = op_handle(node["op"]).value, None if target is None else [inputs[target]]
    outputs = _imperative_invoke(handle, inputs, [*attrs], [*attrs.values()], out, False, True)
    return [o.asnumpy() for o in outputs]


def run_case(job, jitter):
    """Run the serialised case as a user would. Returns (outputs, whether they survive jitter)."""
    case = job["case"]
    with mx.np_shape(job["numpy_mode"]), tempfile.NamedTemporaryFile() as f:
        sym = mx.sym.load_json(json.dumps(case["symbol"]))
        f.write(base64.b64decode(case["params"]))
        f.flush()
        values = {k[4:]: v.asnumpy() for k, v in dict(mx.nd.load(f.name)).items()}
        values.update({k: unpack(t) for k, t in case["inputs"].items()})
        slots, args = (
            {n: mx.nd.array(v, dtype=v.dtype) for n, v in values.items()},
            sym.list_arguments(),
        )
        node = case["symbol"]["nodes"][-1]
        if node["op"] in IMPERATIVE:
            return run_imperatively(node, [slots[n] for n in args]), True
        if not set(args) <= set(slots):  # labels
            shapes = sym.infer_shape(**{n: values[n].shape for n in args if n in values})[0]
            slots.update({n: mx.nd.zeros(s) for n, s in zip(args, shapes) if n not in values})
        exe = sym.bind(
            mx.cpu(),
            {n: slots[n] for n in args},
            grad_req="null",
            aux_states={n: slots[n] for n in sym.list_auxiliary_states()},
        )

        def forward(amount):
            for name, v in values.items():
                if amount and v.dtype == "float32":  # whole numbers are indices, sizes or flags
                    v = np.where(
                        v == np.round(v), v, v * (1 + amount * rng.uniform(-1, 1, v.shape))
                    ).astype("float32")
                mx.nd.array(v, dtype=v.dtype).copyto(slots[name])
            return [o.asnumpy() for o in exe.forward(is_train=False)]

        rng = np.random.RandomState(0)
        outputs = forward(0)
        slack = max(20 * case["rtol"], 2e-3), max(20 * case["atol"], 1e-3)
        return outputs, all(
            close(forward(2e-5), outputs, *slack) for _ in range(4 if jitter else 0)
        )


def worker(jobs_path, results_path, start):
    """Each operator gets a fork of its own: some of MXNet's kernels damage the heap."""
    with open(jobs_path) as f:
        jobs = [json.loads(line) for line in f][start:]
    for _, group in itertools.groupby(jobs, lambda job: job["case"]["name"].split("/")[1]):
        group, child = list(group), os.fork()
        if child == 0:
            with open(results_path, "a") as results:
                for job in group:
                    try:
                        outputs, stable = run_case(job, job["jitter"])
                        result = {"outputs": [pack(o) for o in outputs], "stable": stable}
                    except Exception as error:
                        result = {"error": brief(error)}
                    print(json.dumps(result), file=results, flush=True)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            return


def brief(error):
    lines = [
        line
        for line in map(str.strip, str(error).splitlines())
        if line and not line.startswith(("File ", "Traceback", "[bt]", "Stack"))
    ]
    return re.sub(r"\[\d\d:\d\d:\d\d\] |\S*/\S+:\d+: ", "", " ".join(lines))[:200]


def run_all(jobs, onednn):
    """Run the jobs in a child process. A job is blamed only if it also crashes a fresh one."""
    with tempfile.TemporaryDirectory() as folder:
        jobs_path, results_path = os.path.join(folder, "jobs"), os.path.join(folder, "results")
        with open(jobs_path, "w") as f:
            f.writelines(json.dumps(j) + "\n" for j in jobs)
        # RNN has a switch of its own, and misbehaves unless the two agree.
        results, env = (
            [],
            dict(
                os.environ,
                MXNET_MKLDNN_ENABLED=str(int(onednn)),
                MXNET_USE_MKLDNN_RNN=str(int(onednn)),
            ),
        )
        while len(results) < len(jobs):
            open(results_path, "w").close()
            subprocess.run(
                [
                    sys.executable,
                    "-m",
                    __package__,
                    "--worker",
                    jobs_path,
                    results_path,
                    str(len(results)),
                ],
                env=env,
                stderr=subprocess.DEVNULL,
            )
            with open(results_path) as f:
                results += [json.loads(line) for line in f] or [{"error": "process crashed"}]
        return results


def objection(draw, plain, onednn):
    """Why this draw must be dropped, or None."""
    ran = [r for r in (plain, onednn) if "error" not in r]
    if len(ran) < (2 if draw.expected is None else 1):
        where = "both" if not ran else "plain" if "error" in plain else "oneDNN"
        return "fails ({}): {}".format(where, plain.get("error") or onednn["error"])
    a, b = ([unpack(t) for t in r["outputs"]] for r in (ran[0], ran[-1]))
    half = [t / 2 for t in draw.tol]  # leave the other half of the tolerance to the implementation
    fits = [
        draw.expected is None or close(o, draw.expected, max(half[0], 1e-6), half[1])
        for o in (a, b)
    ]
    if not all(np.isfinite(o).all() for o in a):
        return "not finite"
    if not close(b, a, *half) or [o.dtype for o in a] != [o.dtype for o in b]:
        return "paths disagree" + (
            ""
            if draw.expected is None
            else "; formula fits: plain {}, oneDNN {}".format(*tuple(fits))
        )
    if not fits[0]:
        return "differs from the formula"
    return None if ran[0]["stable"] else "near a discontinuity"


def build(entry, i, seed, attempt):
    rng = np.random.RandomState(
        [seed, zlib.crc32((entry.tier + entry.op + entry.build.__name__).encode()), i, attempt]
    )
    for _ in range(5000):
        draw = Draw(entry, i, rng)
        try:
            with mx.np_shape(entry.numpy_mode), mx.name.NameManager():
                return draw, draw.finish(entry.build(draw))
        except Redraw:
            pass
    raise RuntimeError(f"no valid draw for {entry.op} case {i}")
