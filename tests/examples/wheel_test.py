"""The wheel as a new user meets it: in a fresh environment outside the checkout, with no compiler.

`./dev examples wheel` runs it.
"""

import contextlib
import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CONDA = ROOT / "build/conda"
PHOTOS = Path(importlib.util.find_spec("skimage").origin).parent / "data"
ESPRESSO = 967

ON_MXNET = """
import sys, mxnet as mx, numpy
picture = mx.image.imresize(mx.image.imread(sys.argv[1]), 224, 224).astype("float32") / 255
picture = (picture - mx.nd.array([0.485, 0.456, 0.406])) / mx.nd.array([0.229, 0.224, 0.225])
batch = picture.transpose((2, 0, 1)).expand_dims(0)
numpy.save("batch.npy", batch.asnumpy())
net = mx.gluon.SymbolBlock.imports("resnet/model-symbol.json", "data", "resnet/model-0000.params")
print("OPREG" in mx.runtime.Features(), net(batch).asnumpy().argmax())
"""

# An error that crosses from the codecs, through libopreg and the shim, to Python.
SHARES_ONE_LIBRARY = """
import {}
try:
    mxnet.image.imdecode(b"no picture")
except mxnet.MXNetError as error:
    print("no JPEG" in str(error), end=" ")
print(len({{line.split()[-1] for line in open("/proc/self/maps") if "/libopreg.so" in line}}))
"""

BESIDE_OPENVINO = """
import {}, numpy, openvino.opset13 as ops
data = ops.parameter([512, 512], numpy.float32)
square = openvino.Model([ops.matmul(data, data, False, False)], [data])
assert openvino.compile_model(square, "CPU")(numpy.ones((512, 512), "f"))[0].min() == 512
assert opreg.Model("resnet").run(numpy.ones((1, 3, 224, 224), "f"))[0].shape == (1, 1000)
files = {{line.split("/site-packages/")[-1] for line in open("/proc/self/maps")}}
print(*sorted(file.split("/")[0] for file in files if "tbb.so" in file))
"""


def free_ports(count):
    """The first of so many in a row."""
    for first in range(20000, 30000, count):
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            for port in range(first, first + count):
                sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first
    raise AssertionError("no ports are free")


