"""Starts the wheel's program `opreg`. Importing the package for that would load NumPy."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    triton = importlib.util.find_spec("pytriton")  # From nvidia-pytriton, for `opreg serve`.
    if triton is not None and triton.origin is not None:
        server = Path(triton.origin).parent / "tritonserver" / "bin"
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(server)])
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).parents[1] / "opreg" / "bin" / "opreg"
    os.execv(program, [str(program), *sys.argv[1:]])
