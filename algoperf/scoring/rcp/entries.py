"""MLPerf's file of convergence points: a JSON object of entries, by name."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from algoperf.documents import Document, is_number
from algoperf.errors import InputError
from algoperf.files import write_json

FORMAT_VERSION = 1  # Of the fields that algoperf adds.
VALUES = "Epochs to converge"  # MLPerf's name, whatever the unit is.
OTHER_VALUES = "samples to converge"
LEAST_VALUES = 4  # With fewer, a t-test against three runs has no degrees of freedom.


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    benchmark: str
    batch_size: int
    values: Sequence[float]
    fields: Mapping[str, Any]  # All of them, as in the file.

    @classmethod
    def of(cls, name: str, fields: Any, where: str | Path = "") -> "Entry":
        entry = Document(fields, f"{where}, entry {name!r}")
        if (version := entry.get("Format version", int) or 1) > FORMAT_VERSION:
            raise InputError(f"{entry.where} is of format {version}. Upgrade algoperf.")
        values = entry.get(OTHER_VALUES, list) or entry.require(VALUES, list)
        if len(values) < LEAST_VALUES or not all(is_number(x) and x > 0 for x in values):
            raise InputError(f"{entry.where} needs {LEAST_VALUES} or more values, all above 0.")
        if (batch_size := entry.require("BS", int)) < 1:
            raise InputError(f"{entry.where}: 'BS' must be 1 or more.")
        return cls(name, entry.require("Benchmark", str), batch_size, values, fields)


def read_entries(path: Path) -> list[Entry]:
    return [Entry.of(name, fields, path) for name, fields in Document.read(path).content.items()]


def add_entries(path: Path, new: Sequence[Entry], overwrite: bool = False) -> None:
    """Keeps the file's other entries, even if several jobs add to it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        entries = {
            entry.name: entry.fields for entry in (read_entries(path) if path.exists() else [])
        }
        for entry in new:
            if entry.name in entries and not overwrite:
                raise InputError(f"{path} has {entry.name} already. --overwrite replaces it.")
            entries[entry.name] = entry.fields
        write_json(path, entries)


def by_batch_size(entries: Iterable[Entry]) -> dict[int, Sequence[float]]:
    """Takes entries of one reference on one benchmark."""
    found: dict[int, Entry] = {}
    for entry in entries:
        if (other := found.setdefault(entry.batch_size, entry)) is not entry:
            raise InputError(
                f"{other.name} and {entry.name} are both for batch size {entry.batch_size}. "
                "Keep one of them in the file."
            )
    return {size: entry.values for size, entry in found.items()}
