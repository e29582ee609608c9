"""`opreg serve`."""

import os
import shutil
import subprocess
import tempfile
import unittest
import urllib.request
from pathlib import Path

import models
import numpy as np
from harness import BUILD, PATIENCE, Refusal, Server, floats, free_ports, wait_for
from models import DEMO
from numpy.testing import assert_array_equal


def listening(pid):
    """The addresses on which a process listens, as the kernel writes them."""
    sockets = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    lines = [
        line.split()
        for table in Path(f"/proc/{pid}/net").glob("tcp*")
        for line in table.read_text().splitlines()
    ]
    return [line[1] for line in lines if line[3] == "0A" and f"socket:[{line[9]}]" in sockets]


class Command(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def refusal(self, *arguments, **variables):
        command = [shutil.which("opreg"), "serve", "--port", str(free_ports()), *arguments]
        result = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE
        )
        self.assertNotEqual(result.returncode, 0)
        return result.stdout + result.stderr

    def test_a_model_is_served_on_loopback_with_metrics_and_leaves_nothing(self):
        with Server(DEMO, TMPDIR=self.folder) as server:
            pictures, answers = models.held_out()
            scores = server.infer("digits", data=pictures[:32], output="prob_output")
            assert_array_equal(scores.argmax(axis=1), answers[:32])
            with urllib.request.urlopen(f"http://127.0.0.1:{server.port + 2}/metrics") as page:
                self.assertIn(b'nv_inference_count{model="digits",version="1"} 32', page.read())
            loopback = "0100007F", "0000000000000000FFFF00000100007F"
            addresses = [text.split(":") for text in listening(server.process.pid)]
            self.assertEqual([host in loopback for host, _ in addresses], [True] * 3)
            self.assertTrue(any(self.folder.iterdir()))
        wait_for(lambda: not any(self.folder.iterdir()))
        self.assertTrue((DEMO / "digits-symbol.json").exists())

    def test_a_models_folder_is_no_repository_whatever_else_it_has(self):
        folder = self.folder / "my digits/7"
        (folder / "samples/0").mkdir(parents=True)
        for name in "symbol.json", "0020.params":
            shutil.copy(DEMO / f"digits-{name}", folder / f"model-{name}")
        with Server(folder) as server:
            self.assertTrue(server.http.is_model_ready("my_digits"))

    def test_options_become_the_config(self):
        name = 'x" } \\ é'
        nodes = name, "w", ("y", "broadcast_mul", [0, 1], {}), ("z", "negative", [2], {})
        for epoch, factor in (1, 2), (2, 3):
            models.write(self.folder / "net", *nodes, epoch=epoch, w=[factor])
        options = "--name twice --epoch 1 --shape=-1,2 --dtype float64 --output y --instances 3"
        more = "--threads 1 --precision bfloat16 --max-batch-size 5 --memory-limit 2"
        with Server(self.folder / "net/1", *options.split(), *more.split()) as server:
            config = server.http.get_model_config("twice")
            self.assertEqual(config["max_batch_size"], 5)
            self.assertEqual(config["instance_group"][0]["count"], 3)
            self.assertEqual(config["parameters"]["threads"]["string_value"], "1")
            self.assertEqual(config["parameters"]["precision"]["string_value"], "bfloat16")
            self.assertEqual(config["parameters"]["memory_limit"]["string_value"], str(2 << 20))
            answer = server.infer("twice", "y", **{name: np.array([[1.0, 2.0]])})
            assert_array_equal(answer, [[2, 4]])

    def test_a_whole_config_needs_no_completing(self):
        tensor = "{ name: '%s' data_type: TYPE_FP32 dims: [-1, 2] }"
        models.scale(self.folder / "scale", 2, f"input {tensor % 'x'} output {tensor % 'y'}")
        with Server(self.folder, "--", "--disable-auto-complete-config") as server:
            assert_array_equal(server.infer("scale", "y", x=floats([1, 2])), [[2, 4]])

    def test_bad_files_leave_the_loaded_model_in_place(self):
        models.scale(self.folder / "scale", 2)
        server = Server(self.folder, "--", "--model-control-mode=explicit", "--load-model=*")
        self.addCleanup(server.kill)  # Triton would wait for the failed model until its timeout.
        (self.folder / "scale/1/net-0001.params").write_bytes(models.pack({"w": [3]})[:-20])
        self.assertRaisesRegex(Refusal, "parameter file", server.grpc.load_model, "scale")
        assert_array_equal(server.infer("scale", x=floats([1, 2])), [[2, 4]])

    def test_refusals_name_the_cause(self):
        models.scale(self.folder / "scale", 2)
        model = self.folder / "scale/1"
        self.assertIn("give it as --shape x=EXTENTS", self.refusal(model))
        self.assertIn("--shape needs positive integers", self.refusal(model, "--shape", "x=0,2"))
        self.assertIn("cannot name a model", self.refusal(DEMO, "--name", "../other"))
        self.assertIn("belong in its config.pbtxt", self.refusal(self.folder, "--threads", "1"))
        self.assertIn("serve the folder above it", self.refusal(self.folder / "scale"))
        self.assertIn("no model at", self.refusal(self.folder / "absent"))
        self.assertIn("no tritonserver on the PATH", self.refusal(DEMO, PATH=str(self.folder)))

    def test_an_old_server_is_refused(self):
        text = self.refusal(DEMO, LD_PRELOAD=str(BUILD / "tests/libold_triton.so"))
        self.assertIn("or a later 1.x, but this server has 1.10", text)
