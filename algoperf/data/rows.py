"""Evaluation rows for data whose examples all have one shape."""

from collections.abc import Sequence

import numpy as np

from algoperf import spec
from algoperf.data.store import Store


def evenly_apart(total: int, limit: int | None) -> np.ndarray:
    """Chooses all of `total` examples, or `limit` of them."""
    count = min(total, limit or total)
    return np.arange(count) * total // max(count, 1)


def padded(batch: spec.Batch, count: int) -> spec.Batch:
    """Fills a batch up with rows of zeros, and adds the weights that tell them apart."""
    real = len(batch["inputs"])
    batch = batch | {"weights": np.ones(real, np.float32)}
    if real == count:
        return batch
    filler = {name: np.zeros((count - real, *x.shape[1:]), x.dtype) for name, x in batch.items()}
    return {name: np.concatenate([batch[name], filler[name]]) for name in batch}


class ColumnRows:
    """A batch has each of the split's columns. With a `limit`, examples are taken evenly apart."""

    def __init__(self, store: Store, split: str, names: Sequence[str], limit: int | None) -> None:
        self._chosen = evenly_apart(store.examples[split], limit)
        self._columns = {name: store.array(f"{split}.{name}") for name in names if len(self)}

    def __len__(self) -> int:
        return len(self._chosen)

    def batch(self, start: int, count: int) -> spec.Batch:
        chosen = self._chosen[start : start + count]
        return padded({name: column[chosen] for name, column in self._columns.items()}, count)
