"""Decodes image files, and writes small data sets that fit in memory."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from algoperf import terminal
from algoperf.data.writer import StoreWriter
from algoperf.errors import InputError


class Labelled(NamedTuple):
    images: np.ndarray  # [count, height, width, channel] bytes.
    labels: np.ndarray

    def take(self, index: np.ndarray | slice) -> "Labelled":
        return Labelled(self.images[index], self.labels[index])


def decode(data: bytes, mode: str = "RGB") -> Image.Image:
    """Goes by the content, not by a file's name. As officially, EXIF rotation is not applied."""
    image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"))
    image.load()
    if image.mode.startswith("I;16"):  # `convert` would clip these to white.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert(mode)
    return image if image.mode == mode else image.convert(mode)


def decode_named(name: str, data: bytes, mode: str = "RGB") -> Image.Image:
    try:
        return decode(data, mode)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "it is no image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"cannot read {name}: {cause}. Replace or remove it.") from error


def write_splits(writer: StoreWriter, train: Labelled, test: Labelled, held_out: float) -> None:
    """The last `held_out` share of the training examples becomes the validation split."""
    cut = len(train.labels) - round(held_out * len(train.labels))
    splits = {
        "train": train.take(slice(cut)),
        "validation": train.take(slice(cut, None)),
        "test": test,
    }
    for split, (images, labels) in splits.items():
        if not len(labels):
            raise InputError(f"there are too few examples: the {split} split would be empty.")
        writer.append_examples(split, inputs=images, targets=labels.astype(np.int32))
        terminal.say(f"{split}: {len(labels):,} images")
