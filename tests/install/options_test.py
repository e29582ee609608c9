"""When a build from source includes the GPU back end. These configure, and compile nothing."""

import os
import unittest

import support
from support import BUILD, ROOT, definitions, run

WITHOUT_CUDA = {"CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit": "ON"}


class Cuda(support.InFolder):
    def configure_on(self, gpus, fails=False, **options):
        """Returns the log of CMake on a machine where nvidia-smi prints `gpus`."""
        fake = self.work / "nvidia-smi"
        fake.write_text(f"#!/bin/sh\necho '{gpus}'\n")
        fake.chmod(0o755)
        options = definitions(OPREG_BUILD_CLI="OFF", OPREG_INSTALL="OFF", **options)
        command = ["cmake", "-S", ROOT, "-B", self.work / "build", *options]
        path = f"{self.work}:{os.environ['PATH']}"
        return run(
            "sh", "-c", '"$@"' if fails else '"$@" 2>&1', "sh", *command, fails=fails, PATH=path
        )

    def has_back_end(self):
        return (
            "opreg_cuda.dir" in (self.work / "build/CMakeFiles/TargetDirectories.txt").read_text()
        )

    def test_only_a_request_that_cannot_be_met_is_an_error(self):
        self.assertIn("lists no GPU", self.configure_on("No devices were found"))
        self.assertFalse(self.has_back_end())
        self.assertRegex(self.configure_on("GPU 0: Fake", **WITHOUT_CUDA), r"(?s)Warning.*CPU only")
        self.assertIn("CPU only", self.configure_on("", OPREG_CUDA="IF_FOUND"))
        self.assertIn("needs CUDA 12", self.configure_on("", OPREG_CUDA="ON", fails=True))
        self.assertIn("expected ON, OFF", self.configure_on("", OPREG_CUDA="maybe", fails=True))

    @unittest.skipUnless((BUILD / "libopreg_cuda.so").exists(), "needs CUDA")
    def test_a_gpu_or_a_request_brings_it(self):
        self.configure_on("GPU 0: Fake")
        self.assertTrue(self.has_back_end())
        self.configure_on("GPU 0: Fake", OPREG_CUDA="OFF")
        self.assertFalse(self.has_back_end())
        self.configure_on("", OPREG_CUDA="ON")
        self.assertTrue(self.has_back_end())
