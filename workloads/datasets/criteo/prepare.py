"""Parses and hashes the rows once, to 157 bytes each."""

import collections
import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from algoperf import terminal
from algoperf.data.archives import is_hidden, unpacking
from algoperf.data.writer import StoreWriter, signature
from algoperf.errors import InputError
from workloads.criteo1tb.config import COUNTS, TOKENS
from workloads.datasets.criteo.hashing import MISSING_TOKEN, TOKEN_BYTES, buckets

if TYPE_CHECKING:
    import pyarrow as pa

    from algoperf.data.table import File

OFFICIAL_EXAMPLES = {"train": 4_195_197_692, "validation": 83_274_637, "test": 95_000_000}
REGISTRATION = "accept the terms of Criteo's Terabyte Click Logs at https://ailab.criteo.com"
DAY_FILE = re.compile(r"day_(\d+)(?:_(\d+))?(\.csv|\.tsv|\.txt)?(\.gz)?")


def prepare(source: Path, writer: StoreWriter, config: Any) -> bool:
    """The last day is held out. As in the official data, its first 53% is the test split."""
    import pyarrow as pa

    from algoperf.data.table import read_table

    days = _days(source)
    types = [pa.float32()] * (1 + COUNTS) + [pa.binary(TOKEN_BYTES)] * TOKENS
    parts = [(day, day == max(days), path) for day, paths in days.items() for path in paths]
    with terminal.counter("Hashing", "rows") as advance:
        for day, is_last, path in writer.remaining(parts, lambda p: (p[:2], _signature(p[2]))):
            column = "held_out" if is_last else "train"
            for inputs, targets in read_table(path, types, _convert, missing=("", "-1")):
                writer.append(f"{column}.inputs", inputs)
                writer.append(f"{column}.targets", targets)
                writer.examples[str(day)] = writer.examples.get(str(day), 0) + len(targets)
                advance(len(targets))

    *train, last = (writer.examples.pop(str(day), 0) for day in days)
    for day, count in zip(days, [*train, last], strict=True):
        if count < 2:
            raise InputError(f"{days[day][0]} has fewer than two rows.")
    writer.append("train.days", np.array(train, np.int64))
    test_rows = OFFICIAL_EXAMPLES["test"]
    test = last * test_rows // (test_rows + OFFICIAL_EXAMPLES["validation"])
    writer.examples = {"train": sum(train), "validation": last - test, "test": test}
    for split, count in writer.examples.items():
        terminal.say(f"{split}: {count:,} rows")
    return writer.examples == OFFICIAL_EXAMPLES


def _signature(path: "File") -> Any:
    return signature(path) if isinstance(path, Path) else (str(path), signature(_zip_of(path)))


def _zip_of(member: zipfile.Path) -> Path:
    return Path(str(member.root.filename))


def _days(source: Path) -> dict[int, list["File"]]:
    """Returns each day's files in order: its pieces if it has been cut, else the one."""
    files: list[File] = [path for path in source.iterdir() if DAY_FILE.fullmatch(path.name)]
    for path in () if files else sorted(source.glob("[!.]*.zip")):
        with unpacking(path):
            archive = zipfile.ZipFile(path)
        names = (name for name in archive.namelist() if not any(map(is_hidden, name.split("/"))))
        files += [zipfile.Path(archive, name) for name in names]
    found = collections.defaultdict[int, dict[int | None, list["File"]]](dict)
    for file in files:
        if match := DAY_FILE.fullmatch(file.name):
            piece = int(match[2]) if match[2] else None
            found[int(match[1])].setdefault(piece, []).append(file)
    if len(found) < 2:
        raise InputError(
            f"{source} needs at least two days, named day_0, day_1, ... (plain or .gz), or their "
            f"zip file. The last day is held out. To get Criteo's, {REGISTRATION}."
        )
    return {day: _in_order(source, day, found[day]) for day in sorted(found)}


def _in_order(source: Path, day: int, pieces: dict[int | None, list["File"]]) -> list["File"]:
    count, files = len(pieces.keys() - {None}), []
    for piece in range(count) if count else [None]:
        if piece not in pieces:
            raise InputError(f"{source} lacks the piece day_{day}_{piece:02}.")
        first, *others = pieces[piece]
        if others:
            raise InputError(f"{first} and {others[0]} are the same day. Remove one.")
        files.append(first)
    return files


def _convert(table: "pa.Table") -> tuple[np.ndarray, np.ndarray]:
    labels, *features = (column.combine_chunks() for column in table.columns)
    targets = labels.to_numpy(zero_copy_only=False)
    if not ((targets == 0) | (targets == 1)).all():
        raise ValueError("the label must be 0 or 1")
    inputs = np.empty((COUNTS + TOKENS, len(table)), np.float32)
    for index, counts in enumerate(features[:COUNTS]):
        inputs[index] = counts.fill_null(0).to_numpy()
    if not (np.isfinite(inputs[:COUNTS]) & (inputs[:COUNTS] == np.floor(inputs[:COUNTS]))).all():
        raise ValueError(f"each of the {COUNTS} integer features must be a whole number, or empty")
    inputs[:COUNTS] = np.log(1 + np.maximum(inputs[:COUNTS], 0))
    for index, tokens in enumerate(features[COUNTS:]):
        text = tokens.fill_null(MISSING_TOKEN).buffers()[1]
        inputs[COUNTS + index] = buckets(np.frombuffer(text, "<u8", len(table)), index)
    return np.ascontiguousarray(inputs.T), targets.astype(np.uint8)
