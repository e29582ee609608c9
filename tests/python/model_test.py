import asyncio
import copy
import gc
import pickle
import shutil
import tempfile
import threading
import time
import tracemalloc
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from models import DEMO, Foreign, chain, held_out, slow
from numpy.testing import assert_array_equal

import opreg


class Loading(unittest.TestCase):
    def test_files_and_bytes_give_mxnets_answers(self):
        images, _, answers = held_out()
        contents = {
            "symbol": (DEMO / "digits-symbol.json").read_bytes(),
            "params": bytearray((DEMO / "digits-0020.params").read_bytes()),
        }
        for model in opreg.Model(DEMO), opreg.Model(f"{DEMO}/digits"), opreg.Model(**contents):
            (scores,) = model.run(images)
            assert_array_equal(scores.argmax(axis=1), answers)

    def test_paths_and_contents_go_together(self):
        images, _, answers = held_out()
        symbol, params = DEMO / "digits-symbol.json", DEMO / "digits-0020.params"
        for given in symbol, str(symbol), symbol.read_text(), "\ufeff\r\n" + symbol.read_text():
            for weights in params, str(params), params.read_bytes():
                (scores,) = opreg.Model(symbol=given, params=weights).run(images)
                assert_array_equal(scores.argmax(axis=1), answers)
        self.assertRaisesRegex(opreg.Error, "'absent'", opreg.Model, symbol="absent")
        self.assertRaisesRegex(opreg.Error, "'absent'", opreg.Model, DEMO, params="absent")
        self.assertRaisesRegex(opreg.Error, "'absent'", opreg.Model, symbol="{}", params="absent")
        self.assertRaises(TypeError, opreg.Model, DEMO, params=params.read_bytes())

    def test_an_epoch_or_a_file_chooses_the_parameters(self):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(shutil.copytree(DEMO, Path(name, "model")))
            (folder / "digits-0021.params").write_bytes(b"broken")
            self.assertRaisesRegex(opreg.Error, "parameter file", opreg.Model, folder)
            best = shutil.copy(folder / "digits-0020.params", Path(name, "best.bin"))
            for choice in {"epoch": 20}, {"params": best}:
                self.assertEqual(opreg.Model(folder, **choice).outputs[0].shape, (None, 10))
            self.assertRaisesRegex(opreg.Error, "it has 20, 21", opreg.Model, folder, epoch=0)
            self.assertRaisesRegex(opreg.Error, "negative", opreg.Model, folder, epoch=-1)
            self.assertRaises(TypeError, opreg.Model, folder, epoch=20, params=best)
            self.assertRaises(TypeError, opreg.Model, symbol="{}", epoch=20)

    def test_inputs_and_outputs_are_described(self):
        self.assertEqual(chain("relu").inputs, (("data", None, "float32"),))
        model = chain("relu", "transpose", shapes={"data": (None, 3)}, dtypes={"data": np.int64})
        self.assertEqual(model.inputs, (("data", (None, 3), "int64"),))
        self.assertEqual(model.outputs[0].dtype, "int64")
        self.assertEqual(model.infer_outputs((5, 3)), [("step1_output", (3, 5), "int64")])
        self.assertEqual(repr(model), "<opreg.Model ['data'] -> ['step1_output'] on cpu>")

    def test_inner_outputs(self):
        model = chain("negative", "relu", "exp", outputs=["step1", "step0"])
        assert_array_equal(model.run([1, -2]), [[0, 2], [-1, 2]])

    def test_errors_name_the_cause(self):
        for message, load in {
            "no model at 'absent'": lambda: opreg.Model("absent"),
            "NUL": lambda: opreg.Model(f"{DEMO}\0/other"),
            "frobnicate": lambda: chain("frobnicate"),
            "'gpu:N'": lambda: chain("relu", devices="tpu"),
            "GPU": lambda: chain("relu", devices=["cpu", "gpu:99"]),
            "is complex64": lambda: chain("relu", dtypes={"data": np.complex64}),
            "13 axes": lambda: chain("relu", shapes={"data": [1] * 13}),
            "over the limit": lambda: chain("relu", shapes={"data": [2**64 + 1]}),
        }.items():
            self.assertRaisesRegex(opreg.Error, message, load)
        self.assertRaises(TypeError, opreg.Model)
        self.assertRaises(TypeError, opreg.Model, DEMO, symbol="{}")

    def test_a_model_is_not_pickled_or_copied(self):
        for duplicate in pickle.dumps, copy.copy, copy.deepcopy:
            self.assertRaisesRegex(TypeError, "in each process", duplicate, chain("relu"))


