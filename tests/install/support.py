"""What the tests of installation share. CMakeLists.txt sets the variables that they read."""

import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["OPREG_BUILD"])
VERSION = os.environ["OPREG_VERSION"]
CC, CXX = os.environ["CC"], os.environ["CXX"]
EXHAUSTIVE = bool(os.environ.get("OPREG_TEST_EXHAUSTIVE"))
DEPENDENCIES = ("absl", "TBB", "hwy", "ZLIB")  # The CMake packages under libopreg.

CONSUMER = ROOT / "tests/install/consumer"  # Each of its programs prints 7.
THREADS_C = ROOT / "examples/threads/threads.c"
DIGITS = [
    ROOT / "demo/data" / name
    for name in ("digits-symbol.json", "digits-0020.params", "held_out.nd")
]
DIGITS_ANSWER = "359 of 360 digits are right\n"


def run(*command, fails=False, **variables):
    """Returns stdout, or stderr of a command that is to fail. `variables` join its environment."""
    environment = {name: text for name, text in os.environ.items() if name != "LD_LIBRARY_PATH"}
    environment.update({name: str(value) for name, value in variables.items()})
    words = [str(word) for word in command]
    result = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if (result.returncode != 0) != fails:
        raise AssertionError(
            f"{shlex.join(words)} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
        )
    return result.stderr if fails else result.stdout


def dynamic_entries(file, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", file, LC_ALL="C"))


def exported(library):
    return set(run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split())


def install(prefix, *components, **variables):
    for component in components or (None,):
        only = ["--component", component] if component else []
        run("cmake", "--install", BUILD, "--prefix", prefix, *only, **variables)


def definitions(**options):
    return [f"-D{name}={value}" for name, value in options.items()]


class InFolder(unittest.TestCase):
    """Gives the class a folder outside the checkout, and each test a new one in it."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="opreg-")
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name).resolve()

    def setUp(self):
        self.work = Path(tempfile.mkdtemp(dir=self.folder))

    def configure(self, *libraries, fails=False, **options):
        """Configures the consumer, with a program for each of those libraries."""
        options = {"LANGUAGES": "C;CXX", "LIBRARIES": ";".join(libraries), **options}
        return run("cmake", "-S", CONSUMER, "-B", self.work, *definitions(**options), fails=fails)

    def check_consumer(self, *libraries, **options):
        self.configure(*libraries, **options)
        run("cmake", "--build", self.work, CCACHE_BASEDIR=ROOT, CCACHE_NOHASHDIR=1)
        for library in libraries:
            self.assertEqual(run(self.work / f"with_{library}"), "7\n")


class Installed(InFolder):
    """Installs the build, and then moves it, so that nothing can depend on where it was put."""

    components = ()  # Everything.

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        install(cls.folder / "first", *cls.components)
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")
        cls.lib = next(cls.prefix.rglob("libopreg.so")).parent
        cls.mxnet = cls.lib / "opreg/mxnet"

    def pkg_config(self, *arguments):
        path = f"{self.lib}/pkgconfig:{self.mxnet}/lib/pkgconfig"
        return shlex.split(run("pkg-config", *arguments, PKG_CONFIG_PATH=path))

    def compile(self, source, *flags, name="program"):
        compiler = [CC, "-std=c99"] if source.suffix == ".c" else [CXX, "-std=c++20"]
        strict = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
        run(*compiler, *strict, "-pthread", source, *flags, "-o", self.work / name)
        return self.work / name

    def link_with(self, libmxnet, *flags):
        """Links the example as its author would have, against a library that is not ours."""
        headers = libmxnet.parent / "include"  # Where MXNet's wheel has them.
        headers = headers if headers.is_dir() else self.mxnet / "include"
        search = ["-isystem", headers, f"-L{libmxnet.parent}", f"-Wl,-rpath,{libmxnet.parent}"]
        program = self.compile(THREADS_C, *search, "-lmxnet", *flags)
        self.assertIn(f"libmxnet.so => {libmxnet} ", run("ldd", program))
        return program

    def make_other_mxnet(self):
        """A libmxnet.so of which every function fails."""
        names = exported(self.mxnet / "lib/libmxnet.so") - {"MXGetLastError"}
        source = self.work / "other.c"
        source.write_text(
            'const char* MXGetLastError(void) { return "the other library"; }\n'
            + "".join(f"int {name}(void) {{ return -1; }}\n" for name in names)
        )
        flags = "-shared", "-fPIC", "-Wl,-soname,libmxnet.so"
        return self.compile(source, *flags, name="libmxnet.so")
