"""Downloads that resume where they stopped, and count only once their checksum matches."""

import dataclasses
import hashlib
import http
import http.client
import urllib.request
from pathlib import Path

from algoperf import terminal
from algoperf.errors import InputError

CHUNK_BYTES = 1 << 20
TIMEOUT_SECONDS = 60
ATTEMPTS_WITHOUT_PROGRESS = 3


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def fetch(download: Download, folder: Path) -> None:
    """Makes sure that `folder` holds the file."""
    path, partial = folder / download.name, folder / f"{download.name}.partial"
    if path.exists():
        if not _matches(path, download):
            raise InputError(f"{path} has the wrong checksum. Remove it to download it again.")
        return
    folder.mkdir(parents=True, exist_ok=True)
    partial.touch()
    _complete(partial, download)
    if not _matches(partial, download):
        partial.unlink()
        raise InputError(f"{download.url} arrived with the wrong checksum. Try again.")
    partial.replace(path)


def _matches(path: Path, download: Download) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == download.sha256


def _complete(partial: Path, download: Download) -> None:
    most, stalls = partial.stat().st_size, 0
    while partial.stat().st_size < download.size:
        cause = "the connection closed early"
        try:
            _receive(partial, download)
        except (OSError, http.client.HTTPException) as error:
            cause = str(error)
        stalls = 0 if partial.stat().st_size > most else stalls + 1
        most = max(most, partial.stat().st_size)
        if stalls == ATTEMPTS_WITHOUT_PROGRESS:
            raise InputError(
                f"cannot download {download.url}: {cause}. Run the command again to resume."
            )


def _receive(partial: Path, download: Download) -> None:
    headers = {"Range": f"bytes={partial.stat().st_size}-"}
    request = urllib.request.Request(download.url, headers=headers)
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        # A server may ignore the range and send the whole file.
        mode = "ab" if response.status == http.HTTPStatus.PARTIAL_CONTENT else "wb"
        with (
            partial.open(mode) as file,
            terminal.counter(download.name, "bytes", download.size) as advance,
        ):
            advance(file.tell())
            while file.tell() <= download.size and (chunk := response.read1(CHUNK_BYTES)):
                advance(file.write(chunk))
