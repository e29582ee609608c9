"""Says what a photograph shows, with a model from convert_resnet.py or convert_mobilenet.py."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import opreg


def preprocess(photo: Path, config: dict[str, Any]) -> NDArray[np.float32]:
    """The middle of the picture, scaled and normalised as in training."""
    with Image.open(photo) as file:
        image = (ImageOps.exif_transpose(file) or file).convert("RGB")
    crop = min(image.size) * config["crop_pct"]
    left, top = (image.width - crop) / 2, (image.height - crop) / 2
    side = config["input_size"][-1]
    image = image.resize(
        (side, side), Image.Resampling.BICUBIC, (left, top, left + crop, top + crop)
    )
    pixels = (np.asarray(image) / 255 - config["mean"]) / config["std"]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that a converter wrote")
    parser.add_argument("photo", type=Path)
    arguments = parser.parse_args()

    model = opreg.Model(arguments.folder)
    config = json.loads((arguments.folder / "preprocessing.json").read_bytes())
    names = (arguments.folder / "synset.txt").read_text(encoding="utf-8").splitlines()
    probabilities = model.run(preprocess(arguments.photo, config))[0][0]
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {names[index]}")


if __name__ == "__main__":
    try:
        main()
    except (opreg.Error, OSError) as error:
        sys.exit(str(error))
