"""`opreg compare` against the real MXNet."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SHIM = Path(os.environ["MXNET_LIBRARY_PATH"])
OPREG = SHIM.parents[2] / "bin/opreg"
MXNET = Path(mx.__file__).parent
DIGITS = ROOT / "demo/data/digits"


class Compare(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def compare(self, *arguments: object, status: int = 0, against: Path = MXNET) -> Any:
        command = [OPREG, "compare", *arguments, "--against", against, "--repeat", 1, "--json"]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return json.loads(done.stdout)

    def test_a_trained_model_agrees(self) -> None:
        report = self.compare(DIGITS, "--shape", "4,1,8,8")
        self.assertEqual(report["reference"]["name"], "MXNet 1.9.1")
        self.assertGreater(report["outputs"][0]["max_error"], 0)  # They are two libraries.

    def test_old_and_new_files_agree_also_at_an_inner_layer(self) -> None:
        for name in ("v0_8_style", "v1_9_fp64"):
            case = ROOT / "tests/data/formats" / name
            nodes = json.loads((case / "model-symbol.json").read_text())["nodes"]
            first = next(node["name"] for node in nodes if node["op"] != "null")
            with self.subTest(name):
                self.compare(case, case / "inputs.nd", "--output", first)

    def test_finds_the_layer_that_mxnet_gets_wrong(self) -> None:
        roots = mx.sym.sqrt(mx.sym.tanh(mx.sym.Variable("data")))
        hidden = mx.sym.Activation(roots, act_type="relu", name="act")  # It makes 0 of NaN.
        mx.sym.exp(hidden * 2).save(str(self.folder / "net-symbol.json"))
        mx.nd.save(str(self.folder / "net-0000.params"), {"arg:unused": mx.nd.ones(1)})
        report = self.compare(self.folder, "--shape", "1,3,4,4", status=1)
        self.assertEqual(report["first_diverging_layer"]["name"], "act")

    def test_a_training_checkpoint_needs_no_label(self) -> None:
        words = mx.sym.Embedding(mx.sym.Variable("data"), input_dim=9, output_dim=4, name="embed")
        label = mx.sym.Variable("softmax_label").reshape((-1,))  # MXNet cannot infer its shape.
        net = mx.sym.SoftmaxOutput(words.reshape((-1, 4)), label)
        weight = mx.nd.array(np.random.default_rng(0).random((9, 4)))
        mx.model.save_checkpoint(str(self.folder / "net"), 0, net, {"embed_weight": weight}, {})
        self.assertEqual(self.compare(self.folder)["outputs"][0]["shape"], [128, 4])

    def test_reads_what_mxnet_and_numpy_save(self) -> None:
        image = mx.nd.array(np.random.default_rng(0).random((1, 1, 8, 8)))
        mx.nd.save(str(self.folder / "in.nd"), [image])
        run = [OPREG, "run", DIGITS, "in.nd", "--repeat", "1", "--save", "out"]
        subprocess.run(list(map(str, run)), cwd=self.folder, capture_output=True, check=True)
        output = np.load(self.folder / "out0.npy")
        mx.nd.save(str(self.folder / "out.nd"), mx.nd.array(output))
        np.savez_compressed(self.folder / "out.npz", output[:, ::-1])
        self.compare(DIGITS, self.folder / "in.nd", against=self.folder / "out.nd")
        self.compare(DIGITS, self.folder / "in.nd", against=self.folder / "out.npz", status=1)
