"""Models with trained weights from Hugging Face, on real inputs.

examples/huggingface has the same two. These keep to operators that MXNet fuses and that its
exporter can write as ONNX, so that the peers run at their best.
"""

from __future__ import annotations

import itertools
from pathlib import Path

import mxnet as mx
import numpy as np
from huggingface_hub import hf_hub_download
from mxnet.symbol import Symbol
from PIL import Image
from safetensors.numpy import load_file

from .network import Network

RESNET, BERT = "timm/resnet18.a1_in1k", "dslim/bert-base-NER"
SENTENCE = "The United Nations met in Geneva and then in Tokyo ."


def download(repository: str) -> dict[str, mx.nd.NDArray]:
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    return {name: mx.nd.array(w) for name, w in weights.items() if w.dtype == np.float32}


def variables(layer: str, *names: str) -> list[Symbol]:
    return [mx.sym.var(f"{layer}.{name}") for name in names]


def dense(x: Symbol, layer: str, units: int) -> Symbol:
    weights = variables(layer, "weight", "bias")
    return mx.sym.FullyConnected(x, *weights, num_hidden=units, flatten=False, name=layer)


def convolve(x: Symbol, conv: str, norm: str, filters: int, side: int, stride: int) -> Symbol:
    window = {"kernel": (side,) * 2, "stride": (stride,) * 2, "pad": (side // 2,) * 2}
    weights = variables(conv, "weight")
    x = mx.sym.Convolution(x, *weights, num_filter=filters, no_bias=True, name=conv, **window)
    weights = variables(norm, "weight", "bias", "running_mean", "running_var")
    return mx.sym.BatchNorm(x, *weights, eps=1e-5, fix_gamma=False, name=norm)


def relu(x: Symbol) -> Symbol:
    return mx.sym.Activation(x, act_type="relu")


def resnet18(shape: tuple[int, ...]) -> Network:
    """On the portrait of Grace Hopper that comes with Matplotlib."""
    from matplotlib.cbook import get_sample_data

    x = relu(convolve(mx.sym.var("data"), "conv1", "bn1", 64, 7, 2))
    x = mx.sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, filters in enumerate((64, 128, 256, 512), 1):
        for block in range(2):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = relu(convolve(x, f"{at}.conv1", f"{at}.bn1", filters, 3, stride))
            if stride == 2:
                x = convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", filters, 1, 2)
            x = relu(x + convolve(y, f"{at}.conv2", f"{at}.bn2", filters, 3, 1))
    x = mx.sym.Flatten(mx.sym.Pooling(x, kernel=(7, 7), global_pool=True, pool_type="avg"))
    x = mx.sym.FullyConnected(x, *variables("fc", "weight", "bias"), num_hidden=1000, name="fc")

    photo = Image.open(get_sample_data("grace_hopper.jpg"))
    photo = photo.resize((shape[3], shape[2]), Image.Resampling.BICUBIC)
    pixels = (np.asarray(photo) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    data = mx.nd.array(np.broadcast_to(pixels.transpose(2, 0, 1), shape).copy())
    return Network(mx.sym.softmax(x, name="prob"), download(RESNET), data)


def bert_ner(shape: tuple[int, ...]) -> Network:
    """BERT-base for named entities, on one sentence repeated."""
    params, heads, width = download(BERT), 12, 768
    vocabulary = Path(hf_hub_download(BERT, "vocab.txt")).read_text("utf-8").splitlines()

    def table(kind: str) -> Symbol:
        name = f"bert.embeddings.{kind}_embeddings.weight"
        return mx.sym.var(name, shape=params[name].shape)  # MXNet infers from the graph alone.

    def norm(x: Symbol, layer: str) -> Symbol:
        layer += ".LayerNorm"
        return mx.sym.LayerNorm(x, *variables(layer, "weight", "bias"), eps=1e-12, name=layer)

    def by_head(x: Symbol) -> Symbol:
        x = x.reshape((0, 0, heads, -1)).transpose((0, 2, 1, 3))
        return x.reshape((-1, 0, 0), reverse=True)

    x = mx.sym.Embedding(mx.sym.var("data"), table("word"), input_dim=28996, output_dim=width)
    x = mx.sym.broadcast_add(x, table("position").expand_dims(0).slice_like(x, axes=(1,)))
    kind = table("token_type").slice_axis(axis=0, begin=0, end=1).expand_dims(0)
    x = norm(mx.sym.broadcast_add(x, kind), "bert.embeddings")
    for layer in range(12):
        at = f"bert.encoder.layer.{layer}"
        query, key, value = (
            by_head(dense(x, f"{at}.attention.self.{part}", width))
            for part in ("query", "key", "value")
        )
        shares = mx.sym.softmax(mx.sym.batch_dot(query, key, transpose_b=True) / 8)
        y = mx.sym.batch_dot(shares, value).reshape((-1, heads, 0, 0), reverse=True)
        y = y.transpose((0, 2, 1, 3)).reshape((0, 0, -1))
        x = norm(x + dense(y, f"{at}.attention.output.dense", width), f"{at}.attention.output")
        y = mx.sym.LeakyReLU(dense(x, f"{at}.intermediate.dense", 4 * width), act_type="gelu")
        x = norm(x + dense(y, f"{at}.output.dense", width), f"{at}.output")

    batch, length = shape
    words = ["[CLS]", *itertools.islice(itertools.cycle(SENTENCE.split()), length - 2), "[SEP]"]
    data = mx.nd.array([[vocabulary.index(word) for word in words]] * batch)
    return Network(dense(x, "classifier", 9), params, data)
