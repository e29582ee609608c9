"""A plug-in from this build."""

import os
import unittest

from models import chain
from numpy.testing import assert_array_equal

import opreg


class Plugins(unittest.TestCase):
    def test_it_supplies_its_operator(self):
        with self.assertRaisesRegex(opreg.Error, "example_softshrink"):
            chain("example_softshrink")
        opreg.load_plugin(os.environ["OPREG_TEST_PLUGIN"])
        model = chain(("example_softshrink", {"threshold": "1"}))
        assert_array_equal(model.run([-3.0, 0.5, 2.0])[0], [-2, 0, 1])

    def test_a_missing_one_is_named(self):
        with self.assertRaisesRegex(opreg.Error, "plug-in 'absent.so'"):
            opreg.load_plugin("absent.so")


if __name__ == "__main__":
    unittest.main()
