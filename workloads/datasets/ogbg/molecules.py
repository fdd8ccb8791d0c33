"""Graphs as flat arrays with offsets, both while they are prepared and in the store."""

import dataclasses

import numpy as np

from algoperf.data.store import Ragged, Store
from algoperf.data.writer import StoreWriter

MISSING = -1  # A label.


@dataclasses.dataclass(frozen=True)
class Molecules:
    atoms: Ragged  # uint8 codes.
    bonds: Ragged  # uint16: two atoms of the same graph, then the codes. Each is listed once.
    labels: np.ndarray  # int8 [graph, task].

    @classmethod
    def of(cls, store: Store, split: str) -> "Molecules":
        atoms, bonds = store.ragged(f"{split}.atoms"), store.ragged(f"{split}.bonds")
        return cls(atoms, bonds, store.array(f"{split}.labels"))

    def write(self, writer: StoreWriter, split: str, graphs: np.ndarray) -> None:
        writer.append_ragged(f"{split}.atoms", *self.atoms.take(graphs))
        writer.append_ragged(f"{split}.bonds", *self.bonds.take(graphs))
        writer.append_examples(split, labels=self.labels[graphs])

    def sizes(self) -> np.ndarray:
        """Returns each graph's nodes and directed edges."""
        return np.stack([self.atoms.lengths(), 2 * self.bonds.lengths()], 1)
