"""Generate the file-format cases in formats/. Needs only mxnet (and its numpy).

  python make_formats.py write DIR CASE...   model-symbol.json, model-0000.params
  python make_formats.py expect DIR          inputs.nd, outputs.nd (mxnet 1.9.1)

Run `write` under the wheel that CASES names, then `expect` once under 1.9.1.
The wheels of v0_9_5 and v0_11 need Python 2.7, so this file stays valid there.
Run `write` for v0_9_5 before v0_8_style, which is derived from it, and for the
sparse v1_9 cases before those of v2_0.
v0_8_style is the only case that no wheel wrote. The outputs of v1_9_fp16 are
computed in float32 and rounded to float16, so compare them with about 2e-3.
"""

import json
import os
import shutil
import sys
import zlib

import mxnet as mx
import numpy as np

DATA = (2, 3, 8, 8)


def values(name, shape):
    """Seeded by name, so that every version gets the same numbers."""
    rng = np.random.RandomState(zlib.crc32(name.encode()) & 0x7FFFFFFF)
    positive = name.endswith(("_var", "_gamma"))
    low, high = (0.5, 1.5) if positive else (-0.4, 0.4)
    return rng.uniform(low, high, shape).astype("float32")


def shape_literal(*dims):
    """Python 2 prints these as (3L, 3L), as it did for shapes read from arrays."""
    big = type(1 << 64)
    return tuple(big(d) for d in dims)


def network(x=None, fc_weight=None):
    x = mx.sym.Variable("data") if x is None else x
    w = mx.sym.Variable("conv_weight", lr_mult=0.5)
    x = mx.sym.Convolution(
        data=x,
        weight=w,
        kernel=shape_literal(3, 3),
        pad=(1, 1),
        stride=(2, 2),
        num_filter=4,
        name="conv",
    )
    x = mx.sym.BatchNorm(data=x, fix_gamma=False, eps=2e-5, name="bn")
    x = mx.sym.Activation(data=x, act_type="relu", name="relu")
    x = mx.sym.Flatten(data=x, name="flat")
    extra = {} if fc_weight is None else {"weight": fc_weight}
    x = mx.sym.FullyConnected(data=x, num_hidden=5, name="fc", **extra)
    return mx.sym.SoftmaxOutput(data=x, name="softmax")


def save(prefix, sym, dtype="float32", data=DATA, edit=None):
    arg_shapes, _, aux_shapes = sym.infer_shape(data=data)
    params = {}
    for name, shape in zip(sym.list_arguments(), arg_shapes):
        if name not in ("data", "softmax_label"):
            params["arg:" + name] = values(name, shape)
    for name, shape in zip(sym.list_auxiliary_states(), aux_shapes):
        params["aux:" + name] = values(name, shape)
    for key in params:
        # BatchNorm keeps float32 parameters in a float16 network.
        keep = dtype == "float16" and key[4:].startswith("bn_")
        params[key] = mx.nd.array(params[key], dtype=np.dtype("float32" if keep else dtype).type)
    if edit:
        edit(params)
        mx.nd.waitall()  # saving a sparse array that is still pending corrupts the file
    sym.save(prefix + "-symbol.json")
    mx.nd.save(prefix + "-0000.params", params)


def plain(prefix):
    save(prefix, network())


def typed(dtype):
    def write(prefix):
        save(prefix, network(mx.sym.Variable("data", dtype=dtype)), dtype)

    return write


def np_shape(prefix):
    with mx.np_shape(True):
        save(prefix, network(mx.sym.Variable("data", shape=(-1, DATA[1], DATA[2], DATA[3]))))


def row_sparse_embedding(prefix):
    w = mx.sym.Variable("embed_weight", stype="row_sparse")
    x = mx.sym.Embedding(
        mx.sym.Variable("data"), w, input_dim=10, output_dim=8, sparse_grad=True, name="embed"
    )

    def edit(params):
        dense = params["arg:embed_weight"].asnumpy()
        dense[[0, 3, 4, 9]] = 0
        params["arg:embed_weight"] = mx.nd.array(dense).tostype("row_sparse")

    save(prefix, network(x), data=DATA[:3], edit=edit)


