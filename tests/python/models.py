"""Small models for the tests."""

import json
from pathlib import Path

import numpy as np

import opreg

DEMO = Path(__file__).resolve().parents[2] / "demo" / "data"


class Foreign:
    """An array of another framework."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def chain(*steps, inputs=("data",), **options):
    """Each step is an operator, or one with its attributes. The first gets all the inputs."""
    nodes = [{"op": "null", "name": name, "inputs": []} for name in inputs]
    last = [[i, 0, 0] for i in range(len(nodes))]
    for i, step in enumerate(steps):
        op, attrs = (step, {}) if isinstance(step, str) else step
        nodes.append({"op": op, "name": f"step{i}", "attrs": attrs, "inputs": last})
        last = [[len(nodes) - 1, 0, 0]]
    version = {"mxnet_version": ["int", 10901], "is_np_shape": ["int", 1]}
    symbol = json.dumps({"nodes": nodes, "arg_nodes": [], "heads": last, "attrs": version})
    return opreg.Model(symbol=symbol, **options)


def slow():
    """A model and an input that take many seconds, in short steps."""
    return chain(*["cumsum", "sin"] * 5000), np.ones(1 << 20, np.float32)


def held_out():
    """The demo's images, their labels, and MXNet's answers."""
    return list(opreg.load_arrays(DEMO / "held_out.nd").values())
