"""Operators that are written in Python, and plug-ins."""

import gc
import json
import subprocess
import sys
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from models import chain
from numpy.testing import assert_array_equal

import opreg

X = np.array([[-2, 0.25], [1, 3]], np.float32)


def custom(op_type, **attributes):
    return "Custom", {"op_type": op_type, **attributes}


class Scale(opreg.Operator):
    def __init__(self, by):
        self.by = float(by)

    def forward(self, x):
        return x * self.by


class Compare(opreg.Operator):
    inputs, outputs = ("a", "b"), ("count", "is_greater")

    def infer_shapes(self, a, _b):
        return [(), a]

    def infer_dtypes(self, *_):
        return ["int64", bool]

    def forward(self, a, b):
        return (a > b).sum(), a > b


class PythonOperators(unittest.TestCase):
    def test_one_runs_between_other_steps_from_many_threads(self):
        opreg.register_operator("scale", Scale)
        model = chain("negative", custom("scale", by="3"), "relu")
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda n: model.run(np.tile(X, (n, 1)))[0], range(1, 40)))
        for n, result in enumerate(results, 1):
            assert_array_equal(result, np.tile(np.maximum(-3 * X, 0), (n, 1)))

    def test_it_has_its_own_shapes_and_dtypes(self):
        opreg.register_operator("compare-two", Compare)
        nodes = [{"op": "null", "name": name, "inputs": []} for name in "ab"]
        attrs = {"op_type": "compare-two"}
        nodes.append({"op": "Custom", "name": "c", "attrs": attrs, "inputs": [[0, 0], [1, 0]]})
        model = opreg.Model(symbol=json.dumps({"nodes": nodes, "heads": [[2, 0], [2, 1]]}))
        self.assertEqual([output.name for output in model.outputs], ["c_count", "c_is_greater"])
        count, is_greater = model.run(X, np.zeros_like(X))
        self.assertEqual((count.shape, count.dtype, count), ((), np.int64, 3))
        assert_array_equal(is_greater, X > 0)

    def test_the_latest_serves_later_models_only(self):
        opreg.register_operator("versioned", lambda: Scale(2))
        first = chain(custom("versioned"))
        opreg.register_operator("versioned", lambda: Scale(5))
        assert_array_equal(chain(custom("versioned")).run(X)[0], 5 * X)
        assert_array_equal(first.run(X)[0], 2 * X)

    def test_an_exception_becomes_an_error_and_the_model_stays_usable(self):
        class Picky(opreg.Operator):
            def forward(self, x):
                if x.min() < 0:
                    raise ValueError("it is negative")
                return x if x.size < 5 else x[1:]

        opreg.register_operator("picky", Picky)
        model = chain(custom("picky"))
        with self.assertRaisesRegex(opreg.Error, "(?s)'step0'.*ValueError: it is negative"):
            model.run(X)
        with self.assertRaisesRegex(opreg.Error, r"gave shape \(4,\), but inferred \(5,\)"):
            model.run(np.ones(5, np.float32))
        assert_array_equal(model.run(abs(X))[0], abs(X))
        with self.assertRaisesRegex(opreg.Error, "(?s)constructor of 'picky'.*TypeError"):
            chain(custom("picky", unknown="1"))

    def test_instances_do_not_pile_up(self):
        alive = weakref.WeakSet()

        def make(by):
            alive.add(operator := Scale(by))
            return operator

        opreg.register_operator("counted", make)
        for by in range(100):
            assert_array_equal(chain(custom("counted", by=str(by))).run(X)[0], by * X)
        gc.collect()
        self.assertLess(len(alive), 20)  # A few idle models are kept.

    def test_python_may_end_while_threads_are_in_one(self):
        story = """if True:
            import threading, operators_test as t
            t.opreg.register_operator("scale", t.Scale)
            started = threading.Barrier(4)
            def serve(by):
                started.wait()
                while True:
                    by += 3
                    t.chain(t.custom("scale", by=str(by))).run(t.X)
            for by in range(3):
                threading.Thread(target=serve, args=[by], daemon=True).start()
            started.wait()
            threading.Event().wait(0.05)
        """
        for _ in range(5):
            ended = subprocess.run([sys.executable, "-Bc", story], capture_output=True, check=False)
            self.assertEqual((ended.returncode, ended.stderr), (0, b""))


if __name__ == "__main__":
    unittest.main()
