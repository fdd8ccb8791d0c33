"""Compressed files and tar archives, whose faults are reported with the file's name."""

import contextlib
import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from algoperf import terminal
from algoperf.data.writer import signature
from algoperf.errors import InputError

DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextlib.contextmanager
def unpacking(path: Path | str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise InputError(
            f"{path} is truncated or damaged ({error}). Download or copy it again."
        ) from error


def read_bytes(path: Path) -> bytes:
    """Reads a file that is gzipped if its name says so."""
    with unpacking(path):
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def is_hidden(name: str) -> bool:
    """Whether it is what a file manager leaves behind, and no part of the data."""
    return name.startswith(".") or name in ("Thumbs.db", "desktop.ini", "__MACOSX")


def members(archive: tarfile.TarFile) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """Yields the files in an archive. Their names are only labels: never write to them."""
    for member in archive:
        name, file = PurePosixPath(member.name), member.isfile() and archive.extractfile(member)
        if file and not any(map(is_hidden, name.parts)):
            yield name, file
    # tarfile takes a cut at a member's boundary for the end. The real one is a block of zeros,
    # and a compressed archive has its checksum after that.
    archive.fileobj.seek(archive.offset)
    if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it ends early")
    while archive.fileobj.read(1 << 24):
        pass


def unpack(path: Path, folder: Path) -> Path:
    """Puts an archive's files side by side in `folder`, unless an earlier attempt did.

    For files that must be sorted or sought in, neither of which a compressed stream allows.
    """
    mark, unpacked_from = folder / ".whole", repr(signature(path))
    if not (mark.exists() and mark.read_text() == unpacked_from):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with (
            unpacking(path),
            tarfile.open(path) as archive,
            terminal.counter(f"Unpacking {path}", "files") as advance,
        ):
            for name, file in members(archive):
                with (folder / name.name).open("wb") as copy:
                    shutil.copyfileobj(file, copy)
                advance(1)
        mark.write_text(unpacked_from)
    return folder
