"""What only an installed wheel can show. `./dev wheel` runs it."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from models import chain

import opreg

PACKAGE = Path(opreg.__file__).resolve().parent
COMMAND = Path(sys.executable).with_name("opreg")

CATCHES_AND_THROWS = """
#include <opreg/error.h>
#include <opreg/plugin.h>
OPREG_PLUGIN(tx) {
  try {
    opreg::Fail(0.5);
  } catch (const opreg::Error& error) {
    const int count = std::uncaught_exceptions();
    throw opreg::Error(opreg::Str("caught ", error.what(), ", with ", count, " in flight"));
  }
}
"""


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


class Wheel(unittest.TestCase):
    def test_it_uses_the_libraries_that_it_carries(self):
        mapped = {
            Path(line.split(None, 5)[-1])
            for line in Path("/proc/self/maps").read_text().splitlines()
        }
        for name in "libopreg.so", "libopreg-tbb.so", "libopreg-hwy.so":
            self.assertEqual({p.parent for p in mapped if name in p.name}, {PACKAGE / "lib"}, name)

    def test_its_libraries_have_private_sonames_and_relative_paths(self):
        system = r"ld-linux|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z|cublas|cudnn)\.so"
        files = [PACKAGE / "bin/opreg", *PACKAGE.rglob("*.so*")]
        names = {"libmxnet.so", "libopreg_image.so", "libtriton_opreg.so"}
        self.assertLess(names, {file.name for file in files})
        for file in files:
            for tag, text in re.findall(r"\((\w+)\).*\[(.*)\]", output_of("readelf", "-d", file)):
                expected = {"SONAME": "libopreg|libmxnet", "NEEDED": f"libopreg|{system}"}
                for part in text.split(":"):
                    self.assertTrue(re.match(expected.get(tag, r"\$ORIGIN"), part), (file, part))

    def test_it_has_the_licences_of_what_it_carries(self):
        packages = " ".join(file.parent.name for file in PACKAGE.glob("share/doc/opreg/*/*"))
        expected = "abs cli11 dlpack eigen highwayhash hwy jpeg json minizip png stb tbb"
        for name in expected.split():
            self.assertIn(name, packages)

    def test_it_has_the_command(self):
        for command in [COMMAND], [sys.executable, "-m", "opreg"]:
            self.assertEqual(output_of(*command, "--version"), f"opreg {opreg.__version__}\n")

    def test_the_command_passes_on_no_ignored_signal_of_pythons(self):
        show = "grep", "SigIgn", "/proc/self/status"
        self.assertEqual(output_of(COMMAND, "exec", *show), output_of(*show))

    def test_it_shares_the_library_that_a_shim_has_loaded(self):
        with tempfile.TemporaryDirectory() as folder:
            other = shutil.copytree(PACKAGE, Path(folder).resolve() / "other")
            program = "import opreg; print(open('/proc/self/maps').read())"
            maps = output_of(other / "bin/opreg", "exec", sys.executable, "-c", program)
        self.assertEqual(set(re.findall(r"(/.*)/lib/libopreg\.so", maps)), {str(other)})

    def test_a_plug_in_of_the_systems_compiler_shares_its_exceptions(self):
        with tempfile.TemporaryDirectory() as folder:
            source, plugin = Path(folder, "plugin.cc"), Path(folder, "plugin.so")
            source.write_text(CATCHES_AND_THROWS)
            flags = f"-I{PACKAGE}/include", f"-L{PACKAGE}/lib", "-l:libopreg.so.0"
            output_of("c++", "-std=c++20", "-shared", "-fPIC", source, *flags, "-o", plugin)
            expected = "caught 0.5, with 0 in flight"
            self.assertRaisesRegex(opreg.Error, expected, opreg.load_plugin, plugin)
            command = ["env", f"OPREG_PLUGINS={plugin}", COMMAND, "ops"]
            self.assertIn(expected, subprocess.run(command, capture_output=True, text=True).stderr)

    @unittest.skipUnless((PACKAGE / "lib/libopreg_cuda.so").exists(), "built without CUDA")
    def test_its_gpu_module_loads(self):
        self.assertRaisesRegex(
            opreg.Error, "driver|no such device", chain, "relu", devices="gpu:99"
        )

    @unittest.skipUnless((PACKAGE / "lib/libopreg_cuda.so").exists(), "built without CUDA")
    def test_its_gpu_module_prefers_the_libraries_of_pips_packages(self):
        def resolve(module):
            report = subprocess.run(["ldd", module], capture_output=True, text=True).stdout
            return dict(re.findall(r"(libcu(?:blas|dnn)\.so\S*) => (\S+)", report))

        with tempfile.TemporaryDirectory() as site:
            shutil.copytree(PACKAGE / "lib", f"{site}/opreg/lib")
            module = f"{site}/opreg/lib/libopreg_cuda.so"
            for name, path in resolve(module).items():
                package = {"libcudnn.so.9": "cudnn", "libcublas.so.12": "cublas"}.get(name, "cu13")
                Path(site, "nvidia", package, "lib").mkdir(parents=True)
                Path(site, "nvidia", package, "lib", name).symlink_to(path)
            self.assertEqual(
                [path.startswith(site) for path in resolve(module).values()], [True] * 2
            )

    def test_its_version_is_the_librarys(self):
        self.assertEqual(importlib.metadata.version("opreg"), opreg.__version__)

    def test_a_type_checker_sees_its_types(self):
        program = (
            "import opreg\nmodel = opreg.Model('m')\nmodel.run([1])[0].argmax()\nopreg.Model(1)"
        )
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "mypy", "--strict", "-c", program]
            report = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
        self.assertRegex(report, r"\A<string>:4: error: .*\[arg-type\]\nFound 1 error")
