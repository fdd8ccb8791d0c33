import gzip
import hashlib
import os
import pickle
import struct

import numpy as np
import pytest

from tests.files import encode, tar, tfds_files
from workloads.datasets import cifar, mnist
from workloads.datasets.images.batches import ImageSettings

RNG = np.random.default_rng(0)
DIGITS = {
    "train": RNG.integers(256, size=(12, 28, 28), dtype=np.uint8),
    "test": RNG.integers(256, size=(10, 28, 28), dtype=np.uint8),
}
PICTURES = RNG.integers(1, 256, size=(3, 10, 3, 32, 32), dtype=np.uint8)
BATCHES = ["data_batch_1", "data_batch_2", "test_batch"]


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


def idx_files(stem, images):
    labels = np.arange(len(images), dtype=np.uint8) % 10
    return {f"{stem}-images-idx3-ubyte": idx(images), f"{stem}-labels-idx1-ubyte": idx(labels)}


IDX = idx_files("train", DIGITS["train"]) | idx_files("t10k", DIGITS["test"])
BINARY = {
    f"cifar-10-batches-bin/{name}.bin": b"".join(
        bytes([i]) + x.tobytes() for i, x in enumerate(batch)
    )
    for name, batch in zip(BATCHES, PICTURES, strict=True)
}


def test_mnist_is_split_in_the_official_order(prepare):
    files = idx_files("train", DIGITS["train"][:10]) | idx_files("t10k", DIGITS["test"])
    store = prepare("mnist", files).store
    found = [*store.array("train.targets"), *store.array("validation.targets")]
    assert found == [6, 5, 4, 0, 8, 3, 1, 9, 7, 2]
    assert (store.array("train.inputs")[0, :, :, 0] == DIGITS["train"][6]).all()


def test_mnist_gzipped_or_from_tfds_is_the_same(prepare):
    def stored(split):
        order = sorted(
            range(len(DIGITS[split])), key=lambda i: hashlib.md5(f"{split}{i}".encode()).digest()
        )
        return [[{"image": encode(DIGITS[split][i], "PNG", "L"), "label": i % 10} for i in order]]

    gzipped = {f"raw/{name}.gz": gzip.compress(content) for name, content in IDX.items()}
    records = tfds_files(mnist.prepare.TFDS_FOLDER, {split: stored(split) for split in DIGITS})
    assert (
        len({prepare("mnist", files).store.fingerprint for files in (IDX, gzipped, records)}) == 1
    )


def test_one_pair_of_idx_files_gives_three_disjoint_splits(prepare):
    store = prepare("mnist", idx_files("t10k", DIGITS["test"])).store
    assert store.examples == {"train": 8, "validation": 1, "test": 1}
    assert sorted(
        label for split in store.examples for label in store.array(f"{split}.targets")
    ) == [*range(10)]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_from_any_source_is_the_same(prepare, protocol):
    pickles = {
        f"cifar-10-batches-py/{name}": pickle.dumps(
            {b"data": batch.reshape(10, -1), b"labels": [*range(10)]}, protocol
        )
        for name, batch in zip(BATCHES, PICTURES, strict=True)
    }
    wanted = prepare("cifar", BINARY).store
    assert (wanted.array("validation.inputs") == PICTURES[1, 8:].transpose(0, 2, 3, 1)).all()
    archives = (
        {"cifar-10-binary.tar.gz": tar(BINARY, "w:gz")},
        {"cifar-10-python.tar.gz": tar(pickles, "w:gz")},
    )
    for files in (pickles, *archives):
        assert prepare("cifar", files).store.fingerprint == wanted.fingerprint


def test_cifar_from_tfds_is_put_back_in_the_publishers_order(prepare):
    def shuffled(images):
        numbered = reversed(list(enumerate(images.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))))
        return [
            [{"id": b"x_%05d" % i, "image": encode(x, "PNG"), "label": i % 10} for i, x in numbered]
        ]

    records = tfds_files(
        cifar.prepare.TFDS_FOLDER, {"train": shuffled(PICTURES[:2]), "test": shuffled(PICTURES[2])}
    )
    assert prepare("cifar", records).store.fingerprint == prepare("cifar", BINARY).store.fingerprint


def test_a_pickle_runs_no_code(prepare, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    prepare("cifar", {"test_batch": pickle.dumps(MakesAFolder())}).assert_refused(
        "test_batch", "mkdir"
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("dataset", "files", "words"),
    [
        (
            "mnist",
            IDX | {"train-images-idx3-ubyte": IDX["train-images-idx3-ubyte"][:-1]},
            ["train-images", "truncated"],
        ),
        (
            "mnist",
            IDX | {"t10k-labels-idx1-ubyte": IDX["train-labels-idx1-ubyte"]},
            ["10 images", "12 labels"],
        ),
        ("mnist", IDX | {"t10k-labels-idx1-ubyte": b"<html>"}, ["t10k-labels", "not an idx file"]),
        ("mnist", {"train-images-idx3-ubyte.gz": b""}, ["train-labels"]),
        ("mnist", {"notes.txt": b""}, ["--download"]),
        (
            "cifar",
            BINARY | {"cifar-10-batches-bin/test_batch.bin": bytes(5000)},
            ["test_batch.bin", "truncated"],
        ),
        (
            "cifar",
            {"cifar-10-binary.tar.gz": tar(BINARY, "w:gz")[:-9000]},
            ["cifar-10-binary", "truncated"],
        ),
        ("cifar", {"data_batch_1.bin": bytes(3073)}, ["test_batch", "--download"]),
    ],
)
def test_a_bad_file_is_named(prepare, dataset, files, words):
    prepare(dataset, files).assert_refused(*words)


def test_cifar_images_are_shifted_by_up_to_four_pixels_and_mirrored(prepare):
    store = prepare("cifar", BINARY).store
    source = cifar.TrainRows(store, ImageSettings(), 0, 8)
    batch, seen = source.batch(0, 1800), set()
    crops = {}
    for image, label in zip(store.array("train.inputs"), store.array("train.targets"), strict=True):
        padded = np.pad(image, [(4, 4), (4, 4), (0, 0)])
        for top, left, way in np.ndindex(9, 9, 2):
            crop = padded[top : top + 32, left : left + 32][:, :: 1 - 2 * way]
            crops[crop.tobytes(), label] = top, left, way
    for image, label in zip(batch["inputs"], batch["targets"], strict=True):
        seen.add(crops[image.tobytes(), label])
    assert len(seen) == 9 * 9 * 2
    assert (source.batch(100, 7)["inputs"] == batch["inputs"][100:107]).all()
