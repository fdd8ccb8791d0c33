"""Lines of users' text files: plain, gzipped, or inside a gzipped tar archive."""

import contextlib
import dataclasses
import gzip
import itertools
import posixpath
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from algoperf.data.archives import unpacking
from algoperf.errors import InputError

MAX_LINE_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True)
class TextFile:
    path: Path
    member: str | None = None  # The name within the archive, if `path` is one.

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    def lines(self) -> Iterator[str]:
        """Yields UTF-8 lines without their endings. A lone CR does not end a line."""
        with unpacking(self.path), self._open() as file:
            yield from self._decode(file)

    def _decode(self, file: IO[bytes]) -> Iterator[str]:
        for number in itertools.count(1):
            line = file.readline(MAX_LINE_BYTES)
            if not line:
                return
            if len(line) == MAX_LINE_BYTES:
                raise InputError(f"{self}, line {number}: over 1 MiB long. End lines with LF.")
            if number == 1 and b"\n" not in line and b"\r" in line.rstrip():
                raise InputError(f"{self} ends its lines with CR alone. Save it with LF or CRLF.")
            try:
                text = line.decode("utf-8-sig" if number == 1 else "utf-8")
            except UnicodeDecodeError as error:
                raise InputError(f"{self}, line {number}: not UTF-8. Save it as UTF-8.") from error
            yield text.removesuffix("\n").removesuffix("\r")

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        opener = gzip.open if self.member or self.path.suffix == ".gz" else open
        with cast(IO[bytes], opener(self.path, "rb")) as file:
            if self.member is None:
                yield file
                return
            with tarfile.open(fileobj=file, mode="r:") as archive:
                found = (m for m in archive if posixpath.normpath(m.name) == self.member)
                member = next((archive.extractfile(m) for m in found if m.isfile()), None)
                if member is None:
                    raise InputError(f"{self.path} does not hold {self.member}. Download it again.")
                yield member
            while file.read(1 << 24):  # The checksum that covers the member is at the very end.
                pass
