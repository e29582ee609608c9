"""scikit-build-core, with a count of the build's steps. pip itself shows only a spinner."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any

from scikit_build_core import build

STEP = re.compile(rb"\[(\d+/\d+| *\d+%)\]")  # As Ninja and Make begin their lines.


def _relay(source: int, destination: int) -> None:
    with open(source, "rb") as lines:
        for line in lines:
            os.write(destination, line)
            if step := STEP.match(line):
                # After the spinner, to which the cursor returns. There may be no terminal.
                with contextlib.suppress(OSError), open("/dev/tty", "wb") as terminal:
                    terminal.write(b"\x1b7 compiling %s\x1b[K\x1b8" % step[0])


@contextlib.contextmanager
def _progress_on_terminal() -> Iterator[None]:
    stdout = os.dup(1)
    source, sink = os.pipe()
    os.dup2(sink, 1)
    os.close(sink)
    relay = threading.Thread(target=_relay, args=(source, stdout))
    relay.start()
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        relay.join()
        os.close(stdout)
        with contextlib.suppress(OSError), open("/dev/tty", "wb") as terminal:
            terminal.write(b"\x1b[K")


def build_wheel(*arguments: Any, **options: Any) -> Any:
    with _progress_on_terminal():
        return build.build_wheel(*arguments, **options)


def __getattr__(hook: str) -> Any:
    return getattr(build, hook)
