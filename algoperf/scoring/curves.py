"""Reads `eval_measurements.csv`, as a runner wrote it or as a spreadsheet saved it again."""

import csv
import dataclasses
import functools
import gzip
import io
import math
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from algoperf.errors import InputError

FILE_NAMES = ("eval_measurements.csv", "eval_measurements.csv.gz")
SECONDS, STEPS = "score", "global_step"
OFF_THE_CLOCK = {"evaluating": "accumulated_eval_time", "logging": "accumulated_logging_time"}
SEPARATORS = ",;\t|"
NOT_MEASURED = {"", "NA", "N/A", "#N/A", "NULL", "None"}


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """A trial's evaluations, in the order of their steps."""

    seconds: np.ndarray
    steps: np.ndarray
    values: np.ndarray  # Of the metric that has the target, on the validation split.
    exact: np.ndarray | None = None  # Its textbook value, where the official one differs.
    off_the_clock: Mapping[str, float] = dataclasses.field(default_factory=dict)  # In all.


NO_EVALUATIONS = Curve(np.empty(0), np.empty(0), np.empty(0))


def read_curve(path: Path, metric: str, split: str = "validation") -> Curve:
    sheet = _Sheet(path)
    seconds, steps = sheet.numbers(SECONDS), sheet.numbers(STEPS)
    sheet.require(SECONDS, np.isfinite(seconds) & (seconds >= 0), "a time of 0 or more")
    is_count = np.isfinite(steps) & (steps >= 0) & (steps == np.floor(steps))
    sheet.require(STEPS, is_count, "a whole number of steps")
    order = np.lexsort((seconds, steps))  # A spreadsheet may have sorted them another way.
    exact = f"{split}/exact_{metric}"
    return Curve(
        seconds=seconds[order],
        steps=steps[order],
        values=sheet.numbers(f"{split}/{metric}")[order],
        exact=sheet.numbers(exact)[order] if exact in sheet.header else None,
        off_the_clock={
            name: sheet.number(column, order[-1])
            for name, column in OFF_THE_CLOCK.items()
            if column in sheet.header
        },
    )


class _Sheet:
    """The cells of one file. Only those that are asked for become numbers."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            content = path.read_bytes()
            text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode(
                "utf-8-sig"
            )
            self._lines = io.StringIO(text, newline=None).readlines()
            self._first = self._find_header()
            self._separator = max(SEPARATORS, key=self._lines[self._first].count)
            names, *self._all_rows = csv.reader(
                self._lines[self._first :], delimiter=self._separator
            )
        except (UnicodeDecodeError, csv.Error, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} cannot be read: {error}. Save it as UTF-8 CSV.") from None
        self.header = [name.strip() for name in names]
        self._rows = [row for row in self._all_rows if row and (row[0].strip() or _has_text(row))]
        if not self._rows:
            raise InputError(f"{path} has a header but no evaluations. Restore it, or remove it.")
        if set(map(len, self._rows)) != {len(names)}:
            self._check_widths()

    def _find_header(self) -> int:
        for number, line in enumerate(self._lines):
            if STEPS in line:
                return number
        cause = f"has no column {STEPS!r}" if _has_text(self._lines) else "is empty"
        raise InputError(f"{self._path} {cause}. Restore it, or remove it.")

    def _check_widths(self) -> None:
        """Spreadsheets add and drop empty cells at a line's end. Other differences shift cells."""
        width = max(index for index, name in enumerate(self.header) if name) + 1
        for index, row in enumerate(self._rows):
            if len(row) < width or _has_text(row[width:]):
                raise self._error(index, f"has {len(row)} cells, but the header has {width}")

    def _position(self, column: str) -> int:
        if (count := self.header.count(column)) != 1:
            raise InputError(f"{self._path} must have one column {column!r}, but has {count}.")
        return self.header.index(column)

    def numbers(self, column: str) -> np.ndarray:
        position = self._position(column)
        try:
            return np.array([float(row[position]) for row in self._rows])
        except ValueError:
            return np.array([self.number(column, index) for index in range(len(self._rows))])

    def number(self, column: str, index: int) -> float:
        cell = self._rows[index][self._position(column)].strip()
        if cell in NOT_MEASURED:
            return math.nan
        is_decimal_comma = "," in cell and column != STEPS and self._has_decimal_commas
        try:
            return float(cell.replace(",", ".") if is_decimal_comma else cell)
        except ValueError:
            raise self._error(index, f"has {cell!r} for {column}, not a plain number") from None

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        """In a file that also has points, a comma may as well set off thousands."""
        return not any("." in line for line in self._lines[self._first + 1 :])

    def require(self, column: str, is_valid: np.ndarray, what: str) -> None:
        if not is_valid.all():
            index = int(is_valid.argmin())
            cell = self._rows[index][self._position(column)]
            raise self._error(index, f"has {cell!r} for {column}, which must be {what}")

    def _error(self, index: int, cause: str) -> InputError:
        line = self._first + 2 + self._all_rows.index(self._rows[index])
        return InputError(
            f"{self._path}, line {line}, {cause}. Restore the file that the run wrote."
        )


def _has_text(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)
