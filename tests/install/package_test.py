"""The installed libraries, through CMake and pkg-config, and the installed command line."""

import json
import re
import shutil
import unittest
from pathlib import Path

import support
from support import BUILD, CONSUMER, CXX, DIGITS, ROOT, VERSION, dynamic_entries, run


class Package(support.Installed):
    def test_libraries_have_versioned_sonames(self):
        for name in ("libopreg", "libopreg_registry"):
            soname = f"{name}.so.{VERSION.split('.')[0]}"
            self.assertEqual(dynamic_entries(self.lib / f"{name}.so", "SONAME"), [soname])
            self.assertEqual((self.lib / soname).resolve().name, f"{name}.so.{VERSION}")

    def test_only_our_libraries_are_on_the_usual_path(self):
        expected = {"libopreg", "libopreg_image", "libopreg_registry"}
        if (BUILD / "libopreg_cuda.so").exists():
            expected.add("libopreg_cuda")
        self.assertEqual({file.name.split(".")[0] for file in self.lib.glob("lib*")}, expected)
        self.assertEqual([file.name for file in (self.prefix / "include").iterdir()], ["opreg"])
        self.assertEqual([file.name for file in (self.prefix / "bin").iterdir()], ["opreg"])
        self.assertEqual(list(self.lib.glob("pkgconfig/mxnet*")), [])

    def test_nothing_points_into_the_checkout(self):
        files = [*self.lib.rglob("*.cmake"), *self.lib.rglob("*.pc")]
        texts = [file.read_text() for file in files]
        for file in [self.prefix / "bin/opreg", *self.lib.rglob("*.so")]:
            texts += dynamic_entries(file, "R(?:UN)?PATH")
        for text in texts:
            self.assertNotIn(str(ROOT), text)
            self.assertNotIn(str(BUILD), text)

    def test_headers_but_for_dlpack_need_only_the_standard_library(self):
        include = self.prefix / "include"
        headers = sorted(include.rglob("*.h"))
        self.assertEqual(len(headers), len(list((ROOT / "include").rglob("*.h"))))
        headers = [header for header in headers if header.name != "dlpack.h"]
        source = self.work / "all.cc"
        source.write_text("".join(f"#include <{h.relative_to(include)}>\n" for h in headers))
        flags = self.pkg_config("--cflags", "opreg", "opreg-nnvm")
        run(CXX, "-std=c++20", "-fsyntax-only", *flags, source)
        for header in headers:
            # Another package's header would be found here, but not on a user's machine.
            self.assertNotRegex(header.read_text(), r'(?m)^#include (<\w+/|"absl/)')

    def test_the_library_needs_only_what_it_calls(self):
        needed = dynamic_entries(self.lib / "libopreg.so", "NEEDED")
        self.assertRegex(" ".join(needed), "libabsl_strings")
        system = r"ld-linux.*|lib(c|m|gcc_s|stdc\+\+|z)"
        abseil = "libabsl_(city|hash|low_level_hash|raw_.*|strings.*|throw_delegate)"
        for name in needed:
            self.assertRegex(name, rf"^({system}|{abseil}|libtbb|libhwy)\.so")

    def test_nnvm_headers_are_found_only_on_request(self):
        source = CONSUMER / "uses_nnvm.cc"
        flags = self.pkg_config("--cflags", "opreg")
        self.assertIn("nnvm/op.h", run(CXX, "-std=c++20", "-E", *flags, source, fails=True))
        flags = self.pkg_config("--cflags", "--libs", "opreg-nnvm", "opreg")
        self.assertEqual(run(self.compile(source, *flags)), "7\n")
        self.check_consumer("nnvm", CMAKE_PREFIX_PATH=self.prefix)

    def test_c_project_needs_none_of_our_dependencies(self):
        absent = {f"CMAKE_DISABLE_FIND_PACKAGE_{name}": "ON" for name in support.DEPENDENCIES}
        self.check_consumer(
            "opreg", LANGUAGES="C", VERSION=VERSION, CMAKE_PREFIX_PATH=self.prefix, **absent
        )

    def test_static_libraries_and_the_registry(self):
        self.check_consumer(
            "static",
            "registry",
            "registry_static",
            COMPONENTS="static",
            CMAKE_PREFIX_PATH=self.prefix,
        )
        for program, expected in (("static", 0), ("registry_static", 0), ("registry", 1)):
            needed = dynamic_entries(self.work / f"with_{program}", "NEEDED")
            self.assertEqual(sum("opreg" in name for name in needed), expected)
        self.assertNotRegex(run("ldd", self.work / "with_registry"), "tbb|absl")

    def test_a_later_version_or_an_unknown_component_is_refused(self):
        options = {"fails": True, "LANGUAGES": "C", "CMAKE_PREFIX_PATH": self.prefix}
        self.assertIn(f"version: {VERSION}", self.configure(VERSION="99", **options))
        self.assertIn(
            "set opreg_FOUND to FALSE", self.configure(VERSION="", COMPONENTS="training", **options)
        )

    def test_only_the_same_minor_version_is_accepted(self):
        major, minor, _ = map(int, VERSION.split("."))
        options = {"LANGUAGES": "C", "CMAKE_PREFIX_PATH": self.prefix}
        self.configure(VERSION=f"{major}.{minor}", **options)
        earlier = self.configure(VERSION=f"{major}.{minor - 1}", fails=True, **options)
        self.assertIn(f"version: {VERSION}", earlier)

    def test_pkg_config(self):
        self.assertEqual(self.pkg_config("--modversion", "opreg"), [VERSION])
        for package, source in (("opreg", "predict_api.c"), ("opreg-registry", "registry.cc")):
            flags = self.pkg_config("--cflags", "--libs", package)
            program = self.compile(CONSUMER / f"uses_{source}", *flags)
            self.assertEqual(run(program), "7\n")

    def test_pkg_config_for_the_archive(self):
        flags = self.pkg_config("--cflags", "--libs", "--static", "opreg")
        flags[flags.index("-lopreg")] = "-l:libopreg.a"
        self.assertEqual(run(self.compile(CONSUMER / "uses_predict_api.c", *flags)), "7\n")

    @unittest.skipUnless(support.EXHAUSTIVE, "takes long; see ./dev examples")
    def test_the_embedding_example_builds_by_itself(self):
        source = shutil.copytree(ROOT / "examples/embedding", self.work / "source")
        run("cmake", "-S", source, "-B", self.work, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run("cmake", "--build", self.work)
        self.assertIn("That is a 7", run(self.work / "embedding", DIGITS[0]))

    def test_command_line(self):
        opreg = self.prefix / "bin/opreg"
        self.assertEqual(run(opreg, "--version"), f"opreg {VERSION}\n")
        report = run(opreg, "run", DIGITS[0], "--shape", "2,1,8,8", "--repeat", "1", "--json")
        self.assertEqual(json.loads(report)["outputs"][0]["shape"], [2, 10])

    def test_command_line_finds_the_library_for_a_plugin(self):
        source = self.work / "plugin.cc"
        source.write_text('#include <opreg/plugin.h>\nOPREG_PLUGIN(tx) { tx.op("visitor"); }\n')
        flags = self.pkg_config("--cflags", "--libs", "opreg")
        flags = [flag for flag in flags if "-rpath" not in flag]
        plugin = self.compile(source, "-shared", "-fPIC", *flags)
        self.assertIn("visitor", run(self.prefix / "bin/opreg", "ops", OPREG_PLUGINS=plugin))

    @unittest.skipUnless((BUILD / "libopreg_cuda.so").exists(), "needs the GPU back end")
    def test_the_library_and_the_command_line_find_the_gpu_back_end(self):
        source = self.work / "on_gpu.c"
        text = (CONSUMER / "uses_predict_api.c").read_text()
        source.write_text(text.replace("sizeof no_weights, 1,", "sizeof no_weights, 2,"))
        through_mxnet = self.compile(
            source, f"-I{self.prefix}/include", *self.pkg_config("--libs", "mxnet")
        )
        opreg = [self.prefix / "bin/opreg", "run", DIGITS[0], "--shape", "1,1,8,8"]
        for command in ([through_mxnet], [*opreg, "--device", "gpu"]):
            log = run(*command, fails=True, LD_DEBUG="files", CUDA_VISIBLE_DEVICES="")
            (module,) = re.findall(r"calling init: (\S*libopreg_cuda.so)", log)
            self.assertEqual(Path(module).resolve(), self.lib / "libopreg_cuda.so")
        dynamic = run("readelf", "--dynamic", self.lib / "libopreg_cuda.so")
        self.assertEqual(re.findall(r"Library r\w*path: \[(.*)\]", dynamic), ["$ORIGIN"])
