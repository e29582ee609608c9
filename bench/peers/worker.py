"""Each engine lives in a process of its own. They take turns, so all meet the same noise."""

from __future__ import annotations

import multiprocessing
import os
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, Callable

Turn = Callable[[], Any]


class Failure(Exception):
    """What the user is told, without a traceback."""


def serve(pipe: Connection, prepare: Callable[..., Turn], arguments: Sequence[object]) -> None:
    for stream in 1, 2:  # The peers log, and the standard output is the report.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        turn = prepare(*arguments)
        pipe.send(None)
        while pipe.recv():
            pipe.send(turn())
    except Exception as error:
        pipe.send(Failure(" ".join(str(error).split())[:200]))


class Worker:
    """A new process that calls `prepare(*arguments)`, and what that returns at each turn."""

    def __init__(self, prepare: Callable[..., Turn], *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=serve, args=(theirs, prepare, arguments), daemon=True
        )
        self._process.start()
        theirs.close()
        self.finish_turn()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()

    def start_turn(self) -> None:
        self._pipe.send(True)

    def finish_turn(self) -> Any:
        try:
            answer = self._pipe.recv()
        except EOFError:
            answer = Failure("its process crashed")
        if isinstance(answer, Failure):
            self.__exit__()
            raise answer
        return answer

    def take_turn(self) -> Any:
        self.start_turn()
        return self.finish_turn()


def let_threads_fall_asleep() -> None:
    """Those of the engine before spin for a while, and would take CPUs from the next."""
    time.sleep(0.06)
