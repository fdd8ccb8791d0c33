"""Finds the images in a folder: the publisher's archives, class folders, or TFDS records."""

import dataclasses
import functools
import importlib.metadata
import itertools
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from algoperf.data import tfds
from algoperf.data.archives import is_hidden, members, unpacking
from algoperf.data.download import Download
from algoperf.data.text import TextFile
from algoperf.data.writer import signature
from algoperf.errors import InputError

REGISTRATION = "register at https://image-net.org"
TRAIN_ARCHIVE, VALIDATION_ARCHIVE = "ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar"
V2_FOLDER = "imagenetv2-matched-frequency-format-val"
V2 = Download(
    "https://huggingface.co/datasets/vaishaal/ImageNetV2/resolve/main/"
    "imagenetv2-matched-frequency.tar.gz",
    1_264_079_360,
    "f0c37fdf925916b19ea1323cd9a2208cdb6959ba2c32eef2a7fc393835c9ca7c",
)
TFDS_FOLDER, TFDS_V2_FOLDER = "imagenet2012/5.1.0", "imagenet_v2/matched-frequency/3.0.0"
LABEL_FILES = ("LOC_val_solution.csv", "validation_labels.txt", "val_labels.txt")
OFFICIAL_LABELS = "tensorflow_datasets/datasets/imagenet2012/validation_labels.txt"
NOT_IMAGES = (".txt", ".csv", ".json", ".md", ".xml", ".sh", ".tar")


class Picture(NamedTuple):
    name: str  # For messages.
    data: bytes
    label: int


@dataclasses.dataclass(frozen=True)
class Part:
    """A piece of a split. Preparation resumes between parts."""

    split: str
    files: Callable[[], object]  # Gives what changes when the part does.
    pictures: Callable[[], Iterator[Picture]]


def made_by_official_setup(folder: Path) -> bool:
    return (folder / TFDS_FOLDER).is_dir() or (folder / "train" / "n01440764").is_dir()


def find_parts(source: Path) -> list[Part]:
    for inner in ("pytorch", "jax"):  # The official setup's two copies.
        if made_by_official_setup(source / inner):
            return find_parts(source / inner)
    if (source / TFDS_FOLDER).is_dir():
        splits = (_tfds_parts(source / TFDS_FOLDER, split) for split in ("train", "validation"))
        return [*itertools.chain(*splits), *_test_parts(source, None)]
    if folder := _first(source, "train", "ILSVRC2012_img_train"):
        classes = _numbered([path.name for path in _listing(folder) if path.is_dir()])
        train = _class_folders("train", folder, classes)
    elif (source / TRAIN_ARCHIVE).is_file():
        classes, train = _train_archive(source / TRAIN_ARCHIVE)
    else:
        raise InputError(
            f"{source} has neither train/<class>/<image> nor {TRAIN_ARCHIVE}. To get ImageNet, "
            f"{REGISTRATION}."
        )
    return [*train, *_validation_parts(source, classes), *_test_parts(source, classes)]


def _first(source: Path, *names: str) -> Path | None:
    return next((source / name for name in names if (source / name).is_dir()), None)


