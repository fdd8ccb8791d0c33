"""Reads CIFAR's binary or Python batches, loose or in their archive, or a TFDS folder."""

import io
import pickle
import re
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from algoperf.data import tfds
from algoperf.data.archives import members, unpacking
from algoperf.data.download import Download
from algoperf.data.writer import StoreWriter
from algoperf.errors import InputError
from workloads.datasets.images.batches import ImageSettings
from workloads.datasets.images.files import Labelled, decode_named, write_splits

OFFICIAL_EXAMPLES = {"train": 45_000, "validation": 5_000, "test": 10_000}
TFDS_FOLDER, PYTHON_FOLDER = "cifar10/3.0.2", "cifar-10-batches-py"
DOWNLOADS = (
    Download(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        170_052_171,
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    ),
)
BATCH_NAME = re.compile(r"(data_batch_\d+|test_batch)(\.bin)?")
PIXELS = 3 * 32 * 32


def made_by_official_setup(folder: Path) -> bool:
    return (folder / TFDS_FOLDER).is_dir() or (folder / PYTHON_FOLDER).is_dir()


def prepare(source: Path, writer: StoreWriter, settings: ImageSettings) -> bool:
    if (source / TFDS_FOLDER).is_dir():
        train, test = (_from_tfds(source / TFDS_FOLDER, split) for split in ("train", "test"))
    else:
        batches = _find_batches(source)
        if "test_batch" not in batches or len(batches) < 2:
            raise InputError(
                f"{source} needs data_batch_1 and test_batch, or their archive. "
                "Add them, or pass --download."
            )
        test = batches.pop("test_batch")
        in_order = (batches[name] for name in sorted(batches, key=lambda name: (len(name), name)))
        train = Labelled(*map(np.concatenate, zip(*in_order, strict=True)))
    write_splits(writer, train, test, held_out=0.1)
    return writer.examples == OFFICIAL_EXAMPLES


def _from_tfds(folder: Path, split: str) -> Labelled:
    """The ids give back the publisher's order, which decides the validation split."""
    examples = sorted(tfds.read_split(folder, split), key=lambda each: each["id"])
    images = [decode_named(f"an image in {folder}", each["image"]) for each in examples]
    return Labelled(np.array(images), np.array([each["label"] for each in examples]))


def _find_batches(source: Path) -> dict[str, Labelled]:
    paths = [path for path in sorted(source.rglob("*_batch*")) if BATCH_NAME.fullmatch(path.name)]
    if paths:
        return {path.stem: _parse(str(path), path.read_bytes()) for path in paths}
    for path in sorted(source.glob("cifar-10-*.tar.gz")):
        with unpacking(path), tarfile.open(path) as archive:
            found = (each for each in members(archive) if BATCH_NAME.fullmatch(each[0].name))
            return {name.stem: _parse(f"{path}/{name}", file.read()) for name, file in found}
    return {}


def _parse(name: str, data: bytes) -> Labelled:
    try:
        if name.endswith(".bin"):
            records = np.frombuffer(data, np.uint8).reshape(-1, 1 + PIXELS)
            labels, pixels = records[:, 0], records[:, 1:]
        else:
            labels, pixels = _unpickle(data)
        if not len(labels):
            raise ValueError("it is empty")
        return Labelled(pixels.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1), labels)
    except (
        ValueError,
        pickle.UnpicklingError,
        EOFError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(f"{name} is truncated or is no CIFAR batch ({error}).") from error


class _Inert:
    """Stands in for NumPy's classes. It keeps what the pickle gives it, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DataUnpickler(pickle.Unpickler):
    """Imports nothing, so a pickle can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return lambda text, encoding: text.encode("latin-1")
        if module.partition(".")[0] != "numpy":
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return _Inert


def _unpickle(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    batch = _DataUnpickler(io.BytesIO(data), encoding="bytes").load()
    batch = {key.decode() if isinstance(key, bytes) else key: x for key, x in batch.items()}
    pixels = max((x for x in batch["data"].state if isinstance(x, bytes | bytearray)), key=len)
    return np.array(batch["labels"], np.int32), np.frombuffer(pixels, np.uint8)
