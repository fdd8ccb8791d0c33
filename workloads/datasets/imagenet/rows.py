"""Batches of bytes: training images are decoded and augmented, evaluation crops are stored."""

import cv2
import numpy as np

from algoperf import spec
from algoperf.data.order import Epochs, uniforms
from algoperf.data.rows import ColumnRows
from algoperf.data.store import Store
from algoperf.data.threads import for_each_row
from workloads.datasets.imagenet import crops, randaugment
from workloads.datasets.images import batches
from workloads.datasets.images.batches import ImageSettings

MIXUP_ALPHA = 0.2
# Smaller images take less time than threads lose by handing Python's lock to each other.
LEAST_BYTES_FOR_THREADS = 8192


def eval_rows(store: Store, settings: ImageSettings, split: str, limit: int | None) -> ColumnRows:
    return batches.eval_rows(store, settings, "eval_train" if split == "train" else split, limit)


class TrainRows:
    def __init__(self, store: Store, settings: ImageSettings, seed: int, batch_size: int) -> None:
        batches.check_classes(store, settings, "train")
        self._files, self._sizes = store.ragged("train.files"), store.array("train.sizes")
        self._labels = store.array("train.targets")
        self._settings, self._seed, self._batch_size = settings, seed, batch_size
        self._order = Epochs(len(self._labels), len(self._labels), seed)

    def batch(self, start: int, count: int) -> spec.Batch:
        rows, size = self._order.take(start, count), self._settings.image_size
        draws = uniforms(self._seed, start, count, crops.DRAWS + 1 + randaugment.DRAWS)
        for_box, for_flip, for_operations = np.hsplit(draws, [crops.DRAWS, crops.DRAWS + 1])
        boxes = crops.random_boxes(self._sizes[rows].astype(float), for_box).tolist()
        images = np.empty((count, size, size, 3), np.uint8)

        def fill(row: int) -> None:
            image = crops.training_crop(self._files[rows[row]].tobytes(), boxes[row], size)
            if for_flip[row, 0] < 0.5:
                image = cv2.flip(image, 1)
            if self._settings.randaugment:
                image = randaugment.randaugment(image, for_operations[row])
            images[row] = image

        is_worth_threads = len(self._files.values) > LEAST_BYTES_FOR_THREADS * len(self._labels)
        for_each_row(fill, count, in_threads=is_worth_threads)
        batch = {"inputs": images, "targets": self._labels[rows]}
        if self._settings.mixup:  # One share for a whole global batch.
            rng = np.random.default_rng([self._seed, start // self._batch_size, 1])
            batch["own_share"] = np.full(count, rng.beta(MIXUP_ALPHA, MIXUP_ALPHA), np.float32)
        return batch
