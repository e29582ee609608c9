"""Producers of DLPack that, unlike NumPy, can be of any age and on any device."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

CPU, CUDA = 1, 2
READ_ONLY, IS_COPIED = 1, 2

make_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", c_void_p), ("deleter", c_void_p))


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


class Producer:
    """`count` floats at `address`. Its __dlpack__ knows only the given keywords."""

    def __init__(self, address, count, keywords=("stream", "max_version"), device=(CPU, 0)):
        self.keywords, self.device = keywords, device
        self.version, self.flags = (1, 0), 0
        self.received = None  # The arguments of the call that succeeded.
        self._tensor = DLTensor(address, device, 1, 2, 32, 1, (c_int64 * 1)(count))

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **arguments):
        if not set(arguments) <= set(self.keywords):
            raise TypeError("__dlpack__() got an unexpected keyword argument")
        self.received = arguments
        if "max_version" in arguments:
            self._managed = DLManagedTensorVersioned(
                self.version, None, None, self.flags, self._tensor
            )
            return make_capsule(ctypes.addressof(self._managed), b"dltensor_versioned", None)
        self._managed = DLManagedTensor(self._tensor)
        return make_capsule(ctypes.addressof(self._managed), b"dltensor", None)