def csr_weight(prefix):
    def edit(params):
        dense = params["arg:fc_weight"].asnumpy()
        dense[np.abs(dense) < 0.25] = 0
        dense[2] = 0
        params["arg:fc_weight"] = mx.nd.array(dense).tostype("csr")

    save(prefix, network(fc_weight=mx.sym.Variable("fc_weight", stype="csr")), edit=edit)


def gluon_export(prefix):
    nn = mx.gluon.nn

    class Head(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.softmax(x)  # Gluon cannot export a free label input

    net = nn.HybridSequential(prefix="")
    net.add(
        nn.Conv2D(4, 3, 2, 1, prefix="conv_"),
        nn.BatchNorm(epsilon=2e-5, prefix="bn_"),
        nn.Activation("relu", prefix="relu_"),
        nn.Dense(5, prefix="fc_"),
        Head(prefix="head_"),
    )
    net.initialize()
    net.hybridize()
    net(mx.nd.zeros(DATA))
    for name, p in net.collect_params().items():
        p.set_data(mx.nd.array(values(name.replace("running", "moving"), p.shape)))
    net.export(prefix)


def v0_8_style(prefix):
    """No 0.8 wheel exists: rewrite v0_9_5 into the layout of 0.7 and 0.8."""
    source = os.path.join(os.path.dirname(os.path.dirname(prefix)), "v0_9_5", "model")
    shutil.copy(source + "-0000.params", prefix + "-0000.params")
    with open(source + "-symbol.json") as f:
        graph = json.load(f)
    defaults = {  # 0.8 wrote every parameter, not only those that the user gave
        "Convolution": {
            "cudnn_off": "False",
            "cudnn_tune": "off",
            "dilate": "(1,1)",
            "no_bias": "False",
            "num_group": "1",
            "workspace": "1024",
        },
        "BatchNorm": {"momentum": "0.9", "use_global_stats": "False"},
        "FullyConnected": {"no_bias": "False"},
        "SoftmaxOutput": {
            "grad_scale": "1",
            "ignore_label": "-1",
            "multi_output": "False",
            "normalization": "null",
            "out_grad": "False",
            "preserve_shape": "False",
            "use_ignore": "False",
        },
    }
    ids, nodes = {}, []
    for i, old in enumerate(graph["nodes"]):
        if "_moving_" in old["name"]:
            continue
        ids[i] = len(nodes)
        param = dict(defaults.get(old["op"], {}))
        if old["op"] != "null":
            for k, v in old.get("attr", {}).items():
                param[k] = v.replace("L", "").replace(" ", "") if v.startswith("(") else v
        nodes.append(
            {
                "op": old["op"],
                "param": dict(sorted(param.items())),
                "name": old["name"],
                "inputs": [[ids[e[0]], e[1]] for e in old["inputs"] if e[0] in ids],
                "backward_source_id": -1,
            }
        )
        if old["name"] == "conv":
            nodes[-1]["attr"] = {"ctx_group": "stage1", "weight_lr_mult": "0.5"}
    with open(prefix + "-symbol.json", "w") as f:
        json.dump(
            {
                "nodes": nodes,
                "arg_nodes": [i for i, n in enumerate(nodes) if n["op"] == "null"],
                "heads": [[ids[e[0]], e[1]] for e in graph["heads"]],
            },
            f,
            indent=1,
        )


def numpy_gluon_export(prefix):
    """MXNet 2.0 exports in NumPy mode, with the parameters in an npz archive."""
    nn = mx.gluon.nn
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, 2, 1), nn.BatchNorm(epsilon=2e-5), nn.Activation("relu"), nn.Dense(5))
    net.initialize()
    net.hybridize()
    net(mx.np.zeros(DATA))
    for name, p in net.collect_params().items():
        p.set_data(mx.np.array(values(name.replace(".", "_"), p.shape)))
    net.export(prefix)


