"""Packs the training files as they are, and crops the evaluation images once.

Every image is decoded, so that a corrupt one is named now and not in the middle of a run.
"""

import functools
import itertools
from pathlib import Path

import numpy as np

from algoperf import terminal
from algoperf.data.threads import parallel_map
from algoperf.data.writer import StoreWriter
from algoperf.errors import InputError
from workloads.datasets.imagenet.crops import central_crop
from workloads.datasets.imagenet.sources import Picture, find_parts
from workloads.datasets.images.batches import ImageSettings
from workloads.datasets.images.files import decode_named

OFFICIAL_EXAMPLES = {"train": 1_281_167, "validation": 50_000, "test": 10_000}
EVAL_TRAIN_EXAMPLES = 51_200
IMAGES_PER_WRITE = 64
Checked = tuple[Picture, tuple[int, int], np.ndarray | None]


def prepare(source: Path, writer: StoreWriter, settings: ImageSettings) -> bool:
    parts, size = find_parts(source), settings.image_size
    # The first few images of each class or shard are the fixed sample for `train/` metrics.
    sample = -(-EVAL_TRAIN_EXAMPLES // sum(part.split == "train" for part in parts))
    with terminal.counter("Decoding", "images") as advance:
        for part in writer.remaining(parts, lambda part: (part.split, part.files(), size, sample)):
            check = functools.partial(_check, size, sample if part.split == "train" else None)
            checked = parallel_map(check, enumerate(part.pictures()))
            while chunk := list(itertools.islice(checked, IMAGES_PER_WRITE)):
                _write(writer, part.split, chunk)
                advance(len(chunk))
    for split in OFFICIAL_EXAMPLES:
        if not writer.examples.setdefault(split, 0) and split != "test":
            raise InputError(f"{source} has no {split} images.")
        terminal.say(f"{split}: {writer.examples[split]:,} images")
    has_official_size = all(writer.examples[s] in (n, 0) for s, n in OFFICIAL_EXAMPLES.items())
    return has_official_size and size == ImageSettings.image_size


def _check(size: int, most_crops: int | None, numbered: tuple[int, Picture]) -> Checked:
    index, picture = numbered
    image = decode_named(picture.name, picture.data)
    is_cropped = most_crops is None or index < most_crops
    return picture, image.size, central_crop(image, size) if is_cropped else None


def _write(writer: StoreWriter, split: str, chunk: list[Checked]) -> None:
    pictures, sizes, crops = zip(*chunk, strict=True)
    labels = np.array([picture.label for picture in pictures], np.int32)
    if split == "train":
        files = [picture.data for picture in pictures]
        lengths = np.array([len(data) for data in files])
        writer.append_ragged("train.files", np.frombuffer(b"".join(files), np.uint8), lengths)
        writer.append_examples("train", sizes=np.array(sizes, np.int32), targets=labels)
    if cropped := [crop for crop in crops if crop is not None]:
        name = "eval_train" if split == "train" else split
        writer.append_examples(name, inputs=np.stack(cropped), targets=labels[: len(cropped)])
