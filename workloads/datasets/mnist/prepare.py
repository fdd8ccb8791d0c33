"""Reads idx files, or the TFDS folder that the official setup makes."""

import math
import struct
from pathlib import Path

import numpy as np

from algoperf.data import tfds
from algoperf.data.archives import read_bytes
from algoperf.data.download import Download
from algoperf.data.writer import StoreWriter
from algoperf.errors import InputError
from workloads.datasets.images.batches import ImageSettings
from workloads.datasets.images.files import Labelled, decode_named, write_splits

OFFICIAL_EXAMPLES = {"train": 50_000, "validation": 10_000, "test": 10_000}
# Others, such as Fashion-MNIST, have the same names and sizes, but not these counts of each label.
OFFICIAL_TEST_COUNTS = [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
TFDS_FOLDER = "mnist/3.0.1"
SITE = "https://storage.googleapis.com/cvdf-datasets/mnist"
DOWNLOADS = (
    Download(
        f"{SITE}/train-images-idx3-ubyte.gz",
        9_912_422,
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    ),
    Download(
        f"{SITE}/train-labels-idx1-ubyte.gz",
        28_881,
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    ),
    Download(
        f"{SITE}/t10k-images-idx3-ubyte.gz",
        1_648_877,
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    ),
    Download(
        f"{SITE}/t10k-labels-idx1-ubyte.gz",
        4_542,
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
)


def prepare(source: Path, writer: StoreWriter, settings: ImageSettings) -> bool:
    if (source / TFDS_FOLDER).is_dir():
        sets = [_from_tfds(source / TFDS_FOLDER, split) for split in ("train", "test")]
    else:
        stems = {"train": "train", "test": "t10k"}
        sets = [each for split, stem in stems.items() if (each := _from_idx(source, split, stem))]
    if not sets:
        raise InputError(
            f"{source} has neither train-images-idx3-ubyte nor t10k-images-idx3-ubyte. Add them "
            "with their labels, or pass --download."
        )
    if len(sets) == 1:  # All three splits must come from one pair of files: 80%, 10% and 10%.
        cut = len(sets[0].labels) * 9 // 10
        write_splits(writer, sets[0].take(slice(cut)), sets[0].take(slice(cut, None)), 1 / 9)
        return False
    write_splits(writer, sets[0], sets[1], held_out=1 / 6)
    counts = np.bincount(sets[1].labels).tolist()
    return (writer.examples, counts) == (OFFICIAL_EXAMPLES, OFFICIAL_TEST_COUNTS)


def _from_tfds(folder: Path, split: str) -> Labelled:
    examples = list(tfds.read_split(folder, split))
    images = [decode_named(f"an image in {folder}", each["image"], "L") for each in examples]
    return Labelled(np.array(images)[..., None], np.array([each["label"] for each in examples]))


def _from_idx(source: Path, split: str, stem: str) -> Labelled | None:
    """Returns the examples in TFDS's order, which decides the official validation split."""
    # Some tools unpack `-idx3-ubyte.gz` as `.idx3-ubyte`.
    found = [
        [
            path
            for path in sorted(source.rglob(f"{stem}-{kind}[-.]idx?-ubyte*"))
            if path.is_file() and path.suffix != ".partial"
        ]
        for kind in ("images", "labels")
    ]
    if not any(found):
        return None
    if not all(found):
        raise InputError(
            f"{max(found)[0]} needs its partner: both {stem}-images* and {stem}-labels*."
        )
    images, labels = _read_idx(found[0][0], rank=3), _read_idx(found[1][0], rank=1)
    if len(images) != len(labels):
        raise InputError(
            f"{found[0][0]} has {len(images)} images but {found[1][0]} has {len(labels)} labels."
        )
    if images.shape[1] != images.shape[2]:
        raise InputError(
            f"{found[0][0]} has images of {images.shape[1:]} pixels. They must be square."
        )
    keys = [tfds.sort_key(split, str(index)) for index in range(len(labels))]
    return Labelled(images[..., None], labels).take(np.fromiter(tfds.read_order(keys, 1), int))


def _read_idx(path: Path, rank: int) -> np.ndarray:
    data, start = read_bytes(path), 4 + 4 * rank
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) < start:
        raise InputError(f"{path} is not an idx file of bytes with {rank} axes.")
    shape = struct.unpack(f">{rank}I", data[4:start])
    if len(data) - start != math.prod(shape):
        raise InputError(f"{path} is truncated or damaged: its header promises the shape {shape}.")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)
