"""Each engine lives in a process of its own. They take turns, so all meet the same noise."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, Callable, TypeVar

PAUSE_SECONDS = 0.06  # Lets the spinning threads of the previous engine fall asleep.

Key = TypeVar("Key")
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


def take_turns(teams: Mapping[Key, Sequence[Worker]], turns: int) -> dict[Key, float]:
    """The median of each team's figures. Its workers run at once, and their figures add up."""
    figures: dict[Key, list[float]] = {key: [] for key in teams}
    for _ in range(turns):
        for key, workers in teams.items():
            time.sleep(PAUSE_SECONDS)
            for worker in workers:
                worker.start_turn()
            figures[key].append(sum(worker.finish_turn() for worker in workers))
    return {key: statistics.median(values) for key, values in figures.items()}
