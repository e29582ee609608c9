"""Programs as MXNet's users write them. Each returns what it computed, and runs on either library.

usage: programs.py FOLDER    saves the results of all, and the files that they write, in FOLDER
"""

import io
import pickle
import sys
import warnings
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import gluon, nd, sym
from PIL import Image

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def run(name, folder):
    np.random.seed(0)
    with warnings.catch_warnings(), mx.name.NameManager():
        warnings.simplefilter("ignore")
        results = PROGRAMS[name](Path(folder))
        return [each.asnumpy() if isinstance(each, nd.NDArray) else each for each in results]


def draw(*shape):
    return nd.array(np.random.uniform(-1, 1, shape))


class Drawn(mx.init.Initializer):
    """From NumPy, since the libraries' own random numbers differ."""

    def __call__(self, name, array):
        scale = 2 / np.sqrt(np.prod(array.shape[1:])) if array.ndim > 1 else 0.5
        offset = 1 if name.endswith(("var", "gamma")) else 0
        (draw(*array.shape) * scale + offset).copyto(array)


def draw_parameters(block, *inputs):
    block.initialize()
    block(*inputs)  # Completes the shapes.
    for name, parameter in block.collect_params().items():
        Drawn()(name, nd.NDArray.detach(parameter.data()))


def convolutional():
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=8, name="conv")
    net = sym.Activation(sym.BatchNorm(net, fix_gamma=False, name="norm"), "relu", name="relu")
    net = sym.Pooling(net, (1, 1), "avg", True, name="pool")
    return sym.SoftmaxOutput(sym.FullyConnected(net, num_hidden=5, name="fc"), name="softmax")


@program
def arrays(folder):
    a = draw(4, 3)
    row, flat = a[1], a.reshape(-1)
    row *= 2
    flat[:2] = 7
    a[2:, 1] = nd.array([1, 2])
    a[3] = a[0]
    nd.relu(a, out=a)
    nd.save(str(folder / "list.nd"), [a, row.astype("int32")])
    yield from (a, row, flat, a[[0, 2], [1, 1]], a.T, a.sum(), nd.topk(a, 0, 2, "value"))
    yield from (nd.log_softmax(a, 0), pickle.loads(pickle.dumps(a[1:])), *nd.split(a, 2, 0))
    yield from nd.load(str(folder / "list.nd"))
    yield nd.contrib.boolean_mask(a, nd.array([1, 0, 0, 1]))
    yield nd.from_dlpack(a.to_dlpack_for_read()) + nd.from_numpy(np.ones((4, 3), "float32"))


@program
def symbols(_folder):
    with mx.AttrScope(ctx_group="first"):
        net = convolutional()
    for each in net, sym.load_json(net.tojson()), net(data=-sym.var("x")):
        yield each.list_arguments(), each.list_auxiliary_states()
        yield each.get_internals().list_outputs(), each.get_children().list_outputs()
        yield each.attr_dict()["conv_weight"]
    yield net.infer_shape(data=(2, 3, 8, 8))
    yield net.infer_type(data="float16")
    yield net.infer_shape_partial(data=(0, 3, 8, 8))[0][:3]


@program
def shape_that_depends_on_the_data(_folder):
    net = sym.contrib.boolean_mask(sym.var("data"), sym.var("mask")) * 2
    executor = net.bind(mx.cpu(), [draw(3, 2), nd.array([1, 0, 1])])
    return executor.forward()


@program
def module(folder):
    model = mx.mod.Module(convolutional())
    model.bind([("data", (2, 3, 8, 8))], for_training=False)
    model.init_params(Drawn())
    model.save_checkpoint(str(folder / "module"), 0)
    yield model.predict(mx.io.NDArrayIter(draw(5, 3, 8, 8), batch_size=2))
    for shape in (2, 3, 6, 6), (2, 3, 9, 9), (2, 3, 6, 6):
        model.forward(mx.io.DataBatch([draw(*shape)]))
        yield model.get_outputs()[0].copy()

    net, arguments, states = mx.model.load_checkpoint(str(folder / "module"), 0)
    head = mx.mod.Module(sym.L2Normalization(net.get_internals()["pool_output"]), label_names=None)
    head.bind([("data", (1, 3, 8, 8))], for_training=False)
    head.set_params(arguments, states, allow_extra=True)
    yield head.predict(draw(1, 3, 8, 8))


@program
def bucketing_module(_folder):
    cell = mx.rnn.LSTMCell(6)

    def unroll(steps):
        words = sym.Embedding(sym.var("data"), input_dim=9, output_dim=4, name="embed")
        cell.reset()
        return cell.unroll(steps, words, merge_outputs=True)[0], ["data"], None

    model = mx.mod.BucketingModule(unroll, default_bucket_key=5)
    model.bind([("data", (2, 5))], for_training=False)
    for _ in range(2):  # The buckets must see the second weights too.
        model.init_params(Drawn(), force_init=True)
        for steps in 3, 5, 2:
            words = nd.array(np.random.randint(9, size=(2, steps)))
            shapes = [mx.io.DataDesc("data", words.shape)]
            model.forward(mx.io.DataBatch([words], bucket_key=steps, provide_data=shapes))
            yield model.get_outputs()[0].copy()


