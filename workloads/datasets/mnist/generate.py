"""Generated handwriting: each digit's strokes, shaken, slanted and drawn with an uneven pen."""

import struct
from pathlib import Path

import numpy as np

from workloads.datasets.images import scenes

VERSION = 1
EXAMPLES = {"train": 10_000, "validation": 2_000, "test": 1_000}
SIZE = 28
# Each digit is one line through points, written as column and row on a grid from 0 to 8.
DIGITS = [
    "40 22 14 26 48 66 74 62 40",
    "32 40 44 48",
    "22 40 62 54 18 48 78",
    "21 50 62 44 66 58 27",
    "50 32 15 45 75 55 52 58",
    "70 20 23 53 76 58 17",
    "60 32 25 38 67 65 44 25",
    "10 40 70 54 38",
    "60 30 22 66 48 26 62 60",
    "62 40 22 34 63 61 65 48",
]


def _draw(rng: np.random.Generator, digit: int) -> np.ndarray:
    points = np.array([[int(n) for n in point] for point in DIGITS[digit].split()]) - 4.0
    points += rng.normal(0, 0.6, points.shape)
    points = points @ (2.1 * np.eye(2) + rng.normal(0, 0.25, (2, 2))) + rng.normal(13.5, 1.2, 2)
    start, step = points[:-1, :, None], np.diff(points, axis=0)[:, :, None]
    offset = np.stack(np.divmod(np.arange(SIZE * SIZE), SIZE))[::-1] - start
    along = np.clip((offset * step).sum(1) / (step * step).sum(1), 0, 1)
    distance = np.sqrt(((offset - along[:, None] * step) ** 2).sum(1).min(0))
    ink = np.clip(rng.uniform(1.1, 2.2) - distance, 0, 1) * rng.uniform(0.6, 1, SIZE * SIZE)
    return (255 * ink).astype(np.uint8)


def generate(folder: Path, scale: str) -> None:
    rng = np.random.default_rng(0)
    counts = {"train": EXAMPLES["train"] + EXAMPLES["validation"], "t10k": EXAMPLES["test"]}
    for stem, count in counts.items():
        shown, given = scenes.labels(rng, count, len(DIGITS))
        images = b"".join(_draw(rng, digit).tobytes() for digit in shown)
        header = struct.pack(">4I", 0x803, count, SIZE, SIZE)
        (folder / f"{stem}-images-idx3-ubyte").write_bytes(header + images)
        labels = struct.pack(">2I", 0x801, count) + given.astype(np.uint8).tobytes()
        (folder / f"{stem}-labels-idx1-ubyte").write_bytes(labels)
