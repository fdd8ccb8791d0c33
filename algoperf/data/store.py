"""Prepared data: flat binary columns that are memory-mapped, and a manifest that describes them.

    manifest.json
    <fingerprint>/train.inputs.bin, train.inputs.offsets.bin, ...

The manifest is written last and in one step, so a store is either whole or absent.
"""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from algoperf.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Origin = Literal["generated", "official", "own"]


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Rows of unequal length: row i is `values[offsets[i] : offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> "Ragged":
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def of(cls, rows: Sequence[np.ndarray]) -> "Ragged":
        return cls.from_lengths(np.concatenate(rows), np.array([*map(len, rows)]))

    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the values of `rows` end to end, and the length of each."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return self.values.take(np.repeat(starts, lengths) + positions_within(lengths), 0), lengths


def positions_within(lengths: np.ndarray) -> np.ndarray:
    """Counts from 0 within each run: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


@dataclasses.dataclass(frozen=True)
class Store:
    """An open store. Its fields, but for `path`, are the manifest's."""

    path: Path
    format_version: int
    dataset: str
    scale: str
    origin: Origin
    fingerprint: str  # A hash of the content: equal data gives an equal one, wherever it lies.
    examples: dict[str, int] = dataclasses.field(compare=False)
    files: dict[str, dict[str, Any]] = dataclasses.field(compare=False)

    def file(self, name: str) -> Path:
        return self.path / self.fingerprint / name

    def array(self, name: str) -> np.ndarray:
        entry = self.files[f"{name}.bin"]
        if not entry["bytes"]:  # An empty file cannot be mapped.
            return np.empty((0, *entry["row_shape"]), entry["dtype"])
        # A plain view, since indexing the memmap subclass is several times slower.
        flat = np.asarray(np.memmap(self.file(f"{name}.bin"), entry["dtype"], mode="r"))
        return flat.reshape(-1, *entry["row_shape"])

    def ragged(self, name: str) -> Ragged:
        return Ragged(self.array(name), self.array(f"{name}.offsets"))


def is_store(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def open_store(path: Path) -> Store:
    again = "Run `algoperf prepare` again, with --overwrite."
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        is_newer = manifest["format_version"] > FORMAT_VERSION
        store = None if is_newer else Store(path, **manifest)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path / MANIFEST} is not an algoperf manifest. {again}") from error
    if store is None:
        raise InputError(f"{path / MANIFEST} was written by a newer algoperf. Upgrade to read it.")
    for name, entry in store.files.items():
        if not store.file(name).is_file() or store.file(name).stat().st_size != entry["bytes"]:
            raise InputError(f"{store.file(name)} is missing or has the wrong size. {again}")
    return store
