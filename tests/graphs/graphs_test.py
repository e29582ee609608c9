"""Random graphs give what MXNet 1.9.1's unfused operators give, at one size after another.

OPREG_GRAPHS_SEED and OPREG_GRAPHS_COUNT choose the graphs. A case is left out where MXNet fails, or
where its own float32 and float64 results disagree.
"""

import os
import tempfile
import unittest

import mxnet as mx
import numpy as np
from image_graphs import RandomBackbone, RandomImages
from random_graph import Unfit
from tensor_graphs import RandomSequences, RandomTensors, RandomVolumes

import opreg

SEED = int(os.environ.get("OPREG_GRAPHS_SEED", "1"))
COUNT = int(os.environ.get("OPREG_GRAPHS_COUNT", "150"))
KINDS = (RandomImages, RandomBackbone, RandomTensors, RandomSequences, RandomVolumes)
SIZES = 2  # The second reuses what was compiled for the first.
TOLERANCE = 1e-3  # Of the largest expected magnitude.


def draw(index):
    """A graph, and its sound cases as (input, outputs)."""
    try:
        graph = KINDS[index % len(KINDS)]([SEED, index])
        inputs = [np.float32(graph.rng.normal(0, 1, size)) for size in graph.sizes[:SIZES]]
        cases = [(data, graph.evaluate(data)) for data in inputs]
    except (Unfit, mx.MXNetError):
        return None, []
    return graph, [case for case in cases if graph.is_sound(*case)]


def load(graph):
    with tempfile.TemporaryDirectory() as folder:
        mx.model.save_checkpoint(f"{folder}/model", 0, graph.symbol, *graph.weights())
        return opreg.Model(folder)


class RandomGraphs(unittest.TestCase):
    def test_match_mxnet(self):
        compared = 0
        for index in range(COUNT):
            graph, cases = draw(index)
            if not cases:
                continue
            with self.subTest(seed=SEED, index=index):
                model = load(graph)
                for data, expected in cases:
                    compared += 1
                    for got, want in zip(model.run(data), expected):
                        self.assertEqual(got.shape, want.shape)
                        np.testing.assert_allclose(got, want, 0, TOLERANCE * np.abs(want).max())
        print(f"{compared} cases from {COUNT} graphs")
        self.assertGreater(compared, COUNT * SIZES // 2, "too few cases were sound")
