"""What opreg promises beyond MXNet's answers, and what it refuses."""

import ctypes
import io
import itertools
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mxnet as mx
import numpy as np
import programs
from mxnet import MXNetError, autograd, gluon, nd, sym
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from programs import draw


def small_network():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(16, 3), gluon.nn.BatchNorm(), gluon.nn.GlobalAvgPool2D())
    net.add(gluon.nn.Dense(4))
    programs.draw_parameters(net, draw(1, 3, 8, 8))
    net.hybridize()
    return net


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


class Weights(unittest.TestCase):
    def test_every_kind_of_write_is_seen_by_every_kind_of_call(self):
        layer = sym.FullyConnected(sym.var("data"), num_hidden=4, no_bias=True, name="fc")
        x, pool = draw(2, 3), draw(2, 4, 3)
        writes = [
            lambda w: w.__setitem__(slice(None), np.random.rand(4, 3)),
            lambda w: draw(4, 3).copyto(w),
            lambda w: w.__imul__(-2),
            lambda w: w[2].__iadd__(1),
            lambda w: w.reshape(-1).__setitem__(5, np.random.rand()),
            lambda w: nd.random.uniform(out=w),
            lambda w: nd.from_dlpack(w.to_dlpack_for_write()).__iadd__(1),
            lambda _: pool.__iadd__(1),
        ]
        # After a long calm a weight is packed again; after quick changes it is not.
        for weight, calm in (draw(4, 3), 1), (draw(4, 3), 70), (pool[1], 1):
            executor, cached = layer.bind(mx.cpu(), [x, weight]), nd.CachedOp(layer)
            for write in writes:
                write(weight)
                expected = x.asnumpy() @ weight.asnumpy().T
                for _ in range(calm):
                    eager = nd.FullyConnected(x, weight, no_bias=True, num_hidden=4)
                    for output in executor.forward()[0], cached(x, weight), eager:
                        assert_allclose(output.asnumpy(), expected, atol=1e-4)

    def test_a_copy_stays_apart_from_its_source(self):
        source = nd.ones((2, 2))
        copy = source.copy()
        source[0] = 2
        copy[1] = 3
        assert_array_equal(source.asnumpy(), [[2, 2], [1, 1]])
        assert_array_equal(copy.asnumpy(), [[1, 1], [3, 3]])

    def test_numpys_memory_is_shared_and_then_let_go(self):
        memory = np.zeros(3, "float32")
        array, alive = nd.from_numpy(memory), weakref.ref(memory)
        array += 1
        assert_array_equal(memory, [1, 1, 1])
        del memory
        self.assertIsNotNone(alive())
        del array
        self.assertIsNone(alive())


class Training(unittest.TestCase):
    def assert_refused(self, name):
        return self.assertRaisesRegex(MXNetError, f"(?s)(?=.*{name})(?=.*train)")

    def test_gradients_optimisers_and_stores_are_refused(self):
        x = draw(3)
        self.assertIsNone(x.grad)
        x.attach_grad()
        with autograd.record():
            y = x * x
        assert_array_equal(y.asnumpy(), x.asnumpy() ** 2)
        executor = sym.relu(sym.var("x")).simple_bind(mx.cpu(), x=(3,))
        self.assertEqual(executor.grad_arrays, [None])
        for name, ask in {
            "MXAutogradBackwardEx": y.backward,
            "MXNDArrayGetGrad": lambda: x.grad,
            "MXExecutorBackwardEx": executor.backward,
            "MXKVStoreCreate": mx.kv.create,
            "sgd_update": lambda: mx.optimizer.SGD().update(0, x, y, None),
            "_image_random_flip_left_right": lambda: nd.image.random_flip_left_right(x),
        }.items():
            with self.subTest(name), self.assert_refused(name):
                ask()

    def test_a_pass_in_training_mode_is_right_or_refused(self):
        ones, net, frozen = (
            nd.ones(10000),
            small_network(),
            gluon.nn.BatchNorm(use_global_stats=True),
        )
        programs.draw_parameters(frozen, x := draw(2, 3))
        at_inference = frozen(x).asnumpy()
        assert_array_equal(nd.Dropout(ones).asnumpy(), 1)
        with autograd.train_mode():
            dropped = nd.Dropout(ones, p=0.75).asnumpy()
            assert_array_equal(frozen(x).asnumpy(), at_inference)
            with self.assert_refused("BatchNorm"):
                net(draw(1, 3, 8, 8))
            with self.assert_refused("LeakyReLU"):
                nd.LeakyReLU(ones, act_type="rrelu")
        self.assertEqual(set(dropped), {0, 4})
        self.assertAlmostEqual(dropped.mean(), 1, delta=0.1)


