"""Small raw files in the publishers' formats."""

import io
import json
import struct
import tarfile

import h5py
import numpy as np
import pytest
from PIL import Image

from workloads.datasets.images import scenes


def encode(image, kind="JPEG", mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(image).convert(mode).save(file, kind, **options)
    return file.getvalue()


def photo(seed, height=40, width=56, **options):
    return encode(scenes.draw(np.random.default_rng(seed), seed % 24, height, width), **options)


def tar(files, mode="w"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def tfds_files(relative, splits):
    """Takes each split's shards, each a list of examples."""
    example_type = pytest.importorskip("tensorflow_datasets").proto.tf_example_pb2.Example

    def record(features):
        example = example_type()
        for key, value in features.items():
            feature = example.features.feature[key]
            values = [value] if isinstance(value, bytes) else np.atleast_1d(value)
            kind = {"S": "bytes", "f": "float"}.get(np.asarray(values).dtype.kind, "int64")
            getattr(feature, f"{kind}_list").value.extend(values)
        data = example.SerializeToString()
        return struct.pack(f"<Q4x{len(data)}s4x", len(data), data)

    name = relative.split("/")[0]
    counts = [
        {"name": split, "shardLengths": [str(len(s)) for s in shards]}
        for split, shards in splits.items()
    ]
    files = {f"{relative}/dataset_info.json": json.dumps({"name": name, "splits": counts}).encode()}
    for split, shards in splits.items():
        for index, shard in enumerate(shards):
            path = f"{relative}/{name}-{split}.tfrecord-{index:05}-of-{len(shards):05}"
            files[path] = b"".join(map(record, shard))
    return files


def volume(seed, shape=(2, 37, 51), side=(18, 21), **changes):
    rng, file = np.random.default_rng(seed), io.BytesIO()
    kspace = (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(np.complex64)
    content = {"kspace": kspace, "reconstruction_esc": rng.random((shape[0], *side), np.float32)}
    with h5py.File(file, "w") as hdf5:
        hdf5.update({name: x for name, x in (content | changes).items() if x is not None})
        hdf5.attrs["max"] = 1.5
    return file.getvalue()
