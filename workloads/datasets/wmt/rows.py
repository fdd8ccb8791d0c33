"""Batches from the store: packed rows for training, one pair a row for evaluation."""

import bisect
import functools

import numpy as np

from algoperf import spec
from algoperf.data.order import Epochs
from algoperf.data.store import Store, positions_within
from algoperf.errors import InputError
from workloads.datasets import tokenizer
from workloads.datasets.wmt.packing import GROUP, Packing, pack
from workloads.wmt.config import Config

SIDES = ("inputs", "targets")
SHUFFLE_BUFFER = 1024
PAIRS_PER_STRETCH = 256 * GROUP  # So many are packed at once.


class Pairs:
    """The pairs of a split that fit a row, or the first `limit` of them."""

    def __init__(self, store: Store, config: Config, split: str, limit: int | None = None) -> None:
        self.tokenizer = tokenizer.Tokenizer(store.file(tokenizer.FILE_NAME).read_bytes())
        if self.tokenizer.size > config.vocab_size:
            raise InputError(
                f"{store.path} has {self.tokenizer.size} pieces and the model {config.vocab_size}. "
                f"Pass --config.model.vocab_size={self.tokenizer.size}, or prepare it again."
            )
        self.width = config.max_length
        self._sides = [store.ragged(f"{split}.{side}") for side in SIDES]
        lengths = np.stack([side.lengths() for side in self._sides], axis=1)
        self._stored_at = np.flatnonzero(lengths.max(axis=1) <= self.width)[:limit]
        self._lengths = lengths[self._stored_at].astype(np.int32)
        if not len(self):
            raise InputError(
                f"every {split} pair in {store.path} is over {self.width} tokens long. "
                "Raise --config.model.max_length."
            )

    def __len__(self) -> int:
        return len(self._stored_at)

    def _tokens(self, side: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._sides[side].take(self._stored_at[pairs])


class SingleRows(Pairs):
    def lengths(self) -> np.ndarray:
        """Returns the length of each pair's longer side."""
        longest: np.ndarray = self._lengths.max(axis=1)
        return longest

    def references(self) -> list[str]:
        """The tokenizer's round trip, not the raw text: the official targets were set on it."""
        ids, lengths = self._tokens(1, np.arange(len(self)))
        return [
            self.tokenizer.decode(each.tolist()) for each in np.split(ids, lengths.cumsum()[:-1])
        ]

    def batch(self, start: int, count: int) -> spec.Batch:
        return self.padded(np.arange(start, min(start + count, len(self))), count, self.width)

    def padded(self, pairs: np.ndarray, rows: int, width: int) -> spec.Batch:
        batch = {name: np.zeros((rows, width), np.int32) for name in SIDES}
        for side, name in enumerate(SIDES):
            ids, lengths = self._tokens(side, pairs)
            batch[name][: len(pairs)][np.arange(width) < lengths[:, None]] = ids
        return _with_weights(batch)


class PackedRows(Pairs):
    def __init__(self, store: Store, config: Config, seed: int) -> None:
        super().__init__(store, config, "train")
        self._order = Epochs(len(self), SHUFFLE_BUFFER, seed)
        self._stretch = functools.lru_cache(maxsize=2)(self._pack_stretch)
        self._first_rows = [0]  # Of each stretch, as far as they are known.

    def _pack_stretch(self, index: int) -> tuple[np.ndarray, Packing]:
        pairs = self._order.take(index * PAIRS_PER_STRETCH, PAIRS_PER_STRETCH)
        return pairs, pack(self._lengths[pairs], self.width)

    def _find(self, row: int) -> int:
        """Returns the stretch that holds the row. How many rows one has shows only on packing."""
        while self._first_rows[-1] <= row:
            _, packing = self._stretch(len(self._first_rows) - 1)
            self._first_rows.append(self._first_rows[-1] + int(packing.row[-1]) + 1)
        return bisect.bisect_right(self._first_rows, row) - 1

    def batch(self, start: int, count: int) -> spec.Batch:
        names = [side + suffix for side in SIDES for suffix in ("", "_position", "_segmentation")]
        batch = {name: np.zeros(count * self.width, np.int32) for name in names}
        for index in range(self._find(start), self._find(start + count - 1) + 1):
            pairs, packing = self._stretch(index)
            first = start - self._first_rows[index]
            inside = slice(*np.searchsorted(packing.row, [first, first + count]))
            begins = (packing.row[inside, None] - first) * self.width + packing.column[inside]
            for side, name in enumerate(SIDES):
                ids, lengths = self._tokens(side, pairs[inside])
                positions = positions_within(lengths)
                cells = np.repeat(begins[:, side], lengths) + positions
                batch[name][cells] = ids
                batch[f"{name}_position"][cells] = positions
                batch[f"{name}_segmentation"][cells] = np.repeat(packing.segment[inside], lengths)
        return _with_weights({name: flat.reshape(count, -1) for name, flat in batch.items()})


def _with_weights(batch: spec.Batch) -> spec.Batch:
    return batch | {"weights": (batch["targets"] > 0).astype(np.int32)}
