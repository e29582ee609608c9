"""Measures the top-1 accuracy of a converted classifier, and of models that were made from it."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from classify import preprocess

import opreg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="lines of 'PHOTO, CLASS'; paths are from there")
    parser.add_argument("folder", type=Path, help="that a converter wrote")
    parser.add_argument("others", nargs="*", help="such as a PREFIX of opreg quantize")
    arguments = parser.parse_args()

    config = json.loads((arguments.folder / "preprocessing.json").read_bytes())
    paths = [arguments.folder, *arguments.others]
    models = [opreg.Model(path) for path in paths]
    rows = []  # For each photograph: its label, and each model's answer.
    for line in filter(str.strip, arguments.labels.read_text(encoding="utf-8").splitlines()):
        photo, _, label = line.rpartition(",")
        image = preprocess(arguments.labels.parent / photo, config)
        rows.append([int(label), *(model.run(image)[0].argmax() for model in models)])
    if not rows:
        raise ValueError(f"{arguments.labels} lists no photographs")
    labels, *answers = np.transpose(rows)
    for path, own in zip(paths, answers):
        print(f"{np.mean(own == labels):7.2%} right {np.mean(own == answers[0]):7.2%} same  {path}")


if __name__ == "__main__":
    try:
        main()
    except (opreg.Error, OSError, ValueError) as error:
        sys.exit(str(error))
