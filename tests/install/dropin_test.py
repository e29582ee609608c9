"""The installed stand-in for MXNet. With $LIBMXNET, also against the real one."""

import os
import re
import shutil
import sys
import unittest
from pathlib import Path

import support
from support import BUILD, DIGITS, DIGITS_ANSWER, THREADS_C, dynamic_entries, exported, run

NAMES = ("libmxnet.so", "libmxnet_predict.so")

# Loads the libraries in the given order, and a plug-in through opreg's own name.
UNDER_THREE_NAMES = """
import ctypes, sys
plugin, mode, *paths = sys.argv[1:]
libraries = [ctypes.CDLL(path, int(mode)) for path in paths]
opreg = next(library for library in libraries if "libopreg" in library._name)
assert opreg.OpregLoadPlugin(plugin.encode()) == 0
for library in libraries:
    op = ctypes.c_void_p()
    assert library.NNGetOpHandle(b"example_softshrink", ctypes.byref(op)) == 0
    print(op.value)
"""

CALLS_WHILE_LOADING = """
#include <errno.h>
#include <mxnet/c_predict_api.h>
#include <pthread.h>
#include <stdio.h>
static int version;
static void* Call(void* unused) {
  errno = EDOM;
  if (MXGetVersion(&version) != 0 || errno != EDOM) version = -1;
  return unused;
}
__attribute__((constructor)) static void Start(void) {
#ifdef ON_A_THREAD
  pthread_t thread;
  pthread_create(&thread, NULL, Call, NULL);
  pthread_join(thread, NULL);
#else
  Call(NULL);
#endif
  printf("%d\\n", version);
}
"""

DECODES_A_PICTURE = """
#include <mxnet/c_api.h>
#include <nnvm/c_api.h>
#include <stdio.h>
int main(void) {
  AtomicSymbolCreator *creators, decode;
  NDArrayHandle bytes, *outputs = NULL;
  uint32_t count, size = 4;
  int num_outputs = 0;
  if (MXSymbolListAtomicSymbolCreators(&count, &creators) ||
      NNGetOpHandle("_cvimdecode", &decode) || MXNDArrayCreateEx(&size, 1, 1, 0, 0, 3, &bytes)) {
    return 1;
  }
  MXImperativeInvoke(decode, 1, &bytes, &num_outputs, &outputs, 0, NULL, NULL);
  puts(MXGetLastError());
  return MXNDArrayFree(bytes);
}
"""


