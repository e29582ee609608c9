"""The Debian packages. They are unpacked into a folder, and never installed."""

import re
import unittest

import support
from support import BUILD, DIGITS, DIGITS_ANSWER, EXHAUSTIVE, THREADS_C, VERSION, run


@unittest.skipUnless(EXHAUSTIVE, "takes long; see ./dev examples")
class Debian(support.InFolder):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", cls.folder)
        (cls.package,) = cls.folder.glob(f"opreg_{VERSION}_*.deb")
        cls.root = cls.folder / "root"
        run("dpkg-deb", "--raw-extract", cls.package, cls.root)

    def test_depends_on_the_packages_of_the_libraries_that_it_needs(self):
        needed = set()
        for file in (self.root / "usr/bin/opreg", *self.root.rglob("*.so")):
            needed.update(support.dynamic_entries(file, "NEEDED"))
        needed -= {file.name for file in self.root.rglob("lib*.so*")}
        owners = run("dpkg-query", "--search", *(f"*-linux-gnu/{name}" for name in needed))
        depends = run("dpkg-deb", "--field", self.package, "Depends")
        self.assertEqual(
            {entry.split()[0] for entry in depends.split(",")},
            {line.split(":")[0] for line in owners.splitlines()},
        )
        self.assertIn("libtbb12", depends)
        self.assertIn("libabsl", depends)
        run("apt-get", "--simulate", "install", self.package)

    def test_tells_the_system_of_opreg_but_not_of_mxnet(self):
        self.assertIn("ldconfig", (self.root / "DEBIAN/triggers").read_text())
        offered = re.findall(r"^\S+", (self.root / "DEBIAN/shlibs").read_text(), re.MULTILINE)
        self.assertEqual(sorted(offered), ["libopreg", "libopreg_registry"])

    def test_a_copy_of_the_shim_would_look_in_usr(self):
        (shim,) = self.root.rglob("libmxnet.so")
        lib = "/" / shim.parents[3].relative_to(self.root)
        self.assertEqual(support.dynamic_entries(shim, "RUNPATH"), [f"$ORIGIN:{lib}"])

    def test_the_cuda_module_is_a_package_of_its_own(self):
        self.assertEqual(list(self.root.rglob("*cuda*.so")), [])
        packages = list(self.folder.glob("opreg-cuda_*.deb"))
        self.assertEqual(len(packages), (BUILD / "libopreg_cuda.so").exists())
        for package in packages:
            self.assertEqual(
                run("dpkg-deb", "--field", package, "Depends"), f"opreg (= {VERSION})\n"
            )
            self.assertIn("/libopreg_cuda.so\n", run("dpkg-deb", "--contents", package))

    def test_its_files_work(self):
        self.assertEqual(run(self.root / "usr/bin/opreg", "--version"), f"opreg {VERSION}\n")
        self.check_consumer("opreg", LANGUAGES="C", CMAKE_PREFIX_PATH=self.root / "usr")
        (pc,) = self.root.rglob("mxnet.pc")
        flags = run("pkg-config", "--cflags", "--libs", pc).split()
        run(support.CC, THREADS_C, "-pthread", *flags, "-o", self.work / "threads")
        self.assertEqual(run(self.work / "threads", *DIGITS), DIGITS_ANSWER)
