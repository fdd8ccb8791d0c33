"""Evaluation rows for data whose examples all have one shape."""

from collections.abc import Sequence

import numpy as np

from algoperf import spec
from algoperf.data.store import Store


class ColumnRows:
    """A batch has each of the split's columns. With a `limit`, examples are taken evenly apart."""

    def __init__(self, store: Store, split: str, names: Sequence[str], limit: int | None) -> None:
        total = store.examples[split]
        count = min(total, limit or total)
        self._chosen = np.arange(count) * total // max(count, 1)
        self._columns = {name: store.array(f"{split}.{name}") for name in names if total}

    def __len__(self) -> int:
        return len(self._chosen)

    def batch(self, start: int, count: int) -> spec.Batch:
        chosen = self._chosen[start : start + count]
        batch = {name: column[chosen] for name, column in self._columns.items()}
        batch["weights"] = np.ones(len(chosen), np.float32)
        if len(chosen) == count:
            return batch
        filler = {
            name: np.zeros((count - len(x), *x.shape[1:]), x.dtype) for name, x in batch.items()
        }
        return {name: np.concatenate([batch[name], filler[name]]) for name in batch}
