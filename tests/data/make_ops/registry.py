"""The operators that MXNet has, and their aliases."""

import ctypes

from mxnet.base import _LIB, check_call


def op_handle(name):
    handle = ctypes.c_void_p()
    check_call(_LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    return handle


def read_registry():
    """Return ({name: canonical name}, {name: attribute that holds the number of inputs})."""
    count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    check_call(_LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)))
    canonical, arity = {}, {}
    for name in [names[i].decode() for i in range(count.value)]:
        real, doc, key, ret = (ctypes.c_char_p() for _ in range(4))
        lists = [ctypes.POINTER(ctypes.c_char_p)() for _ in range(3)]
        check_call(
            _LIB.MXSymbolGetAtomicSymbolInfo(
                op_handle(name),
                *map(ctypes.byref, [real, doc, ctypes.c_uint(), *lists, key, ret]),
            )
        )
        canonical[name], arity[name] = real.value.decode(), (key.value or b"").decode()
    return canonical, arity


CANONICAL, ARITY_KEY = read_registry()


def spellings(op):
    """The canonical name, then the aliases that older releases wrote into symbol files."""
    return [
        op,
        *sorted(
            n
            for n, c in CANONICAL.items()
            if c == op and n != op and not n.startswith(("_sparse_", "_np"))
        ),
    ]
