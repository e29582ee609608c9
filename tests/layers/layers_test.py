"""Each folder of src/ includes only those before it, in the order of docs/architecture.md."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = [
    "base",
    "registry",
    "graph",
    "format",
    "ops",
    "compiler",
    "backends",
    "runtime",
    "quantize",
    "image",
    "frontend",
]
EDGES = ["capi", "mxnet", "triton", "cli"]  # They stand on the layers, and not on each other.
NEVER = {
    "compiler": {"format", "ops"},
    "cli": {"ops", "compiler", "runtime", "quantize", "frontend"},
    "triton": set(LAYERS),  # It links the shared library.
}
EXCEPT = {("cli", "runtime/signature.h")}


def includes(folder):
    """Yields each file below `folder` with each header that it names."""
    for path in sorted(folder.rglob("*")):
        if path.suffix in {".h", ".c", ".cc", ".cu", ".cuh"}:
            for header in re.findall(r'^\s*#\s*include ["<](.+)[">]', path.read_text(), re.M):
                yield path.relative_to(ROOT), header


class LayersTest(unittest.TestCase):
    def test_every_folder_has_its_place(self):
        folders = [path.name for path in (ROOT / "src").iterdir() if any(path.glob("*"))]
        self.assertCountEqual(folders, LAYERS + EDGES)

    def test_the_manual_lists_them_in_that_order(self):
        manual = (ROOT / "docs/architecture.md").read_text()
        listed = re.findall(r"^\| `src/(\w+)/", manual, re.M)
        self.assertEqual(list(dict.fromkeys(listed)), LAYERS + EDGES)

    def test_no_folder_includes_a_later_one(self):
        for folder in LAYERS + EDGES:
            below = LAYERS[: LAYERS.index(folder)] if folder in LAYERS else LAYERS
            allowed = {folder, *below} - NEVER.get(folder, set())
            for path, header in includes(ROOT / "src" / folder):
                with self.subTest(path=str(path), header=header):
                    self.assertFalse((ROOT / "tests" / header).exists())
                    if (ROOT / "src" / header).exists() and (folder, header) not in EXCEPT:
                        self.assertIn(header.split("/")[0], allowed)

    def test_public_headers_need_nothing_private(self):
        for path, header in includes(ROOT / "include"):
            with self.subTest(path=str(path), header=header):
                self.assertFalse((ROOT / "src" / header).exists() or header.startswith("absl/"))


if __name__ == "__main__":
    unittest.main()
