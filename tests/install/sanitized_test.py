"""A build with a sanitizer installs like any other, and instruments the programs that use it."""

import os
import unittest
from pathlib import Path

import support
from support import DIGITS, DIGITS_ANSWER, THREADS_C, run

HAS_TSAN = os.environ["OPREG_SANITIZE"] == "thread"

# Both writes are inside the library, so only an instrumented one can show the race.
RACY_PROGRAM = """
#include <mxnet/c_predict_api.h>
#include <pthread.h>
static int shared, is_written;
static void* Write(void* unused) {
  MXGetVersion(&shared);
  __atomic_store_n(&is_written, 1, __ATOMIC_RELAXED);
  return unused;
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, Write, NULL);
  while (!__atomic_load_n(&is_written, __ATOMIC_RELAXED)) continue;
  MXGetVersion(&shared);
  return pthread_join(thread, NULL);
}
"""


class Sanitized(support.Installed):
    components = ("runtime", "development", "mxnet")

    def build(self, source):
        return self.compile(source, *self.pkg_config("--cflags", "--libs", "mxnet"))

    def tsan_options(self):
        (file,) = self.pkg_config("--variable=tsan_suppressions", "opreg")
        return {"TSAN_OPTIONS": f"suppressions={file} halt_on_error=1"}

    def assert_instrumented(self, file):
        hook = "__tsan_func_entry" if HAS_TSAN else "__asan_init"
        self.assertIn(hook, run("nm", "--dynamic", file))

    def test_a_right_program_gets_no_report(self):
        program = self.build(THREADS_C)
        self.assert_instrumented(program)
        self.assert_instrumented(self.lib / "libopreg.so")
        self.assertEqual(run(program, *DIGITS, **self.tsan_options()), DIGITS_ANSWER)

    @unittest.skipUnless(HAS_TSAN, "needs ThreadSanitizer")
    def test_the_suppressions_hide_no_race_of_the_program(self):
        source = self.work / "racy.c"
        source.write_text(RACY_PROGRAM)
        report = run(self.build(source), fails=True, **self.tsan_options())
        self.assertIn("ThreadSanitizer: data race", report)
        self.assertIn("MXGetVersion", report)

    def test_cmake_passes_on_the_flags_and_names_the_suppressions(self):
        self.check_consumer("opreg", LANGUAGES="C", CMAKE_PREFIX_PATH=self.prefix)
        self.assert_instrumented(self.work / "with_opreg")
        file = Path((self.work / "suppressions.txt").read_text())
        self.assertEqual(file.resolve(), self.prefix / "share/opreg/tsan.supp")
