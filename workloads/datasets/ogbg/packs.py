"""Packs: several graphs as one, padded to fixed sizes."""

from typing import NamedTuple

import numpy as np

from algoperf import spec
from algoperf.data.store import positions_within
from workloads.datasets.ogbg.molecules import MISSING, Molecules

SIZES_PER_GRAPH = np.array([26, 56])  # The nodes and edges that a pack allows, on average.


class Graphs(NamedTuple):
    """The fields of jraph's GraphsTuple, which official batches are."""

    nodes: spec.Tensor
    edges: spec.Tensor
    receivers: spec.Tensor
    senders: spec.Tensor
    globals: spec.Tensor
    n_node: spec.Tensor
    n_edge: spec.Tensor


def how_many_fit(sizes: np.ndarray, slots: int) -> int:
    """Counts the leading graphs that one pack holds."""
    return int((np.cumsum(sizes[:slots], 0) <= slots * SIZES_PER_GRAPH).all(1).sum())


def room_for(needed: np.ndarray, slots: int) -> np.ndarray:
    """Returns a pack's nodes and edges, in eighths of the usual ones so that few shapes occur."""
    eighths = int(np.ceil((8 * needed / (slots * SIZES_PER_GRAPH)).max()))
    return -(-eighths * slots * SIZES_PER_GRAPH // 8)


def pack(
    data: Molecules, graphs: np.ndarray, slots: int, room: np.ndarray, tasks: int
) -> spec.Batch:
    """One more graph takes the spare nodes and edges, and empty ones follow it."""
    (atoms, atom_counts), (bonds, bond_counts) = data.atoms.take(graphs), data.bonds.take(graphs)
    count, (most_nodes, most_edges) = len(graphs), room
    nodes = np.zeros((most_nodes + 1, atoms.shape[1]), np.float32)
    nodes[: len(atoms)] = atoms

    # A graph's bonds come first as they are listed, and then all reversed.
    ends = bonds[:, :2] + np.repeat(np.cumsum(atom_counts) - atom_counts, bond_counts)[:, None]
    listed = 2 * np.arange(len(bonds)) - positions_within(bond_counts)
    reversed_ = listed + np.repeat(bond_counts, bond_counts)
    edges = np.zeros((most_edges, bonds.shape[1] - 2), np.float32)
    edges[listed] = edges[reversed_] = bonds[:, 2:]
    senders, receivers = np.full((2, most_edges), len(atoms), np.int32)
    senders[listed] = receivers[reversed_] = ends[:, 0]
    receivers[listed] = senders[reversed_] = ends[:, 1]

    n_node, n_edge = np.zeros((2, slots + 1), np.int32)
    n_node[:count], n_node[count] = atom_counts, len(nodes) - len(atoms)
    n_edge[:count], n_edge[count] = 2 * bond_counts, len(edges) - 2 * len(bonds)
    labels = task_labels(data, graphs, slots + 1, tasks)
    return {
        "inputs": Graphs(nodes, edges, receivers, senders, {}, n_node, n_edge),
        "targets": (labels > 0).astype(np.float32),
        "weights": (labels != MISSING).astype(np.float32),
    }


def task_labels(data: Molecules, graphs: np.ndarray, rows: int, tasks: int) -> np.ndarray:
    """The tasks that the model has and the data lacks are missing."""
    labels = np.full((rows, tasks), MISSING, np.int8)
    labels[: len(graphs), : data.labels.shape[1]] = data.labels[graphs]
    return labels


def join(shares: list[spec.Batch], first: int) -> spec.Batch:
    """Puts packs of one size end to end. The first is the global batch's `first`."""
    if len(shares) == 1 and not first:
        return shares[0]
    moved = []
    for index, share in enumerate(shares, first):
        g = share["inputs"]
        offset = index * len(g.nodes)
        moved.append(g._replace(receivers=g.receivers + offset, senders=g.senders + offset))
    fields = zip(*moved, strict=True)
    graphs = Graphs(*(x[0] if isinstance(x[0], dict) else np.concatenate(x) for x in fields))
    others = shares[0].keys() - {"inputs"}
    return {"inputs": graphs} | {k: np.concatenate([x[k] for x in shares]) for k in sorted(others)}
