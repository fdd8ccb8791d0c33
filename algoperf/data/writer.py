"""Writes a store. A long preparation that stops can go on from where it was."""

import contextlib
import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np

from algoperf import terminal
from algoperf.data.store import FORMAT_VERSION, MANIFEST, Origin, Store, is_store, open_store
from algoperf.errors import InputError
from algoperf.files import write_json

T = TypeVar("T")
JOURNAL = "journal.json"
SECONDS_BETWEEN_MARKS = 10.0


def signature(*paths: Path) -> list[tuple[str, int, int]]:
    """Changes when one of the files does."""
    return [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]


class StoreWriter:
    """Appends to the columns of a new store. Nothing is kept in memory."""

    def __init__(self, path: Path, workspace: Path) -> None:
        self.examples: dict[str, int] = {}
        self.scratch = workspace / "scratch"  # For a data set's own temporary files.
        self._path, self._payload, self._journal = path, workspace / "payload", workspace / JOURNAL
        self._files: dict[str, dict[str, Any]] = {}
        self._hashes: dict[str, Any] = {}
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._payload.mkdir(exist_ok=True)

    def append_bytes(self, name: str, data: bytes) -> None:
        with (self._payload / name).open("ab" if name in self._files else "wb") as file:
            file.write(data)
        self._files.setdefault(name, {"bytes": 0})["bytes"] += len(data)
        self._hashes.setdefault(name, hashlib.sha256()).update(data)

    def append(self, name: str, rows: np.ndarray) -> None:
        self.append_bytes(f"{name}.bin", rows.tobytes())
        self._files[f"{name}.bin"].update(dtype=rows.dtype.str, row_shape=rows.shape[1:])

    def append_ragged(self, name: str, values: np.ndarray, lengths: np.ndarray) -> None:
        if f"{name}.bin" not in self._files:
            self.append(f"{name}.offsets", np.zeros(1, np.int64))
        self.append(name, values)
        end = self._files[f"{name}.bin"]["bytes"] // (values.itemsize * math.prod(values.shape[1:]))
        self.append(f"{name}.offsets", end - len(values) + np.cumsum(lengths, dtype=np.int64))

    def append_examples(self, split: str, **columns: np.ndarray) -> None:
        """Adds the same number of rows to each column of a split, and counts them."""
        for name, rows in columns.items():
            self.append(f"{split}.{name}", rows)
        self.examples[split] = self.examples.get(split, 0) + len(rows)

    def remaining(self, parts: Sequence[T], key: Callable[[T], object]) -> Iterator[T]:
        """Yields the parts that an earlier attempt did not finish, and marks the progress.

        A part is kept if its key and those of all before it are the same as they were then.
        """
        digest, keys = hashlib.sha256(), []
        for part in parts:
            digest.update(repr(key(part)).encode())
            keys.append(digest.hexdigest())
        marks = json.loads(self._journal.read_bytes()) if self._journal.exists() else {}
        marks = {each: marks[each] for each in keys if each in marks}
        done = keys.index(list(marks)[-1]) + 1 if marks else 0
        self._journal.unlink(missing_ok=True)
        if marks:
            write_json(self._journal, marks)
            terminal.say(f"Resuming after {done:,} of {len(parts):,} parts")
            self._go_back_to(**marks[keys[done - 1]])
        last_mark = time.monotonic()
        for part, part_key in zip(parts[done:], keys[done:], strict=True):
            yield part
            if time.monotonic() - last_mark >= SECONDS_BETWEEN_MARKS:
                self._sync()
                files = {name: dict(entry) for name, entry in self._files.items()}
                marks[part_key] = {"files": files, "examples": dict(self.examples)}
                write_json(self._journal, marks)
                last_mark = time.monotonic()

    def _go_back_to(self, files: dict[str, dict[str, Any]], examples: dict[str, int]) -> None:
        self._files = {name: dict(entry) for name, entry in files.items()}
        self.examples = dict(examples)
        for name, entry in files.items():
            with (self._payload / name).open("r+b") as file:
                file.truncate(entry["bytes"])
                self._hashes[name] = hashlib.file_digest(file, "sha256")

    def _sync(self) -> None:
        for name in self._files:
            with (self._payload / name).open("ab") as file:
                os.fsync(file.fileno())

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
        self._sync()
        self._journal.unlink(missing_ok=True)
        (self._path / fingerprint).mkdir(exist_ok=True)
        for name in self._files:
            (self._payload / name).replace(store.file(name))
        write_json(self._path / MANIFEST, {k: v for k, v in vars(store).items() if k != "path"})
        # Paths come from listing the folder, so an edited manifest cannot point outside it.
        for folder in self._path.iterdir():
            if earlier and folder.name == earlier.fingerprint != fingerprint:
                shutil.rmtree(folder)
        return store


@contextlib.contextmanager
def writing(path: Path) -> Iterator[StoreWriter]:
    """Yields the only writer of `path`. What it leaves is removed, unless it can be resumed."""
    is_new, workspace, lock = not path.exists(), path / ".preparing", path / ".preparing.lock"
    path.mkdir(parents=True, exist_ok=True)

    def clean_up() -> None:
        if not (workspace / JOURNAL).exists():
            shutil.rmtree(workspace, ignore_errors=True)

    try:
        with filelock.FileLock(lock):
            clean_up()  # After a process that was killed.
            try:
                yield StoreWriter(path, workspace)
            finally:
                clean_up()
    finally:
        if not is_store(path):
            lock.unlink(missing_ok=True)
        if is_new and not any(path.iterdir()):
            path.rmdir()
