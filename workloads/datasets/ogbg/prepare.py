"""Stores each split in the order of TensorFlow Datasets, which decides the official subset."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from algoperf import terminal
from algoperf.data import tfds
from algoperf.data.archives import is_hidden, unpacking
from algoperf.data.download import Download
from algoperf.data.store import Ragged
from algoperf.data.writer import StoreWriter
from algoperf.errors import InputError
from workloads.datasets.ogbg.molecules import MISSING, Molecules
from workloads.ogbg.config import EDGE_FEATURES, NODE_FEATURES, Config

OFFICIAL_EXAMPLES = {"train": 350_343, "validation": 43_793, "test": 43_793}
DOWNLOADS = (
    Download(
        "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download/pcba.zip",
        39_533_472,
        "0bb12da2f3ec8b0bb80564114a6174fad2df6a3a0d3c19470b3a27813a7d4e53",
    ),
)
TFDS_FOLDER = "ogbg_molpcba/0.1.3"


def prepare(source: Path, writer: StoreWriter, config: Any) -> bool:
    if (source / TFDS_FOLDER).is_dir():
        splits = {split: _from_tfds(source / TFDS_FOLDER, split) for split in OFFICIAL_EXAMPLES}
    else:
        from workloads.datasets.ogbg import tables  # Only here is Arrow needed.

        data, indices = tables.read(_raw_folder(source))
        splits = {split: (data, _tfds_order(split, graphs)) for split, graphs in indices.items()}
    for split, (data, graphs) in splits.items():
        if (data.labels[graphs] == MISSING).all():
            raise InputError(f"the {split} split in {source} has no graph with a label.")
        data.write(writer, split, graphs)
        terminal.say(f"{split}: {len(graphs):,} graphs")
    return writer.examples == OFFICIAL_EXAMPLES and data.labels.shape[1] == Config.tasks


def _raw_folder(source: Path) -> Path | zipfile.Path:
    """The one with raw/ in it: `source`, a folder in it, or one in a zip file."""
    if (source / "raw").is_dir():
        return source
    found: list[Path | zipfile.Path] = [x for x in sorted(source.iterdir()) if (x / "raw").is_dir()]
    for path in () if found else sorted(source.glob("[!.]*.zip")):
        with unpacking(path):
            top = zipfile.Path(path)
        found += [
            x for x in (top, *top.iterdir()) if (x / "raw").exists() and not is_hidden(x.name)
        ]
    if len(found) > 1:
        raise InputError(f"{source} has several data sets. Pass one, such as --source {found[0]}.")
    if not found:
        raise InputError(
            f"{source} has neither OGB's folders raw/ and split/, nor their zip file, nor "
            f"{TFDS_FOLDER}/. Pass --download to fetch ogbg-molpcba."
        )
    return found[0]


def _tfds_order(split: str, graphs: np.ndarray) -> np.ndarray:
    keys = np.array([tfds.sort_key(split, str(graph)) for graph in graphs], np.uint64)
    return graphs[np.argsort(keys)]


def _from_tfds(folder: Path, split: str) -> tuple[Molecules, np.ndarray]:
    shards = tfds.shards(folder, split)
    graphs = [each for path, count in shards for each in tfds.records(path, _graph, count)]
    if not graphs:
        raise InputError(f"the {split} split in {folder} is empty.")
    atoms, bonds, labels = zip(*graphs, strict=True)
    return Molecules(Ragged.of(atoms), Ragged.of(bonds), np.stack(labels)), np.arange(len(graphs))


def _graph(record: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lists = {name: np.array(values) for name, values in tfds.feature_lists(record).items()}
    atoms = lists["node_feat"].reshape(-1, NODE_FEATURES)
    ends, codes = lists["edge_index"].reshape(-1, 2), lists["edge_feat"].reshape(-1, EDGE_FEATURES)
    if not ((ends >= 0) & (ends < len(atoms))).all():
        raise ValueError("a bond ends outside its graph")
    labels = np.nan_to_num(lists["labels"], nan=MISSING).astype(np.int8)
    return atoms.astype(np.uint8), np.hstack([ends, codes]).astype(np.uint16), labels
