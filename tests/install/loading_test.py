"""The scenarios of tests/host, through each way in which a host can load the stand-in for MXNet."""

import os
import re
import shutil
import subprocess
import sys

import support
from support import BUILD, EXHAUSTIVE, ROOT, install, run

HOST = BUILD / "tests/host/host"
# By default each way runs those that are about loading, and its share of the rest.
ABOUT_LOADING = re.compile(r"ColdStart|Exit|Unload|Errno|OwnError|FirstCall|Signals|RealMxnet")
SLOW = re.compile(r"MemoryFlat")

FAILS_ONCE = """
#include <mxnet/c_predict_api.h>
#include <stdio.h>
int main(void) { return MXPredForward(NULL) != -1 || puts(MXGetLastError()) < 0; }
"""


class Loading(support.Installed):
    components = ("runtime", "development", "mxnet")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.shim = cls.mxnet / "lib/libmxnet.so"
        install(cls.folder / "in place", "runtime", "mxnet")
        (cls.unmoved_shim,) = (cls.folder / "in place").rglob("libmxnet.so")
        usage = subprocess.run([HOST], capture_output=True, text=True, check=False).stdout
        cls.scenarios = re.findall(r"^  (\w+)$", usage, re.MULTILINE)
        cls.ways = [name for name in dir(cls) if name.startswith("test_scenarios")]

    def check_scenarios(self, library, host=HOST, **variables):
        """`library` is what the host opens, or "" if it finds the functions in its global scope."""
        share = self.scenarios[self.ways.index(self._testMethodName) :: len(self.ways)]
        self.assertIn("ColdStartFromSixteenThreads", self.scenarios)
        for name in self.scenarios:
            # These choose for themselves which library comes first, and in which scope.
            if "Mxnet" in name and (not library or "OPREG_TEST_GLOBAL" in variables):
                continue
            if (
                EXHAUSTIVE
                or ABOUT_LOADING.search(name)
                or (name in share and not SLOW.search(name))
            ):
                with self.subTest(name):
                    try:
                        run(host, name, 1, OPREG_TEST_LIBRARY=library, **variables)
                    except AssertionError as error:
                        if "SKIPPED: " not in str(error):
                            raise

    def check_ctypes(self, library, **variables):
        run(sys.executable, ROOT / "tests/host/cpython.py", library, 1, **variables)

    def test_scenarios_opened(self):
        self.check_scenarios(self.shim)

    def test_scenarios_opened_globally(self):
        self.check_scenarios(self.shim, OPREG_TEST_GLOBAL=1)

    def test_scenarios_opened_from_the_library_path(self):
        self.check_scenarios("libmxnet_predict.so", LD_LIBRARY_PATH=self.shim.parent)

    def test_scenarios_linked(self):
        host = HOST.with_name("host_with_mxnet")
        self.assertIn(f"=> {self.shim} ", run("ldd", host, LD_LIBRARY_PATH=self.shim.parent))
        self.check_scenarios("", host, LD_LIBRARY_PATH=self.shim.parent)
        run(HOST.with_name("linked_with_opreg_mxnet"), LD_LIBRARY_PATH=self.shim.parent)

    def test_scenarios_preloaded(self):
        self.check_scenarios("", LD_PRELOAD=self.shim)

    def test_scenarios_from_a_copy(self):
        self.check_scenarios(shutil.copy(self.unmoved_shim, self.work))

    def test_scenarios_from_a_symbolic_link_into_a_moved_tree(self):
        (self.work / "libmxnet.so").symlink_to(os.path.relpath(self.shim, self.work))
        self.check_scenarios(self.work / "libmxnet.so")

    def test_ctypes(self):
        self.check_ctypes(self.shim)

    def test_ctypes_from_a_hard_link_of_another_name(self):
        os.link(self.unmoved_shim, self.work / "libpredict.so")
        self.check_ctypes(self.work / "libpredict.so")

    def test_a_copy_from_a_tree_that_was_staged_in_destdir(self):
        prefix, stage = self.work / "prefix", self.work / "stage"
        install(prefix, "runtime", "mxnet", DESTDIR=stage)
        (stage / prefix.relative_to("/")).rename(prefix)
        copy = shutil.copy(next(prefix.rglob("libmxnet_predict.so")), self.work)
        run(HOST, "EachThreadReadsItsOwnError", OPREG_TEST_LIBRARY=copy)

    def test_a_copy_under_a_c_program_with_a_sanitizer(self):
        source = self.work / "program.c"
        source.write_text(FAILS_ONCE)
        shutil.copy(self.unmoved_shim, self.work)
        search = [f"-I{self.mxnet}/include", f"-L{self.work}", f"-Wl,-rpath,{self.work}"]
        program = self.compile(source, "-fsanitize=address", *search, "-lmxnet")
        # It cannot start under the wide address randomisation of recent kernels.
        launcher = ["setarch", "-R"] if subprocess.call(["setarch", "-R", "true"]) == 0 else []
        self.assertIn("NULL", run(*launcher, program))
