"""Batches of slices. A training slice keeps one mask for a whole run, as officially."""

import functools

import numpy as np
import psutil

from algoperf import spec
from algoperf.data.order import Epochs
from algoperf.data.rows import ColumnRows
from algoperf.data.store import Store
from algoperf.data.threads import for_each_row
from algoperf.errors import InputError
from workloads.datasets.fastmri import kspace
from workloads.fastmri.config import Config

BATCHES_IN_BUFFER = 16
COLUMNS = ("inputs", "targets", "mean", "std", "volume_max")
CACHE_SHARE = 0.25  # Of the memory that is free. The official inputs take 14 GB.


def eval_rows(store: Store, config: Config, split: str, limit: int | None) -> ColumnRows:
    if (side := min(store.array("train.targets").shape[1:])) < 2 ** (config.levels + 1):
        raise InputError(
            f"{store.path} has slices of {side} pixels, too few to halve {config.levels} times. "
            "Lower --config.model.levels."
        )
    return ColumnRows(store, "eval_train" if split == "train" else split, COLUMNS, limit)


class TrainRows:
    def __init__(self, store: Store, config: Config, seed: int, batch_size: int) -> None:
        self._columns, self._targets = store.ragged("train.columns"), store.array("train.targets")
        self._volume_max, self._seed = store.array("train.volume_max"), seed
        self._order = Epochs(len(self._targets), BATCHES_IN_BUFFER * batch_size, seed)
        self._cached = functools.cache(self._undersample)
        room = CACHE_SHARE * psutil.virtual_memory().available
        self._cached_slices = int(room // self._targets[0].nbytes)

    def _undersample(self, index: int) -> tuple[np.ndarray, np.float32, np.float32]:
        columns = self._columns[index]
        draws = np.random.default_rng([self._seed, index, 1]).random(len(columns))
        return kspace.undersample(columns, draws, self._targets.shape[2])

    def batch(self, start: int, count: int) -> spec.Batch:
        rows = self._order.take(start, count)
        inputs, targets = np.empty((2, count, *self._targets.shape[1:]), np.float32)
        mean, std = np.empty((2, count), np.float32)

        def fill(row: int) -> None:
            index = int(rows[row])
            undersample = self._cached if index < self._cached_slices else self._undersample
            inputs[row], mean[row], std[row] = undersample(index)
            targets[row] = kspace.normalise(self._targets[index], mean[row], std[row])

        for_each_row(fill, count, in_threads=self._targets[0].size > 100**2)
        return dict(zip(COLUMNS, (inputs, targets, mean, std, self._volume_max[rows]), strict=True))
