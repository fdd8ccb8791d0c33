"""Tables, and how they are written as CSV and LaTeX. What users named stays text in both."""

import csv
import dataclasses
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from algoperf.files import as_text, replacing
from algoperf.scoring.layout import printable

Value = str | float | None
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line break, these would be read as its arguments. The others would join in ligatures.
    | {character: f"{{{character}}}" for character in "[]*-'`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"≥": r"$\geq$", "≤": r"$\leq$"}
)


class Cell(NamedTuple):
    """A number in full for the CSV file, and as readers see it."""

    value: Value
    text: str
    style: str = ""  # "best", "void" or "faint".


@dataclasses.dataclass(frozen=True)
class Table:
    name: str  # Of its files.
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]

    @property
    def is_numeric(self) -> list[bool]:
        """For each column."""
        return [any(isinstance(row[i], Cell) for row in self.rows) for i in range(len(self.header))]

    def write(self, folder: Path) -> None:
        values = ([c.value if isinstance(c, Cell) else c for c in row] for row in self.rows)
        write_csv(folder / f"{self.name}.csv", self.header, values)
        write_text(folder / f"{self.name}.tex", self.latex())

    def latex(self) -> str:
        cells = [map(_latex_heading, self.header), *(map(_latex, row) for row in self.rows)]
        header, *rows = (" & ".join(row) + r" \\" for row in cells)
        alignment = "".join("r" if is_numeric else "l" for is_numeric in self.is_numeric)
        top = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
        return "\n".join([*top, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _latex(cell: Cell | str) -> str:
    text, style = (cell.text, cell.style) if isinstance(cell, Cell) else (cell, "")
    text = printable(text).translate(LATEX)
    return rf"\textbf{{{text}}}" if style == "best" else text


def _latex_heading(name: str) -> str:
    """On one line each, the workloads' names would make a table wider than a page."""
    lines = [_latex(line) for line in name.split("_", 1)]
    return lines[0] if len(lines) == 1 else r"\shortstack[r]{" + r"\_\\".join(lines) + "}"


def write_csv(path: Path, header: Sequence[Value], rows: Iterable[Sequence[Value]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv, header))
    writer.writerows(map(_csv, row) for row in rows)
    write_text(path, text.getvalue())


def _csv(value: Value) -> Value:
    if isinstance(value, str):
        return as_text(printable(value))
    return None if value is None or math.isnan(value) else value


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def file_stem(name: str, taken: set[str]) -> str:
    """Makes a file name of a user's name, and adds it to `taken`, in which case does not count."""
    safe = "".join("_" if c in '/\\:*?"<>|' else c for c in printable(name))
    stem = safe.encode()[:200].decode(errors="ignore")
    while stem.casefold() in taken:
        stem += "_"
    taken.add(stem.casefold())
    return stem
