"""Tables without a header, parsed in blocks on all cores and in constant memory."""

import contextlib
import functools
import gzip
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, TypeVar, cast

import pyarrow as pa
from pyarrow import csv

from algoperf.data.archives import unpacking
from algoperf.data.text import MAX_LINE_BYTES
from algoperf.data.threads import parallel_map
from algoperf.errors import InputError

T = TypeVar("T")
File = Path | zipfile.Path
BLOCK_BYTES = 1 << 22
SEPARATORS = b"\t,;"
SPACES_AROUND_CELLS = re.compile(rb"(?<![^\t,;\n]) +|(?<! ) +(?![^\t,;\r\n])")


def read_table(
    path: File,
    types: Sequence[pa.DataType],
    convert: Callable[[pa.Table], T],
    missing: Sequence[str] = ("",),
) -> Iterator[T]:
    """Yields `convert` of each block of rows. It raises ValueError for rows that it refuses."""
    names = [f"column {number}" for number in range(1, len(types) + 1)]
    reading = csv.ReadOptions(use_threads=False, block_size=2 * BLOCK_BYTES, column_names=names)
    conversion = csv.ConvertOptions(
        column_types=dict(zip(names, types, strict=True)),
        null_values=missing,
        strings_can_be_null=True,
    )
    parsing = csv.ParseOptions(delimiter=_separator(_first_line(path)).decode())

    def parse(text: bytes) -> T:
        text = SPACES_AROUND_CELLS.sub(b"", text) if b" " in text else text
        return convert(csv.read_csv(pa.py_buffer(text), reading, parsing, conversion))

    with _open(path) as file:
        yield from parallel_map(functools.partial(_parse_block, path, parse), _blocks(path, file))


def count_columns(path: File) -> int:
    line = _first_line(path)
    return line.count(_separator(line)) + 1


@contextlib.contextmanager
def _open(path: File) -> Iterator[IO[bytes]]:
    with unpacking(str(path)), path.open("rb") as file:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if path.name.endswith(".gz") else file


def _first_line(path: File) -> bytes:
    with _open(path) as file:
        head = file.read(MAX_LINE_BYTES)
    if b"\0" in head:
        raise InputError(
            f"{path} is not UTF-8 text. Save it so, and end its name in .gz if zipped."
        )
    return re.split(rb"[\r\n]", head.lstrip(b"\xef\xbb\xbf\r\n"), maxsplit=1)[0]


def _separator(line: bytes) -> bytes:
    return bytes([max(SEPARATORS, key=line.count)])


def _blocks(path: File, file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields whole lines, with the number of the first."""
    number = 1
    while text := file.read(BLOCK_BYTES):
        text += (rest := file.readline(MAX_LINE_BYTES))
        if len(rest) == MAX_LINE_BYTES:
            raise InputError(f"{path} has a line over 1 MiB long. End lines with LF or CRLF.")
        yield number, text
        number += text.count(b"\n")


def _parse_block(path: File, parse: Callable[[bytes], T], block: tuple[int, bytes]) -> T:
    number, text = block
    try:
        return parse(text)
    except ValueError as error:
        lines = text.splitlines(keepends=True)
        if len(lines) == 1:
            raise InputError(f"{path}, line {number:,}: {_cause(error)}") from None
        # Halving finds the first bad line by the very rules that refused the block.
        half = len(lines) // 2
        _parse_block(path, parse, (number, b"".join(lines[:half])))
        _parse_block(path, parse, (number + half, b"".join(lines[half:])))
        raise InputError(f"{path}, from line {number:,} on: {_cause(error)}") from None


def _cause(error: ValueError) -> str:
    """Arrow counts columns from 0, and rows within the block."""
    cause = re.sub(r"Row #\d+: |CSV parse error: ", "", str(error))
    cause = re.sub(r"In CSV column #(\d+)", lambda found: f"column {int(found[1]) + 1}", cause)
    return ascii(cause[:160])[1:-1]
