"""Requests run as one where that gives each the answer that it would get alone."""

import models
import numpy as np
from harness import Refusal, WithRepository, floats
from numpy.testing import assert_allclose, assert_array_equal

# Triton then waits until it has four rows.
WAITING = "dynamic_batching { max_queue_delay_microseconds: 100000000 preferred_batch_size: 4 }\n"
BATCHED = "max_batch_size: 4\n" + WAITING
PAIRS = BATCHED + 'input { name: "x" dims: 2 }\n'
OPEN = 'dynamic_batching {} input { name: "x" dims: [-1, 2] }'


class Batching(WithRepository):
    options = ("--max-batch-size", "4")

    def start(self, *arrays):
        return [self.server.start(self.name, x=array) for array in arrays]

    def together(self, *arrays):
        return [future.result().as_numpy("y_output") for future in self.start(*arrays)]

    def test_requests_run_as_one_and_are_counted(self):
        models.scale(self.folder, 3, PAIRS)
        self.load()
        arrays = floats([1, 2]), floats([3, 4], [5, 6]), floats([7, 8])
        for array, answer in zip(arrays, self.together(*arrays)):
            assert_array_equal(answer, 3 * array)
        self.assertEqual(self.server.counts(self.name), (1, 4, 3, 0))

    def test_each_input_is_joined_with_its_namesakes(self):
        config = PAIRS + 'input { name: "z" dims: 2 }'
        models.write(self.folder, "x", "z", ("y", "elemwise_sub", [0, 1], {}), config=config)
        self.load()
        a, b = floats([9, 8], [7, 6]), floats([1, 2], [3, 4])
        futures = self.server.start(self.name, x=a, z=b), self.server.start(self.name, z=a, x=b)
        assert_array_equal([f.result().as_numpy("y_output") for f in futures], [a - b, b - a])
        self.assertEqual(self.server.counts(self.name), (1, 4, 2, 0))

    def test_requests_of_other_shapes_run_apart(self):
        config = BATCHED + 'input { name: "x" dims: -1 allow_ragged_batch: true }'
        models.scale(self.folder, 2, config)
        self.load()
        arrays = floats([1]), floats([2, 3]), floats([4]), floats([5, 6])
        for array, answer in zip(arrays, self.together(*arrays)):
            assert_array_equal(answer, 2 * array)
        self.assertEqual(self.server.counts(self.name), (2, 4, 4, 0))

    def test_a_bad_request_fails_alone(self):
        take = "y", "take", [0, 1], {"mode": "raise"}
        models.write(self.folder, "w", "x", take, config=PAIRS, w=np.arange(20) * 10)
        self.load()
        good, bad, other = self.start(floats([1, 2]), floats([3, 99]), floats([4, 5], [6, 7]))
        self.assertRaisesRegex(Refusal, "INVALID_ARGUMENT.*99", bad.result)
        assert_array_equal(good.result().as_numpy("y_output"), [[10, 20]])
        assert_array_equal(other.result().as_numpy("y_output"), [[40, 50], [60, 70]])
        self.assertEqual(self.server.counts(self.name), (2, 3, 2, 1))

    def test_one_number_for_each_row(self):
        models.unary(self.folder, "sum", PAIRS, axis=1)
        self.load()
        answers = self.together(floats([1, 2], [3, 4]), floats([5, 6], [7, 8]))
        assert_array_equal(answers, [[[3], [7]], [[11], [15]]])
        self.assertEqual(self.server.counts(self.name), (1, 4, 2, 0))

    def test_a_model_is_batched_only_if_its_rows_are_independent(self):
        for op, attrs, reason in [
            ("softmax", {"axis": 1}, None),
            ("sum", {}, "has no batch axis"),
            ("sum", {"axis": 0, "keepdims": True}, "has no batch axis"),
            ("transpose", {}, "has no batch axis"),
            ("softmax", {"axis": 0}, "depends on the other rows"),
            ("cumsum", {"axis": 0}, "depends on the other rows"),
            ("sort", {"axis": 0}, "depends on the other rows"),
            ("reverse", {"axis": 0}, "depends on the other rows"),
            ("_contrib_arange_like", {}, "differs between a batch and a single row"),
            ("zeros_like", {}, "was the same for all the data"),
        ]:
            with self.subTest(op=op, attrs=attrs):
                models.unary(self.folder, op, OPEN, **attrs)
                known = len(self.server.log())
                self.assertEqual(self.load()["max_batch_size"], 0 if reason else 4)
                if reason:
                    self.assertRegex(self.server.log()[known:], f"because output '.*' {reason}")

    def test_a_config_cannot_make_clients_see_each_others_data(self):
        models.unary(self.folder, "softmax", PAIRS, axis=0)
        self.load()
        answers = self.together(floats([1, 2]), floats([3, 4], [3, 4]), floats([5, 6]))
        assert_allclose(np.concatenate(answers), [[1, 1], [0.5, 0.5], [0.5, 0.5], [1, 1]])
        self.assertEqual(self.server.counts(self.name), (3, 4, 3, 0))

    def test_an_index_into_the_rows_stays_within_its_request(self):
        nodes = "x", "i", ("y", "take", [0, 1], {"mode": "raise"})
        models.write(self.folder, *nodes, config=PAIRS + 'input { name: "i" dims: 1 }')
        self.load()
        arrays, first = [np.full((2, 2), n, np.float32) for n in (11, 22)], floats([0], [0])
        futures = [self.server.start(self.name, x=x, i=first) for x in arrays]
        assert_array_equal([f.result().as_numpy("y_output")[:, 0] for f in futures], arrays)

    def test_ranges_that_int8_finds_in_each_run_mix_the_rows(self):
        table = "e", "Embedding", [0, 1], {"input_dim": "50", "output_dim": "4"}
        quantize = "q", "_contrib_quantize_v2", [2], {"out_type": "int8"}
        back = "y", "_contrib_dequantize", [3, (3, 1), (3, 2)], {}
        config = 'dynamic_batching {} input { name: "x" dims: [-1, 16] }'
        for seed in range(20):
            weights = np.random.default_rng(seed).uniform(-1, 1, (50, 4))
            models.write(self.folder, "x", "w", table, quantize, back, config=config, w=weights)
            self.assertEqual(self.load()["max_batch_size"], 0)

    def test_a_reshape_keeps_whole_dims_as_they_are(self):
        shapes = "dims: [-1, 4] reshape { shape: [-1, 2, 2] }"
        models.scale(self.folder, 2, f'dynamic_batching {{}} input {{ name: "x" {shapes} }}')
        self.load()
        assert_array_equal(self.infer(x=floats([1, 2, 3, 4])), [[[2, 4], [6, 8]]])

    def test_outputs_without_a_batch_axis_arrive_whole(self):
        models.unary(self.folder, "transpose", PAIRS)
        self.load()
        arrays = floats([1, 2]), floats([3, 4], [5, 6], [7, 8])
        for array, answer in zip(arrays, self.together(*arrays)):
            assert_array_equal(answer, array.T)
        models.unary(self.folder, "sum", PAIRS, axis=0)
        self.load()
        assert_array_equal(self.together(*arrays), [[1, 2], [15, 18]])

    def test_a_config_may_vouch_for_what_the_trial_leaves_open(self):
        models.unary(self.folder, "_greater_scalar", PAIRS, scalar=100)
        self.load()
        answers = self.together(floats([1, 200], [1, 1]), floats([300, 4], [1, 1]))
        assert_array_equal(answers, [[[0, 1], [0, 0]], [[1, 0], [0, 0]]])
        self.assertEqual(self.server.counts(self.name), (1, 4, 2, 0))

    def test_a_cpu_joins_only_as_much_as_pays_unless_the_config_sets_the_size(self):
        # A row is 2.1 GFLOP.
        nodes = "x", "w", ("y", "dot", [0, 1], {})
        x = np.ones((1, 1024, 1024), np.float32)
        waiting = "dynamic_batching { max_queue_delay_microseconds: 100000000 }"
        for config, runs in {
            BATCHED + 'input { name: "x" dims: [1024, 1024] }': 1,
            waiting + 'input { name: "x" dims: [-1, 1024, 1024] }': 2,
        }.items():
            models.write(self.folder, *nodes, config=config, w=np.eye(1024))
            self.load()
            assert_array_equal(self.together(x, 2 * x, 3 * x, 4 * x), [x, 2 * x, 3 * x, 4 * x])
            self.assertEqual(self.server.counts(self.name), (runs, 4, 4, 0))

    def test_whole_dims_turn_batching_off(self):
        models.scale(self.folder, 2)
        self.assertEqual(self.load()["max_batch_size"], 0)
        x = np.ones((100, 2), np.float32)
        assert_array_equal(self.infer(x=x), 2 * x)
