"""`checkpoint_<step>` files: a NumPy archive whose `header` entry is JSON.

That file has rank 0's state. A rank whose state is another also writes `rank<r>_checkpoint_<step>`,
with only the arrays that rank 0 lacks. Rank 0 writes last, so its file says that all are whole.
"""

import collections
import contextlib
import errno
import hashlib
import json
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from algoperf import terminal
from algoperf.backend import Backend
from algoperf.errors import InputError
from algoperf.files import replacing
from algoperf.ranks import team
from algoperf.run.state_tree import Flattener, MismatchError, Restorer

FORMAT_VERSION = 2
PREFIX = "checkpoint_"
KEPT = 2  # The newest, and one to fall back on.


class DamagedError(Exception):
    """Takes the file."""


def steps(folder: Path, ranks: str = "") -> list[int]:
    """Newest first."""
    names = (path.name.partition(PREFIX)[2] for path in folder.glob(f"{ranks}{PREFIX}*"))
    return sorted(map(int, filter(str.isdecimal, names)), reverse=True)


def remove(folder: Path, step: int) -> None:
    for path in [_path(folder, step, 0), *folder.glob(f"rank*_{PREFIX}{step}")]:
        path.unlink(missing_ok=True)


def _path(folder: Path, step: int, rank: int) -> Path:
    return folder / f"{f'rank{rank}_' if rank else ''}{PREFIX}{step}"


def save(folder: Path, step: int, state: Any, backend: Backend, keep_older: bool) -> None:
    """All ranks call it together."""
    ranks, flattener = team.current(), Flattener(backend)
    header = {"format_version": FORMAT_VERSION, "state": flattener.flatten(state)}
    if ranks.size > 1:
        header |= _save_other_ranks(_path(folder, step, ranks.rank), header, flattener.arrays)
    if ranks.rank == 0:
        _write(_path(folder, step, 0), header, flattener.arrays)
        # Only now that the new one is whole. Later ones are those that a resume passed over.
        earlier = [each for each in steps(folder) if each <= step]
        with_parts = {*steps(folder), *steps(folder, "rank*_")}
        for other in with_parts - set(earlier if keep_older else earlier[:KEPT]):
            remove(folder, other)


def _save_other_ranks(
    path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> dict[str, Any]:
    """Returns what rank 0's header must say of them."""
    ranks, digests = team.current(), {name: _digest(array) for name, array in arrays.items()}
    own = json.dumps(header), digests
    save_id, first = ranks.first((secrets.token_hex(8), own))
    if differs := own != first:
        in_first = {digest: name for name, digest in first[1].items()}
        borrowed = {name: in_first[each] for name, each in digests.items() if each in in_first}
        rest = {name: array for name, array in arrays.items() if name not in borrowed}
        _write(path, header | {"id": save_id, "borrowed": borrowed}, rest)
    with_files = [rank for rank, has_one in enumerate(ranks.gather(differs)) if has_one]
    return {"id": save_id, "ranks": ranks.size, "ranks_with_files": with_files}


def _digest(array: np.ndarray) -> str:
    content = array.ravel().view(np.uint8).data
    return f"{array.dtype}{array.shape}{hashlib.sha256(content).hexdigest()}"


def _write(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays, header=np.frombuffer(json.dumps(header).encode(), np.uint8))


def restore(folder: Path, fresh: Any, backend: Backend) -> Any:
    """Returns the newest checkpoint that is whole on all ranks, in the shape of `fresh`, if any."""
    ranks = team.current()
    for step in ranks.first(steps(folder)):
        with contextlib.ExitStack() as files:
            try:
                (tree, arrays), damage = _own_part(folder, step, files), ""
            except DamagedError as error:
                damage = str(error)
            if damage := max(ranks.gather(damage)):
                if ranks.rank == 0:
                    terminal.warn(f"{damage} is damaged, and is passed over.")
                continue
            try:
                return Restorer(backend, arrays).restore(tree, fresh, "state")
            except MismatchError as error:
                raise InputError(f"cannot resume from {_path(folder, step, 0)}: {error}.") from None
    return None


def _own_part(
    folder: Path, step: int, files: contextlib.ExitStack
) -> tuple[Any, Mapping[str, np.ndarray]]:
    """Returns this rank's tree and arrays."""
    ranks, path = team.current(), _path(folder, step, 0)
    header, arrays = files.enter_context(_opened(path))
    with_files = header.get("ranks_with_files", [])
    if with_files and header["ranks"] != ranks.size:
        raise InputError(
            f"cannot resume from {path} with {ranks.size} processes: each of its "
            f"{header['ranks']} has state of its own. Resume with {header['ranks']} processes."
        )
    if ranks.rank not in with_files:
        return header["state"], arrays
    path = _path(folder, step, ranks.rank)
    own_header, own = files.enter_context(_opened(path))
    if own_header["id"] != header["id"]:  # Of an attempt that was killed before rank 0 wrote.
        raise DamagedError(path)
    borrowed = {name: arrays[theirs] for name, theirs in own_header["borrowed"].items()}
    return own_header["state"], collections.ChainMap(borrowed, own)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    if not _is_whole(path):
        raise DamagedError(path)
    with np.load(path, allow_pickle=False) as arrays:
        try:
            header = json.loads(arrays["header"].tobytes())
            is_newer = header["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not an algoperf checkpoint: {error}") from None
        if is_newer:
            raise InputError(f"{path} was written by a newer algoperf. Upgrade to read it.")
        yield header, arrays


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist() and archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError, RuntimeError):
        return False
    except OSError as error:  # A file system that fails for a moment must not cost a checkpoint.
        if error.errno not in (errno.ENOENT, errno.EINVAL):
            raise
        return False
