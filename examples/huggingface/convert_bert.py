"""Converts a BERT that finds named entities from Hugging Face to MXNet's format, for tag.py."""

from __future__ import annotations

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from mxnet_writer import Graph
from safetensors.numpy import load_file

WEIGHTS = "dslim/bert-base-NER"


class Bert:
    """From `tokens` (batch, length), with no padding, to `logits` (batch, length, tags)."""

    def __init__(self, graph: Graph, config: dict[str, Any]) -> None:
        self.graph, self.config = graph, config

    def build(self) -> int:
        x = self.embed("bert.embeddings", self.graph.input("tokens", __dtype__=4))  # int32
        for index in range(self.config["num_hidden_layers"]):
            name = f"bert.encoder.layer.{index}"
            x = self.add_and_norm(
                f"{name}.attention.output", self.attend(f"{name}.attention", x), x
            )
            y = self.graph.linear(f"{name}.intermediate.dense", x, flatten=False)
            y = self.graph.op("LeakyReLU", f"{name}.gelu", y, act_type="gelu")
            x = self.add_and_norm(f"{name}.output", y, x)
        return self.graph.op("_copy", "logits", self.graph.linear("classifier", x, flatten=False))

    def embed(self, name: str, tokens: int) -> int:
        op, weight = self.graph.op, self.graph.weight
        sizes = {"input_dim": self.config["vocab_size"], "output_dim": self.config["hidden_size"]}
        x = op("Embedding", "words", tokens, weight(f"{name}.word_embeddings.weight"), **sizes)
        # All tokens are of type 0. What depends on weights alone is computed once.
        kind = weight(f"{name}.token_type_embeddings.weight")
        kind = op("slice_axis", "type", kind, axis=0, begin=0, end=1)
        places = op("broadcast_add", "places", weight(f"{name}.position_embeddings.weight"), kind)
        places = op("expand_dims", "places.batch", places, axis=0)
        places = op("slice_like", "places.used", places, x, axes=(1,))
        return self.norm(name, op("broadcast_add", f"{name}.sum", x, places))

    def attend(self, name: str, x: int) -> int:
        # In a reshape, 0 keeps an axis, -3 joins two, -4 splits one, and -2 keeps the rest.
        op, heads = self.graph.op, self.config["num_attention_heads"]

        def project(part: str) -> int:
            """To (batch * heads, length, width)."""
            y = self.graph.linear(f"{name}.self.{part}", x, flatten=False)
            y = op("Reshape", f"{name}.{part}.split", y, shape=(0, 0, heads, -1))
            y = op("transpose", f"{name}.{part}.by_head", y, axes=(0, 2, 1, 3))
            return op("Reshape", f"{name}.{part}.rows", y, shape=(-3, -2))

        query = op("_contrib_div_sqrt_dim", f"{name}.scaled", project("query"))
        scores = op("batch_dot", f"{name}.scores", query, project("key"), transpose_b=True)
        shares = op("softmax", f"{name}.shares", scores, axis=-1)
        y = op("batch_dot", f"{name}.context", shares, project("value"))
        y = op("Reshape", f"{name}.split", y, shape=(-4, -1, heads, -2))
        y = op("transpose", f"{name}.by_token", y, axes=(0, 2, 1, 3))
        return op("Reshape", f"{name}.joined", y, shape=(0, 0, -3))

    def add_and_norm(self, name: str, y: int, residual: int) -> int:
        y = self.graph.linear(f"{name}.dense", y, flatten=False)
        return self.norm(name, self.graph.op("elemwise_add", f"{name}.add", y, residual))

    def norm(self, name: str, x: int) -> int:
        weights = [self.graph.weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias")]
        eps = self.config["layer_norm_eps"]
        return self.graph.op("LayerNorm", f"{name}.LayerNorm", x, *weights, eps=eps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the model")
    folder = parser.parse_args().folder

    config = json.loads(Path(hf_hub_download(WEIGHTS, "config.json")).read_bytes())
    graph = Graph(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    graph.save(Bert(graph, config).build(), folder)
    for name in "config.json", "vocab.txt":
        shutil.copyfile(hf_hub_download(WEIGHTS, name), folder / name)


if __name__ == "__main__":
    main()
