"""DLPack's handover of GPU tensors, on the fake for CUDA. tests/cuda runs this."""

import ctypes
import os
import unittest
from ctypes import byref, c_size_t, c_void_p

from models import chain
from numpy.testing import assert_array_equal
from producers import CUDA, Producer

import opreg

GPU, BYTES = 1, c_size_t(8)
HOST_TO_DEVICE, DEVICE_TO_HOST, NON_BLOCKING = 1, 2, 1

cuda = ctypes.CDLL(os.environ["OPREG_TEST_CUDA"])
hold_work = cuda["_ZN9fake_cuda8HoldWorkEb"]  # Then work runs only when a thread waits for it.


class Unfinished(Producer):
    """The values (1, 2) reach the GPU only by work on the consumer's stream."""

    def __init__(self, *keywords):
        self.memory, self.pinned = c_void_p(), c_void_p()
        assert cuda.cudaSetDevice(GPU) == 0
        assert cuda.cudaMalloc(byref(self.memory), BYTES) == 0
        assert cuda.cudaHostAlloc(byref(self.pinned), BYTES, 0) == 0
        (ctypes.c_float * 2).from_address(self.pinned.value)[:] = 1, 2
        super().__init__(self.memory.value, 2, *keywords, device=(CUDA, GPU))

    def __dlpack__(self, **arguments):
        capsule = super().__dlpack__(**arguments)
        stream = c_void_p(arguments.get("stream"))
        assert cuda.cudaMemcpyAsync(self.memory, self.pinned, BYTES, HOST_TO_DEVICE, stream) == 0
        if not stream:
            assert cuda.cudaDeviceSynchronize() == 0
        return capsule


class Handover(unittest.TestCase):
    def setUp(self):
        self.model = chain("negative", devices=["gpu:0", f"gpu:{GPU}"])
        hold_work(True)
        self.addCleanup(hold_work, False)

    def test_a_run_waits_for_the_producers_work(self):
        for keywords in ("stream", "max_version"), ("stream",), ():
            source = Unfinished(keywords)
            assert_array_equal(self.model.run(source), [[-1, -2]])
            self.assertEqual(tuple(source.received), keywords)

    def test_pending_work_does_not_overwrite_an_output(self):
        target = Unfinished()
        self.model.run_into([3, 4], out=target)
        self.assertEqual(cuda.cudaDeviceSynchronize(), 0)
        finished = Producer(target.memory.value, 2, device=(CUDA, GPU))
        assert_array_equal(self.model.run(finished), [[3, 4]])

    def test_the_producers_and_the_run_share_the_callers_stream(self):
        source, target, stream = Unfinished(("stream",)), Unfinished(("stream",)), c_void_p()
        self.assertEqual(cuda.cudaStreamCreateWithFlags(byref(stream), NON_BLOCKING), 0)
        self.model.run_into(source, out=target, stream=stream.value)
        self.assertEqual(source.received, {"stream": stream.value})
        copy = target.pinned, target.memory, BYTES, DEVICE_TO_HOST, stream
        self.assertEqual(cuda.cudaMemcpyAsync(*copy), 0)
        self.assertEqual(cuda.cudaStreamSynchronize(stream), 0)
        self.assertEqual((ctypes.c_float * 2).from_address(target.pinned.value)[:], [-1, -2])

    def test_a_gpu_that_does_not_exist_is_named(self):
        source = Producer(None, 2, device=(CUDA, 9))
        self.assertRaisesRegex(opreg.Error, "GPU 9", self.model.run, source)
