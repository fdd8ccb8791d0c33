"""`checkpoint_<step>` files: a NumPy archive whose `header` entry is JSON."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from algoperf import terminal
from algoperf.backend import Backend
from algoperf.errors import InputError
from algoperf.files import replacing
from algoperf.run.state_tree import Flattener, MismatchError, Restorer

FORMAT_VERSION = 1
PREFIX = "checkpoint_"


def _newest_first(folder: Path) -> list[Path]:
    steps = (path.name.removeprefix(PREFIX) for path in folder.glob(f"{PREFIX}*"))
    return [folder / f"{PREFIX}{n}" for n in sorted(map(int, filter(str.isdigit, steps)))[::-1]]


def save(folder: Path, step: int, state: Any, backend: Backend, keep_older: bool) -> None:
    flattener = Flattener(backend)
    header = json.dumps({"format_version": FORMAT_VERSION, "state": flattener.flatten(state)})
    path = folder / f"{PREFIX}{step}"
    with replacing(path) as file:
        np.savez(file, *flattener.arrays, header=np.frombuffer(header.encode(), np.uint8))
    if not keep_older:  # Only now that the new one is whole.
        for other in set(_newest_first(folder)) - {path}:
            other.unlink()


def restore(folder: Path, fresh: Any, backend: Backend) -> Any:
    """Returns the newest whole checkpoint in the shape of `fresh`, or None if there is none."""
    for path in _newest_first(folder):
        if not _is_whole(path):
            terminal.warn(f"{path} is damaged, and is passed over.")
            continue
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer algoperf. Upgrade to read it.")
            try:
                return Restorer(backend, arrays).restore(header["state"], fresh, "state")
            except MismatchError as error:
                raise InputError(f"cannot resume from {path}: {error}.") from None
    return None


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist() and archive.testzip() is None
    except zipfile.BadZipFile:
        return False
