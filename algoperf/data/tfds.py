"""Folders made by TensorFlow Datasets, read without TensorFlow, and the order that it reads in."""

import hashlib
import itertools
import json
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from algoperf.errors import InputError

T = TypeVar("T")
RUN = 16  # TFDS reads this many records from one shard before it turns to the next.


def read_split(folder: Path, split: str) -> Iterator[dict[str, Any]]:
    """Yields the examples in a data set's version folder, in the order that TFDS reads them."""
    return interleave([examples(path, count) for path, count in shards(folder, split)])


def shards(folder: Path, split: str) -> list[tuple[Path, int]]:
    """Returns a split's files, and how many examples each holds."""
    info_path = folder / "dataset_info.json"
    try:
        info = json.loads(info_path.read_bytes())
        counts = {entry["name"]: entry["shardLengths"] for entry in info["splits"]}[split]
        stem = f"{info['name']}-{split}.tfrecord"
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{info_path} is missing or lists no {split!r} split.") from error
    paths = [folder / f"{stem}-{i:05}-of-{len(counts):05}" for i in range(len(counts))]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the folder again.")
    return list(zip(paths, map(int, counts), strict=True))


def records(path: Path, parse: Callable[[bytes], T], count: int | None = None) -> Iterator[T]:
    """Parses the first `count` records of a TFRecord file, or all."""
    from google.protobuf.message import DecodeError

    size, number = path.stat().st_size, 0
    with path.open("rb") as file:
        while file.tell() < size if count is None else number < count:
            number += 1
            try:
                # An 8-byte length, a 4-byte checksum, the data and another checksum.
                (length,) = struct.unpack("<Q4x", file.read(12))
                (data,) = struct.unpack(f"{length}s4x", file.read(min(length + 4, size)))
                yield parse(data)
            except (struct.error, DecodeError, LookupError, TypeError, ValueError) as error:
                place = f"record {number}" + (f" of {count}" if count else "")
                raise InputError(
                    f"{path} is truncated or damaged at {place}. Copy it again."
                ) from error


def feature_lists(record: bytes) -> dict[str, Any]:
    """Returns an example's features as stored: lists of bytes, integers or floats."""
    # Importing takes seconds. Only the parser is used: a builder would contact a cloud bucket.
    from tensorflow_datasets.proto import tf_example_pb2

    features = tf_example_pb2.Example.FromString(record).features.feature.items()
    return {name: getattr(x, x.WhichOneof("kind")).value for name, x in features}


def examples(path: Path, count: int) -> Iterator[dict[str, Any]]:
    """For examples whose features each have one value."""
    return records(path, lambda data: {k: x[0] for k, x in feature_lists(data).items()}, count)


def interleave(shards: Iterable[Iterable[T]]) -> Iterator[T]:
    """Takes runs from the shards in turn. TFDS does so for up to 16 shards."""
    remaining = [iter(shard) for shard in shards]
    while remaining:
        for shard in list(remaining):
            run = list(itertools.islice(shard, RUN))
            yield from run
            if len(run) < RUN:
                remaining.remove(shard)


def sort_key(split: str, key: str) -> int:
    """Returns the leading 64 bits of the hash by which TFDS sorts an example into its split."""
    return int.from_bytes(hashlib.md5((split + key).encode(), usedforsecurity=False).digest()[:8])


def read_order(sort_keys: Sequence[int], shards: int) -> Iterator[int]:
    """Yields indices in the order in which TFDS would store these examples and read them back."""
    stored = np.argsort(np.asarray(sort_keys, np.uint64), kind="stable")
    ends = [round(len(stored) * shard / shards) for shard in range(1, shards)]
    return map(int, interleave(np.split(stored, ends)))
