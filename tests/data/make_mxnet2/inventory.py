"""Lists MXNet's operators, with values that each attribute can have."""

import ctypes
import re
from collections.abc import Iterator

from mxnet.base import _LIB, check_call

Texts = ctypes.POINTER(ctypes.c_char_p)
RARE_DTYPES = ("int16", "uint16", "uint32", "uint64")
# Their manuals show attributes, or defaults, with which they cannot run.
MISDOCUMENTED = ("_linspace", "_npi_blackman", "_npi_hamming", "_npi_hanning")


def describe(name: str) -> tuple[str, dict[str, str]]:
    """The canonical name, and the type of each argument."""
    handle, count = ctypes.c_void_p(), ctypes.c_uint()
    check_call(_LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
    canonical, manual, arity, result = (ctypes.c_char_p() for _ in range(4))
    keys, kinds, meanings = Texts(), Texts(), Texts()
    fields = (canonical, manual, count, keys, kinds, meanings, arity, result)
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(handle, *map(ctypes.byref, fields)))
    arguments = {keys[i].decode(): kinds[i].decode() for i in range(count.value)}
    return (canonical.value or b"").decode(), arguments


def values_of(kind: str) -> list[str]:
    """All choices if there is a list of them, or else the default, or else 1."""
    if choices := re.match(r"{(.*)}", kind):
        return [word for word in re.findall(r"\w+", choices[1]) if word not in RARE_DTYPES]
    return [kind.partition("default=")[2].strip("'") or "1"]


def list_operators() -> Iterator[str]:
    """A line for each name. Unless it is an alias or a gradient: KEY=VALUE|VALUE after each tab."""
    count, names = ctypes.c_uint(), Texts()
    check_call(_LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)))
    for name in sorted(names[i].decode() for i in range(count.value)):
        canonical, arguments = describe(name)
        if name != canonical or "backward" in name or name in MISDOCUMENTED:
            arguments = {}
        attributes = [
            f"{key}={'|'.join(values_of(kind))}"
            for key, kind in arguments.items()
            if not re.match("NDArray|Symbol", kind)
        ]
        yield "\t".join([name, *attributes]) + "\n"
