"""Models with seeded random weights, scaled so that no layer saturates or dies."""

from __future__ import annotations

import json
import math

import mxnet as mx
import numpy as np
from mxnet import gluon

from .network import Network

SEED = 1


def trace(block: gluon.HybridBlock, values: np.ndarray, rng: np.random.Generator) -> Network:
    data = mx.nd.array(values)
    block.initialize(mx.init.Normal())
    block(data)  # Infers the shapes of the weights.
    for name, param in block.collect_params().items():
        if name.endswith(("weight", "gamma")) and param.data().ndim > 1:
            deviation = math.sqrt(2 / math.prod(param.shape[1:]))
            param.set_data(mx.nd.array(rng.normal(0, deviation, param.shape)))
        elif name.endswith("gamma"):
            param.set_data(mx.nd.array(rng.uniform(0.3, 0.9, param.shape)))
        elif name.endswith(("beta", "bias")):
            param.set_data(mx.nd.array(rng.normal(0.1, 0.1, param.shape)))
    block.hybridize()
    block(data)
    params = {name: param.data() for name, param in block.collect_params().items()}
    return Network(block._cached_graph[1], params, data)  # The symbol that `export` would write.


def fit_batch_norms(network: Network) -> None:
    """Sets the statistics of each near those of its input, from one pass in training mode."""
    graph = json.loads(network.symbol.tojson())
    norms = [node for node in graph["nodes"] if node["op"] == "BatchNorm"]
    if not norms:
        return
    for node in norms:
        node.setdefault("attrs", {})["use_global_stats"] = "False"
    graph["heads"] = [node["inputs"][0] for node in norms]
    fitting = Network(mx.sym.load_json(json.dumps(graph)), network.params, network.data)
    for node, value in zip(norms, [output.asnumpy() for output in fitting.run(is_train=True)]):
        mean, variance = (network.params[graph["nodes"][e[0]]["name"]] for e in node["inputs"][3:])
        channels = np.moveaxis(value, 1, 0).reshape(value.shape[1], -1)
        mean[:] = channels.mean(1) * (0.9 if channels.shape[1] >= 16 else 0)
        variance[:] = channels.var(1) + 0.1 * (channels**2).mean() + 1e-3


def from_gluoncv(name: str, shape: tuple[int, ...]) -> Network:
    from gluoncv import model_zoo

    if name not in model_zoo.get_model_list():
        raise SystemExit(f"'{name}' is neither a default model nor one of GluonCV's")
    try:
        block = model_zoo.get_model(name, pretrained_base=False)
    except (TypeError, Warning):  # It has no base network. Darknet says so by raising a Warning.
        block = model_zoo.get_model(name)
    rng = np.random.default_rng(SEED)
    noise = rng.normal(0, 1, shape)
    blotches = noise[..., ::16, ::16].repeat(16, -1).repeat(16, -2)[..., : shape[-2], : shape[-1]]
    network = trace(block, 0.5 * noise + blotches, rng)
    fit_batch_norms(network)
    return network


def tiny_cnn(shape: tuple[int, ...]) -> Network:
    block, rng = gluon.nn.HybridSequential(), np.random.default_rng(SEED)
    for channels in 8, 16:
        block.add(gluon.nn.Conv2D(channels, 3), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"))
        block.add(gluon.nn.MaxPool2D())
    block.add(gluon.nn.Dense(10))
    return trace(block, rng.normal(0, 1, shape), rng)


def bilstm_tagger(shape: tuple[int, ...]) -> Network:
    block, rng, words = gluon.nn.HybridSequential(), np.random.default_rng(SEED), 20000
    block.add(gluon.nn.Embedding(words, 100))
    block.add(*(gluon.rnn.LSTM(200, layout="NTC", bidirectional=True) for _ in range(2)))
    block.add(gluon.nn.Dense(9, flatten=False))
    return trace(block, rng.integers(0, words, shape), rng)
