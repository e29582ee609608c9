"""opreg as a part of another project. Those tests that compile it need $OPREG_TEST_EXHAUSTIVE."""

import json
import shutil
import tempfile
import unittest
from pathlib import Path

import support
from support import BUILD, EXHAUSTIVE, ROOT, run

ONLY_TO_READ = {
    "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
    "OPREG_CUDA": "OFF",
    "OPREG_UNITY_BUILD": "OFF",
}
exhaustive = unittest.skipUnless(EXHAUSTIVE, "compiles the library; see ./dev examples")


class Subproject(support.InFolder):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # A repository of the files as they are now, committed or not.
        repository = cls.folder / "opreg.git"
        git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}", "-C", ROOT]
        git += ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        run("git", "init", "--bare", "--initial-branch=main", repository)
        run(*git, "add", "--", ".", ":!tests/data")
        run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=All")
        cls.url = repository.as_uri()

    def check_adds_only_the_libraries(self, source):
        commands = json.loads((self.work / "compile_commands.json").read_text())
        ours = [entry for entry in commands if "/consumer/uses_" not in entry["file"]]
        self.assertGreater(len(ours), 100)
        for entry in ours:
            self.assertRegex(entry["file"], rf"^{source}/src/(?!cli/|mxnet/)")
        self.assertTrue(
            all(" -O2 " in entry["command"] for entry in ours if ".cc" in entry["file"])
        )
        for entry in commands:
            self.assertNotIn("-Werror", entry["command"])
            if entry not in ours:
                self.assertNotRegex(entry["command"], " -(W|O|fvisibility)")
                run(
                    "sh", "-c", f"{entry['command'].split(' -o ')[0]} -fsyntax-only {entry['file']}"
                )

        self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", (self.work / "CMakeCache.txt").read_text())
        self.assertIn("Total Tests: 0", run("ctest", "--test-dir", self.work, "--show-only"))
        run("cmake", "--install", self.work, "--prefix", self.work / "installed")
        self.assertFalse((self.work / "installed").exists())

    def test_add_subdirectory_adds_only_the_libraries(self):
        self.configure("opreg", "static", SUBDIRECTORY=ROOT, **ONLY_TO_READ)
        self.check_adds_only_the_libraries(ROOT)

    def test_fetch_content_adds_only_the_libraries(self):
        self.configure("opreg", "registry", GIT_URL=self.url, **ONLY_TO_READ)
        self.check_adds_only_the_libraries(self.work / "_deps/opreg-src")

    @exhaustive
    def test_add_subdirectory_builds(self):
        # Beside this build and with its flags, so that ccache has the objects.
        self.work = Path(tempfile.mkdtemp(dir=BUILD.parent))
        self.addCleanup(shutil.rmtree, self.work)
        self.check_consumer(
            "opreg",
            "static",
            "registry",
            SUBDIRECTORY=ROOT,
            OPREG_CUDA="IF_FOUND",
            OPREG_WERROR="ON",
            CMAKE_CUDA_ARCHITECTURES=75,
            CMAKE_BUILD_TYPE="Release",
            CMAKE_CXX_COMPILER_LAUNCHER="ccache",
        )
        module = "libopreg_cuda.so"
        self.assertEqual((self.work / "opreg" / module).exists(), (BUILD / module).exists())

    @exhaustive
    def test_fetched_registry_builds_and_installs_alone(self):
        absent = {f"CMAKE_DISABLE_FIND_PACKAGE_{name}": "ON" for name in support.DEPENDENCIES}
        alone = {"OPREG_REGISTRY_ONLY": "ON", "OPREG_INSTALL": "ON", **absent}
        self.check_consumer("registry", GIT_URL=self.url, **alone)
        prefix = self.folder / "registry"
        run("cmake", "--install", self.work, "--prefix", prefix)
        self.work /= "second"
        self.check_consumer("registry", CMAKE_PREFIX_PATH=prefix, **absent)
