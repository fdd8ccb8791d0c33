"""Reads the Open Graph Benchmark's layout: CSV files with all graphs back to back."""

import numpy as np
import pyarrow as pa

from algoperf.data.store import Ragged
from algoperf.data.table import File, count_columns, read_table
from algoperf.errors import InputError
from workloads.datasets.ogbg.molecules import MISSING, Molecules
from workloads.ogbg.config import EDGE_FEATURES, NODE_FEATURES

SPLIT_FILES = {"train": "train", "validation": "valid", "test": "test"}


def read(folder: File) -> tuple[Molecules, dict[str, np.ndarray]]:
    """Returns all graphs, and each split's indices."""
    raw = folder / "raw"
    atom_counts = _integers(_find(raw, "num-node-list"), 1, np.uint16).ravel()
    graphs = len(atom_counts)
    bond_counts = _integers(_find(raw, "num-edge-list"), 1, np.uint32, graphs).ravel()
    atom_total, bond_total = int(atom_counts.sum()), int(bond_counts.sum())
    atoms = _integers(_find(raw, "node-feat"), NODE_FEATURES, np.uint8, atom_total)
    codes = _integers(_find(raw, "edge-feat"), EDGE_FEATURES, np.uint8, bond_total)
    ends = _integers(path := _find(raw, "edge"), 2, np.uint16, bond_total)
    if (outside := np.flatnonzero(ends.max(1) >= np.repeat(atom_counts, bond_counts))).size:
        raise InputError(f"{path}, row {outside[0] + 1:,}: the bond ends outside its graph.")
    path = _find(raw, "graph-label")
    labels = _joined(
        path, [*read_table(path, [pa.float32()] * count_columns(path), _labels)], graphs
    )
    bonds = Ragged.from_lengths(np.hstack([ends, codes]), bond_counts)
    return Molecules(Ragged.from_lengths(atoms, atom_counts), bonds, labels), _splits(
        folder, graphs
    )


def _splits(folder: File, graphs: int) -> dict[str, np.ndarray]:
    splits, is_taken = {}, np.zeros(graphs, bool)
    for split, name in SPLIT_FILES.items():
        path = _find(folder / "split" / "scaffold", name)
        splits[split] = indices = _integers(path, 1, np.uint32).ravel()
        for row, graph in enumerate(indices.tolist(), 1):
            if graph >= graphs or is_taken[graph]:
                cause = "does not exist" if graph >= graphs else "is in a split already"
                raise InputError(f"{path}, row {row:,}: graph {graph} {cause}.")
            is_taken[graph] = True
    return splits


def _find(folder: File, stem: str) -> File:
    found = [path for end in (".csv.gz", ".csv") if (path := folder / (stem + end)).exists()]
    if len(found) != 1:
        raise InputError(f"{folder} must have either {stem}.csv.gz or {stem}.csv.")
    return found[0]


def _matrix(table: pa.Table) -> np.ndarray:
    return np.stack([column.to_numpy() for column in table.columns], 1)


def _integers(
    path: File, width: int, kind: type[np.unsignedinteger], rows: int | None = None
) -> np.ndarray:
    def convert(table: pa.Table) -> np.ndarray:
        values, most = _matrix(table), np.iinfo(kind).max
        if not ((values >= 0) & (values <= most) & (values == np.floor(values))).all():
            raise ValueError(f"each value must be a whole number from 0 to {most:,}")
        return values.astype(kind)

    return _joined(path, [*read_table(path, [pa.float64()] * width, convert)], rows)


def _labels(table: pa.Table) -> np.ndarray:
    values = _matrix(table)
    if not ((values == 0) | (values == 1) | np.isnan(values)).all():
        raise ValueError("each label must be 0, 1 or empty")
    return np.nan_to_num(values, nan=MISSING).astype(np.int8)


def _joined(path: File, blocks: list[np.ndarray], rows: int | None) -> np.ndarray:
    found = sum(map(len, blocks))
    if not found or rows not in (None, found):
        wanted = f", but the counts of nodes and edges call for {rows:,}" if rows else ""
        raise InputError(f"{path} has {found:,} rows{wanted}.")
    return np.concatenate(blocks)