class Wheel(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="opreg-")
        cls.addClassCleanup(folder.cleanup)
        cls.home = Path(folder.name).resolve()
        (wheel,) = (ROOT / "build/wheel").glob("opreg-*-manylinux_2_28_x86_64.whl")
        install = [cls.home / "env/bin/pip", "install", "--quiet", "--only-binary=:all:"]
        for command in (
            [sys.executable, "-m", "venv", cls.home / "env"],
            [*install, wheel, "mxnet==1.9.1", "numpy==1.23.5"],
            [*install, "--no-deps", "nvidia-pytriton==0.7.0", "openvino"],
            [sys.executable, ROOT / "examples/huggingface/convert_resnet.py", cls.home / "resnet"],
        ):
            subprocess.run(command, check=True)
        (cls.site,) = cls.home.glob("env/lib/python*/site-packages")
        cls.photo = shutil.copy(PHOTOS / "coffee.png", cls.home)
        cls.as_user = {"cwd": cls.home, "env": {"PATH": f"{cls.home}/env/bin"}, "text": True}

    def output_of(self, *command):
        done = subprocess.run(command, capture_output=True, timeout=600, **self.as_user)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_it_classifies_a_photograph(self):
        self.assertIn(
            "espresso", self.output_of("opreg", "run", "resnet", self.photo, "--top", "1")
        )

    def test_a_program_for_mxnet_runs_on_it(self):
        program = "python", "-c", ON_MXNET, self.photo
        self.assertEqual(self.output_of(*program), f"False {ESPRESSO}\n")
        self.assertEqual(self.output_of("opreg", "exec", "--", *program), f"True {ESPRESSO}\n")

    def test_the_package_and_the_shim_share_one_library(self):
        for order in "opreg, mxnet", "mxnet, opreg":
            program = "python", "-c", SHARES_ONE_LIBRARY.format(order)
            self.assertEqual(self.output_of("opreg", "exec", *program), "True 1\n")

    def test_it_agrees_with_mxnet(self):
        libmxnet = self.site / "mxnet/libmxnet.so"
        self.output_of("opreg", "compare", "resnet", self.photo, "--against", libmxnet)

    def test_it_serves_through_triton(self):
        self.output_of("python", "-c", ON_MXNET, self.photo)
        batch = np.load(self.home / "batch.npy")
        data = {"name": "data", "datatype": "FP32", "shape": batch.shape, "data": batch.tolist()}
        port = free_ports(3)
        command = "opreg", "serve", "resnet", "--name", "resnet", "--port", str(port)
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, **self.as_user)
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{port}/v2/models/resnet"
        for _ in range(600):
            self.assertIsNone(server.poll())
            with contextlib.suppress(OSError), client.open(f"{url}/ready"):
                break
            time.sleep(0.1)
        with client.open(f"{url}/infer", json.dumps({"inputs": [data]}).encode()) as reply:
            self.assertEqual(np.argmax(json.load(reply)["outputs"][0]["data"]), ESPRESSO)

    def test_openvino_keeps_its_own_onetbb(self):
        for order in "opreg, openvino", "openvino, opreg":
            for start in (), ("opreg", "exec"):
                program = "python", "-c", BESIDE_OPENVINO.format(order)
                self.assertEqual(self.output_of(*start, *program), "openvino opreg\n")

    def test_it_runs_on_the_oldest_glibc_and_libstdcxx(self):
        glibc = CONDA / "wheel/x86_64-conda-linux-gnu/sysroot/lib64"
        path = f"{glibc}:{CONDA}/oldest/lib"
        loader = glibc / "ld-2.28.so", "--inhibit-cache", "--library-path", path
        opreg = self.site / "opreg/bin/opreg"
        self.assertNotRegex(self.output_of(*loader, "--list", opreg), "=> (/usr)?/lib")
        self.assertIn("espresso", self.output_of(*loader, opreg, "run", "resnet", self.photo))

        shim, threads = self.site / "opreg/lib/opreg/mxnet", self.home / "threads"
        compiler = CONDA / "wheel/bin/x86_64-conda-linux-gnu-gcc"
        flags = f"-I{shim}/include", f"-L{shim}/lib", "-lmxnet", "-pthread", "-o", threads
        flags += (f"-Wl,-rpath-link,{CONDA}/oldest/lib",)
        subprocess.run([compiler, ROOT / "examples/threads/threads.c", *flags], check=True)
        names = "digits-symbol.json", "digits-0020.params", "held_out.nd"
        on_shim = *loader[:-1], f"{path}:{shim}/lib", "--inhibit-rpath", "", threads
        answer = self.output_of(*on_shim, *(ROOT / "demo/data" / name for name in names))
        self.assertEqual(answer, "359 of 360 digits are right\n")

    def test_it_keeps_the_promises_about_threads_fork_and_exit(self):
        # Its oneTBB is not the one that the other tests have.
        host = ROOT / "build/release/tests/host/host"
        usage = subprocess.run([host], capture_output=True, text=True).stdout
        scenarios = [line.strip() for line in usage.splitlines() if line.startswith("  ")]
        self.assertIn("ColdStartFromSixteenThreads", scenarios)
        shim = self.site / "opreg/lib/opreg/mxnet/lib/libmxnet.so"
        variables = {**os.environ, "OPREG_TEST_LIBRARY": str(shim)}
        variables["OPREG_TEST_LIBMXNET"] = str(self.site / "mxnet/libmxnet.so")
        for name in scenarios:
            done = subprocess.run([host, name, "1"], env=variables, capture_output=True, text=True)
            with self.subTest(name):
                log = done.stdout + done.stderr
                self.assertTrue(done.returncode == 0 or "SKIPPED: " in log, log)