def as_npz(case):
    """The model of another case, with its parameters saved again by MXNet 2.0."""

    def write(prefix):
        source = os.path.join(os.path.dirname(os.path.dirname(prefix)), case, "model")
        shutil.copy(source + "-symbol.json", prefix + "-symbol.json")
        mx.npx.reset_np()
        arrays = mx.nd.load(source + "-0000.params")
        names = sorted(arrays)
        # The Python front end refuses sparse arrays; the C API takes them.
        base = mx.base
        base.check_call(
            base._LIB.MXNDArraySave(
                base.c_str(prefix + "-0000.params"),
                len(names),
                base.c_handle_array([arrays[name] for name in names]),
                base.c_str_array(names),
            )
        )

    return write


CASES = {  # name: (mxnet version that writes it, writer)
    "v0_9_5": ("0.9.5", plain),
    "v0_11": ("0.11", plain),
    "v0_12": ("0.12", plain),
    "v1_0": ("1.0", plain),
    "v1_5_gluon_export": ("1.5", gluon_export),
    "v1_9": ("1.9", plain),
    "v1_9_fp16": ("1.9", typed("float16")),
    "v1_9_fp64": ("1.9", typed("float64")),
    "v1_9_gluon_export": ("1.9", gluon_export),
    "v1_9_np_shape": ("1.9", np_shape),
    "v1_9_row_sparse_embedding": ("1.9", row_sparse_embedding),
    "v1_9_csr_weight": ("1.9", csr_weight),
    "v0_8_style": ("1.9", v0_8_style),
    "v2_0_gluon_export": ("2.0", numpy_gluon_export),
    "v2_0_csr_weight": ("2.0", as_npz("v1_9_csr_weight")),
    "v2_0_row_sparse_embedding": ("2.0", as_npz("v1_9_row_sparse_embedding")),
}


def load(folder):
    """1.9.1 cannot read npz: NumPy reads the dense case, and the sparse ones have twins."""
    if folder.endswith("v2_0_gluon_export"):
        arrays = np.load(os.path.join(folder, "model-0000.params"))
        args, aux = (
            {k[4:]: mx.nd.array(arrays[k]) for k in arrays if k.startswith(kind)}
            for kind in ("arg:", "aux:")
        )
        return mx.sym.load(os.path.join(folder, "model-symbol.json")), args, aux
    root, case = os.path.split(folder)
    return mx.model.load_checkpoint(os.path.join(root, case.replace("v2_0", "v1_9"), "model"), 0)


def expect(folder):
    case = os.path.basename(folder)
    dtype = {"v1_9_fp16": "float16", "v1_9_fp64": "float64"}.get(case, "float32")
    data = values("data", DATA) * 5
    if "embedding" in case:
        data = np.random.RandomState(0).randint(0, 10, DATA[:3])
    inputs = {"data": mx.nd.array(data, dtype=dtype)}
    mx.nd.save(os.path.join(folder, "inputs.nd"), inputs)
    with mx.np_shape(case.endswith("np_shape")):
        sym, args, aux = load(folder)
        args.update(inputs)
        if "softmax_label" in sym.list_arguments():
            args["softmax_label"] = mx.nd.zeros(DATA[:1], dtype=dtype)
        if dtype == "float16":
            # MXNet has no float16 GEMM on the CPU: widen, compute, round once.
            args = {k: v.astype("float32") for k, v in args.items()}
        outputs = sym.bind(mx.cpu(), args, aux_states=aux, grad_req="null").forward(is_train=False)
    mx.nd.save(os.path.join(folder, "outputs.nd"), [o.astype(dtype) for o in outputs])


def main(mode, root, *cases):
    if mode == "expect":
        assert mx.__version__ == "1.9.1", mx.__version__
        for case in sorted(CASES):
            expect(os.path.join(root, case))
        return
    for case in cases:
        version, write = CASES[case]
        assert mx.__version__.startswith(version), (case, mx.__version__)
        folder = os.path.join(root, case)
        if not os.path.isdir(folder):
            os.makedirs(folder)
        write(os.path.join(folder, "model"))


if __name__ == "__main__":
    main(*sys.argv[1:])
