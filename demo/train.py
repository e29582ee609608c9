"""Trains the demo's model with MXNet 1.9, and writes it and the held-out digits to demo/data.

Its results are committed, so the demo needs no Python. To train again, in an environment with
mxnet==1.9.1, numpy<1.24 and scikit-learn:  python demo/train.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (1998), from the UCI Machine Learning Repository, under the CC BY 4.0 licence.
"""

from pathlib import Path

import mxnet as mx
import numpy as np
from sklearn.datasets import load_digits

DATA = Path(__file__).resolve().parent / "data"
HELD_OUT = 360  # Of 1,797.
DARKEST = 16  # A pixel counts the inked cells in a block of 4 x 4.
EPOCHS = 20
BATCH = 32


def conv_norm(x: mx.sym.Symbol, filters: int, name: str) -> mx.sym.Symbol:
    x = mx.sym.Convolution(
        x, num_filter=filters, kernel=(3, 3), pad=(1, 1), no_bias=True, name=f"{name}_conv"
    )
    return mx.sym.BatchNorm(x, fix_gamma=False, name=f"{name}_norm")


def relu(x: mx.sym.Symbol, name: str) -> mx.sym.Symbol:
    return mx.sym.Activation(x, act_type="relu", name=f"{name}_relu")


def pool(x: mx.sym.Symbol, kind: str, name: str) -> mx.sym.Symbol:
    return mx.sym.Pooling(x, pool_type=kind, kernel=(2, 2), stride=(2, 2), name=f"{name}_pool")


def network() -> mx.sym.Symbol:
    """A stem, one residual block and a dense layer, on images of 1 x 8 x 8 raw pixels."""
    x = mx.sym.Variable("data") / DARKEST
    x = pool(relu(conv_norm(x, 32, "stem"), "stem"), "max", "stem")
    branch = conv_norm(relu(conv_norm(x, 32, "block1"), "block1"), 32, "block2")
    x = pool(relu(mx.sym.elemwise_add(x, branch, name="residual"), "residual"), "avg", "head")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=10, name="dense"), name="prob")


def main() -> None:
    np.random.seed(0)
    mx.random.seed(0)
    digits = load_digits()
    order = np.random.permutation(len(digits.target))
    images = digits.images[order, np.newaxis].astype("float32")
    labels = digits.target[order].astype("float32")

    module = mx.mod.Module(network(), label_names=["prob_label"])
    module.fit(
        mx.io.NDArrayIter(
            images[HELD_OUT:], labels[HELD_OUT:], BATCH, shuffle=True, label_name="prob_label"
        ),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.002, "wd": 1e-4},
        initializer=mx.init.Xavier(),
        num_epoch=EPOCHS,
    )
    mx.model.save_checkpoint(str(DATA / "digits"), EPOCHS, module.symbol, *module.get_params())

    images, labels = images[:HELD_OUT], labels[:HELD_OUT]
    scores = module.predict(mx.io.NDArrayIter(images, labels, BATCH, label_name="prob_label"))
    answers = scores.asnumpy().argmax(axis=1)
    arrays = {"images": images, "labels": labels, "mxnet_answers": answers}
    mx.nd.save(
        str(DATA / "held_out.nd"),
        {name: mx.nd.array(array, dtype="float32") for name, array in arrays.items()},
    )
    print(f"MXNet gets {(answers == labels).sum()} of {HELD_OUT} held-out digits right")


if __name__ == "__main__":
    main()
