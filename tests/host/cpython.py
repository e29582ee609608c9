"""CPython as the host, through ctypes.

usage: cpython.py LIBRARY [RUNS]
"""

import ctypes
import json
import signal
import struct
import subprocess
import sys
import threading

CHANNELS = 32
CONVOLUTION = {"kernel": "(3, 3)", "num_filter": str(CHANNELS), "no_bias": "True"}
SYMBOL = {
    "nodes": [
        {"op": "null", "name": "data", "inputs": []},
        {"op": "null", "name": "weight", "inputs": []},
        {"op": "Convolution", "name": "conv", "attrs": CONVOLUTION, "inputs": [[0, 0], [1, 0]]},
    ],
    "heads": [[2, 0]],
}
NO_PARAMETERS = struct.pack("<4Q", 0x112, 0, 0, 0)
MONITOR = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p)


def create(library: ctypes.CDLL, side: int) -> ctypes.c_void_p:
    """A predictor whose inputs are set, and which has run once."""
    handle = ctypes.c_void_p()
    status = library.MXPredCreate(
        *(json.dumps(SYMBOL).encode(), NO_PARAMETERS, len(NO_PARAMETERS), 1, 0, 1),
        (ctypes.c_char_p * 1)(b"data"),
        (ctypes.c_uint32 * 2)(0, 4),
        (ctypes.c_uint32 * 4)(1, CHANNELS, side, side),
        ctypes.byref(handle),
    )
    assert status == 0
    for key, size in (b"data", CHANNELS * side * side), (b"weight", CHANNELS * CHANNELS * 9):
        assert library.MXPredSetInput(handle, key, (ctypes.c_float * size)(), size) == 0
    assert library.MXPredForward(handle) == 0
    assert library.MXPredForward(None) == -1
    return handle


def shut_down_while_busy(library: ctypes.CDLL, side: int) -> None:
    """Returns with a daemon thread in forward, another in and out of a monitor, and no free."""
    monitored = threading.Event()

    def monitor(_name: bytes, array: int, _argument: int) -> None:
        assert library.MXNDArrayFree(ctypes.c_void_p(array)) == 0
        monitored.set()

    def serve(handle: ctypes.c_void_p, _callback: object) -> None:
        while True:
            assert library.MXPredForward(handle) == 0

    callback = MONITOR(monitor)
    plain, watched = create(library, side), create(library, side)
    assert library.MXPredSetMonitorCallback(watched, callback, None, False) == 0
    for handle in plain, watched:
        threading.Thread(target=serve, args=(handle, callback), daemon=True).start()
    monitored.wait()


def outlive_python(library: ctypes.CDLL, side: int) -> None:
    """Leaves a pass with a monitor to C's exit handlers, which run after the interpreter's end."""
    callback = MONITOR(lambda *_: print("the monitor was called"))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))
    handle = create(library, side)
    assert library.MXPredSetMonitorCallback(handle, callback, None, False) == 0
    assert ctypes.CDLL(None)["__cxa_atexit"](library.MXPredForward, handle, None) == 0


def crash(library: ctypes.CDLL, side: int) -> None:
    create(library, side)
    signal.raise_signal(signal.SIGSEGV)


def run_child(path: str, role: str, side: int) -> tuple[int, str]:
    command = [sys.executable, "-X", "faulthandler", __file__, path, role, str(side)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    return child.returncode, child.stdout + child.stderr


def main(path: str, runs: str = "10") -> None:
    for run in range(int(runs)):
        # Forward passes from far shorter than the interpreter's shutdown to longer.
        outcome = run_child(path, "shut_down_while_busy", 24 + run * 37 % 200)
        assert outcome == (0, ""), f"run {run}: {outcome}"
    outcome = run_child(path, "outlive_python", 24)
    assert outcome == (0, ""), f"after the interpreter: {outcome}"
    status, printed = run_child(path, "crash", 24)
    assert status == -signal.SIGSEGV and "in crash" in printed, f"faulthandler said: {printed}"


if __name__ == "__main__":
    if len(sys.argv) == 4:
        globals()[sys.argv[2]](ctypes.CDLL(sys.argv[1]), int(sys.argv[3]))
    else:
        main(*sys.argv[1:])
