"""Images travel to the device as bytes. They are normalised, and mixed, there."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from algoperf import spec
from algoperf.data.rows import ColumnRows
from algoperf.data.store import Store
from algoperf.errors import InputError
from algoperf.workload.overrides import check_limits


@dataclasses.dataclass(frozen=True)
class ImageSettings:
    """The part of a model's settings that the data set reads."""

    image_size: int = 224
    classes: int = 1000
    randaugment: bool = False
    mixup: bool = False

    def __post_init__(self) -> None:
        check_limits(self, image_size=(8, 2048), classes=(2, 1_000_000))


def expand(
    mean: Sequence[float] | float,
    std: Sequence[float] | float,
    settings: ImageSettings,
    batch: spec.Batch,
    arrays: Any,
) -> spec.Batch:
    """`mean` and `std` are on the scale from 0 to 1. `own_share` is a row's weight in mixup."""
    images, batch = batch["inputs"], dict(batch)
    # Whole rows of pixels at once, since vector instructions make nothing of three channels.
    row = np.ones(images.shape[2:])
    scale = arrays.constant((row / 255 / std).astype(np.float32))
    shift = arrays.constant((row * mean / std).astype(np.float32))
    x = arrays.floats(images)  # From here on in place, where the framework can.
    if (share := batch.pop("own_share", None)) is not None:
        classes = arrays.constant(np.arange(settings.classes, dtype=np.int32))
        labels, share = batch["targets"][:, None] == classes, share[:, None]
        batch["targets"] = labels * share + arrays.roll(labels, 1, 0) * (1 - share)
        partners = arrays.floats(arrays.roll(images, 1, 0))
        x -= partners
        x *= share[:, None, None]
        x += partners
    x *= scale
    x -= shift
    return batch | {"inputs": arrays.images(x)}


def check_classes(store: Store, settings: ImageSettings, split: str) -> None:
    needed = int(store.array(f"{split}.targets").max()) + 1
    if needed > settings.classes:
        raise InputError(
            f"{store.path} has {needed} classes and the model {settings.classes}. "
            f"Pass --config.model.classes={needed}."
        )


def eval_rows(store: Store, settings: ImageSettings, split: str, limit: int | None) -> ColumnRows:
    if store.examples[split]:
        check_classes(store, settings, split)
        if (size := store.array(f"{split}.inputs").shape[1]) != settings.image_size:
            raise InputError(
                f"{store.path} has images of {size} pixels and the model {settings.image_size}. "
                f"Prepare it again for this --scale, or pass --config.model.image_size={size}."
            )
    return ColumnRows(store, split, ("inputs", "targets"), limit)
