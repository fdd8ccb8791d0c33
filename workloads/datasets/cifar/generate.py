"""Generated scenes in CIFAR's binary batches."""

from pathlib import Path

import numpy as np

from workloads.datasets.images import scenes

VERSION = 1
EXAMPLES = {"train": 4_608, "validation": 512, "test": 256}
# Five pairs of scene classes. Within a pair, only the shape differs.
CLASSES = (0, 12, 1, 13, 6, 18, 7, 19, 10, 22)


def generate(folder: Path, scale: str) -> None:
    rng = np.random.default_rng(0)
    counts = {
        "data_batch_1": EXAMPLES["train"] + EXAMPLES["validation"],
        "test_batch": EXAMPLES["test"],
    }
    for stem, count in counts.items():
        with (folder / f"{stem}.bin").open("wb") as file:
            for shown, given in zip(*scenes.labels(rng, count, len(CLASSES)), strict=True):
                image = scenes.draw(rng, CLASSES[shown], 32, 32)
                file.write(bytes([given]) + image.transpose(2, 0, 1).tobytes())
