"""Batches of graphs. A position counts the slots of packs, some of which stay empty."""

import functools

import numpy as np

from algoperf import spec
from algoperf.data.order import Epochs
from algoperf.data.rows import evenly_apart
from algoperf.data.store import Store
from algoperf.errors import InputError
from workloads.datasets.ogbg import packs
from workloads.datasets.ogbg.molecules import Molecules
from workloads.ogbg.config import Config

SHUFFLE_BUFFER = 32_768
# The published runs evaluated only so many packs, of so many slots.
OFFICIAL_PACKS, OFFICIAL_SLOTS = 8, 4096


def _open(store: Store, config: Config, split: str) -> Molecules:
    data = Molecules.of(store, split)
    if (tasks := data.labels.shape[1]) > config.tasks:
        raise InputError(
            f"{store.path} has {tasks} tasks and the model {config.tasks}. "
            f"Pass --config.model.tasks={tasks}."
        )
    return data


class TrainGraphs:
    """A global batch is one greedy pack, whatever the device count. Devices get shares of it."""

    def __init__(self, store: Store, config: Config, seed: int, batch_size: int) -> None:
        self._data, self._tasks = _open(store, config, "train"), config.tasks
        self._sizes, self._slots = self._data.sizes(), batch_size
        self._order = Epochs(len(self._sizes), SHUFFLE_BUFFER, seed)
        self._firsts = [0]  # Where in the order each pack begins, as far as that is known.
        if (needed := int(np.ceil((self._sizes / packs.SIZES_PER_GRAPH).max()))) > batch_size:
            raise InputError(
                f"{store.path} has a graph that does not fit in a batch of {batch_size}. "
                f"Pass a --config.batch_size of at least {needed}."
            )

    def _graphs(self, index: int) -> np.ndarray:
        while len(self._firsts) < index + 2:
            sizes = self._sizes[self._order.take(self._firsts[-1], self._slots)]
            self._firsts.append(self._firsts[-1] + packs.how_many_fit(sizes, self._slots))
        first, end = self._firsts[index : index + 2]
        return self._order.take(first, end - first)

    def batch(self, start: int, count: int) -> spec.Batch:
        """`count` divides the batch size, and `start` is a multiple of it."""
        index, slot = divmod(start, self._slots)
        graphs, room = self._graphs(index), count * packs.SIZES_PER_GRAPH
        if (devices := self._slots // count) > 1:
            # Dealt out by size, the shares are nearly equal. All get the same room, and more than
            # the usual, so that the shape hardly ever changes.
            graphs = graphs[np.argsort(self._sizes[graphs, 0], kind="stable")]
            needs = [self._sizes[graphs[each::devices]].sum(0) for each in range(devices)]
            room = packs.room_for(np.max([room + 1, *needs], 0), count)
            graphs = graphs[slot // count :: devices]
        return packs.pack(self._data, graphs, count, room, self._tasks)


class EvalGraphs:
    """Every graph once: each slot is filled, and the packs are as large as that needs."""

    def __init__(self, store: Store, config: Config, split: str, limit: int | None) -> None:
        self._data, self._tasks = _open(store, config, split), config.tasks
        self._chosen = evenly_apart(store.examples[split], limit)
        self._sizes = self._data.sizes()[self._chosen]
        self._is_official, self._is_held_out = store.origin == "official", split != "train"
        self._room = functools.cache(self._room_of_largest)

    def __len__(self) -> int:
        return len(self._chosen)

    def _room_of_largest(self, slots: int) -> np.ndarray:
        needs = np.add.reduceat(self._sizes, np.arange(0, len(self), slots))
        return packs.room_for(needs.max(0), slots)

    def batch(self, start: int, count: int) -> spec.Batch:
        graphs = self._chosen[start : start + count]
        batch = packs.pack(self._data, graphs, count, self._room(count), self._tasks)
        return batch | {"is_real": np.arange(count + 1) < len(graphs)}

    def labels(self) -> np.ndarray:
        return packs.task_labels(self._data, self._chosen, len(self), self._tasks)

    def officially_evaluated(self) -> int | None:
        """On the official data, how many leading graphs the targets were set on."""
        if not self._is_official:
            return None
        count = 0 if self._is_held_out else len(self)
        for _ in range(OFFICIAL_PACKS):
            count += packs.how_many_fit(self._sizes[count:], OFFICIAL_SLOTS)
        return count
