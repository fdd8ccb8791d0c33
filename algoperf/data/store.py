"""Prepared data: flat binary columns that are memory-mapped, and a manifest that describes them.

    manifest.json
    <fingerprint>/train.inputs.bin, train.inputs.offsets.bin, ...

The manifest is written last and in one step, so a store is either whole or absent.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import filelock
import numpy as np

from algoperf.errors import InputError
from algoperf.files import write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Origin = Literal["generated", "official", "own"]


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Rows of unequal length: row i is `values[offsets[i] : offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the values of `rows` end to end, and the length of each."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return self.values[np.repeat(starts, lengths) + positions_within(lengths)], lengths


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


class StoreWriter:
    """Appends to the columns of a new store. Nothing is kept in memory."""

    def __init__(self, path: Path, workspace: Path) -> None:
        self.examples: dict[str, int] = {}
        self.scratch = workspace / "scratch"  # For a data set's own temporary files.
        self._path, self._payload = path, workspace / "payload"
        self._files: dict[str, dict[str, Any]] = {}
        self._hashes: dict[str, Any] = {}
        self._ragged_ends: dict[str, int] = {}
        self.scratch.mkdir(parents=True)
        self._payload.mkdir()

    def append_bytes(self, name: str, data: bytes) -> None:
        with (self._payload / name).open("ab") as file:
            file.write(data)
        self._files.setdefault(name, {"bytes": 0})["bytes"] += len(data)
        self._hashes.setdefault(name, hashlib.sha256()).update(data)

    def append(self, name: str, rows: np.ndarray) -> None:
        self.append_bytes(f"{name}.bin", rows.tobytes())
        self._files[f"{name}.bin"].update(dtype=rows.dtype.str, row_shape=rows.shape[1:])

    def append_ragged(self, name: str, values: np.ndarray, lengths: np.ndarray) -> None:
        if name not in self._ragged_ends:
            self.append(f"{name}.offsets", np.zeros(1, np.int64))
        start = self._ragged_ends.get(name, 0)
        self.append(name, values)
        self.append(f"{name}.offsets", start + np.cumsum(lengths, dtype=np.int64))
        self._ragged_ends[name] = start + len(values)

    def publish(self, dataset: str, scale: str, origin: Origin) -> Store:
        """Makes what was written the store at this path, in place of any earlier one."""
        digests = sorted((name, digest.hexdigest()) for name, digest in self._hashes.items())
        fingerprint = hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:16]
        store = Store(
            self._path, FORMAT_VERSION, dataset, scale, origin, fingerprint, self.examples,
            self._files,
        )  # fmt: skip
        earlier = None
        with contextlib.suppress(InputError, OSError):
            earlier = open_store(self._path)
        (self._path / fingerprint).mkdir(exist_ok=True)
        for name in self._files:
            with (self._payload / name).open("ab") as file:
                os.fsync(file.fileno())
            (self._payload / name).replace(store.file(name))
        write_json(self._path / MANIFEST, {k: v for k, v in vars(store).items() if k != "path"})
        if earlier and earlier.fingerprint != fingerprint:
            _remove_columns(earlier)
        return store


def _remove_columns(store: Store) -> None:
    # Paths come from listing the folder, so an edited manifest cannot point outside it.
    for folder in store.path.iterdir():
        if folder.name == store.fingerprint:
            shutil.rmtree(folder)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[StoreWriter]:
    """Yields the only writer of `path`. Whatever it does not publish is removed."""
    is_new, workspace, lock = not path.exists(), path / ".preparing", path / ".preparing.lock"
    path.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(lock):
            shutil.rmtree(workspace, ignore_errors=True)  # What a killed process left.
            try:
                yield StoreWriter(path, workspace)
            finally:
                shutil.rmtree(workspace, ignore_errors=True)
    finally:
        if not is_store(path):
            lock.unlink(missing_ok=True)
        if is_new and not any(path.iterdir()):
            path.rmdir()
