"""What the back end makes of a model's folder and its config.pbtxt."""

import unittest

import models
import numpy as np
import tritonclient.grpc
import tritonclient.http
from harness import BUILD, Refusal, WithRepository, floats, tensors
from models import parameter
from numpy.testing import assert_allclose, assert_array_equal

ROWS = 'input { name: "x" dims: [-1, 2] }\n'
SEQUENCES = "sequence_batching { control_input { name: 'S' control { fp32_false_true: [0, 1] } } }"


class Completing(WithRepository):
    def test_a_config_needs_only_the_back_end(self):
        models.digits(self.folder, "")
        config = self.load()
        self.assertEqual(config["max_batch_size"], 32)
        self.assertIn("dynamic_batching", config)
        shapes = {"data": [-1, 1, -1, -1], "prob_output": [-1, 10]}
        self.assertEqual(self.server.shapes(self.name), shapes)

    def test_a_folder_that_is_named_for_the_back_end_needs_no_config(self):
        self.name += ".opreg"
        models.digits(self.repository / self.name)
        self.assertEqual(self.load()["output"][0]["dims"], [10])

    def test_every_protocol_gives_mxnets_answers(self):
        models.digits(self.folder, "max_batch_size: 360")
        self.load()
        pictures, answers = models.held_out()
        scores = self.infer(data=pictures, output="prob_output")
        assert_array_equal(scores.argmax(axis=1), answers)
        for is_binary in True, False:
            inputs = list(tensors(tritonclient.http, {"data": pictures}, binary_data=is_binary))
            wanted = tritonclient.http.InferRequestedOutput("prob_output", binary_data=is_binary)
            result = self.server.http.infer(self.name, inputs, outputs=[wanted])
            assert_array_equal(result.as_numpy("prob_output"), scores)

    def test_every_dtype(self):
        names = "BOOL UINT8 INT8 INT32 INT64 FP16 FP32 FP64"
        for name, dtype in zip(names.split(), "?Bbilefd"):
            config = f'max_batch_size: 4 input {{ name: "x" data_type: TYPE_{name} dims: 3 }}'
            models.unary(self.folder, "reverse", config, axis=1)
            self.assertIn("dynamic_batching", self.load())
            x = np.array([[0, 1, 100]]).astype(dtype)
            assert_array_equal(self.infer(x=x), x[:, ::-1], strict=True)

    def test_a_config_chooses_outputs_and_a_request_some_of_those(self):
        nodes = "x", ("a", "negative", [0], {}), ("b", "relu", [1], {}), ("c", "exp", [2], {})
        models.write(self.folder, *nodes, config=ROWS + 'output [{ name: "b" }, { name: "a" }]')
        self.load()
        self.assertEqual(set(self.server.shapes(self.name)), {"x", "a", "b"})
        x, options = floats([1, -2]), {"outputs": [tritonclient.grpc.InferRequestedOutput("a")]}
        assert_array_equal(self.infer(x=x, output="b"), [[0, 2]])
        assert_array_equal(self.infer(x=x, output="a", options=options), [[-1, 2]])
        self.assertIsNone(self.infer(x=x, output="b", options=options))

    def test_two_outputs_of_one_name_both_arrive(self):
        nodes = "x", ("y", "negative", [0], {}), ("y", "square", [0], {})
        models.write(self.folder, *nodes, config=ROWS)
        self.load()
        assert_array_equal(self.infer(x=floats([1, 2])), [[-1, -2]])
        assert_array_equal(self.infer(x=floats([1, 2]), output="y_output_1"), [[1, 4]])

    def test_an_input_that_is_never_read_is_not_asked_for(self):
        models.write(self.folder, "x", "target", ("y", "SoftmaxOutput", [0, 1], {}), config=ROWS)
        self.load()
        assert_allclose(self.infer(x=floats([3, 3])), [[0.5, 0.5]])

    def test_a_shape_that_depends_on_the_data(self):
        nodes = "x", "keep", ("y", "_contrib_boolean_mask", [0, 1], {})
        config = ROWS + 'input { name: "keep" dims: -1 } output { name: "y_output" dims: [-1, 2] }'
        models.write(self.folder, *nodes, config=config)
        self.load()
        x = floats([1, 2], [3, 4])
        assert_array_equal(self.infer(x=x, keep=floats(0, 1)), [[3, 4]])

    def test_versions_and_epochs(self):
        config = ROWS + "version_policy { all {} }"
        for version, epoch, factor in (1, 0, 2), (1, 7, 3), (2, 0, 5), (2, 1, 7):
            models.scale(self.folder, factor, config, version=version, epoch=epoch)

        def factors():
            self.load()
            x = floats([1, 1])
            return [self.infer(x=x, options={"model_version": v})[0, 0] for v in "12"]

        self.assertEqual(factors(), [3, 7])
        models.configure(self.folder, config + 'default_model_filename: "net-0000.params"')
        self.assertEqual(factors(), [2, 5])

    def test_a_bad_config_is_refused_with_its_cause(self):
        for config, cause in {
            "": "do not tell the shape of input 'x'",
            'input { name: "x" }': "do not tell the shape of input 'x'",
            'input { name: "z" dims: 2 }': "input 'z' is declared, but",
            'input { name: "x" dims: 2 data_type: TYPE_STRING }': "TYPE_STRING is not supported",
            ROWS + 'output { name: "z" }': "'z'",
            ROWS + 'output { name: "y" dims: [-1, 3] }': r"as \(\?,3\), but the model gives",
            ROWS + 'output { name: "y" data_type: TYPE_INT8 }': "int8, but the model gives float32",
            ROWS + parameter("threads", "-1"): "'threads' needs a whole number",
            ROWS + parameter("memory_limit", "1G"): "'memory_limit' needs a whole number",
            ROWS + parameter("precision", "half"): "needs float32, bfloat16 or float16",
            ROWS + parameter("allow_tf32", "1"): "needs true or false",
            ROWS + SEQUENCES: "keeps no state",
            ROWS + 'default_model_filename: "absent"': "no model at",
        }.items():
            with self.subTest(config):
                models.unary(self.folder, "relu", config)
                self.assertRaisesRegex(Refusal, cause, self.load)

    def test_a_model_that_can_take_no_request_is_refused_with_the_cause(self):
        image = 'input { name: "data" data_type: TYPE_UINT8 dims: [-1, 1, 8, 8] }'
        scores = 'output { name: "prob_output" data_type: TYPE_FP32 dims: [-1, 10] }'
        models.digits(self.folder)
        for config in image, image + scores:
            models.configure(self.folder, config)
            self.assertRaisesRegex(Refusal, "uint8 is expected", self.load)
        models.configure(self.folder, image.replace("8, 8", "-1, -1"))
        self.assertRaisesRegex(Refusal, "give all dims", self.load)

    def test_an_unknown_parameter_is_pointed_out(self):
        models.scale(self.folder, 2, ROWS + parameter("thread", 1) + parameter("threads", 1))
        self.load()
        self.assertIn("no parameter 'thread'", self.server.log())
        self.assertNotIn("no parameter 'threads'", self.server.log())

    def test_the_memory_limit(self):
        nodes = "x", ("a", "cumsum", [0], {"axis": "0"}), ("y", "sum", [1], {})
        models.write(self.folder, *nodes, config=ROWS + parameter("memory_limit", 1 << 20))
        self.load()
        with self.assertRaisesRegex(Refusal, "UNAVAILABLE.*the limit is 1048576"):
            self.infer(x=np.ones((1 << 18, 2), np.float32))
        assert_array_equal(self.infer(x=floats([1, 2])), [3])