class Errors(unittest.TestCase):
    def test_a_function_that_opreg_lacks_gives_its_name(self):
        with self.assertRaisesRegex(MXNetError, "MXDataIterCreateIter"):
            mx.io.CSVIter(data_csv="absent.csv", data_shape=(1,), batch_size=1)

    def test_a_failed_call_leaves_its_output_alone(self):
        out = nd.ones(1)
        with self.assertRaisesRegex(IndexError, "index 5"):
            nd.gather_nd(draw(3), nd.array([[5]]), out=out)
        with self.assertRaisesRegex(MXNetError, "float64"):
            nd.relu(nd.zeros(1, dtype="float64"), out=out)
        assert_array_equal(out.asnumpy(), [1])

    def test_a_damaged_picture_is_an_error(self):
        for kind in "PNG", "JPEG", "BMP":
            file = io.BytesIO()
            Image.fromarray(np.random.randint(256, size=(40, 40, 3), dtype="uint8")).save(
                file, kind
            )
            with self.subTest(kind), self.assertRaisesRegex(MXNetError, "cannot be decoded"):
                mx.image.imdecode(file.getvalue()[: file.tell() // 2])

    def test_a_header_that_claims_gigabytes_takes_no_memory(self):
        file = io.BytesIO()
        Image.new("RGB", (1, 1)).save(file, "BMP")
        claim = file.getvalue()[:18] + (26000).to_bytes(4, "little") * 2 + file.getvalue()[26:]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with self.assertRaisesRegex(MXNetError, "truncated"):
            mx.image.imdecode(claim)
        self.assertLess(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak, 100_000)

    def test_a_model_file_cannot_read_a_picture(self):
        with tempfile.NamedTemporaryFile(suffix=".png") as file:
            Image.new("RGB", (2, 2)).save(file.name)
            with self.assertRaises(MXNetError):
                sym._internal._cvimread(filename=file.name).bind(mx.cpu(), []).forward()

    def test_the_part_of_a_model_before_an_unknown_operator_runs(self):
        text = sym.relu(sym.negative(sym.var("x"), name="n")).tojson().replace('"relu"', '"novel"')
        whole, x = sym.load_json(text), nd.ones(2)
        with self.assertRaisesRegex(MXNetError, "not registered: 'novel'"):
            whole.bind(mx.cpu(), [x])
        assert_array_equal(whole.get_internals()["n_output"].eval(x=x)[0].asnumpy(), [-1, -1])


class Monitors(unittest.TestCase):
    def test_they_see_the_inner_values(self):
        seen = {}

        def note(name, *rest):
            seen[name.decode()] = nd.NDArray(ctypes.c_void_p(rest[-1])).asscalar()

        net = sym.Activation(sym.negative(sym.var("x"), name="n"), "relu", name="r")
        executor = net.bind(mx.cpu(), [nd.ones(1)])
        executor.set_monitor_callback(note, monitor_all=True)
        executor.forward()
        self.assertEqual(seen, {"x": 1, "n_data": 1, "n_output": -1, "r_input0": -1, "r_output": 0})
        seen.clear()
        cached = nd.CachedOp(net)
        cached._register_op_hook(note)
        cached(nd.array([-2]))
        self.assertEqual(seen, {"n_output": 2, "r_output": 2})


class Process(unittest.TestCase):
    def test_eight_threads_share_a_block_and_get_the_same_bits(self):
        net, inputs = small_network(), [draw(1, 3, side, side) for side in range(8, 12)]
        expected = [net(x).asnumpy() for x in inputs]
        with ThreadPoolExecutor(8) as pool:
            outputs = list(pool.map(lambda x: net(x).asnumpy(), inputs * 200))
        for output, same in zip(outputs, itertools.cycle(expected)):
            assert_array_equal(output, same)

    def test_a_forked_child_uses_the_parents_block(self):
        net, x = small_network(), draw(1, 3, 64, 64)
        expected = net(x).asnumpy()
        check = lambda: assert_array_equal(net(x).asnumpy(), expected)  # noqa: E731
        child = multiprocessing.get_context("fork").Process(target=check)
        child.start()
        child.join()
        self.assertEqual(child.exitcode, 0)

    def test_python_may_end_while_threads_call_back_into_it(self):
        story = """if True:
            import threading, mxnet as mx, numpy as np, programs
            def serve():
                started.wait()
                while True:
                    x = mx.nd.from_numpy(np.ones(3, "float32"))
                    mx.nd.Custom(x, x, op_type="shift", by=1)
            started = threading.Barrier(4)
            for _ in range(3):
                threading.Thread(target=serve, daemon=True).start()
            started.wait()
            threading.Event().wait(0.1)
        """
        for _ in range(3):
            command, here = [sys.executable, "-Bc", story], Path(__file__).parent
            ended = subprocess.run(command, cwd=here, capture_output=True, text=True, check=False)
            self.assertEqual(ended.returncode, 0, ended.stderr)

    def test_a_hundred_thousand_calls_leave_memory_flat(self):
        net, x, row = small_network(), draw(1, 3, 8, 8), draw(4)

        def serve(rounds):
            for i in rounds:  # Ten calls each, with ever new scalars and weights.
                y = net(x) * i + row[1:3].reshape(-1, 1).sum()
                nd.FullyConnected(y, y.copy(), no_bias=True, num_hidden=1).asnumpy()
            return resident_bytes()

        before = serve(range(3000))
        self.assertLess(serve(range(3000, 13000)) - before, 2 << 20)
