"""ImageNet: each kind of source, the crops, RandAugment and mixup."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

import algoperf
from algoperf.data import writer
from tests.files import encode, photo, tar, tfds_files
from tests.support import to_numpy
from workloads.datasets.imagenet import MEAN, STD, crops, randaugment, rows, sources
from workloads.datasets.imagenet import prepare as preparation
from workloads.datasets.images import files, scenes
from workloads.datasets.images.batches import ImageSettings

# The first three official validation images are of the classes 0, 2 and 1 here.
CLASSES = ["n01751748", "n02105855", "n09193705"]
TRAIN = {c: {f"{c}_{i}.JPEG": photo(10 * k + i) for i in range(3)} for k, c in enumerate(CLASSES)}
VALIDATION = {
    f"ILSVRC2012_val_0000000{i + 1}.JPEG": (photo(50 + i), k) for i, k in enumerate([0, 2, 1])
}
V2 = {f"{sources.V2_FOLDER}/{label}/a.jpeg": photo(60 + label) for label in (10, 2)}
TRAIN_FOLDERS = {f"train/{c}/{name}": data for c in TRAIN for name, data in TRAIN[c].items()}
FOLDERS = TRAIN_FOLDERS | {
    f"val/{CLASSES[k]}/{name}": data for name, (data, k) in VALIDATION.items()
}
FLAT = TRAIN_FOLDERS | {f"val/{name}": data for name, (data, _) in VALIDATION.items()}
ARCHIVES = {
    sources.TRAIN_ARCHIVE: tar({f"{c}.tar": tar(TRAIN[c]) for c in reversed(CLASSES)}),
    sources.VALIDATION_ARCHIVE: tar({name: data for name, (data, _) in VALIDATION.items()}),
    sources.V2.name: tar(V2, "w:gz"),
}


def examples(store, split):
    labels = store.array(f"{split}.targets").tolist()
    return sorted(zip(labels, map(np.ndarray.tobytes, store.array(f"{split}.inputs")), strict=True))


def as_tfds():
    train = [
        [{"image": data, "label": k} for data in TRAIN[c].values()] for k, c in enumerate(CLASSES)
    ]
    validation = [[{"image": data, "label": k} for data, k in VALIDATION.values()]]
    test = [[{"image": data, "label": int(name.split("/")[1])} for name, data in V2.items()]]
    records = tfds_files(sources.TFDS_FOLDER, {"train": train, "validation": validation})
    return records | tfds_files(sources.TFDS_V2_FOLDER, {"test": test})


SOURCES = {
    "archives": lambda: ARCHIVES,
    "tfds": as_tfds,
    "flat": lambda: FLAT | V2,
    "listed": lambda: (
        FLAT
        | V2
        | {"val/validation_labels.txt": b"\xef\xbb\xbfn01751748\r\nn09193705\r\n\r\nn02105855"}
    ),
    "kaggle": lambda: (
        FLAT
        | V2
        | {
            "LOC_val_solution.csv": b"ImageId,PredictionString\n"
            + "".join(
                f"{name[:-5]},{CLASSES[k]} 1 2 3 4\n"
                for name, (_, k) in reversed(VALIDATION.items())
            ).encode()
        }
    ),
    "littered": lambda: (
        FOLDERS
        | V2
        | {"train/.DS_Store": b"", "train/n01751748.tar": b"", "val/n01751748/._a.JPEG": b""}
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_gives_the_same_examples(prepare, kind):
    wanted, found = (
        prepare("imagenet", FOLDERS | V2).store,
        prepare("imagenet", SOURCES[kind]()).store,
    )
    assert found.array("train.targets").tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert found.array("train.files").tobytes() == b"".join(TRAIN_FOLDERS.values())
    assert sorted(found.array("test.targets")) == [2, 10]  # Folder numbers, not ranks.
    for split in ("eval_train", "validation", "test"):
        assert examples(found, split) == examples(wanted, split)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (FOLDERS | {"train/n01751748/bad.JPEG": b"text"}, ["bad.JPEG", "no image"]),
        (FOLDERS | {"val/n01751748/cut.JPEG": photo(0)[:-300]}, ["cut.JPEG", "truncated"]),
        (FOLDERS | {"val/other/a.JPEG": photo(0)}, ["'other'", "training images lack"]),
        (FOLDERS | {"train/loose.JPEG": photo(0)}, ["loose.JPEG", "class folders"]),
        (FLAT | {"val/mine.JPEG": photo(0)}, ["mine.JPEG", "no label"]),
        (FLAT | {"validation_labels.txt": b"n01751748\n"}, ["validation_labels.txt", "3 images"]),
        (TRAIN_FOLDERS, ["val/"]),
        ({"notes.txt": b""}, ["image-net.org"]),
        (
            ARCHIVES | {sources.TRAIN_ARCHIVE: ARCHIVES[sources.TRAIN_ARCHIVE][:15000]},
            ["img_train.tar", "truncated"],
        ),
        (
            ARCHIVES | {sources.TRAIN_ARCHIVE: ARCHIVES[sources.TRAIN_ARCHIVE][:10752]},
            ["img_train.tar", "ends early"],
        ),
        (
            ARCHIVES | {sources.V2.name: ARCHIVES[sources.V2.name][:-4]},
            [sources.V2.name, "truncated"],
        ),
    ],
)
def test_a_fault_is_named_and_leaves_nothing(prepare, changes, words):
    if "val/mine.JPEG" in changes:
        pytest.importorskip("tensorflow_datasets")
    outcome = prepare("imagenet", changes)
    outcome.assert_refused(*words)
    assert not (outcome.folder / "data").exists()


def test_download_says_where_to_register(prepare, monkeypatch):
    monkeypatch.setattr("algoperf.data.locate.fetch", pytest.fail)
    prepare("imagenet", {}, "--download").assert_refused("image-net.org")


def test_preparation_resumes_after_the_last_part_that_is_unchanged(prepare, monkeypatch):
    monkeypatch.setattr(writer, "SECONDS_BETWEEN_MARKS", 0)
    broken = "train/n09193705/n09193705_2.JPEG"
    prepare("imagenet", FOLDERS | {broken: b""}, name="a").assert_refused(broken)
    decoded = []
    monkeypatch.setattr(
        preparation, "decode_named", lambda n, d: (decoded.append(n), files.decode(d))[1]
    )
    resumed = prepare("imagenet", {broken: FOLDERS[broken]}, name="a")
    assert len(decoded) == 3 + len(VALIDATION)
    assert resumed.store.fingerprint == prepare("imagenet", FOLDERS).store.fingerprint
    assert not (resumed.folder / "data/.preparing").exists()

    prepare("imagenet", FOLDERS | {broken: b""}, name="b")
    changes = {broken: FOLDERS[broken], "train/n02105855/new.JPEG": photo(7)}
    assert (
        prepare("imagenet", changes, name="b").store.fingerprint
        == prepare("imagenet", FOLDERS | changes).store.fingerprint
    )


def test_unusual_images_load_as_rgb(prepare):
    grey = np.full((40, 50, 3), 100, np.uint8)
    unusual = [
        *(encode(grey, mode=mode) for mode in ("L", "CMYK")),
        *(encode(grey, "PNG", mode) for mode in ("RGBA", "L")),
        encode(np.full((9, 9), 100 * 257, np.uint16), "PNG", "I;16"),
        encode(grey[:1, :1]),
        encode(grey[:2], progressive=True),
    ]
    named = {
        f"{split}/a/{i}.JPEG": data for split in ("train", "val") for i, data in enumerate(unusual)
    }
    store = prepare("imagenet", named).store
    batch = rows.TrainRows(store, ImageSettings(32), 0, 8).batch(0, 28)
    for images in (batch["inputs"], store.array("validation.inputs")):
        assert abs(images.astype(int) - 100).max() <= 1


def test_data_that_does_not_suit_the_model_is_refused(prepare, cli):
    flags = (
        "run",
        "-w",
        "imagenet_vit",
        "-s",
        "nadamw",
        "-f",
        "pytorch",
        "--data_dir",
        prepare("imagenet", FOLDERS).store.path,
    )
    cli(*flags, "--config.model.classes=2").assert_refused("--config.model.classes=3")
    cli(*flags, "--scale=full").assert_refused("32 pixels", "--scale")
    cli(*flags, "--imagenet_v2_data_dir=elsewhere").assert_refused("--imagenet_v2_data_dir")


@given(st.integers(1, 4000), st.integers(1, 4000), st.integers(0, 99))
def test_random_boxes_lie_within_the_image(width, height, seed):
    draws = np.random.default_rng(seed).random((50, crops.DRAWS))
    boxes = crops.random_boxes(np.tile([float(width), height], (50, 1)), draws)
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= [width, height]).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()


def test_random_boxes_keep_the_official_share_of_the_area():
    draws = np.random.default_rng(0).random((20_000, crops.DRAWS))
    boxes = crops.random_boxes(np.tile([500.0, 375], (20_000, 1)), draws)
    assert (boxes[:, 2:] - boxes[:, :2]).prod(1).mean() / (500 * 375) == pytest.approx(
        0.43, abs=0.01
    )


@settings(max_examples=40)
@given(
    st.integers(1, 150),
    st.sampled_from(
        [{}, {"subsampling": 0}, {"progressive": True}, {"restart_marker_rows": 1}, {"mode": "L"}]
    ),
)
def test_stopping_the_decoder_early_changes_no_pixel(height, options):
    data = photo(1, 150, 70, **options)
    early = np.asarray(files.decode(crops.cut_below(data, height)))
    assert (early[:height] == np.asarray(files.decode(data))[:height]).all()
    assert len(early) == (150 if "progressive" in options else min(150, height + 16))


@pytest.mark.parametrize("shape", [(20, 30), (64, 64), (90, 70), (128, 150), (500, 400)])
def test_the_fast_resize_is_close_to_pillows(shape):
    image = scenes.draw(np.random.default_rng(0), 2, *shape)
    wanted = np.asarray(Image.fromarray(image).resize((64, 64), Image.Resampling.BILINEAR))
    ours, aliased = (
        abs(x - wanted.astype(int)).mean()
        for x in (crops.resize(image, 64), cv2.resize(image, (64, 64)))
    )
    assert ours < 1.2  # In levels of 255, on an image with noise of 10 in each pixel.
    assert ours < 0.7 * aliased or max(shape) <= 64


def test_the_central_crop_resizes_the_shorter_side_and_then_crops():
    image = Image.fromarray(scenes.draw(np.random.default_rng(0), 2, 375, 500))
    wanted = np.asarray(image.resize((341, 256), Image.Resampling.BILINEAR))[16:240, 58:282]
    assert abs(crops.central_crop(image, 224) - wanted.astype(int)).max() <= 1


def affine(*matrix):
    return lambda x: x.transform(x.size, Image.Transform.AFFINE, matrix, fillcolor=(128,) * 3)


IN_PILLOW = {
    "rotate": lambda x: x.rotate(30, fillcolor=(128,) * 3),
    "shear_x": affine(1, 0.3, -0.15, 0, 1, 0),
    "shear_y": affine(1, 0, 0, 0.3, 1, -0.15),
    "translate_x": affine(1, 0, 100, 0, 1, 0),
    "translate_y": affine(1, 0, 0, 0, 1, 100),
    "brightness": lambda x: ImageEnhance.Brightness(x).enhance(1.9),
    "color": lambda x: ImageEnhance.Color(x).enhance(1.9),
    "sharpness": lambda x: ImageEnhance.Sharpness(x).enhance(1.9),
    "contrast": lambda x: ImageEnhance.Contrast(x).enhance(1.9),
    "solarize": lambda x: ImageOps.solarize(x, 256),
    "solarize_add": lambda x: x.point(lambda v: v + 110 if v < 128 else v),
    "invert": ImageOps.invert,
    "posterize": lambda x: ImageOps.posterize(x, 4),
    "auto_contrast": ImageOps.autocontrast,
    "equalize": ImageOps.equalize,
    "cutout": lambda x: (x.paste((128,) * 3, (161, 0, 224, 81)), x)[1],
}


@pytest.mark.parametrize("operation", randaugment.OPERATIONS, ids=lambda f: f.__name__)
def test_each_operation_agrees_with_pillow(operation):
    image = scenes.draw(np.random.default_rng(0), 2, 224, 224) // 4 * 3
    wanted = np.asarray(IN_PILLOW[operation.__name__](Image.fromarray(image))).astype(int)
    # Rounding may differ by a level, and a tie between two nearest pixels may go either way.
    ties = 0.11 if operation.__name__.startswith(("rotate", "shear")) else 0
    assert (abs(operation(image, 0.1, 0.9) - wanted) > 1).mean() <= ties
    assert operation(np.zeros((8, 8, 3), np.uint8), 0.9, 0.0).shape == (8, 8, 3)


def test_a_batch_depends_only_on_the_seed_and_the_position(prepare, monkeypatch):
    store, augmented = (
        prepare("imagenet", FOLDERS).store,
        ImageSettings(32, randaugment=True, mixup=True),
    )
    whole = rows.TrainRows(store, augmented, 5, 16).batch(16, 16)
    monkeypatch.setattr(rows, "LEAST_BYTES_FOR_THREADS", 0)
    for name, share in rows.TrainRows(store, augmented, 5, 16).batch(24, 8).items():
        assert (share == whole[name][8:]).all()
    assert len({image.tobytes() for image in whole["inputs"]}) == 16
    assert (
        rows.TrainRows(store, augmented, 6, 16).batch(16, 16)["inputs"] != whole["inputs"]
    ).any()


def test_bytes_are_normalised_and_mixed_on_the_device(framework):
    workload, rng = algoperf.get_workload("imagenet_vit", framework), np.random.default_rng(0)
    images, labels = (
        rng.integers(256, size=(8, 32, 32, 3), dtype=np.uint8),
        np.arange(8, dtype=np.int32),
    )
    normalised, one_hot = (images / 255 - MEAN) / STD, np.eye(scenes.CLASSES)[labels]
    normalised = normalised.transpose(0, 3, 1, 2) if framework == "pytorch" else normalised
    plain = workload.to_device({"inputs": images, "targets": labels})
    np.testing.assert_allclose(to_numpy(plain["inputs"]), normalised, atol=1e-5)
    mixed = workload.to_device(
        {"inputs": images, "targets": labels, "own_share": np.full(8, 0.7, np.float32)}
    )
    assert set(mixed) == {"inputs", "targets"}
    for name, x in {"inputs": normalised, "targets": one_hot}.items():
        assert to_numpy(mixed[name]).dtype == np.float32
        np.testing.assert_allclose(
            to_numpy(mixed[name]), 0.7 * x + 0.3 * x[np.arange(8) - 1], atol=1e-5
        )
