"""The interpreter's shutdown, and child processes. Each story has an interpreter of its own."""

import atexit
import multiprocessing
import resource
import subprocess
import sys
import threading
import unittest
import warnings

import numpy as np
from models import DEMO, chain, held_out

import opreg

IMAGES, _, ANSWERS = held_out()
MODEL = opreg.Model(DEMO)


def is_right(count):
    models = MODEL, opreg.Model(DEMO)
    return all((m.run(IMAGES[:count])[0].argmax(1) == ANSWERS[:count]).all() for m in models)


def keep_threads_running():
    started = threading.Barrier(4)

    def serve(count):
        is_right(count)
        started.wait()
        while True:
            assert is_right(count)

    for count in 1, 30, 360:
        threading.Thread(target=serve, args=[count], daemon=True).start()
    started.wait()


def story_shutdown():
    keep_threads_running()
    sys.kept = MODEL.run(IMAGES), opreg.Cancellation()
    atexit.register(lambda: print(is_right(360)))


def story_children(method):
    warnings.filterwarnings("ignore", "This process.*is multi-threaded")
    keep_threads_running()
    # Each task gets a new child, made while the threads are anywhere in the library.
    with multiprocessing.get_context(method).Pool(2, maxtasksperchild=1) as pool:
        print(all(pool.map(is_right, [1, 360, 7, 30] * (5 if method == "fork" else 1), 1)))


def story_memory():
    def peak_after(rounds):
        for _ in range(rounds):
            chain("negative").run(np.ones(1 << 20, np.float32))
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before = peak_after(5)
    print(peak_after(100) - before < 40 * 1024)  # KiB. A leak would be ten times that.


def story_refused_warm_up():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        chain("negative", memory_limit=1000).warm_up([1 << 27])  # 512 MiB.
    except opreg.MemoryLimitExceeded:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 40 * 1024)


class Process(unittest.TestCase):
    def tell(self, *story):
        done = subprocess.run(
            [sys.executable, "-B", __file__, *story], capture_output=True, timeout=600
        )
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, b"True\n", b""))

    def test_shutdown_is_quiet_with_threads_in_a_run(self):
        for _ in range(10):
            self.tell("shutdown")

    def test_forked_children_use_the_parents_model(self):
        self.tell("children", "fork")

    def test_spawned_children_load_their_own(self):
        self.tell("children", "spawn")

    def test_models_and_outputs_are_freed(self):
        self.tell("memory")

    def test_a_warm_up_over_the_limit_takes_no_memory(self):
        self.tell("refused_warm_up")


if __name__ == "__main__":
    globals()["story_" + sys.argv[1]](*sys.argv[2:])
