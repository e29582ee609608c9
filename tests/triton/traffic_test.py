"""Cancellation, timeouts, shared memory, and models that come and go under traffic."""

import threading
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import tritonclient.grpc
from harness import PATIENCE, Refusal, WithRepository, floats, wait_for
from numpy.testing import assert_array_equal
from tritonclient.utils import shared_memory

ONE_AT_A_TIME = 'input { name: "x" dims: [1, -1] } instance_group { count: 1 kind: KIND_CPU }'
HOURS_OF_WORK = np.ones((1, 1 << 24), np.float32)


class Traffic(WithRepository):
    def test_cancelling_ends_the_run(self):
        models.slow(self.folder, ONE_AT_A_TIME)
        self.load()
        request = self.server.start(self.name, x=HOURS_OF_WORK)
        # The only instance is busy once a small request has to wait.
        small = self.wait_until_busy()
        request.call.cancel()
        self.assertEqual(small.result(PATIENCE).as_numpy("s9999_output").shape, (1, 2))
        self.assertEqual(self.server.counts(self.name)[3], 1)

    def wait_until_busy(self):
        while True:
            request = self.server.start(self.name, x=floats([1, 2]))
            try:
                request.result(1)
            except TimeoutError:
                return request

    def test_a_timeout_ends_the_run(self):
        models.slow(self.folder, ONE_AT_A_TIME)
        self.load()
        with self.assertRaisesRegex(Refusal, "UNAVAILABLE.*timeout has passed"):
            self.infer(x=HOURS_OF_WORK, options={"timeout": 50_000, "client_timeout": PATIENCE})
        patient = {"timeout": 2**63 - 1}
        self.assertEqual(self.infer(x=floats([1]), output="s9999_output", options=patient).size, 1)

    def unregister_shared_memory(self):
        """Triton refuses until the request is released, which is just after its answer."""
        try:
            self.server.grpc.unregister_system_shared_memory()
        except Refusal:
            return False
        return True

    def test_shared_memory_at_an_odd_address(self):
        models.scale(self.folder, 2)
        self.load()
        key = f"/opreg-test-{self.server.port}"
        region = shared_memory.create_shared_memory_region("region", key, 64)
        self.addCleanup(shared_memory.destroy_shared_memory_region, region)
        shared_memory.set_shared_memory_region(region, [floats([1, 2])], offset=1)
        self.server.grpc.register_system_shared_memory("region", key, 64)
        self.addCleanup(wait_for, self.unregister_shared_memory)

        x = tritonclient.grpc.InferInput("x", [1, 2], "FP32")
        y = tritonclient.grpc.InferRequestedOutput("y_output")
        x.set_shared_memory("region", 8, offset=1)
        y.set_shared_memory("region", 4, offset=32)
        self.assertRaisesRegex(Refusal, "8 bytes", self.server.grpc.infer, self.name, [x], "", [y])
        y.set_shared_memory("region", 8, offset=32)
        self.server.grpc.infer(self.name, [x], outputs=[y])
        result = shared_memory.get_contents_as_numpy(region, np.float32, [2], offset=32).copy()
        assert_array_equal(result, [2, 4])

    def test_loading_and_unloading(self):
        config = 'max_batch_size: 8 input { name: "x" dims: 2 }\n'
        models.scale(self.folder, 1, config)
        self.load()
        end, may_be_absent, factors = threading.Event(), threading.Event(), set()

        def client(number):
            while not end.is_set():
                try:
                    (answer,) = self.infer(x=floats([1, number]))
                except Refusal:
                    if not may_be_absent.is_set():
                        raise
                    continue
                self.assertEqual(answer[1], answer[0] * number)
                factors.add(answer[0])

        def swap(factor):
            groups = f"instance_group {{ count: {1 + factor % 3} kind: KIND_CPU }}"
            models.scale(self.folder, factor, config, epoch=factor)
            self.load()
            models.configure(self.folder, config + groups)  # Only the instances change.
            self.load()
            wait_for(lambda: factor in factors or any(c.done() for c in clients))

        with ThreadPoolExecutor(6) as pool:
            clients = [pool.submit(client, number) for number in range(6)]
            try:
                for factor in range(2, 8):
                    swap(factor)
                may_be_absent.set()
                for factor in range(8, 12):
                    self.server.grpc.unload_model(self.name)
                    swap(factor)
            finally:
                end.set()
            for finished in clients:
                finished.result()
        self.assertLessEqual(set(range(2, 12)), factors)