@program
def gluon_network(folder):
    net, x = gluon.model_zoo.vision.mobilenet_v2_0_25(classes=10), draw(2, 3, 32, 32)
    draw_parameters(net, x)
    yield net(x)
    net.hybridize(static_alloc=True)
    yield from (net(x), net(draw(1, 3, 40, 40)))
    net.export(str(folder / "gluon"))
    yield import_block(folder, "gluon")(x)


def import_block(folder, name):
    files = str(folder / f"{name}-symbol.json"), str(folder / f"{name}-0000.params")
    return gluon.SymbolBlock.imports(files[0], ["data"], files[1])


@program
def recurrent_layers(_folder):
    for layer in gluon.rnn.LSTM(5, 2, bidirectional=True), gluon.rnn.GRU(4, layout="NTC"):
        x = draw(3, 2, 7)
        draw_parameters(layer, x)
        yield layer(x)
        layer.hybridize()
        yield layer(x)


class ControlFlow(gluon.HybridBlock):
    def hybrid_forward(self, f, data):
        first = data.sum(axis=0)
        sums, _ = f.contrib.foreach(lambda x, s: (x * first + s, x + s), data, first)
        _, (doubled,) = f.contrib.while_loop(
            lambda x: x.abs().sum() < 100, lambda x: ([], [x * 2]), [sums], max_iterations=20
        )
        return f.contrib.cond(data.mean() > 0, lambda: doubled + 1, lambda: doubled - 1)


@program
def control_flow(folder):
    block, x = ControlFlow(), draw(4, 3)
    yield block(x)
    block.hybridize()
    yield from (block(x), block(-x))
    block.export(str(folder / "control"))


@program
def numpy_mode(_folder):
    @mx.util.use_np
    def compute():
        a = draw(3, 4).as_np_ndarray()
        net = gluon.nn.Dense(2)
        draw_parameters(net, a)
        net.hybridize()
        return [
            *(net(a), a[1, 2], a[a > 0], a[:0], mx.np.sum(a), mx.np.sum(a, 1, "float64")),
            *(mx.np.zeros((), "int32"), mx.np.tensordot(a, a, ([0], [0])), nd.sum(draw(3))),
            *(mx.np.unique(a.astype("int32")), mx.np.resize(a, (5, 5)), mx.np.array([a[0], a[1]])),
            mx.np.shares_memory(a[1], a),
        ]

    return compute()


@mx.operator.register("shift")
class Shift(mx.operator.CustomOpProp):
    def __init__(self, by):
        super().__init__()
        self.by = float(by)

    def list_arguments(self):
        return ["data", "bias"]

    def infer_shape(self, shapes):
        return [shapes[0], shapes[0][-1:]], [shapes[0]], []

    def create_operator(prop, *_):
        class Kernel(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], in_data[0] + in_data[1] + prop.by + is_train)

        return Kernel()


@program
def python_operator(_folder):
    yield nd.Custom(draw(2, 3), draw(3), op_type="shift", by=1)
    net = sym.relu(sym.Custom(-sym.var("data"), op_type="shift", by=0.5, name="shift"))
    executor = sym.load_json(net.tojson()).simple_bind(mx.cpu(), data=(2, 3))
    for is_train in False, True:
        yield executor.forward(is_train, data=draw(2, 3), shift_bias=draw(3))[0].copy()


@program
def pictures(folder):
    noise = Image.fromarray(np.random.randint(256, size=(5, 6, 4), dtype="uint8"))
    picture = noise.resize((45, 37), Image.BICUBIC)
    kinds = [("PNG", mode) for mode in ("RGBA", "RGB", "P", "L", "1")]
    for kind, mode in [*kinds, ("JPEG", "RGB"), ("JPEG", "L"), ("BMP", "RGB")]:
        file = io.BytesIO()
        picture.convert(mode).save(file, kind)
        yield from (mx.image.imdecode(file.getvalue(), flag=flag) for flag in (0, 1))
    (folder / "picture").write_bytes(file.getvalue())
    image = mx.image.imread(str(folder / "picture"), to_rgb=False)
    yield from (mx.image.imresize(image, 20, 50, interp) for interp in range(5))
    yield mx.image.center_crop(mx.image.resize_short(image, 24), (16, 16))[0]


@program
def prototypes(_folder):
    """The order of the parameters that a program may pass by position."""
    for name in ORDERED:
        arguments = mx.operator.get_operator_arguments(name)
        yield name, [n for n in arguments.names if n not in ("data", "a")][: ORDERED[name]]


ORDERED = {"Convolution": 12, "Deconvolution": 14, "BatchNorm": 10, "Pooling": 10, "RNN": 10}
ORDERED |= {"topk": 5, "norm": 4, "log_softmax": 3, "SequenceMask": 4, "_full": 4, "_np_sum": 4}


if __name__ == "__main__":
    results = {name: run(name, sys.argv[1]) for name in PROGRAMS}
    results["operators"] = mx.operator.get_all_registered_operators()
    results["library"] = mx.base._LIB._name
    Path(sys.argv[1], "results").write_bytes(pickle.dumps(results))
