"""Disjoint windows of a split's token stream. They run across the ends of documents."""

import numpy as np

from algoperf import spec
from algoperf.data.order import Epochs
from algoperf.data.store import Store
from algoperf.errors import InputError
from workloads.finewebedu_lm.config import Config

SHUFFLE_BUFFER = 1000


def _windows(store: Store, config: Config, split: str) -> np.ndarray:
    length = config.context + 1
    if split == "test":
        return np.empty((0, length), np.uint16)
    tokens, needed = store.array(f"{split}.tokens"), int(store.array(f"{split}.largest_id")[0]) + 1
    if needed > config.vocab_size:
        raise InputError(
            f"{store.path} has {needed} tokens and the model {config.vocab_size}. Prepare it again "
            f"for this --scale, or pass --config.model.vocab_size={needed}."
        )
    if len(tokens) < length:
        raise InputError(f"{store.path} has too little {split} text. Lower --config.model.context.")
    return tokens[: len(tokens) // length * length].reshape(-1, length)


def _shifted(windows: np.ndarray) -> spec.Batch:
    return {"inputs": windows[:, :-1].astype(np.int32), "targets": windows[:, 1:].astype(np.int32)}


class TrainWindows:
    def __init__(self, store: Store, config: Config, seed: int, batch_size: int) -> None:
        self._windows = _windows(store, config, "train")
        self._order = Epochs(len(self._windows), SHUFFLE_BUFFER, seed)

    def batch(self, start: int, count: int) -> spec.Batch:
        return _shifted(self._windows[self._order.take(start, count)]) | {"weights": None}


class EvalWindows:
    """`exact` leaves out the targets that lie in a validation document which is in train too."""

    def __init__(self, store: Store, config: Config, split: str, limit: int | None) -> None:
        self._windows = _windows(store, config, split)[: limit or config.validation_windows]
        self._is_unseen, self._offsets = np.ones(1, bool), np.zeros(1, int)
        if split == "validation":
            self._is_unseen = store.array("validation.is_unseen")
            self._offsets = store.array("validation.tokens.offsets")[:-1]
        self.is_official = store.origin == "official"

    def __len__(self) -> int:
        return len(self._windows)

    def batch(self, start: int, count: int) -> spec.Batch:
        real = self._windows[start : start + count]
        windows = np.pad(real, ((0, count - len(real)), (0, 0)))
        places = start * real.shape[1] + np.arange(real.size).reshape(real.shape)[:, 1:]
        weights, exact = np.zeros((2, count, places.shape[1]), np.float32)
        weights[: len(real)] = 1
        exact[: len(real)] = self._is_unseen[np.searchsorted(self._offsets, places, "right") - 1]
        return _shifted(windows) | {"weights": weights, "exact": exact}
