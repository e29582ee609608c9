"""examples/server, through NVIDIA's tritonclient. `./dev examples server` runs this."""

import unittest

import harness
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

DATATYPES = ("FP32", "FP64", "FP16", "UINT8", "INT8", "INT32", "INT64", "BOOL")


def inputs(name, array, datatype="FP32", binary=True):
    tensor = triton.InferInput(name, list(array.shape), datatype)
    return [tensor.set_data_from_numpy(array, binary_data=binary)]


class Triton(unittest.TestCase):
    def setUp(self):
        def fill(folder):
            harness.write_scale(folder, 1)
            harness.write_digits(folder)
            for datatype in DATATYPES:
                harness.write_echo(folder, datatype)

        self.server = self.enterContext(harness.Server(fill, "--max-request-mib", "1"))
        address = f"127.0.0.1:{self.server.port}"
        self.client = self.enterContext(triton.InferenceServerClient(address, concurrency=8))

    def test_health_and_metadata(self):
        self.assertTrue(self.client.is_server_live() and self.client.is_server_ready())
        self.assertEqual(self.client.get_server_metadata()["name"], "opreg")
        self.assertTrue(self.client.is_model_ready("digits", "1"))
        self.assertEqual(
            self.client.get_model_metadata("digits")["inputs"][0]["shape"], [-1, 1, 8, 8]
        )
        self.client.unload_model("digits")
        self.assertFalse(self.client.is_model_ready("digits"))
        states = {
            entry["name"]: entry["state"] for entry in self.client.get_model_repository_index()
        }
        self.assertEqual((states["digits"], states["scale"]), ("UNAVAILABLE", "READY"))

    def test_gives_mxnets_answers_in_every_encoding(self):
        images, _, answers = (np.array(array, np.float32) for array in harness.read_held_out())
        name = self.client.get_model_metadata("digits")["outputs"][0]["name"]
        results = []
        for binary in (True, False):
            for compression in (None, "gzip", "deflate"):
                result = self.client.infer(
                    "digits",
                    inputs("data", images.reshape(-1, 1, 8, 8), binary=binary),
                    outputs=[triton.InferRequestedOutput(name, binary_data=binary)],
                    request_compression_algorithm=compression,
                    response_compression_algorithm=compression,
                )
                results.append(result.as_numpy(name))
                np.testing.assert_array_equal(results[-1], results[0])
        np.testing.assert_array_equal(results[0].argmax(axis=1), answers)

    def test_every_datatype(self):
        for datatype in DATATYPES:
            array = np.array([0, 1, 100]).astype(triton_to_np_dtype(datatype))
            result = self.client.infer(f"echo_{datatype}", inputs("x", array, datatype))
            np.testing.assert_array_equal(
                result.as_numpy("flipped_output"), array[::-1], strict=True
            )

    def test_errors_reach_the_caller(self):
        with self.assertRaisesRegex(InferenceServerException, r"\[400\].*'z'"):
            self.client.infer("scale", inputs("z", np.ones(2, np.float32)))
        with self.assertRaisesRegex(InferenceServerException, r"\[413\].*limit of 1048576"):
            self.client.infer("scale", inputs("x", np.ones(3 << 20, np.float32)))
        result = self.client.infer("scale", inputs("x", np.ones(2, np.float32)))
        self.assertEqual(result.as_numpy("y_output").tolist(), [1, 1])

    def test_a_swap_among_requests_in_flight(self):
        x = np.arange(1000, dtype=np.float32)
        for newest in range(2, 12):
            # Each holds one of the client's connections until its result is read.
            pending = [self.client.async_infer("scale", inputs("x", x)) for _ in range(4)]
            harness.write_scale(self.server.folder, newest, epoch=newest)
            self.client.load_model("scale")
            results = [request.get_result() for request in pending]
            for result in [*results, self.client.infer("scale", inputs("x", x))]:
                version = int(result.get_response()["model_version"])
                np.testing.assert_array_equal(result.as_numpy("y_output"), x * version)
            self.assertEqual(version, newest)
