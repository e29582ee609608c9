import gc
import sys
import unittest

import numpy as np
from models import Foreign, chain
from numpy.testing import assert_array_equal
from producers import IS_COPIED, READ_ONLY, Producer

import opreg


class DLPack(unittest.TestCase):
    def setUp(self):
        self.model = chain("negative")
        self.x, self.y = np.array([1, 2], np.float32), np.zeros(2, np.float32)

    def over(self, array, *keywords):
        return Producer(array.ctypes.data, array.size, *keywords)

    def test_producers_of_every_age_are_asked_for_all_that_they_know(self):
        for keywords, expected in {
            ("stream", "max_version"): {"max_version": (1, 0)},
            ("stream",): {},  # The host has none.
            (): {},
        }.items():
            self.y[:] = 0
            source, target = self.over(self.x, keywords), self.over(self.y, keywords)
            self.model.run_into(source, out=target)
            assert_array_equal(self.y, -self.x)
            self.assertEqual((source.received, target.received), (expected, expected))

    def test_what_is_read_only_or_a_copy_can_be_an_input_but_no_output(self):
        for flags, message in (READ_ONLY, "is read-only"), (IS_COPIED, "a copy"):
            source, target = self.over(self.x), self.over(self.y)
            source.flags = target.flags = flags
            assert_array_equal(self.model.run(source), [-self.x])
            self.assertRaisesRegex(opreg.Error, message, self.model.run_into, self.x, out=target)
            assert_array_equal(self.y, 0)

    @unittest.skipIf(np.lib.NumpyVersion(np.__version__) < "2.1.0", "needs NumPy 2.1")
    def test_numpys_read_only_flag(self):
        self.x.flags.writeable = self.y.flags.writeable = False
        assert_array_equal(self.model.run(Foreign(self.x)), [-self.x])
        with self.assertRaisesRegex(opreg.Error, "is read-only"):
            self.model.run_into(self.x, out=Foreign(self.y))

    def test_only_a_later_minor_version_is_accepted(self):
        source = self.over(self.x)
        source.version = (1, 9)
        assert_array_equal(self.model.run(source), [-self.x])
        source.version = (2, 0)
        self.assertRaisesRegex(opreg.Error, "'data' is in DLPack 2.0", self.model.run, source)

    def test_a_producers_failure_is_reported(self):
        def fail(kind):
            def export(**_):
                raise kind("of the producer")

            return export

        source = Foreign(self.x)
        for kind in BufferError, TypeError:
            source.__dlpack__ = fail(kind)
            self.assertRaisesRegex(kind, "of the producer", self.model.run, source)
        source.__dlpack__ = lambda **_: None
        self.assertRaisesRegex(opreg.Error, "no unused DLPack capsule", self.model.run, source)

    def test_a_tensor_is_released_once_whether_or_not_the_run_succeeds(self):
        integers = np.ones(2, np.int32)
        before = sys.getrefcount(self.x), sys.getrefcount(integers)
        self.model.run(Foreign(self.x))
        self.assertRaises(opreg.Error, self.model.run, Foreign(integers))
        gc.collect()
        after = sys.getrefcount(self.x), sys.getrefcount(integers)
        self.assertEqual(after, before)

    def test_an_output_is_exported_without_a_copy_and_outlives_its_array(self):
        (output,) = self.model.run(self.x)
        address, exported = output.ctypes.data, np.from_dlpack(output)
        del output, self.model
        gc.collect()
        self.assertEqual((exported.ctypes.data, exported.tolist()), (address, [-1, -2]))