class DropIn(support.Installed):
    components = ("runtime", "development", "mxnet")

    def check_runs_on_opreg(self, program, **variables):
        log = self.work / "bindings"
        variables.update(LD_BIND_NOW=1, LD_DEBUG="bindings", LD_DEBUG_OUTPUT=log)
        self.assertEqual(run(program, *DIGITS, **variables), DIGITS_ANSWER)
        (file,) = self.work.glob("bindings.*")
        providers = re.findall(r" to (\S+) .* symbol `MXPred", file.read_text())
        self.assertEqual(
            {Path(path).resolve().parent for path in providers}, {self.lib, self.mxnet / "lib"}
        )
        file.unlink()

    def test_has_mxnets_sonames_and_every_function(self):
        functions = {
            name for name in exported(self.lib / "libopreg.so") if name[:2] in ("MX", "NN")
        }
        self.assertIn("MXNDArrayWaitAll", functions)
        refusals = (support.ROOT / "src/mxnet/refusals.c").read_text()
        refused = set(re.findall(r"^REFUSE\((\w+)\)", refusals, re.M))
        for name in NAMES:
            self.assertEqual(dynamic_entries(self.mxnet / "lib" / name, "SONAME"), [name])
            self.assertEqual(exported(self.mxnet / "lib" / name), functions | refused)

    def test_header_is_self_contained_c99_under_both_names(self):
        for name in ("mxnet/c_predict_api.h", "c_predict_api.h"):
            alone = self.work / name
            alone.parent.mkdir(exist_ok=True)
            shutil.copy(self.mxnet / "include" / name, alone)
            source = self.work / "user.c"
            source.write_text(f"#include <{name}>\nmx_uint n; mx_float x; PredictorHandle p;\n")
            self.compile(source, f"-I{self.work}", "-c")

    def test_a_program_for_the_wider_api_builds_and_finds_the_codecs(self):
        source = self.work / "wider.c"
        source.write_text(DECODES_A_PICTURE)
        program = self.compile(source, *self.pkg_config("--cflags", "--libs", "mxnet"))
        self.assertIn("it is no JPEG, PNG or BMP file", run(program))

    def test_a_new_program_needs_only_pkg_config(self):
        for linker in ["bfd"] + [name for name in ("gold", "lld") if shutil.which(f"ld.{name}")]:
            with self.subTest(linker):
                flags = self.pkg_config("--cflags", "--libs", "mxnet")
                program = self.compile(THREADS_C, f"-fuse-ld={linker}", *flags)
                needed = dynamic_entries(program, "NEEDED")
                self.assertEqual([name for name in needed if "libc." not in name], [NAMES[0]])
                self.check_runs_on_opreg(program)

    def test_the_predict_only_name(self):
        flags = [f"-I{self.mxnet}/include", f"-L{self.mxnet}/lib", "-lmxnet_predict"]
        self.check_runs_on_opreg(
            self.compile(THREADS_C, *flags), LD_LIBRARY_PATH=self.mxnet / "lib"
        )

    def test_an_old_program_moves_over_by_the_library_path_alone(self):
        program = self.link_with(self.make_other_mxnet())
        self.assertIn("the other library", run(program, *DIGITS, fails=True))
        self.assertIn(
            "the other library", run(program, *DIGITS, fails=True, LD_LIBRARY_PATH=self.lib)
        )
        self.check_runs_on_opreg(program, LD_LIBRARY_PATH=self.mxnet / "lib")

    def test_an_old_program_with_a_fixed_path_moves_over_by_preloading(self):
        program = self.link_with(self.make_other_mxnet(), "-Wl,--disable-new-dtags")
        error = run(program, *DIGITS, fails=True, LD_LIBRARY_PATH=self.mxnet / "lib")
        self.assertIn("the other library", error)
        self.check_runs_on_opreg(program, LD_PRELOAD=self.mxnet / "lib/libmxnet.so")

    @unittest.skipUnless(os.environ.get("LIBMXNET"), "needs $LIBMXNET; see ./dev examples")
    def test_a_program_for_the_real_mxnet_moves_over(self):
        libmxnet = Path(os.environ["LIBMXNET"])
        # With more threads, MXNet itself would crash now and then.
        program = self.link_with(libmxnet, "-DTHREADS=1")
        self.assertEqual(run(program, *DIGITS), DIGITS_ANSWER)
        self.check_runs_on_opreg(program, LD_LIBRARY_PATH=self.mxnet / "lib")
        self.check_runs_on_opreg(self.link_with(libmxnet), LD_LIBRARY_PATH=self.mxnet / "lib")

    def test_all_names_share_one_registry(self):
        paths = [self.lib / "libopreg.so", *(self.mxnet / "lib" / name for name in NAMES)]
        plugin = BUILD / "examples/libsoftshrink.so"
        for mode in (os.RTLD_LOCAL, os.RTLD_GLOBAL):
            for order in (paths, paths[::-1]):
                lines = run(sys.executable, "-c", UNDER_THREE_NAMES, plugin, mode, *order)
                self.assertEqual(lines.splitlines(), lines.splitlines()[:1] * 3)

    def test_a_copy_that_cannot_find_opreg_says_so(self):
        if "libopreg.so" in run("/sbin/ldconfig", "--print-cache"):
            self.skipTest("opreg is installed on this system")
        program = self.link_with(self.make_other_mxnet())
        shutil.copy(self.mxnet / "lib/libmxnet.so", self.work)  # Of a tree that has been moved.
        error = run(program, *DIGITS, fails=True, LC_ALL="C")
        self.assertIn("cannot load opreg: libopreg.so.0: cannot open", error)
        self.assertEqual(run(program, *DIGITS, LD_LIBRARY_PATH=self.lib), DIGITS_ANSWER)
        (self.work / "libopreg.so.0").symlink_to(self.lib / "libopreg.so.0")
        self.assertEqual(run(program, *DIGITS), DIGITS_ANSWER)

    def test_another_mxnet_in_the_global_scope_gets_no_call(self):
        script = (
            "import ctypes, sys; ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL);"
            "print(ctypes.CDLL(sys.argv[2]).MXNDArrayWaitAll())"
        )
        for name in NAMES:
            paths = self.make_other_mxnet(), self.mxnet / "lib" / name
            self.assertEqual(run(sys.executable, "-c", script, *paths), "0\n")

    def test_a_client_may_call_while_it_is_being_loaded(self):
        source = self.work / "client.c"
        source.write_text(CALLS_WHILE_LOADING)
        flags = self.pkg_config("--cflags", "--libs", "mxnet")
        client = self.compile(source, "-shared", "-fPIC", *flags, "-DON_A_THREAD", name="a.so")
        script = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
        self.assertEqual(run("timeout", 300, sys.executable, "-c", script, client), "10901\n")
        # This one does not depend on the shim, so it is initialised first.
        client = self.compile(source, "-shared", "-fPIC", flags[0], name="b.so")
        self.assertEqual(
            run("true", LD_PRELOAD=f"{self.mxnet}/lib/libmxnet.so {client}"), "10901\n"
        )
