"""`opreg exec`, from an installed tree and from the build folder."""

import os
import shutil
import signal
import subprocess
import sys

import support
from support import BUILD, DIGITS, DIGITS_ANSWER, run

# Prints the files that the two names lead to.
OPENS_BY_NAME = """
import ctypes
for name in "libmxnet.so", "libmxnet_predict.so":
    assert ctypes.CDLL(name).MXNDArrayWaitAll() == 0
print(*sorted({line.split(None, 5)[5] for line in open("/proc/self/maps") if "/libmxnet" in line}))
"""

OPENS_ARGUMENTS = """
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    int (*wait)(void);
    void* library = dlopen(argv[i], RTLD_NOW);
    if (library == NULL) return puts(dlerror());
    *(void**)&wait = dlsym(library, "MXNDArrayWaitAll");
    printf("%d\\n", wait());
  }
}
"""


class Exec(support.Installed):
    def setUp(self):
        super().setUp()
        self.opreg = self.prefix / "bin/opreg"

    def attempt(self, *arguments):
        return subprocess.run([self.opreg, *arguments], capture_output=True, text=True, check=False)

    def test_a_program_for_another_mxnet_moves_over_whatever_its_run_path(self):
        other = self.make_other_mxnet()
        for kind in ("enable", "disable"):
            program = self.link_with(other, f"-Wl,--{kind}-new-dtags")
            self.assertIn("the other library", run(program, *DIGITS, fails=True))
            for opreg in (self.opreg, BUILD / "bin/opreg"):
                self.assertEqual(run(opreg, "exec", "--", program, *DIGITS), DIGITS_ANSWER)

    def test_a_script_that_sets_the_library_path_moves_over(self):
        program = self.link_with(self.make_other_mxnet())
        script = ["sh", "-c", f'LD_LIBRARY_PATH={self.work} "$@"', "sh", program, *DIGITS]
        self.assertEqual(run(self.opreg, "exec", *script), DIGITS_ANSWER)

    def test_only_mxnet_is_redirected_when_it_is_opened_by_a_path(self):
        other, source = self.make_other_mxnet(), self.work / "opens.c"
        shutil.copy(other, self.work / "libmxnet_predict.so")
        shutil.copy(other, self.work / "libkept.so")
        source.write_text(OPENS_ARGUMENTS)
        program = self.compile(source, "-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
        files = other, self.work / "libmxnet_predict.so", "libkept.so", "$ORIGIN/libkept.so"
        self.assertEqual(run(program, *files).split(), ["-1"] * 4)
        self.assertEqual(run(self.opreg, "exec", program, *files).split(), ["0", "0", "-1", "-1"])

    def test_a_comparison_with_the_hidden_mxnet_is_refused(self):
        compare = self.opreg, "compare", DIGITS[0], "--against", self.make_other_mxnet()
        self.assertIn("under opreg exec", run(self.opreg, "exec", *compare, fails=True))

    def test_a_program_under_address_sanitizer_starts(self):
        program = self.link_with(self.make_other_mxnet(), "-fsanitize=address")
        command = ["setarch", "-R", self.opreg, "exec", program, *DIGITS]
        self.assertEqual(run(*command, ASAN_OPTIONS="detect_leaks=0"), DIGITS_ANSWER)

    def test_the_names_lead_to_the_shim_of_that_tree(self):
        link = self.work / "link"
        link.symlink_to(self.opreg)
        for opreg, home in ((link, self.mxnet), (BUILD / "bin/opreg", BUILD / "mxnet")):
            files = run(opreg, "exec", sys.executable, "-c", OPENS_BY_NAME).split()
            self.assertEqual(files, [f"{home}/lib/libmxnet{end}.so" for end in ("", "_predict")])
            named = run(opreg, "exec", "printenv", "MXNET_LIBRARY_PATH", MXNET_LIBRARY_PATH="old")
            self.assertEqual(named, f"{files[0]}\n")

    def test_the_loaders_variables_keep_what_they_had(self):
        lib = self.mxnet / "lib"
        command = [self.opreg, "exec", "printenv", "LD_LIBRARY_PATH", "LD_PRELOAD"]
        shims = f"{lib}/libmxnet.so:{lib}/libmxnet_predict.so:{lib}/libopreg_redirect.so"
        self.assertEqual(run(*command, LD_LIBRARY_PATH="", LD_PRELOAD=""), f"{lib}\n{shims}\n")
        self.assertEqual(
            run(*command, LD_LIBRARY_PATH="/mine", LD_PRELOAD="libm.so.6"),
            f"{lib}:/mine\nlibm.so.6:{shims}\n",
        )

    def test_arguments_arrive_unchanged(self):
        words = ["--help", "--json", "--", "", "a b", "exec", "[1,2]", "--version"]
        for start in (["exec"], ["exec", "--"]):
            printed = run(self.opreg, *start, "printf", r"%s\n", *words)
            self.assertEqual(printed.splitlines(), words)

    def test_it_becomes_the_program(self):
        self.assertEqual(self.attempt("exec", "sh", "-c", "exit 42").returncode, 42)
        command = [self.opreg, "exec", "sh", "-c", "echo $$; exec sleep 600"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            number = int(process.stdout.readline())
            process.terminate()
        self.assertEqual((number, process.returncode), (process.pid, -signal.SIGTERM))

    def test_a_command_that_cannot_start_is_named(self):
        for arguments, status, message in (
            ([], 2, "expected a command to run"),
            (["--"], 2, "expected a command to run"),
            (["--fast", "true"], 2, "--fast"),
            (["--", "no-such-program"], 127, "'no-such-program': there is no such command"),
            ([self.work / "missing"], 127, "missing': No such file"),
            ([DIGITS[0]], 126, "symbol.json': Permission denied"),
        ):
            result = self.attempt("exec", *arguments)
            self.assertEqual((result.returncode, result.stdout), (status, ""))
            self.assertIn(message, result.stderr)
        self.assertIn("opreg exec -- python", run(self.opreg, "exec", "--help"))

    def test_a_tree_without_the_shim_says_so(self):
        support.install(self.work, "runtime", "cli")
        error = run(self.work / "bin/opreg", "exec", "true", fails=True)
        self.assertIn("install opreg's component 'mxnet'", error)

    def test_folders_that_the_loader_cannot_take(self):
        tree = self.work / "a b"
        shutil.copytree(self.prefix, tree, symlinks=True, copy_function=os.link)
        self.opreg = tree / "bin/opreg"
        result = self.attempt("exec", sys.executable, "-c", OPENS_BY_NAME)
        self.assertIn(f"{tree}/", result.stdout)
        self.assertRegex(result.stderr, r"\Aopreg: warning: .*space.*\n\Z")
        tree = tree.rename(self.work / "a:b")
        self.assertIn("colon", run(tree / "bin/opreg", "exec", "true", fails=True))
