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


class Wheel(unittest.TestCase):
    def test_it_uses_the_libraries_that_it_carries(self):
        mapped = {
            Path(line.split(None, 5)[-1])
            for line in Path("/proc/self/maps").read_text().splitlines()
        }
        for name in "libopreg.so", "libabsl_", "libtbb.so", "libhwy.so":
            self.assertEqual({p.parent for p in mapped if name in p.name}, {PACKAGE / "lib"}, name)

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
