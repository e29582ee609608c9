"""examples/huggingface, with the real weights. `./dev examples huggingface` runs it."""

import importlib.util
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "huggingface"
PHOTOS = Path(importlib.util.find_spec("skimage").origin).parent / "data"


def script(name, *arguments, typed=""):
    command = [sys.executable, EXAMPLE / name, *arguments]
    return subprocess.run(command, input=typed, capture_output=True, encoding="utf-8", timeout=1800)


class HuggingFace(unittest.TestCase):
    def convert(self, name, *options):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        done = script(name, folder.name, *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return folder.name

    def test_photographs_are_classified(self):
        resnets = (self.convert("convert_resnet.py", "--depth", depth) for depth in ("18", "50"))
        for model in *resnets, self.convert("convert_mobilenet.py"):
            for photo, name in {"chelsea.png": "cat", "coffee.png": "espresso"}.items():
                self.assertRegex(
                    script("classify.py", model, PHOTOS / photo).stdout, rf"\A.*\b{name}\b"
                )
        self.assertIn("cannot identify image", script("classify.py", model, __file__).stderr)

    def test_accuracy_is_the_share_of_right_labels(self):
        model = self.convert("convert_mobilenet.py")
        labels = Path(model, "labels.txt")
        labels.write_text(f"{PHOTOS / 'coffee.png'}, 967\n{PHOTOS / 'chelsea.png'}, 967\n")
        self.assertIn("50.00% right", script("evaluate.py", labels, model).stdout)

    def test_typed_sentences_are_tagged(self):
        model = self.convert("convert_bert.py")
        typed = "Ada Lovelace wrote to the Royal Society from New York.\r\n\nWe flew to Zürich.\n"
        self.assertEqual(
            script("tag.py", model, typed=typed).stdout,
            "PER  Ada Lovelace\nORG  Royal Society\nLOC  New York\nLOC  Zürich\n",
        )
        self.assertIn("602 tokens", script("tag.py", model, "word " * 600).stderr)
