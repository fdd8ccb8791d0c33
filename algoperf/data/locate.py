"""Gets the store for a run or a `prepare` command, making it where that is called for."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from algoperf import terminal
from algoperf.data.dataset import Dataset
from algoperf.data.download import fetch
from algoperf.data.store import MANIFEST, Origin, Store, is_store, open_store
from algoperf.data.writer import StoreWriter, writing
from algoperf.errors import InputError

MOST_LISTED = 5000


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "algoperf"
    return Path(os.environ.get("ALGOPERF_CACHE_DIR") or default)


def prepare(
    dataset: Dataset,
    source: Path,
    data_dir: Path,
    scale: str,
    model: Any,
    *,
    download: bool = False,
    overwrite: bool = False,
) -> Store:
    """Turns the raw files in `source` into a store at `data_dir`."""
    if is_store(data_dir) and not overwrite:
        raise InputError(f"{data_dir / MANIFEST} exists. Pass --overwrite to replace that data.")
    can_add_to_source = dataset.downloads and any(source.glob("*"))
    if download and dataset.registration and not can_add_to_source:
        raise InputError(
            f"--download cannot fetch {dataset.name}'s training data. To get it, "
            f"{dataset.registration}, and put the files in --source."
        )
    for file in dataset.downloads if download else ():
        fetch(file, source)
    if not source.is_dir():
        problem = "is not a folder" if source.exists() else "does not exist"
        raise InputError(f"--source {source} {problem}. Give the folder that holds the raw files.")
    with writing(data_dir) as writer:
        return writer.publish(dataset.name, scale, _import(dataset, source, writer, model))


def scale_of(dataset: Dataset, data_dir: Path | None) -> str:
    """Returns the scale that the data is meant for. Refuses a folder that is not prepared."""
    if data_dir is None:
        return "mini"
    if is_store(data_dir):
        store = open_store(data_dir)
        if store.dataset != dataset.name:
            raise InputError(f"--data_dir {data_dir} holds {store.dataset}, not {dataset.name}.")
        return store.scale
    if data_dir.is_dir() and dataset.made_by_official_setup(data_dir):
        return "full"
    problem = "holds no prepared data" if data_dir.exists() else "does not exist"
    raise InputError(
        f"--data_dir {data_dir} {problem}. Make it with `algoperf prepare {dataset.name} "
        "--source RAW_FILES --data_dir DIR`, or leave the flag out to use the built-in data."
    )


def find_store(dataset: Dataset, data_dir: Path | None, scale: str, model: Any) -> Store:
    """Opens `data_dir`. Built-in data and the official setup's folders go through the cache."""
    if data_dir is None:
        name = f"{dataset.name}-{scale}-generated-{dataset.generator_version}"
        return _cached(dataset, name, scale, lambda out: _generate(dataset, scale, out, model))
    scale_of(dataset, data_dir)
    if is_store(data_dir):
        return open_store(data_dir)
    name = f"{dataset.name}-{scale}-imported-{_listing_hash(data_dir)}"
    return _cached(dataset, name, scale, lambda out: _import(dataset, data_dir, out, model))


def _cached(
    dataset: Dataset, name: str, scale: str, fill: Callable[[StoreWriter], Origin]
) -> Store:
    path = cache_dir() / name
    if not is_store(path):
        with writing(path) as writer:
            if not is_store(path):  # Another process may have made it while this one waited.
                terminal.say(f"Preparing the data once, in {path}")
                writer.publish(dataset.name, scale, fill(writer))
    try:
        return open_store(path)
    except InputError as error:
        raise InputError(f"the cached data is damaged. Remove {path} and run again.") from error


def _import(dataset: Dataset, source: Path, writer: StoreWriter, model: Any) -> Origin:
    return "official" if dataset.prepare(source, writer, model) else "own"


def _generate(dataset: Dataset, scale: str, writer: StoreWriter, model: Any) -> Origin:
    raw = writer.scratch / "generated"
    raw.mkdir()
    dataset.generate(raw, scale)
    dataset.prepare(raw, writer, model)
    return "generated"


def _listing_hash(folder: Path) -> str:
    """Changes when the folder's upper levels do. Listing a million images would take minutes."""
    paths = [folder.resolve()]
    for path in paths:
        if len(paths) < MOST_LISTED and path.is_dir():
            paths += sorted(path.iterdir())
    listing = [(str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.exists()]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
