import json
import signal
import tempfile
import threading
import unittest
from pathlib import Path

import numpy as np
from models import DEMO, held_out

import opreg


class Quantizing(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.out = self.folder / "small"
        self.images, _, self.answers = held_out()

    def test_the_int8_model_gives_the_same_answers_for_other_images(self):
        samples = (image[None] for image in self.images[:50])
        report = opreg.quantize(DEMO, samples, self.out)
        self.assertEqual(report.symbol_file, f"{self.out}-symbol.json")
        self.assertEqual((report.samples, report.held_out), (50, 12))
        self.assertGreater(report.int8_layers, 0)
        self.assertLess(report.after.file_bytes, report.before.file_bytes)
        self.assertTrue(0 < report.error <= 0.1)
        self.assertGreater(report.agreement, 0.95)
        written = sum(path.stat().st_size for path in self.folder.iterdir())
        self.assertEqual(report.after.file_bytes, written)
        (scores,) = opreg.Model(self.out).run(self.images[50:])
        self.assertGreater(np.mean(scores.argmax(axis=1) == self.answers[50:]), 0.98)

    def test_a_sample_may_be_an_array_a_tuple_or_a_mapping(self):
        batch, symbols = self.images[:20], set()
        for sample in batch, (batch,), {"data": batch.astype(np.float64)}:
            symbols.add(Path(opreg.quantize(DEMO, [sample], self.out).symbol_file).read_text())
        self.assertEqual(len(symbols), 1)

    def test_what_progress_raises_ends_the_work(self):
        calls = []

        def progress(*call):
            calls.append(call)
            if len(calls) == 2:
                raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            opreg.quantize(DEMO, self.images[:3], self.out, progress=progress)
        self.assertEqual(calls, [("Calibrating", 0, 3), ("Calibrating", 1, 3)])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_ctrl_c_ends_the_work(self):
        interrupted = threading.Event()

        def handle(*_):
            interrupted.set()
            raise KeyboardInterrupt

        def progress(*_):
            if not interrupted.is_set():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait()

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handle))
        with self.assertRaises(KeyboardInterrupt):
            opreg.quantize(DEMO, self.images, self.out, progress=progress)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_layers_and_outputs_can_be_chosen(self):
        symbol = json.loads((DEMO / "digits-symbol.json").read_text())
        layers = [
            n["name"] for n in symbol["nodes"] if n["op"] in ("Convolution", "FullyConnected")
        ]
        report = opreg.quantize(
            DEMO, self.images[:9], self.out, keep_float=layers[0], outputs=layers[-1]
        )
        self.assertEqual(report.float_layers, {layers[0]: "that was asked for"})
        self.assertEqual([o.name for o in opreg.Model(self.out).outputs], [f"{layers[-1]}_output"])

    def test_bad_arguments_are_explained(self):
        with self.assertRaisesRegex(opreg.Error, "no samples"):
            opreg.quantize(DEMO, [], self.out)
        with self.assertRaisesRegex(opreg.Error, "sample 1: .*no input 'image'"):
            opreg.quantize(DEMO, [{"image": self.images}], self.out)
        with self.assertRaisesRegex(opreg.Error, "sample 2: element 0 .* is NaN"):
            opreg.quantize(DEMO, [self.images, self.images * np.nan], self.out)
        with self.assertRaisesRegex(TypeError, "not the path"):
            opreg.quantize(DEMO, ["photo.jpg"], self.out)
        for tolerance in 0, -1, float("nan"):
            with self.assertRaisesRegex(opreg.Error, "must be above 0"):
                opreg.quantize(DEMO, [self.images], self.out, tolerance=tolerance)
