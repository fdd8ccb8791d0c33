"""Reads the tokenized splits that the official setup saves, with tf.data or as Arrow files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from algoperf.data import tfds
from algoperf.errors import InputError

FOLDERS = {"train": "train", "validation": "val"}
TF_METADATA = "snapshot.metadata"
TF_INT64 = 9


def made_by_official_setup(folder: Path) -> bool:
    return (folder / "train" / TF_METADATA).is_file() or any(folder.glob("train/*.arrow"))


def documents(folder: Path) -> Iterator[np.ndarray]:
    """Yields each document's ids, in stored order."""
    if (folder / TF_METADATA).is_file():
        # Saving again leaves the earlier run's folder behind. The metadata names the last run.
        metadata = (folder / TF_METADATA).read_bytes()
        found = folder.glob("*/*.shard/[!.]*.snapshot")
        paths = sorted(path for path in found if path.parents[1].name.encode() in metadata)
    else:
        paths = sorted(folder.glob("[!.]*.arrow"))
    if not paths:
        raise InputError(f"{folder} holds neither a tf.data save nor Arrow files.")
    for path in paths:
        yield from _arrow(path) if path.suffix == ".arrow" else tfds.records(path, _tensor)


def _narrow(ids: np.ndarray) -> np.ndarray:
    narrow = ids.astype(np.uint16)
    if (narrow != ids).any():
        raise ValueError("ids must be from 0 to 65,535")
    return narrow


def _tensor(record: bytes) -> np.ndarray:
    from tensorboard.compat.proto.tensor_pb2 import TensorProto

    tensor = TensorProto.FromString(record)
    if tensor.dtype != TF_INT64:
        raise ValueError("a document must be an int64 tensor")
    return _narrow(np.frombuffer(tensor.tensor_content, "<i8"))


def _arrow(path: Path) -> Iterator[np.ndarray]:
    import pyarrow as pa

    try:
        with pa.OSFile(str(path)) as file:
            for batch in pa.ipc.open_stream(file):
                lists = batch["input_ids"]
                ends = np.cumsum(lists.value_lengths().fill_null(0).to_numpy())
                yield from np.split(_narrow(lists.flatten().to_numpy()), ends)[:-1]
    except (OSError, AttributeError, KeyError, ValueError) as error:
        raise InputError(f"cannot read the lists `input_ids` in {path}: {error}") from error