class OnFakeGpus(WithRepository):
    """Triton sees no GPU here, but gives an instance of KIND_MODEL the devices that it wants."""

    @classmethod
    def setUpClass(cls):
        if not cls.variables()["OPREG_CUDA_MODULE"].exists():
            raise unittest.SkipTest("the fake needs CUDA's headers")
        super().setUpClass()

    @classmethod
    def variables(cls):
        return {"OPREG_CUDA_MODULE": BUILD / "tests/libopreg_cuda_on_fake.so"}

    def test_precision_reaches_the_device(self):
        nodes = "x", "w", ("y", "FullyConnected", [0, 1], {"num_hidden": "8", "no_bias": "True"})
        config = 'input { name: "x" dims: [-1, 8] } instance_group { kind: KIND_MODEL }\n'
        x = np.full((8, 8), 1 + 2**-12, np.float32)
        for extra, expected in ("", x), (parameter("precision", "float16"), x.round()):
            models.write(self.folder, *nodes, config=config + extra, w=np.eye(8))
            self.load()
            assert_array_equal(self.infer(x=x), expected)

    def test_instances_on_both_kinds_of_device(self):
        models.digits(self.folder, "instance_group [{ kind: KIND_MODEL }, { kind: KIND_CPU }]")
        self.assertIn("dynamic_batching", self.load())
        pictures, answers = models.held_out()
        futures = [self.server.start(self.name, data=picture[None]) for picture in pictures]
        scores = [future.result().as_numpy("prob_output") for future in futures]
        assert_array_equal(np.concatenate(scores).argmax(axis=1), answers)
