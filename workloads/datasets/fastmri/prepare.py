"""Stores training slices half transformed, and evaluation slices finished."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from algoperf import terminal
from algoperf.data.archives import is_hidden, unpack
from algoperf.data.threads import parallel_map
from algoperf.data.writer import StoreWriter, signature
from algoperf.errors import InputError
from workloads.datasets.fastmri import kspace

OFFICIAL_EXAMPLES = {"train": 34_742, "validation": 3_554, "test": 3_581}
REGISTRATION = "apply at https://fastmri.med.nyu.edu"
VALIDATION_VOLUMES = EVAL_TRAIN_VOLUMES = 100
SMALLEST_SIDE, LARGEST_SIDE = 8, 8192


class Slice(NamedTuple):
    split: str
    kspace: np.ndarray
    target: np.ndarray
    volume_max: np.float32
    is_evaluated: bool


def prepare(source: Path, writer: StoreWriter, config: Any) -> bool:
    train, held_out = (_volumes(source, name, writer.scratch) for name in ("train", "val"))
    if len(held_out) < 2:
        raise InputError(f"{held_out[0].parent} needs two volumes, for validation and for test.")
    cut = min(VALIDATION_VOLUMES, -(-len(held_out) // 2))
    splits = {"train": train, "validation": held_out[:cut], "test": held_out[cut:]}
    volumes = [(split, path) for split, paths in splits.items() for path in paths]
    # So many slices apart, the training slices are also stored for `train/` metrics.
    stride, shape = max(1, len(train) // EVAL_TRAIN_VOLUMES), _target_shape(train[0])

    with terminal.counter("Transforming", "volumes", len(volumes)) as advance:
        for split, path in writer.remaining(volumes, lambda v: (v[0], signature(v[1]), stride)):
            before = writer.examples.get(split, 0)
            slices = _slices(split, path, shape, before, stride if split == "train" else 1)
            for piece, columns, finished in parallel_map(_transform, slices):
                _write(writer, piece, columns, finished)
            advance(1)
    for split in splits:
        terminal.say(f"{split}: {writer.examples[split]:,} slices")
    return all(writer.examples[split] == count for split, count in OFFICIAL_EXAMPLES.items())


def _volumes(source: Path, name: str, scratch: Path) -> list[Path]:
    folders = [source / f"{prefix}{name}" for prefix in ("knee_singlecoil_", "singlecoil_", "")]
    archive = source / f"knee_singlecoil_{name}.tar.xz"
    folder = next(filter(Path.is_dir, folders), None)
    if folder is None and not archive.is_file():
        raise InputError(
            f"{source} has neither {folders[1].name}/ nor {archive.name}. To get fastMRI, "
            f"{REGISTRATION}."
        )
    found = (folder or unpack(archive, scratch / name)).iterdir()
    paths = sorted(p for p in found if p.suffix in (".h5", ".hdf5") and not is_hidden(p.name))
    if not paths:
        raise InputError(f"{folder or archive} holds no .h5 volumes.")
    return paths


def _target_shape(path: Path) -> tuple[int, ...]:
    return next(_slices("train", path, None, 0, 1)).target.shape


def _slices(
    split: str, path: Path, shape: tuple[int, ...] | None, before: int, stride: int
) -> Iterator[Slice]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            spectra, targets = file["kspace"], file["reconstruction_esc"]
            _check_shapes(spectra, targets, shape)
            volume_max = np.float32(file.attrs.get("max", 0))
            for index in range(len(spectra)):
                data = spectra[index].astype(np.complex64), targets[index].astype(np.float32)
                if not all(np.isfinite(each).all() for each in (*data, volume_max)):
                    raise ValueError(f"slice {index} has values that are not finite")
                yield Slice(split, *data, volume_max, (before + index) % stride == 0)
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}. Replace or remove it.") from error


def _check_shapes(spectra: Any, targets: Any, wanted: tuple[int, ...] | None) -> None:
    if spectra.ndim != 3 or targets.ndim != 3 or not len(spectra) or spectra.dtype.kind != "c":
        raise ValueError("kspace must be complex and single-coil: [slices, height, width]")
    if len(spectra) != len(targets) or np.less(spectra.shape, targets.shape).any():
        raise ValueError(f"the target {targets.shape} is no crop of the kspace {spectra.shape}")
    if min(targets.shape[1:]) < SMALLEST_SIDE or max(spectra.shape[1:]) > LARGEST_SIDE:
        raise ValueError(f"a slice's sides must be from {SMALLEST_SIDE} to {LARGEST_SIDE} pixels")
    if wanted and targets.shape[1:] != wanted:
        raise ValueError(f"its targets are {targets.shape[1:]}, but the first volume's {wanted}")


def _transform(piece: Slice) -> tuple[Slice, np.ndarray, dict[str, Any] | None]:
    height, width = piece.target.shape
    columns = kspace.to_columns(piece.kspace, height)
    if not piece.is_evaluated:
        return piece, columns, None
    inputs, mean, std = kspace.undersample(columns, kspace.fixed_draws(len(columns)), width)
    targets = kspace.normalise(piece.target, mean, std)
    return piece, columns, {"inputs": inputs, "targets": targets, "mean": mean, "std": std}


def _write(
    writer: StoreWriter, piece: Slice, columns: np.ndarray, finished: dict[str, Any] | None
) -> None:
    add = functools.partial(writer.append_examples, volume_max=np.array([piece.volume_max]))
    if piece.split == "train":
        writer.append_ragged("train.columns", columns, np.array([len(columns)]))
        add("train", targets=piece.target[None])
    if finished:
        name = "eval_train" if piece.split == "train" else piece.split
        add(name, **{key: np.asarray(value)[None] for key, value in finished.items()})
