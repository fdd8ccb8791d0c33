"""Generated scenes as JPEG files in class folders."""

from pathlib import Path

import numpy as np
from PIL import Image

from workloads.datasets.images import scenes

VERSION = 1
EXAMPLES = {
    "mini": {"train": 6_000, "validation": 1_024, "test": 256},
    "full": {"train": 256, "validation": 24, "test": 24},
}
SIDES = {"mini": (36, 48), "full": (333, 500)}


def generate(folder: Path, scale: str) -> None:
    rng = np.random.default_rng(0)
    for split, count in EXAMPLES[scale].items():
        labels = zip(*scenes.labels(rng, count, scenes.CLASSES), strict=True)
        for index, (shown, given) in enumerate(labels):
            path = folder / split / f"class_{given:02}" / f"{index:05}.JPEG"
            path.parent.mkdir(parents=True, exist_ok=True)
            image = scenes.draw(rng, shown, *rng.integers(*SIDES[scale], size=2))
            Image.fromarray(image).save(path, quality=90)
