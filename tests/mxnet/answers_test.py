"""The programs give MXNet's answers, and each library reads the files that the other writes."""

import ctypes
import os
import pickle
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import mxnet as mx
import numpy as np
import programs
from numpy.testing import assert_allclose

HERE = Path(__file__).parent


def run_on_mxnet(*arguments):
    environment = {key: text for key, text in os.environ.items() if key != "MXNET_LIBRARY_PATH"}
    environment.update(MXNET_SUBGRAPH_BACKEND="NONE", MXNET_SUBGRAPH_VERBOSE="0")
    subprocess.run([sys.executable, "-B", *arguments], env=environment, cwd=HERE, check=True)


def load_and_run(folder):
    """The outputs of the models that the programs have saved in `folder`."""
    np.random.seed(0)
    yield programs.import_block(Path(folder), "gluon")(programs.draw(1, 3, 32, 32)).asnumpy()
    model = mx.mod.Module.load(f"{folder}/module", 0)
    model.bind([("data", (1, 3, 8, 8))], for_training=False)
    yield model.predict(programs.draw(1, 3, 8, 8)).asnumpy()
    control = mx.gluon.SymbolBlock.imports(f"{folder}/control-symbol.json", ["data"])
    yield control(programs.draw(4, 3)).asnumpy()
    yield from (array.asnumpy() for array in mx.nd.load(f"{folder}/list.nd"))


class Answers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        assert mx.runtime.Features().is_enabled("OPREG")
        cls.theirs = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.ours = cls.enterClassContext(tempfile.TemporaryDirectory())
        run_on_mxnet("programs.py", cls.theirs)
        cls.expected = pickle.loads(Path(cls.theirs, "results").read_bytes())

    def assert_same(self, actual, expected):
        self.assertEqual(len(actual), len(expected))
        for i, (ours, theirs) in enumerate(zip(actual, expected)):
            with self.subTest(result=i):
                if not isinstance(theirs, np.ndarray):
                    self.assertEqual(ours, theirs)
                    continue
                self.assertEqual((ours.shape, ours.dtype), (theirs.shape, theirs.dtype))
                # A pixel may be rounded the other way.
                error = 1 if theirs.dtype == np.uint8 else 1e-5 * np.abs(theirs * 1).max(initial=0)
                assert_allclose(ours.astype(float), theirs.astype(float), rtol=0, atol=error)

    def test_programs(self):
        for name in programs.PROGRAMS:
            with self.subTest(name):
                self.assert_same(programs.run(name, self.ours), self.expected[name])

    def test_files_go_both_ways(self):
        for name in "arrays", "module", "gluon_network", "control_flow":
            programs.run(name, self.ours)
        script = "import answers_test as t, numpy; numpy.savez({0!r}, *t.load_and_run({1!r}))"
        run_on_mxnet("-W", "ignore", "-c", script.format(f"{self.ours}/read", self.ours))
        with np.load(f"{self.ours}/read.npz") as read, self.assertWarns(UserWarning):
            self.assert_same(list(load_and_run(self.theirs)), list(read.values()))

    def test_every_operator_is_listed(self):
        """The package has a function for each in any case, which would silently do nothing."""
        missing = set(self.expected["operators"]) - set(mx.operator.get_all_registered_operators())
        missing = {name for name in missing if "backward" not in name}
        self.assertEqual(missing, {"_CustomFunction", "_NoGradient"})

    def test_every_function_is_exported(self):
        command = ["nm", "--dynamic", "--defined-only", self.expected["library"]]
        names = re.findall(r" T ((?:MX|NN)\w+)", subprocess.check_output(command, text=True))
        self.assertGreater(len(names), 250)
        ours = ctypes.CDLL(os.environ["MXNET_LIBRARY_PATH"])
        self.assertEqual([name for name in names if not hasattr(ours, name)], [])
