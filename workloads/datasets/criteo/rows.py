"""Batches of consecutive rows. As officially, only pieces of a day are shuffled, not rows."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from algoperf import spec
from algoperf.data.rows import padded
from algoperf.data.store import Store
from workloads.criteo1tb.config import Config

Slices = Callable[[int, int], Iterator[slice]]  # Where the rows at some positions are stored.


class ShuffledPieces:
    def __init__(self, days: np.ndarray, piece_rows: int, seed: int) -> None:
        bounds = zip(np.cumsum(days) - days, np.cumsum(days), strict=True)
        self._starts = np.concatenate([np.arange(*day, piece_rows) for day in bounds])
        self._total, self._seed = int(days.sum()), seed
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)

    def _shuffle(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns where each piece is stored, and the positions that the pieces begin at."""
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._starts))
        lengths = np.diff(self._starts, append=self._total)[order]
        return self._starts[order], np.concatenate([[0], np.cumsum(lengths)])

    def __call__(self, start: int, stop: int) -> Iterator[slice]:
        while start < stop:
            epoch, place = divmod(start, self._total)
            stored, begins = self._epoch(epoch)
            piece = np.searchsorted(begins, place, side="right") - 1
            first = stored[piece] + place - begins[piece]
            count = min(stop - start, int(begins[piece + 1]) - place)
            yield slice(first, first + count)
            start += count


class Rows:
    def __init__(self, store: Store, column: str, slices: Slices) -> None:
        self._inputs, self._slices = store.array(f"{column}.inputs"), slices
        self._targets = store.array(f"{column}.targets")

    def batch(self, start: int, count: int) -> spec.Batch:
        slices = list(self._slices(start, start + count)) or [slice(0)]
        return {
            "inputs": np.concatenate([self._inputs[each] for each in slices]),
            "targets": np.concatenate([self._targets[each] for each in slices], dtype=np.float32),
        }


class FirstRows:
    def __init__(self, rows: Rows, count: int) -> None:
        self._rows, self._count = rows, count

    def __len__(self) -> int:
        return self._count

    def batch(self, start: int, count: int) -> spec.Batch:
        return padded(self._rows.batch(start, max(0, min(count, self._count - start))), count)


def train_rows(store: Store, config: Config, seed: int, batch_size: int) -> Rows:
    return Rows(store, "train", ShuffledPieces(store.array("train.days"), config.piece_rows, seed))


def eval_rows(store: Store, config: Config, split: str, limit: int | None) -> FirstRows:
    count = min(store.examples[split], limit or store.examples[split])
    if split == "train":
        return FirstRows(train_rows(store, config, 0, count), count)
    first = store.examples["test"] if split == "validation" else 0
    rows = Rows(store, "held_out", lambda start, stop: iter([slice(first + start, first + stop)]))
    return FirstRows(rows, count)