def _listing(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [
        p for p in paths if not is_hidden(p.name) and not (p.suffix in NOT_IMAGES and p.is_file())
    ]


def _numbered(classes: list[str]) -> dict[str, int]:
    return {name: label for label, name in enumerate(sorted(classes))}


def _label(classes: Mapping[str, int], name: str, where: object) -> int:
    if name not in classes:
        raise InputError(f"{where} is of the class {name!r}, which the training images lack.")
    return classes[name]


def _loose_files(
    split: str, files: Callable[[], list[Path]], label_of: Callable[[Path], int]
) -> Part:
    """The files are listed anew when they are needed: there may be over a million."""

    def pictures() -> Iterator[Picture]:
        return (Picture(str(path), path.read_bytes(), label_of(path)) for path in files())

    return Part(split, lambda: [(signature(x), label_of(x)) for x in files()], pictures)


def _files_below(folder: Path) -> list[Path]:
    return [
        x for path in _listing(folder) for x in (_files_below(path) if path.is_dir() else [path])
    ]


def _class_folders(split: str, folder: Path, classes: Mapping[str, int]) -> list[Part]:

    def part(path: Path) -> Part:
        if not path.is_dir():
            raise InputError(f"{path} lies outside the class folders. Move it into one.")
        if not _files_below(path):
            raise InputError(f"{path} holds no images. Add some, or remove it.")
        label = _label(classes, path.name, path)
        return _loose_files(split, lambda: _files_below(path), lambda _: label)

    parts = [part(path) for path in _listing(folder)]
    if not parts:
        raise InputError(f"{folder} holds no class folders. Unpack the images into one a class.")
    return parts


def _tfds_parts(folder: Path, split: str) -> list[Part]:
    def pictures(path: Path, count: int) -> Iterator[Picture]:
        for number, example in enumerate(tfds.examples(path, count), 1):
            yield Picture(f"record {number} of {path}", example["image"], example["label"])

    return [
        Part(split, functools.partial(signature, path), functools.partial(pictures, path, count))
        for path, count in tfds.shards(folder, split)
    ]


def _train_archive(path: Path) -> tuple[dict[str, int], list[Part]]:
    """It holds an archive for each class, which is read where it lies."""
    with unpacking(path), tarfile.open(path, "r:") as outer:
        inner = {name.stem: outer.members[-1] for name, _ in members(outer)}  # type: ignore[attr-defined]
    classes = _numbered(list(inner))

    def pictures(name: str) -> Iterator[Picture]:
        where = f"{name}.tar in {path}"
        with (
            unpacking(where),
            tarfile.open(path, "r:") as outer,
            tarfile.open(fileobj=outer.extractfile(inner[name]), mode="r:") as archive,
        ):
            for image, file in sorted(members(archive), key=lambda each: each[0]):
                yield Picture(f"{image} in {where}", file.read(), classes[name])

    files = functools.partial(signature, path)
    return classes, [Part("train", files, functools.partial(pictures, name)) for name in classes]


def _archive(split: str, path: Path, label_of: Callable[[Path], int]) -> Part:
    def pictures() -> Iterator[Picture]:
        with unpacking(path), tarfile.open(path) as archive:
            for name, file in members(archive):
                if name.suffix not in NOT_IMAGES:
                    yield Picture(f"{name} in {path}", file.read(), label_of(Path(name)))

    return Part(split, functools.partial(signature, path), pictures)


def _validation_parts(source: Path, classes: Mapping[str, int]) -> list[Part]:
    folder = _first(source, "val", "validation", "ILSVRC2012_img_val")
    if folder and any(path.is_dir() for path in _listing(folder)):
        return _class_folders("validation", folder, classes)
    files = _listing(folder) if folder else []
    if not files and not (source / VALIDATION_ARCHIVE).is_file():
        raise InputError(f"{source} has no images in val/, and no {VALIDATION_ARCHIVE}.")
    class_of = _validation_classes([source, *filter(None, [folder])], [path.stem for path in files])

    def label_of(path: Path) -> int:
        if path.stem not in class_of:
            raise InputError(
                f"{path} has no label. List it in {source / LABEL_FILES[1]}, in a line with its "
                "name and its class."
            )
        return _label(classes, class_of[path.stem], path)

    if not files:
        return [_archive("validation", source / VALIDATION_ARCHIVE, label_of)]
    return [_loose_files("validation", lambda: files, label_of)]


def _validation_classes(folders: list[Path], stems: list[str]) -> dict[str, str]:
    """Reads lines of a name and a class, or of a class alone for the images in order."""
    paths = (folder / name for folder in folders for name in LABEL_FILES)
    if (path := next(filter(Path.is_file, paths), None)) is None:
        # The publisher's archive has no labels. tensorflow-datasets ships them as a list.
        package = importlib.metadata.distribution("tensorflow-datasets")
        path, stems = Path(str(package.locate_file(OFFICIAL_LABELS))), []
    rows = [cells for line in TextFile(path).lines() if (cells := re.findall(r'[^\s,;"]+', line))]
    if all(len(cells) > 1 for cells in rows):
        return {Path(cells[0]).stem: cells[1] for cells in rows}
    stems = stems or [f"ILSVRC2012_val_{number:08}" for number in range(1, len(rows) + 1)]
    if len(stems) != len(rows) or any(len(cells) > 1 for cells in rows):
        raise InputError(f"{path} must have one class a line for each of {len(stems)} images.")
    return {stem: cells[0] for stem, cells in zip(stems, rows, strict=True)}


def _test_parts(source: Path, classes: Mapping[str, int] | None) -> list[Part]:
    by_number = {str(label): label for label in range(1000)}  # ImageNet-V2's folder names.
    if (
        classes
        and (source / "test").is_dir()
        and any(p.is_dir() for p in _listing(source / "test"))
    ):
        return _class_folders("test", source / "test", classes)
    if (source / TFDS_V2_FOLDER).is_dir():
        return _tfds_parts(source / TFDS_V2_FOLDER, "test")
    if (source / V2_FOLDER).is_dir():
        return _class_folders("test", source / V2_FOLDER, by_number)
    if (source / V2.name).is_file():
        return [_archive("test", source / V2.name, lambda x: _label(by_number, x.parent.name, x))]
    return []
