import io
import struct
import unittest

import numpy as np
from models import DEMO
from numpy.testing import assert_array_equal

import opreg

VERSION_2, NUMPY_MODE = 0xF993FAC9, 0xF993FACA


def array(shape, code, elements, magic=VERSION_2):
    return struct.pack(f"<Iii{len(shape)}q3i", magic, 0, len(shape), *shape, 1, 0, code) + elements


def file(*arrays):
    return struct.pack("<3Q", 0x112, 0, len(arrays)) + b"".join(arrays) + struct.pack("<Q", 0)


class LoadArrays(unittest.TestCase):
    def test_a_file_with_names_gives_a_dict(self):
        path = DEMO / "held_out.nd"
        for source in path, str(path), path.read_bytes(), bytearray(path.read_bytes()):
            arrays = opreg.load_arrays(source)
            self.assertEqual(list(arrays), ["images", "labels", "mxnet_answers"])
            self.assertEqual(arrays["images"].shape, (360, 1, 8, 8))
            self.assertEqual((arrays["labels"] == arrays["mxnet_answers"]).sum(), 359)
        names = opreg.load_arrays(DEMO / "digits-0020.params")
        self.assertEqual({name[:4] for name in names}, {"arg:", "aux:"})

    def test_a_file_without_names_gives_a_list_in_its_own_dtypes(self):
        large, scalar, empty, bfloat16, none = opreg.load_arrays(
            file(
                array([1], 6, struct.pack("<q", 2**60 + 1)),
                array([], 1, struct.pack("<d", 0.1), NUMPY_MODE),
                array([0, 3], 3, b"", NUMPY_MODE),
                array([2], 12, struct.pack("<2H", 0x3FC0, 0xC000)),
                struct.pack("<Iii", VERSION_2, 0, 0),
            )
        )
        self.assertEqual((large.dtype, large.tolist()), (np.int64, [2**60 + 1]))
        self.assertEqual((scalar.shape, scalar.item()), ((), 0.1))
        self.assertEqual((empty.dtype, empty.shape), (np.uint8, (0, 3)))
        self.assertEqual((bfloat16.dtype, bfloat16.tolist()), (np.float32, [1.5, -2]))
        self.assertIsNone(none)
        self.assertEqual(opreg.load_arrays(file()), [])

    def test_the_archives_of_mxnet_2(self):
        archive = io.BytesIO()
        np.savez_compressed(archive, weight=np.eye(2, dtype=np.float16))
        assert_array_equal(opreg.load_arrays(archive.getvalue())["weight"], np.eye(2))

    def test_errors_name_the_cause(self):
        self.assertRaisesRegex(opreg.Error, "'absent'", opreg.load_arrays, "absent")
        self.assertRaisesRegex(opreg.Error, "JSON", opreg.load_arrays, DEMO / "digits-symbol.json")
        truncated = file(array([4], 0, bytes(16)))[:-12]
        self.assertRaisesRegex(opreg.Error, "truncated", opreg.load_arrays, truncated)