def wait_until_running(model, count):
    while model.counters().running != count:
        time.sleep(0.001)


class Closing(unittest.TestCase):
    def test_a_with_block_frees_the_model_but_not_its_results(self):
        with chain("negative") as model:
            (result,) = model.run([1, 2])
            handle = weakref.ref(model._handle)
        self.assertIsNone(handle())
        assert_array_equal(result, [-1, -2])
        for call in lambda: model.run([1]), model.counters, lambda: model.infer_outputs((1,)):
            self.assertRaisesRegex(opreg.Error, "closed", call)
        model.close()
        self.assertEqual(repr(model), "<opreg.Model ['data'] -> ['step0_output'] closed>")

    def test_a_run_in_progress_keeps_it(self):
        (model, data), cancellation = slow(), opreg.Cancellation()
        handle = weakref.ref(model._handle)
        with ThreadPoolExecutor() as pool:
            run = pool.submit(model.run, data, cancellation=cancellation)
            wait_until_running(model, 1)
            model.close()
            self.assertIsNotNone(handle())
            cancellation.request()
        self.assertIsInstance(run.exception(), opreg.Cancelled)
        self.assertIsNone(handle())


class Awaiting(unittest.TestCase):
    def test_runs_overlap_and_errors_arrive(self):
        async def main(model):
            results = await asyncio.gather(*(model.run_async([i]) for i in range(20)))
            self.assertEqual([result[0][0] for result in results], [-i for i in range(20)])
            with self.assertRaisesRegex(opreg.Error, "2 inputs were given"):
                await model.run_async([1], [2])

        asyncio.run(main(chain("negative")))

    def test_cancelling_the_task_ends_the_run(self):
        async def main(model, data):
            task = asyncio.ensure_future(model.run_async(data))
            await asyncio.to_thread(wait_until_running, model, 1)
            task.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await task
            wait_until_running(model, 0)
            self.assertEqual(model.counters().cancelled, 1)

        asyncio.run(main(*slow()))

    def test_the_timeout_includes_the_wait_for_a_thread(self):
        async def main(model, pool):
            run = asyncio.ensure_future(model.run_async([1], timeout=0.05, executor=pool))
            pool.submit(time.sleep, 0.2)
            with self.assertRaises(opreg.DeadlineExceeded):
                await run

        with ThreadPoolExecutor(1) as pool:
            asyncio.run(main(chain("negative"), pool))


class Arrays(unittest.TestCase):
    def test_inputs_go_by_position_or_by_name(self):
        model = chain("elemwise_sub", inputs=("a", "b"))
        assert_array_equal(model.run([5], [2]), [[3]])
        assert_array_equal(model.run({"b": [5], "a": [2]}), [[-3]])
        self.assertRaisesRegex(opreg.Error, "missing: 'b'", model.run, [1])
        self.assertRaisesRegex(opreg.Error, "3 inputs were given", model.run, [1], [1], [1])
        self.assertRaisesRegex(opreg.Error, "no input 'c'", model.run, {"c": [1]})

    def test_any_layout_gives_the_same_answer(self):
        x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
        unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1)
        model = chain("negative")
        for given in (
            x.T,
            x[:, ::-2],
            x.astype(">f4"),
            x.astype(float).T,
            unaligned,
            x[:0],
            x[0, 0, 1],
        ):
            (output,) = model.run(given)
            self.assertEqual((output.shape, output.dtype), (given.shape, np.float32))
            assert_array_equal(output, -given)

    def test_every_dtype_passes_through(self):
        for dtype in "float16", "float64", "uint8", "int8", "int32", "int64", "bool":
            x = np.array([1, 0, 1], dtype)
            (output,) = chain("_copy", dtypes={"data": dtype}).run(x)
            self.assertEqual((output.dtype, output.tolist()), (x.dtype, x.tolist()))
        (output,) = chain(("amp_cast", {"dtype": "bfloat16"})).run([1.5, -2])
        self.assertEqual((output.dtype, output.tolist()), (np.float32, [1.5, -2]))

    def test_no_conversion_changes_an_integer(self):
        floats, bytes_ = chain("_copy"), chain("_copy", dtypes={"data": "uint8"})
        assert_array_equal(floats.run([2**24]), [[2**24]])
        self.assertRaisesRegex(opreg.Error, "cannot hold", floats.run, [2**24 + 1])
        self.assertRaisesRegex(opreg.Error, "cannot hold", bytes_.run, np.array([-1], np.int8))
        self.assertRaisesRegex(opreg.Error, "model takes uint8", bytes_.run, [0.5])
        self.assertRaisesRegex(opreg.Error, "model takes float32", floats.run, ["text"])

    def test_outputs_are_the_callers_own_and_outlive_the_model(self):
        model = chain("negative")
        first, second = model.run([1, 2])[0][1:], model.run([3, 4])[0]
        del model
        gc.collect()
        second += 1
        self.assertEqual((first.tolist(), second.tolist()), ([-2], [-2, -3]))
        assert_array_equal(pickle.loads(pickle.dumps(second)), second)

    def test_run_into_copies_nothing(self):
        model, x = chain("negative"), np.ones(1 << 20, np.float32)
        for wrap in np.asarray, Foreign:
            y = np.zeros_like(x)
            tracemalloc.start()
            model.run_into(wrap(x), out=wrap(y))
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            self.assertLess(peak, x.nbytes / 10)
            assert_array_equal(y, -1)

    def test_run_into_refuses_memory_that_does_not_fit(self):
        model, x = chain("negative"), np.ones(4, np.float32)
        for message, out in {
            r"is float32\(3\)": np.empty(3, np.float32),
            "is float64": [np.empty(4)],
            "overlaps": {"step0_output": x},
            "contiguous": np.empty(8, np.float32)[::2],
            "stride 2": Foreign(np.empty(8, np.float32)[::2]),
            "writable": np.frombuffer(bytes(16), np.float32),
        }.items():
            self.assertRaisesRegex(opreg.Error, message, model.run_into, x, out=out)
        self.assertRaises(TypeError, model.run_into, x, out=[[0.0] * 4])

    def test_shapes_may_depend_on_the_data(self):
        model = chain("_contrib_boolean_mask", inputs=("a", "b"))
        self.assertEqual(model.infer_outputs([3], [3])[0].shape, (None,))
        assert_array_equal(model.run([1, 2, 3], [1, 0, 1]), [[1, 3]])


class Serving(unittest.TestCase):
    def test_threads_share_a_model_at_any_batch_size(self):
        images, _, answers = held_out()
        model = opreg.Model(DEMO)
        with ThreadPoolExecutor(8) as pool:
            for (scores,) in pool.map(lambda i: model.run(images[: 1 + i % 20]), range(200)):
                assert_array_equal(scores.argmax(axis=1), answers[: len(scores)])
        self.assertEqual(model.counters().succeeded, 200)

    def test_python_runs_during_a_run_and_can_cancel_it(self):
        (model, x), cancellation = slow(), opreg.Cancellation()

        def cancel():
            # Under the GIL, no other thread could ever see a run in progress.
            while not model.counters().running:
                time.sleep(0.001)
            cancellation.request()

        threading.Thread(target=cancel, daemon=True).start()
        self.assertRaises(opreg.Cancelled, model.run, x, cancellation=cancellation)
        self.assertEqual(model.counters("cpu").cancelled, 1)

    def test_timeout(self):
        model, x = slow()
        for timeout in 0.01, 0, -1, -float("inf"):
            self.assertRaises(opreg.DeadlineExceeded, model.run, x, timeout=timeout)
        self.assertEqual(model.counters().deadline_exceeded, 4)
        for timeout in 1e30, 1e308, float("inf"):
            assert_array_equal(chain("relu").run([1], timeout=timeout), [[1]])

    def test_precision(self):
        assert_array_equal(chain("relu", precision="bfloat16").run([1.001]), [np.float32([1.001])])
        with self.assertRaisesRegex(opreg.Error, "must be float32, bfloat16 or float16"):
            chain("relu", precision="int8")

    def test_working_memory(self):
        model = chain("relu", memory_limit=10_000)
        model.warm_up({"data": [1000]})
        self.assertGreaterEqual(model.counters().working_bytes, 4000)
        model.release_memory()
        self.assertEqual(model.counters().working_bytes, 0)
        self.assertRaises(opreg.MemoryLimitExceeded, model.run, np.ones(3000))

    def test_profile(self):
        steps = chain("sin", "cumsum").profile(np.ones(10))
        self.assertEqual(
            [(step.node, step.flops) for step in steps], [("step0", 10), ("step1", 10)]
        )
